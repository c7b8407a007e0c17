"""The machine under a run: its device, its threads and its free memory."""

import contextlib
import math
from pathlib import Path

import psutil
import tensorflow as tf

from latentmdp.errors import UserError
from latentmdp.spec import Needs, Spec

# For each version of control groups: its mount, and its names for the limit, use and file cache.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "inactive_file"),
    "memory": (
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_inactive_file",
    ),
}


def choose_device(threads: int) -> tuple[str, bool]:
    """Configures TensorFlow before its first operation. Returns a name, and whether it is a GPU."""
    if threads:
        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(1)
    gpus = tf.config.list_physical_devices("GPU")
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)
    if gpus:
        details = tf.config.experimental.get_device_details(gpus[0])
        return f"GPU ({details.get('device_name', gpus[0].name)})", True
    return f"CPU ({f'{threads} thread' + 's' * (threads > 1) if threads else 'all cores'})", False


def batch_bytes(size: int, spec: Spec, needs: Needs, on_gpu: bool, prefetch: int = 0) -> int:
    """Roughly what an update takes of the host's memory."""
    frame = math.prod(spec.frame_shape)
    window = (2 + prefetch) * frame * (spec.frame_stack + needs.steps)
    # DBC's encoder keeps three float32 activations for each input, beside the input itself.
    activations = 0 if on_gpu else 16 * frame * spec.frame_stack
    return size * needs.views * (window + activations)


def check_memory(replay: int, batch: int) -> None:
    """Refuses a run that would be killed for memory hours from now."""
    free = free_memory()
    if replay + batch > free:
        raise UserError(
            f"This run needs {replay / 1e9:.1f} GB for replay and about {batch / 1e9:.1f} GB for "
            f"a batch, but {free / 1e9:.1f} GB is free. Lower "
            f"{'train.replay_capacity' if replay > batch else 'train.batch_size'}."
        )


def free_memory(root: Path = Path("/")) -> int:
    """Available bytes, within the limits of the container or Slurm job and of its parents."""
    free = [psutil.virtual_memory().available]
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller not in _CGROUPS:
            continue
        mount, limit, used, cache = _CGROUPS[controller]
        own = Path(group.lstrip("/"))
        for folder in (root / mount / level for level in (own, *own.parents)):
            with contextlib.suppress(OSError, ValueError):  # No such level, or a limit of 'max'.
                room = int((folder / limit).read_text()) - int((folder / used).read_text())
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                free.append(room + int(stat.get(cache, 0)))
    return min(free)
