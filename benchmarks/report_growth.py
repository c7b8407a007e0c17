"""How a report's time and memory grow with ten times the runs, the methods or unequal seeds.

python -m benchmarks.report_growth

Each report is written by a process of its own. The figures are the CPU time that it takes and what
it adds to that process's peak memory, after the imports. It exits 1 if either grows more than
tenfold.
"""

import json
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from latentmdp.storage.folder import RunFolder
from latentmdp.studies.reports import page

_STORED = Path(__file__).parents[1] / "tests/promises/format1/sac"
_LINES = 50
# The number of methods, and the number of seeds on each task.
_USUAL, _UNEQUAL = (6, (3, 3, 3)), (2, (5, 4, 4, 3, 3, 2))
_CASES = {
    "runs": (_USUAL, (6, (30, 30, 30))),
    "methods": (_USUAL, (60, (3, 3, 3))),
    "unequal seeds": (_UNEQUAL, (2, (49, 41, 37, 31, 29, 23))),
}


def make_runs(root: Path, methods: int, seeds: Sequence[int]) -> None:
    """Finished runs with random metrics. As on Atari, each logs at frames of its own."""
    rng, stored = np.random.default_rng(0), RunFolder(_STORED).settings()
    names = "eval/return", "probe/pose_r2", "probe/reward_r2", "latent/denoising_factor"
    for method in range(methods):
        for task, seed in ((task, seed) for task, n in enumerate(seeds) for seed in range(n)):
            (folder := root / f"{method}-{task}-{seed}").mkdir()
            own = f"SAC.max_shift = {method}\ntrain.seed = {seed}\ntrain.eval_episodes = 1"
            (folder / "config.gin").write_text(f"{stored}\n{own}\n")
            frames = (2000 * np.arange(1, _LINES + 1) + rng.integers(100, size=_LINES)).tolist()
            lines = ({"frames": x} | {name: rng.random() for name in names} for x in frames)
            (folder / "metrics.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines))
            summary = {"frames": frames[-1], "environment": f"task {task}"}
            (folder / "summary.json").write_text(json.dumps(summary))


def measure(methods: int, seeds: Sequence[int]) -> tuple[float, float, float]:
    """The seconds, the megabytes of memory, and those of the page."""

    def usage() -> np.ndarray:
        return np.array([time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss])

    with tempfile.TemporaryDirectory() as folder:
        make_runs(root := Path(folder), methods, seeds)
        before = usage()
        page.write(root, root)
        seconds, kibibytes = usage() - before
        return seconds, kibibytes * 1024 / 1e6, (root / "report.html").stat().st_size / 1e6


def main() -> int:
    sizes = list(dict.fromkeys(size for pair in _CASES.values() for size in pair))
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        found = dict(zip(sizes, pool.starmap(measure, sizes, chunksize=1), strict=True))
    print("| Ten times the | Runs | CPU seconds | Memory, MB | Page, MB |\n|---|---|---|---|---|")
    growth = []
    for name, pair in _CASES.items():
        runs = " → ".join(str(methods * sum(seeds)) for methods, seeds in pair)
        figures = list(zip(*(found[size] for size in pair), strict=True))
        print(f"| {name} | {runs} |", *(f"{old:.1f} → {new:.1f} |" for old, new in figures))
        growth += [new / old for old, new in figures[:2]]
    return int(max(growth) > 10)


if __name__ == "__main__":
    sys.exit(main())
