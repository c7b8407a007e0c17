"""The learner's time on the host for each frame, beside that of an earlier version.

    python -m benchmarks.host CHECKOUT [CONFIG...]

Each side runs its own config as a GPU would, with the replay on the device, but with the device's
arithmetic left out. Sampling, dispatch and the talk with the workers are real. What is counted is
the processor time of the learner's process, so the simulators are not.
"""

import argparse
import contextlib
from pathlib import Path

import numpy as np
import psutil

from benchmarks.rivals import ROOT, own_loop
from benchmarks.timing import show
from latentmdp import cli

_ROUNDS = 5
# The frames of a round, and the workers that each side may use.
_CONFIGS = {"rcb_walker": (800, 4), "deepmdp_atari": (12_800, 8), "world_model_walker": (1600, 4)}
_AS_ON_A_GPU = ["train.replay_on_device = True", "train.xla = True", "train.threads = 1"]


def measure(checkout: Path, config: str) -> None:
    frames, workers = _CONFIGS[config]
    bindings = [*_AS_ON_A_GPU, f"train.num_workers = {workers}"]
    bindings += [f"train.warmup_frames = {frames // 4}"]
    trees = {"release": (checkout, []), "ours": (ROOT, ["train.cpu_config = None"])}
    seconds: dict[str, list[float]] = {name: [] for name in trees}
    with contextlib.ExitStack() as stack:
        sides = {
            name: stack.enter_context(own_loop(tree, "hollow", config, [*bindings, *own], frames))
            for name, (tree, own) in trees.items()
        }
        for _ in range(_ROUNDS + 2):  # The first two rounds warm up and compile.
            for name, work in sides.items():
                seconds[name].append(sum(psutil.Process(work()).cpu_times()[:2]))
    print(config)
    costs = {name: 1e3 * np.diff(x[1:]) / frames for name, x in seconds.items()}
    for name, cost in costs.items():
        show(name, cost, "ms/frame")
    show("ours over release", costs["ours"] / costs["release"], "×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=cli.path)
    parser.add_argument("configs", nargs="*", default=list(_CONFIGS))
    args = parser.parse_args()
    for config in args.configs:
        measure(args.checkout, config)


if __name__ == "__main__":
    main()
