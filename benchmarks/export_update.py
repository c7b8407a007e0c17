"""Exports a config's compiled update, for a machine that has a GPU and JAX but no TensorFlow.

    python -m benchmarks.export_update FOLDER [CONFIG...] [--gin_param=BINDING]...
    python benchmarks/run_update.py FOLDER

The second command is for that machine. The folder is small, since both sides make the large
inputs from a seed. It also holds the CPU's losses on those inputs, which are checked there.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from latentmdp import cli

cli.load_tensorflow()

import tensorflow as tf  # noqa: E402

from benchmarks.real_batch import agent_and_batch  # noqa: E402
from benchmarks.run_update import made_up  # noqa: E402

_LARGE = 1000  # Pixels and weights with more numbers than this are made from a seed.


def export(config: str, bindings: Sequence[str], folder: Path) -> None:
    agent, window = agent_and_batch(config, ["train.xla = True", *bindings])
    # Every period divides this count plus one, so the actor and the targets move too.
    given = window, agent.key("update", 9999), np.float32(0)
    given = tf.nest.map_structure(tf.Variable, given)
    graph = agent._update.get_concrete_function(*_values(given))
    variables = {id(x.handle): x for x in agent.variables().values()}
    replaceable = {id(given[0].pixels), *map(id, variables.values())}
    captured = [variables.get(id(x), x) for x in graph.captured_inputs]

    inputs, small = [], {}
    for index, tensor in enumerate([*tf.nest.flatten(given), *captured]):
        array = np.asarray(tensor)
        inputs.append({"shape": array.shape, "dtype": array.dtype.name, "seed": index})
        if array.size > _LARGE and id(tensor) in replaceable:
            inputs[-1] |= {"mean": float(array.mean()), "scale": float(array.std())}
            tensor.assign(made_up(**inputs[-1]))
        else:
            small[str(index)] = array
    program = agent._update.experimental_get_compiler_ir(*_values(given))(stage="stablehlo")
    losses = {name: float(x) for name, x in sorted(agent._update(*_values(given)).items())}

    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{config}.mlir").write_text(program)
    np.savez_compressed(folder / f"{config}.npz", **small)
    (folder / f"{config}.json").write_text(json.dumps({"inputs": inputs, "losses": losses}))
    print(f"Wrote {config} to {folder}.")


def _values(variables: object) -> object:
    return tf.nest.map_structure(tf.convert_to_tensor, variables)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=cli.path)
    parser.add_argument(
        "configs", nargs="*", default=["rcb_walker", "deepmdp_atari", "world_model_walker"]
    )
    cli.add_gin_param(parser, "a binding for every config")
    args = parser.parse_args()
    for config in args.configs:
        export(config, args.gin_param, args.folder)


if __name__ == "__main__":
    main()
