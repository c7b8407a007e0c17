"""Times this tree against an earlier version in CHECKOUT. Run it on a quiet machine.

    python -m benchmarks.rivals release CHECKOUT [CONFIG...]
    python -m benchmarks.rivals start CHECKOUT

Each side reads its own configs.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.timing import in_process, interleave, show
from latentmdp import cli

ROOT = Path(__file__).parent.parent
PEERS = ROOT / "benchmarks/peers"
_ROUND_FRAMES = {
    "rcb_walker_small": 640,
    "rcb_plus_walker_small": 480,
    "drqv2_walker_small": 640,
    "demo": 480,
    "deepmdp_atari_small": 6400,
    "deepmdp_atari100k_small": 1280,
}
_SHORT = ["num_frames = 232", "warmup_frames = 200", "eval_episodes = 0", "num_workers = 0"]
_SHORT += ["xla = True", "batch_size = 8"]
_SILENT = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def own_loop(
    tree: Path, kind: str, config: str, bindings: Sequence[str], frames: int
) -> contextlib.AbstractContextManager[Callable[[], int]]:
    """A tree's loop in a process of its own. Each call trains for that many frames."""
    command = [sys.executable, PEERS / "own_loop.py", kind, config, *bindings]
    path = {"PYTHONPATH": str(tree.resolve())}
    return in_process(command, frames, cwd=tree, env=os.environ | path)


def release(checkout: Path, configs: Sequence[str]) -> None:
    """The small presets' whole loops, with the simulator and the learner on one core."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for config in configs or _ROUND_FRAMES:
        frames = _ROUND_FRAMES[config]
        bindings = ["train.num_workers = 0", f"train.warmup_frames = {frames // 2}"]
        with contextlib.ExitStack() as stack:
            rivals = {
                name: stack.enter_context(own_loop(tree, "real", config, bindings, frames))
                for name, tree in {"release": checkout, "ours": ROOT}.items()
            }
            seconds = interleave(rivals, 7)
        print(config)
        for name, times in seconds.items():
            show(name, frames / times, "frames/s")
        show("ours over release", seconds["release"] / seconds["ours"], "×")


def start(checkout: Path, configs: Sequence[str]) -> None:
    """From the command to the end of a run of a few updates: twice alone, then four at once."""

    def seconds(tree: Path, config: str, cache: str, runs: int) -> float:
        command = [sys.executable, "-m", "latentmdp.train", f"--gin_file=gin_configs/{config}.gin"]
        command += [f"--gin_param=train.{binding}" for binding in _SHORT]
        began = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            options = {"cwd": tree, "env": os.environ | {"XDG_CACHE_HOME": cache}}
            processes = [
                subprocess.Popen([*command, f"--root_dir={folder}/{run}"], **options, **_SILENT)
                for run in range(runs)
            ]
            if any([process.wait() for process in processes]):  # noqa: C419  # It waits for all.
                sys.exit(f"{config} failed in {tree}.")
        return time.perf_counter() - began

    for config in configs or ["demo"]:
        for name, tree in {"release": checkout, "ours": ROOT}.items():
            with tempfile.TemporaryDirectory() as cache:
                first, second, four = (seconds(tree, config, cache, runs) for runs in (1, 1, 4))
            print(f"{config}, {name}: {first:.1f} s, then {second:.1f} s, and four in {four:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    measures = parser.add_subparsers(required=True)
    for measure in (release, start):
        own = measures.add_parser(measure.__name__, help=measure.__doc__)
        own.add_argument("checkout", type=cli.path)
        own.add_argument("configs", nargs="*")
        own.set_defaults(measure=measure)
    arguments = vars(parser.parse_args())
    arguments.pop("measure")(**arguments)


if __name__ == "__main__":
    main()
