import logging
import os
import tempfile

import pytest
import submitit  # noqa: F401  # Imported within a test, it closes the stream that pytest captures.

from latentmdp import cli

if not os.environ.get("LATENTMDP_TEST_GPU"):  # A GPU rounds otherwise, and not alike each time.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
_CACHE = tempfile.TemporaryDirectory()
os.environ["XDG_CACHE_HOME"] = _CACHE.name
cli.load_tensorflow()

import tensorflow as tf  # noqa: E402

from latentmdp.runs import machine  # noqa: E402

machine.choose_device(threads=1)


@pytest.fixture(autouse=True)
def restore_logging():
    yield
    logger = logging.getLogger("latentmdp")
    logger.handlers, logger.propagate = [], True
    logger.setLevel(logging.NOTSET)


@pytest.fixture
def untraced():
    """For tests of a few updates' values. Tracing an update takes as long as ten plain ones."""
    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)
