"""Kills or signals tiny runs at random moments, and compares each with its unbroken twin.

    python -m benchmarks.kill_stress --kills 100
    python -m benchmarks.kill_stress --signals 100

Each attempt is the real command. Most are in a fork of this process, which saves importing
TensorFlow again, but the signals that fall in start-up go to a new interpreter.
"""

import argparse
import collections
import contextlib
import itertools
import multiprocessing
import os
import random
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import psutil

from benchmarks.tiny_runs import RUNS, arguments
from latentmdp import cli, train

Process = multiprocessing.process.BaseProcess
# Some moments last for milliseconds, so signals are aimed at them as well as sent at any time.
_MOMENTS = ("any time", "worker's start", "last video", "any time", "checkpoint", "start-up")
_SIGNALLED_FRAMES = 400
_ATTEMPTS = 20


def stress(agent: str, kills: int, rng: random.Random, root: Path) -> collections.Counter[str]:
    """Counts where the kills fell. Raises AssertionError if a run differs from its twin."""
    twin = root / f"{agent} twin"
    _finish(agent, twin)
    counts: collections.Counter[str] = collections.Counter()
    for number in itertools.count():
        folder = root / f"{agent} {number}"
        while counts["kills"] < kills and _kill_once(agent, folder, rng, counts):
            pass
        _finish(agent, folder)
        np.testing.assert_equal(_outcome(folder), _outcome(twin))
        counts["identical runs"] += 1
        if counts["kills"] >= kills:
            break
    return counts


def signal_stress(
    agent: str, runs: int, rng: random.Random, root: Path
) -> collections.Counter[str]:
    """Stops each run once with SIGTERM or SIGHUP, and finishes it. Counts what happened."""
    twin, length = root / f"{agent} short twin", f"train.num_frames = {_SIGNALLED_FRAMES}"
    began = time.monotonic()
    _finish(agent, twin, bindings=[length])
    seconds = time.monotonic() - began
    # DonutWorld has neither workers nor videos.
    moments = [m for m in _MOMENTS if agent != "donut" or m not in ("worker's start", "last video")]
    counts: collections.Counter[str] = collections.Counter()
    stopped = []
    for number, moment in zip(range(runs), itertools.cycle(moments)):
        stop = rng.choice([signal.SIGTERM, signal.SIGHUP])
        for attempt in range(_ATTEMPTS):  # A run may finish before its moment comes.
            folder = root / f"{agent} signalled {number}-{attempt}"
            process = _start(agent, folder, bindings=[length], cold=moment == "start-up")
            began = time.monotonic()
            _await(moment, process, folder, seconds, rng)
            if process.is_alive():
                break
            seconds = time.monotonic() - began  # The machine may be less busy than it was.
        assert process.is_alive(), f"No run reached its {moment}."
        _signal_job(process, stop, every_process=rng.random() < 0.5)
        counts.update([stop.name, moment, _check_stop(process, folder, stop)])
        stopped.append(folder)
    # One process finishes them all, without workers, which costs far less than one for each.
    _finish(agent, *stopped, bindings=[length, "train.num_workers = 0"])
    for folder in stopped:
        np.testing.assert_equal(_outcome(folder), _outcome(twin))
        if agent != "donut":
            assert (folder / "video.mp4").read_bytes() == (twin / "video.mp4").read_bytes()
        counts["identical runs"] += 1
    return counts


def _await(moment: str, process: Process, folder: Path, seconds: float, rng: random.Random) -> None:
    """Returns at a random point of that moment. An unbroken run takes `seconds`."""

    def until(reached: Callable[[], object], pause: float = 0.005) -> None:
        while process.is_alive() and not reached():
            time.sleep(pause)

    if moment in ("any time", "start-up"):
        due = time.monotonic() + rng.uniform(0, seconds)
        until(lambda: time.monotonic() >= due)
    elif moment == "worker's start":
        whose, run = rng.choice(["trial", "training", "evaluation"]), psutil.Process(process.pid)
        until(lambda: whose == "trial" or (folder / ".lock").exists())
        until(lambda: whose != "evaluation" or _newest(folder) > 200)
        until(lambda: len(run.children()) > (whose == "evaluation"))
        time.sleep(rng.uniform(0, 0.02))
    elif moment == "checkpoint":
        goal = rng.randrange(_SIGNALLED_FRAMES - 50)
        until(lambda: _newest(folder) >= goal)
        until(lambda: any(folder.glob("checkpoints/.partial-*")), pause=0.0005)
    else:
        until(lambda: _newest(folder) >= _SIGNALLED_FRAMES)
        until((folder / ".partial-video.mp4").exists, pause=0.0005)


def _signal_job(process: Process, stop: signal.Signals, every_process: bool) -> None:
    """Signals the process group as a terminal does, or every process as a scheduler does."""
    members = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, stop)
    for member in members if every_process else ():
        with contextlib.suppress(psutil.NoSuchProcess):
            member.send_signal(stop)
    process.join()
    _wait_for_exit(members)


