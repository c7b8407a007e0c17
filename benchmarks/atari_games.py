"""Trains deepmdp_atari for a few updates on each of the paper's 60 games.

    python -m benchmarks.atari_games

The networks have the paper's sizes. Games with the same number of actions share an agent, which
saves tracing it 60 times.
"""

import csv
from pathlib import Path

import numpy as np

from latentmdp import cli

_BINDINGS = [
    "train.replay_capacity = 100",
    "train.warmup_frames = 64",
    "train.batch_size = 4",
    "train.num_workers = 0",
]


def main() -> None:
    cli.load_tensorflow()
    from latentmdp.runs.experiment import Experiment

    with Path("atari/table2.csv").open(encoding="utf-8") as file:
        games = [row["game"] for row in csv.DictReader(file)]
    agents, rng = {}, np.random.default_rng(0)
    for game in games:
        bindings = [*_BINDINGS, f"AtariEnv.game = {game!r}"]
        with Experiment.read(["gin_configs/deepmdp_atari.gin"], bindings) as run:
            if run.agent.spec not in agents:
                run.build()
                agents[run.agent.spec] = run.compiled
            agent, source = agents[run.agent.spec], run.source
            source.open(agent, None)
            while source.updates_due < 2:
                source.start_tick()
                source.finish_tick()
            for count in range(2):
                losses = agent.update(
                    source.sample(rng, 4, run.agent.needs), count, source.progress
                )
                assert np.isfinite(list(losses.values())).all(), (game, losses)
        print(f"{game}: {agent.spec.actions} actions, loss/c51 {float(losses['loss/c51']):.3f}")
    print(f"All {len(games)} games train.")


if __name__ == "__main__":
    main()
