import contextlib
import functools

import numpy as np
import psutil
import pytest

from latentmdp.envs import slots
from latentmdp.envs.control import ControlEnv
from latentmdp.envs.donut import DonutWorld
from latentmdp.envs.pool import Pool
from latentmdp.errors import RunError


def test_workers_give_the_same_rows_as_this_process():
    def rows(workers):
        factories = [functools.partial(ControlEnv, image_size=16)] * 3
        with contextlib.closing(Pool(factories, workers)) as pool:
            first = pool.run({index: slots.Reset(index) for index in range(3)})
            return first, pool.run({0: np.ones(6), 2: -np.ones(6)})

    np.testing.assert_equal(rows(2), rows(0))


def test_a_workers_exception_is_reported():
    with contextlib.closing(Pool([DonutWorld], 1)) as pool:
        pool.run({0: slots.Reset(0)})
        with pytest.raises(RunError, match=r"(?s)worker failed.*ValueError"):
            pool.run({0: np.zeros(1)})


def test_a_killed_worker_is_reported():
    before = set(psutil.Process().children())
    with contextlib.closing(Pool([DonutWorld], 1)) as pool:
        pool.run({0: slots.Reset(0)})
        (worker,) = set(psutil.Process().children()) - before
        worker.kill()
        with pytest.raises(RunError, match="died with signal 9"):
            pool.run({0: np.zeros(2)})