def _check_stop(process: Process, folder: Path, stop: signal.Signals) -> str:
    """Says how the run ended. One that had begun must have saved all that it had done."""
    printed = folder.with_suffix(".log").read_text()
    assert "Traceback" not in printed, printed
    if saved := re.search(r"Stopped and saved at ([\d,]+) frames", printed):
        assert process.exitcode == 128 + stop, printed
        assert _newest(folder) == int(saved[1].replace(",", "")), printed
        return "saved"
    finished = (folder / "summary.json").exists()
    assert process.exitcode in (0, -stop), printed
    assert finished or not (folder / "config.gin").exists(), printed
    return "had finished" if finished else "had written nothing"


def _start(agent: str, *folders: Path, bindings: Sequence[str] = (), cold: bool = False) -> Process:
    """Runs the command on each folder in turn, in a process group of its own.

    If `cold`, there is one folder, and the command gets a new interpreter.
    """
    flags = [arguments(agent, folder, *bindings) for folder in folders]
    context = multiprocessing.get_context("fork")
    grouped = context.Event()

    def command() -> None:
        os.setpgrp()
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # This benchmark may be under nohup.
        with folders[0].with_suffix(".log").open("a") as log:
            os.dup2(log.fileno(), 2)
        grouped.set()
        if cold:
            os.execv(sys.executable, [sys.executable, "-m", "latentmdp.train", *flags[0]])
        sys.exit(max(map(train.main, flags)))

    process = context.Process(target=command)
    process.start()
    grouped.wait()
    return process


def _finish(agent: str, *folders: Path, bindings: Sequence[str] = ()) -> None:
    process = _start(agent, *folders, bindings=bindings)
    process.join()
    assert process.exitcode == 0, folders[0].with_suffix(".log").read_text()


def _newest(folder: Path) -> int:
    """The frames of the run's newest checkpoint."""
    return max((int(p.stem[-12:]) for p in folder.glob("checkpoints/checkpoint-*")), default=0)


def _kill_once(
    agent: str, folder: Path, rng: random.Random, counts: collections.Counter[str]
) -> bool:
    """Returns False if the run finished first."""

    def names() -> set[str]:
        return {path.name for path in folder.glob("checkpoints/*")}

    before, stale = _newest(folder), names()
    process = _start(agent, folder)
    # Most kills wait for progress. The rest fall anywhere in start-up, which includes restoring.
    kind = ("write", "running", "write", "running", "start-up")[counts["kills"] % 5]
    goal = 0 if kind == "start-up" else before + rng.randint(1, 160)
    while process.is_alive() and _newest(folder) < goal:
        time.sleep(0.002)
    if kind == "write":
        while process.is_alive() and not any(n.startswith(".partial") for n in names() - stale):
            time.sleep(0.0002)
    else:
        process.join(rng.uniform(0, 5 if kind == "start-up" else 0.3))
    if not process.is_alive():
        assert process.exitcode == 0, folder.with_suffix(".log").read_text()
        return False
    workers = psutil.Process(process.pid).children()
    process.kill()
    process.join()
    _wait_for_exit(workers)
    counts["kills"] += 1
    counts["inside a checkpoint's write"] += any(n.startswith(".partial") for n in names() - stale)
    counts["after the replay wrapped"] += agent != "donut" and _newest(folder) > 100
    return True


def _wait_for_exit(workers: Sequence[psutil.Process]) -> None:
    def running(worker: psutil.Process) -> bool:
        try:
            return worker.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while any(map(running, workers)):
        assert time.monotonic() < deadline, "A worker outlived its parent."
        time.sleep(0.02)


def _outcome(folder: Path) -> list[object]:
    """The metrics, and everything in the last checkpoint."""
    from latentmdp.config import gin_files
    from latentmdp.storage import checkpoints
    from latentmdp.storage.folder import RunFolder

    last = checkpoints.Checkpoints(folder / "checkpoints").load()
    assert last
    lines = [
        {k: v for k, v in line.items() if "perf/" not in k} for line in RunFolder(folder).lines()
    ]
    # A stop adds a checkpoint, so the same replay may be cut into other parts.
    arrays = {name: x for name, x in last.arrays.items() if name != "replay_parts"}
    parts = [rows for _, rows in last.replay()]
    settings = gin_files.values((folder / "config.gin").read_text())
    held = settings["train.replay_capacity"] // settings["train.num_envs"]
    replay = {k: np.concatenate([x[k] for x in parts])[-held:] for k in (parts[0] if parts else ())}
    return [lines, arrays, replay]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--kills", type=int, help="SIGKILLs in all (default: 100, or 0 with --signals)"
    )
    parser.add_argument("--signals", type=int, default=0, help="runs to stop, in all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--agents", nargs="+", choices=RUNS, default=list(RUNS))
    args = parser.parse_args()
    kills = (0 if args.signals else 100) if args.kills is None else args.kills
    cli.load_tensorflow()
    from latentmdp.runs import launch  # noqa: F401

    with tempfile.TemporaryDirectory() as root:
        for test, total in ((stress, kills), (signal_stress, args.signals)):
            for index, agent in enumerate(args.agents):
                if share := len(range(index, total, len(args.agents))):
                    counts = test(agent, share, random.Random(args.seed), Path(root))
                    print(agent, dict(counts), flush=True)


if __name__ == "__main__":
    main()
