"""Checks and times what `benchmarks.export_update` wrote. It needs only NumPy and JAX.

python benchmarks/run_update.py FOLDER
"""

import json
import sys
import time
from pathlib import Path

import numpy as np

_ROUNDS, _SECONDS = 5, 1.0


def made_up(shape, dtype, seed, mean, scale):
    """An input that both sides can make."""
    rng = np.random.default_rng(seed)
    if dtype == "uint8":
        return rng.integers(256, size=shape, dtype=np.uint8)
    return mean + scale * rng.standard_normal(shape, np.float32)


def run(description: Path) -> None:
    import jax
    from jax.extend.backend import get_backend

    jax.config.update("jax_enable_x64", True)  # Adam counts its steps in int64.
    exported, small = json.loads(description.read_text()), np.load(description.with_suffix(".npz"))
    inputs = [
        jax.device_put(made_up(**x) if "scale" in x else small[str(x["seed"])])
        for x in exported["inputs"]
    ]
    device = jax.devices()[0]
    program = description.with_suffix(".mlir").read_text()
    update = get_backend().compile_and_load(program, [device])
    print(f"{description.stem} on {device.device_kind}")
    losses = exported["losses"]

    def step() -> list:
        """The scalars come first, in the order of their names. The rest replace used-up inputs."""
        outputs = jax.block_until_ready(update.execute(inputs))
        used = [index for index, x in enumerate(inputs) if x.is_deleted()]
        for index, new in zip(used, outputs[len(losses) :], strict=True):
            inputs[index] = new
        return outputs[: len(losses)]

    for (name, expected), found in zip(losses.items(), step(), strict=True):
        print(f"  {name:20} {float(found):12.6g}, against {expected:.6g} under TensorFlow on a CPU")
    milliseconds = []
    for _ in range(_ROUNDS):
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < _SECONDS:
            step()
            calls += 1
        milliseconds.append(1e3 * elapsed / calls)
    low, median, high = np.quantile(milliseconds, [0, 0.5, 1])
    print(f"  An update takes {median:.3g} ms ({low:.3g} to {high:.3g}).")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not (found := sorted(Path(sys.argv[1]).glob("*.json"))):
        sys.exit("Give the folder that benchmarks.export_update wrote.")
    for path in found:
        run(path)
