"""Times the command that resumes a tiny Atari run, with a short and with a long history.

    python -m benchmarks.resume

The history is padded with noisy copies of the run's last line. The time is the CPU time of the
whole command, which trains for 20 more frames and draws curve.png.
"""

import json
import random
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.tiny_runs import arguments
from latentmdp.storage.folder import RunFolder


def train(folder: Path, frames: int) -> float:
    """The CPU seconds that the command took."""
    bindings = (f"train.num_frames = {frames}", "train.eval_episodes = 0", "train.num_workers = 0")
    command = [sys.executable, "-m", "latentmdp.train", *arguments("c51", folder, *bindings)]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def pad(folder: RunFolder, count: int) -> None:
    """Puts lines before the run's own, to make `count` in all, and marks it as unfinished."""
    own, rng = folder.lines(), random.Random(0)
    added = [
        {name: value * rng.uniform(0.9, 1.1) for name, value in own[-1].items()}
        | {"frames": own[0]["frames"] * index / count}
        for index in range(count - len(own))
    ]
    folder.metrics_path.write_text("".join(json.dumps(line) + "\n" for line in added + own))
    folder.summary_path.unlink()


def main() -> None:
    with tempfile.TemporaryDirectory() as root:
        train(original := Path(root, "original"), 100)
        for count in (100, 100_000):
            folder = shutil.copytree(original, Path(root, str(count)))
            pad(RunFolder(folder), count)
            print(f"{count:,} lines: {train(folder, 120):.1f} s", flush=True)


if __name__ == "__main__":
    main()
