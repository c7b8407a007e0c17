"""The real command, in processes of its own."""

import re
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from benchmarks.kill_stress import RUNS, arguments
from latentmdp import train
from latentmdp.runs import loop
from tests.helpers import lines

ROOT = Path(__file__).parents[2]
SHORT = "train.num_frames = 400"


def start(folder, *bindings, **options):
    command = [sys.executable, "-m", "latentmdp.train", *arguments("c51", folder, *bindings)]
    return subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True, **options)


def wait_for_checkpoint(process, folder):
    while not any(folder.glob("checkpoints/checkpoint-*")):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    assert train.main(arguments("c51", folder, SHORT)) == 0
    return lines(folder)


def resume(folder):
    assert train.main(arguments("c51", folder, SHORT)) == 0
    return lines(folder)


def test_killed_runs_end_like_their_unbroken_twins():
    command = [sys.executable, "-m", "benchmarks.kill_stress", "--kills=6", "--seed=0"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert re.findall(r"^(\w+) .*'kills': 2", result.stdout, re.MULTILINE) == list(RUNS)


def test_a_signal_to_the_whole_job_saves_and_exits(tmp_path, unbroken):
    with start(tmp_path, SHORT) as process:
        wait_for_checkpoint(process, tmp_path)
        for member in (*psutil.Process(process.pid).children(), process):
            member.send_signal(signal.SIGTERM)
        assert "Stopped and saved at" in process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM
    assert not (tmp_path / "summary.json").exists()
    assert resume(tmp_path) == unbroken


@pytest.mark.parametrize(
    ("number", "method"),
    [(signal.SIGINT, "_log"), (signal.SIGUSR1, "_evaluate"), (signal.SIGUSR2, "_save")],
)
def test_a_signal_during_any_job_loses_nothing(tmp_path, monkeypatch, unbroken, number, method):
    original = getattr(loop.Loop, method)

    def signalled(self):
        signal.raise_signal(number)
        original(self)

    with monkeypatch.context() as patch:
        patch.setattr(loop.Loop, method, signalled)
        assert train.main(arguments("c51", tmp_path, SHORT)) == 128 + number
    assert resume(tmp_path) == unbroken


def test_a_dead_worker_stops_the_run_with_its_cause(tmp_path):
    with start(tmp_path, "train.num_frames = 1e6") as process:
        wait_for_checkpoint(process, tmp_path)
        psutil.Process(process.pid).children()[0].kill()
        message = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert "worker died with signal 9" in message
    assert "Traceback" not in message


def test_a_write_that_fails_gives_a_clear_error_and_loses_nothing(tmp_path, capsys, unbroken):
    assert train.main(arguments("c51", tmp_path, "train.num_frames = 100")) == 0
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))  # A checkpoint is larger.
    try:
        assert train.main(arguments("c51", tmp_path, SHORT)) == 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large. Its last checkpoint is whole" in capsys.readouterr().err
    assert resume(tmp_path) == unbroken
