"""What a stored run computes, through the public interface alone.

Each `outputs.json` was written by running this file with the release that stored the run.
"""

import json
import sys
from pathlib import Path

import numpy as np

import latentmdp


def outputs(folder):
    run = latentmdp.load(folder)
    spec, rng = run.spec, np.random.default_rng(0)
    env = run.make_env()
    states = [run.observe(env.reset(seed=seed)[0]) for seed in range(2)]
    pixels, context = map(np.array, zip(*states, strict=True))
    if folder.name != "donut":  # Its encoder reads only pictures of its own world.
        pixels = rng.integers(256, size=pixels.shape, dtype=np.uint8)
    found = {"latents": run.encode((pixels, context))}
    actions = rng.uniform(-1, 1, (2, spec.actions))
    if folder.name != "donut":
        # One at a time, since a planner's action once depended on its row in the batch.
        actions = np.array([run.act(state) for state in zip(pixels, context, strict=True)])
        found["actions"] = actions
    found["imagined"], found["rewards"] = run.roll_out(found["latents"], [actions] * 2)
    return found


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        lists = {name: x.tolist() for name, x in outputs(path).items()}
        (path / "outputs.json").write_text(json.dumps(lists) + "\n")
