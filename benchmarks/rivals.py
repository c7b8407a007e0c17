"""Times this tree against code in another checkout. Run it on a quiet machine.

    python -m benchmarks.rivals release CHECKOUT
    python -m benchmarks.rivals start CHECKOUT
    python -m benchmarks.rivals dbc CHECKOUT --python=PYTHON_WITH_TORCH

For the first two, CHECKOUT is an earlier version of this project, and both sides read its configs.
For the last it is facebookresearch/deep_bisim4control at 5967b6d.
"""

import argparse
import contextlib
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import compare, in_process, interleave, show
from latentmdp import cli

ROOT = Path(__file__).parent.parent
PEERS = ROOT / "benchmarks/peers"
_ROUND_FRAMES = {"rcb_plus_walker_small": 400, "deepmdp_atari_small": 6400}


def release(checkout: Path) -> None:
    """The small presets' whole loops, with the simulator and the learner on one core."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    sides = {
        "release": (checkout, []),
        "ours": (ROOT, []),
        "ours, train.xla": (ROOT, ["train.xla = True"]),
    }
    for config, frames in _ROUND_FRAMES.items():
        command = [sys.executable, PEERS / "own_loop.py", config, "train.num_workers = 0"]
        command += [f"train.warmup_frames = {frames // 2}"]
        with contextlib.ExitStack() as stack:
            rivals = {
                name: stack.enter_context(
                    in_process([*command, *more], frames, cwd=checkout, env=_importing_from(tree))
                )
                for name, (tree, more) in sides.items()
            }
            seconds = interleave(rivals, 9)
        print(config)
        for name, times in seconds.items():
            show(name, frames / times, "frames/s")
        for name in list(sides)[1:]:
            show(f"{name} over release", seconds["release"] / seconds[name], "×")


def start(checkout: Path) -> None:
    """From the command to the progress bar, where the first frame is played."""

    def begin(tree: Path) -> None:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "latentmdp.train", f"--root_dir={folder}/run"]
            command += [f"--gin_file={checkout.resolve()}/gin_configs/rcb_plus_walker_small.gin"]
            with subprocess.Popen(command, stderr=subprocess.PIPE, cwd=tree) as process:
                assert process.stderr
                seen = b""
                while b"frames/s" not in seen:
                    seen += process.stderr.read1() or sys.exit(seen.decode())
                process.kill()

    trees = {"release": checkout, "ours": ROOT}
    compare(interleave({k: functools.partial(begin, x) for k, x in trees.items()}, 3), *trees)


def dbc(checkout: Path, python: str) -> None:
    """dbc_walker's update. They are timed in pairs, since the actor learns at every second."""
    from benchmarks.real_batch import WITHOUT_ADDITIONS, agent_and_batch
    from benchmarks.speed import _updater

    update = _updater(*agent_and_batch("dbc_walker", WITHOUT_ADDITIONS))
    with in_process([python, PEERS / "dbc_update.py", checkout], 1) as theirs:
        compare(interleave({"DBC": theirs, "ours": update}, 7, calls=2), "DBC", "ours")


def _importing_from(tree: Path) -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(tree.resolve())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    measures = parser.add_subparsers(required=True)
    for measure in (release, start, dbc):
        own = measures.add_parser(measure.__name__, help=measure.__doc__)
        own.add_argument("checkout", type=cli.path)
        own.set_defaults(measure=measure)
        if measure is dbc:
            own.add_argument("--python", required=True, help="an interpreter that has PyTorch")
    arguments = vars(parser.parse_args())
    arguments.pop("measure")(**arguments)


if __name__ == "__main__":
    main()
