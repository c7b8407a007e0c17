"""Kills tiny runs with SIGKILL at random moments, and compares each with its unbroken twin.

    python -m benchmarks.kill_stress --kills 100

Each attempt is the real command in a fork of this process, which saves importing TensorFlow again.
"""

import argparse
import collections
import itertools
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil

from latentmdp import cli, train

_SHARED = ["train.batch_size = 4", "train.threads = 1", "train.xla = False"]
# A config and its bindings. Checkpoints fall between logged lines and in mid-episode, and the
# replays wrap several times.
RUNS = {
    "sac": [
        "gin_configs/rcb_walker.gin",
        "ControlEnv.task = 'reacher_easy'",
        "ControlEnv.image_size = 12",
        "ControlEnv.episode_frames = 26",
        "ControlEnv.eval_angles = (-45, 45)",
        "Encoder.convolutions = [(4, 3, 2)]",
        "Encoder.latent_size = 4",
        "SAC.hidden = (8,)",
        "SAC.n_step = 2",
        "SAC.max_shift = 1",
        "DenseTransition.hidden = (4,)",
        "RewardModel.hidden = (4,)",
        "train.num_envs = 2",
        "train.warmup_frames = 20",
        "train.replay_capacity = 40",
    ],
    "c51": [
        "gin_configs/deepmdp_atari.gin",
        "AtariEnv.game = 'qbert'",
        "AtariEnv.sticky_actions = True",
        "AtariEnv.image_size = 12",
        "AtariEnv.episode_frames = 280",
        "Encoder.convolutions = [(4, 4, 4)]",
        "C51.hidden = (4,)",
        "C51.atoms = 5",
        "C51.target_period = 7",
        "C51.epsilon_decay = (20, 300)",
        "RewardModel.hidden = (4,)",
        "train.num_envs = 2",
        "train.warmup_frames = 20",
        "train.replay_capacity = 20",
    ],
    "donut": [
        "gin_configs/donut_deepmdp.gin",
        "DonutWorld.noise = 0.1",
        "DenseTransition.hidden = (4,)",
        "RewardModel.hidden = (4,)",
    ],
}
_SCHEDULE = ["train.log_every = 44", "train.checkpoint_every = 28", "train.eval_every = 300"]
_SCHEDULE += ["train.eval_episodes = 1", "train.num_frames = 800"]


def arguments(agent: str, folder: Path, *bindings: str) -> list[str]:
    """The flags of an agent's tiny run."""
    config, *own = RUNS[agent]
    parameters = [*own, *_SHARED, *_SCHEDULE, *bindings]
    flags = [f"--gin_file={config}", f"--root_dir={folder}"]
    return flags + [f"--gin_param={parameter}" for parameter in parameters]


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


def _start(agent: str, folder: Path) -> multiprocessing.process.BaseProcess:
    def command() -> None:
        with folder.with_suffix(".log").open("a") as log:
            os.dup2(log.fileno(), 2)
        sys.exit(train.main(arguments(agent, folder)))

    process = multiprocessing.get_context("fork").Process(target=command)
    process.start()
    return process


def _finish(agent: str, folder: Path) -> None:
    process = _start(agent, folder)
    process.join()
    assert process.exitcode == 0, folder.with_suffix(".log").read_text()


def _kill_once(
    agent: str, folder: Path, rng: random.Random, counts: collections.Counter[str]
) -> bool:
    """Returns False if the run finished first."""

    def names() -> set[str]:
        return {path.name for path in folder.glob("checkpoints/*")}

    def newest() -> int:
        return max((int(n[11:-4]) for n in names() if n.startswith("checkpoint-")), default=0)

    before, stale = newest(), names()
    process = _start(agent, folder)
    # Most kills wait for progress. The rest fall anywhere in start-up, which includes restoring.
    kind = ("write", "running", "write", "running", "start-up")[counts["kills"] % 5]
    goal = 0 if kind == "start-up" else before + rng.randint(1, 160)
    while process.is_alive() and newest() < goal:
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
    counts["after the replay wrapped"] += agent != "donut" and newest() > 100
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
    from latentmdp.runs import checkpoints
    from latentmdp.runs.folder import RunFolder

    last = checkpoints.Checkpoints(folder / "checkpoints").load()
    assert last
    lines = [
        {k: v for k, v in line.items() if "perf/" not in k} for line in RunFolder(folder).lines()
    ]
    return [lines, last.arrays, list(last.replay())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="shared among the agents")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--agents", nargs="+", choices=RUNS, default=list(RUNS))
    args = parser.parse_args()
    cli.load_tensorflow()
    from latentmdp.runs import launch  # noqa: F401

    with tempfile.TemporaryDirectory() as root:
        for agent in args.agents:
            kills = -(-args.kills // len(args.agents))
            counts = stress(agent, kills, random.Random(args.seed), Path(root))
            print(agent, dict(counts), flush=True)


if __name__ == "__main__":
    main()
