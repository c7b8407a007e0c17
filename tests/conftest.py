import logging

import pytest
import submitit  # noqa: F401  # Imported within a test, it closes the stream that pytest captures.

from latentmdp import cli

cli.load_tensorflow()

from latentmdp.hardware import machine  # noqa: E402

machine.choose_device(threads=1)


@pytest.fixture(autouse=True)
def restore_logging():
    yield
    logger = logging.getLogger("latentmdp")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.NOTSET)
