"""Sends each line of a run's metrics to Weights & Biases.

    python examples/log_to_wandb.py runs/catch examples/catch.gin 'train.seed = 1'

It logs offline, into the run's folder. `wandb sync` uploads that later.
"""

import sys
from pathlib import Path

import wandb

import latentmdp


def main(root_dir: str, gin_file: str, *bindings: str) -> None:
    Path(root_dir).mkdir(parents=True, exist_ok=True)
    config = {"gin_file": gin_file, "bindings": bindings}
    with wandb.init(project="latentmdp", dir=root_dir, config=config, mode="offline") as logger:
        # Training and evaluation each write a line at the same frame, so frames are no step.
        logger.define_metric("*", step_metric="frames")
        latentmdp.fit(gin_file, bindings, root_dir, callbacks=[logger.log])


if __name__ == "__main__":
    main(*sys.argv[1:])
