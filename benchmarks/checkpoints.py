"""What checkpoints cost, and whether memory and disk stay flat once the replay is full.

python -m benchmarks.checkpoints
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.kill_stress import arguments
from latentmdp.storage.checkpoints import Checkpoints
from latentmdp.storage.ring import Ring

_NEW_TICKS = 500
_TICK = {"pixels": np.random.default_rng(0).integers(256, size=(1, 2, 84, 84, 3), dtype=np.uint8)}


def save_seconds(capacity: int, folder: Path) -> float:
    """The median time to save a full replay of the walker's frames, with the same number new."""
    ring, checkpoints, seconds = Ring(capacity, _TICK), Checkpoints(folder), []
    ring.allocate(capacity)
    for _ in range(capacity // _NEW_TICKS + 9):
        for _ in range(_NEW_TICKS):
            ring.add(_TICK)
        start = time.perf_counter()
        checkpoints.save(ring.stop, {}, ring)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[-9:])


def footprint(frames: int, folder: Path) -> tuple[float, int, int]:
    """Bytes of memory, of checkpoints and of the whole folder, at the end of a run on Q*bert."""
    bindings = ["AtariEnv.image_size = 84", "train.replay_capacity = 2000", "train.num_envs = 4"]
    bindings += ["train.updates_per_step = 0.05", "train.eval_episodes = 0"]
    bindings += [f"train.{name}_every = 2000" for name in ("log", "checkpoint")]
    bindings += ["train.eval_every = 4000", f"train.num_frames = {frames}"]
    command = [sys.executable, "-m", "latentmdp.train", *arguments("c51", folder, *bindings)]
    subprocess.run(command, check=True, capture_output=True)
    last = json.loads((folder / "metrics.jsonl").read_text().splitlines()[-1])
    saved, whole = (
        sum(file.stat().st_size for file in folder.glob(pattern))
        for pattern in ("checkpoints/*", "**/*")
    )
    return last["perf/memory_bytes"], saved, whole


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for capacity in (2000, 20_000):
            seconds = save_seconds(capacity, root / f"replay{capacity}")
            print(f"replay of {capacity}: {seconds * 1e3:.0f} ms a checkpoint", flush=True)
        for frames in (12_000, 120_000):
            sizes = [size / 1e6 for size in footprint(frames, root / f"run{frames}")]
            print(
                "{} frames: {:.0f} MB memory, {:.2f} MB checkpoints, {:.2f} MB folder".format(
                    frames, *sizes
                )
            )


if __name__ == "__main__":
    main()
