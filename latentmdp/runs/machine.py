"""The machine under a run: its device, its threads and its free memory."""

import contextlib
import logging
import math
import os
from pathlib import Path

import psutil
import tensorflow as tf

from latentmdp.errors import UserError
from latentmdp.spec import Needs, Spec

MOST_BYTES = 4000e9  # For one run. The largest of the papers' runs takes about 15 GB.
_REPLAY = ("replay", "train.replay_capacity")

# For each version of control groups: its mount, its names for the limit and the use, and what
# begins the names of its statistics.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}

log = logging.getLogger(__name__)


def choose_device(threads: int) -> tuple[str, bool]:
    """Returns the device's name, and whether it is a GPU.

    TensorFlow's threads and its use of a GPU's memory are fixed by its first operation. If that
    has run already, for another run or in the user's own program, they stay as they are.
    """
    if threads:
        with contextlib.suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(threads)
            tf.config.threading.set_inter_op_parallelism_threads(1)
    in_use = tf.config.threading.get_intra_op_parallelism_threads()
    cores = f"{in_use} thread{'s' * (in_use > 1)}" if in_use else "all cores"
    if threads and threads != in_use:
        log.warning(
            "train.threads = %d has no effect: TensorFlow has already started, on %s.",
            threads,
            cores,
        )
    gpus = tf.config.get_visible_devices("GPU")
    for gpu in gpus:
        # The ValueError is for a GPU whose memory the user has limited or divided.
        with contextlib.suppress(RuntimeError, ValueError):
            tf.config.experimental.set_memory_growth(gpu, True)
    if gpus:
        details = tf.config.experimental.get_device_details(gpus[0])
        return f"GPU ({details.get('device_name', gpus[0].name)})", True
    return f"CPU ({cores})", False


def cores() -> int:
    """Those that this process may use, which under Slurm are the job's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def batch_bytes(size: int, spec: Spec, needs: Needs, on_gpu: bool, waiting: int = 0) -> int:
    """Roughly what an update takes of the host's memory."""
    frame = math.prod(spec.frame_shape)
    window = (2 + waiting) * frame * (spec.frame_stack + needs.steps)
    # DBC's encoder keeps three float32 activations for each input, beside the input itself.
    activations = 0 if on_gpu else 16 * frame * spec.frame_stack
    return size * needs.views * (window + activations)


def check_memory(replay: int, batch: int, use: tuple[str, str] = _REPLAY) -> None:
    """Refuses a run that would be killed for memory hours from now.

    `use` says what the first size is for, and which binding lessens it.
    """
    free = free_memory()
    _check_fits(replay, batch, free, f"{free / 1e9:,.1f} GB is free", use)


def check_possible(replay: int, batch: int, use: tuple[str, str] = _REPLAY) -> None:
    """Refuses a run that is too large for any machine, before it is known which one it gets."""
    limit = f"the limit for a run is {MOST_BYTES / 1e9:,.0f} GB"
    _check_fits(replay, batch, MOST_BYTES, limit, use)


def free_memory(root: Path = Path("/")) -> int:
    """Available bytes, within the limits of the container or Slurm job and of its parents."""
    free = [psutil.virtual_memory().available]
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller not in _CGROUPS:
            continue
        mount, limit, used, prefix = _CGROUPS[controller]
        own = Path(group.lstrip("/"))
        for folder in (root / mount / level for level in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError):  # No such level, or a limit of 'max'.
                room = int((folder / limit).read_text()) - int((folder / used).read_text())
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                # The kernel gives up cached files for room, however lately they were read.
                cache = (stat.get(f"{prefix}{kind}_file", 0) for kind in ("active", "inactive"))
                free.append(room + sum(map(int, cache)))
    return min(free)


def _check_fits(replay: int, batch: int, room: float, limit: str, use: tuple[str, str]) -> None:
    if replay + batch <= room:
        return
    sizer = "ControlEnv" if use == _REPLAY else "Observations"
    images = f"the size of the images (such as {sizer}.image_size)"
    if min(replay, batch) > room:
        advice = (
            f"Neither would fit alone. Lower {images}, or else both {use[1]} and train.batch_size."
        )
    else:
        advice = f"Lower {use[1] if replay > batch else 'train.batch_size'} or {images}."
    raise UserError(
        f"This run needs {replay / 1e9:,.1f} GB for {use[0]} and about {batch / 1e9:,.1f} GB for "
        f"a batch, but {limit}. {advice}"
    )
