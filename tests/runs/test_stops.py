"""Every ordinary way to stop saves, and nothing that an environment does can block one."""

import contextlib
import functools
import importlib
import os
import pty
import signal
import subprocess
import sys
import traceback
from concurrent import futures

import numpy as np
import pytest

import latentmdp
from latentmdp import stops
from latentmdp.envs import slots
from latentmdp.envs.donut import DonutWorld
from latentmdp.envs.pool import Pool
from latentmdp.errors import RunError, StoppedError
from latentmdp.storage.checkpoints import Checkpoints
from tests.faults import CATCH, QUICK, no_pictures, run, stop_at  # noqa: F401
from tests.helpers import ROOT, lines

_AWKWARD = '''
import os, signal, time, gin, catch

@gin.configurable
class Awkward(catch.Catch):
    """It hangs, or opens a missing file, once the path `trigger` exists."""

    def __init__(self, hangs=False, trigger="/", learner=0, only_if_new=False):
        super().__init__()
        self.hangs, self.trigger, self.learner = hangs, trigger, learner
        self.only_if_new, self.new = only_if_new, True

    def step(self, action):
        if os.path.exists(self.trigger) and (self.new or not self.only_if_new):
            if self.hangs:
                os.kill(self.learner, signal.SIGTERM)
                time.sleep(1e6)
            open("/no/such/texture.png")
        self.new = False
        return super().step(action)
'''


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Makes the environment above, whose signals come to this process."""
    place = tmp_path_factory.mktemp("awkward")
    (place / "awkward.py").write_text(_AWKWARD)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(place)
        patch.syspath_prepend(ROOT / "examples")
        patch.setattr(stops, "GRACE_SECONDS", 0.2)
        yield functools.partial(importlib.import_module("awkward").Awkward, learner=os.getpid())


def run_awkwardly(folder, **settings):
    """The environment goes wrong after the run's first checkpoint."""
    settings |= {"trigger": str(folder / "checkpoints"), "learner": os.getpid()}
    bindings = [f"Awkward.{name} = {value!r}" for name, value in settings.items()]
    return run(folder, "train.env = @awkward.Awkward", *bindings)


def step_in_a_worker(make_env):
    with stops.catching_signals(), contextlib.closing(Pool([make_env], 1)) as pool:
        pool.run({0: slots.Reset(0)})
        pool.run({0: np.array(0)})


def test_a_hang_up_saves(tmp_path):
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    try:
        assert stop_at(300, tmp_path / "plain", signal.SIGHUP) == 129
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        assert stop_at(300, tmp_path / "nohup", signal.SIGHUP) == 0
    finally:
        signal.signal(signal.SIGHUP, previous)
    assert Checkpoints(tmp_path / "plain/checkpoints").load().frames == 300
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)


def test_only_true_from_a_callback_stops_a_run(tmp_path):
    def logs(line):
        return 17  # As `file.write` does.

    run = latentmdp.fit(CATCH, QUICK, tmp_path, [logs, lambda line: np.sqrt(line["frames"]) > 14])
    assert run.frames == 200


@pytest.mark.parametrize("kind", [ConnectionError, KeyboardInterrupt])
def test_a_run_saves_before_it_passes_on_a_callbacks_error(tmp_path, kind):
    def fails(line):
        raise kind("the logger is down")

    with pytest.raises(kind, match="the logger is down"):
        latentmdp.fit(CATCH, QUICK, tmp_path, [fails])
    assert Checkpoints(tmp_path / "checkpoints").load().frames == 100


def test_a_worker_outlives_signals_from_its_first_instant(monkeypatch):
    def signalled(*arguments, start=subprocess.Popen, **options):
        process = start(*arguments, **options)
        for number in stops.STOP_SIGNALS:
            process.send_signal(number)
        return process

    monkeypatch.setattr(subprocess, "Popen", signalled)
    with contextlib.closing(Pool([DonutWorld], 1)) as pool:
        assert pool.run({0: slots.Reset(0)})[0]["pixels"].any()


# Only evaluation's environment is new after the checkpoint, and without it the run can save.
@pytest.mark.parametrize(
    ("only_if_new", "saved", "message"),
    [(False, 300, "did not answer for 0.2 seconds"), (True, 400, "Stopped and saved at 400")],
)
def test_an_environment_that_hangs_does_not_block_a_stop(
    awkward, tmp_path, capsys, only_if_new, saved, message
):
    assert run_awkwardly(tmp_path, hangs=True, only_if_new=only_if_new) == 143
    assert message in capsys.readouterr().err
    assert Checkpoints(tmp_path / "checkpoints").load().frames == saved


def test_a_worker_that_hangs_does_not_block_a_stop(awkward):
    with pytest.raises(StoppedError, match="did not answer"):
        step_in_a_worker(functools.partial(awkward, hangs=True))


def test_an_environments_own_error_keeps_its_file_and_traceback(awkward, tmp_path):
    with pytest.raises(FileNotFoundError) as here:
        run_awkwardly(tmp_path)
    with pytest.raises(RunError) as in_a_worker:
        step_in_a_worker(awkward)
    for printed in ("".join(traceback.format_exception(here.value)), str(in_a_worker.value)):
        assert "No such file or directory: '/no/such/texture.png'" in printed
        assert 'awkward.py", line' in printed


def test_a_thread_trains_as_the_main_one_does(tmp_path):
    with futures.ThreadPoolExecutor(1) as thread:
        assert thread.submit(run, tmp_path / "thread").result() == 0
    assert run(tmp_path / "main") == 0
    assert lines(tmp_path / "thread") == lines(tmp_path / "main")


@pytest.mark.parametrize("connect", [os.pipe, pty.openpty], ids=["pipe", "terminal"])
def test_a_command_goes_on_when_nobody_reads_its_output(tmp_path, connect):
    script = """
import logging, pathlib, sys, tqdm
from latentmdp import cli

def command():
    for _ in tqdm.trange(3):
        logging.getLogger("latentmdp").info("news")
        print("a row")
    pathlib.Path(sys.argv[1]).touch()

sys.exit(cli.run(command))
"""
    reader, writer = connect()
    os.close(reader)
    command = [sys.executable, "-c", script, tmp_path / "done"]
    code = subprocess.run(command, cwd=ROOT, stdout=writer, stderr=writer).returncode
    os.close(writer)
    assert code == 0
    assert (tmp_path / "done").exists()
