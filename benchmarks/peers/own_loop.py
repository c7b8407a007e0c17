"""The loop of whichever version is on PYTHONPATH, for `benchmarks.rivals` and `benchmarks.host`.

    python own_loop.py real|hollow CONFIG BINDING...

For each line that it reads, it trains for that many frames. A hollow agent takes the same inputs
and reads the same weights as a real one, but computes nothing.
"""

import sys
import tempfile
from pathlib import Path

from latentmdp import cli

cli.load_tensorflow()

import tensorflow as tf  # noqa: E402

from benchmarks.speed import Checkpoints, Experiment, Loop, RunFolder  # noqa: E402

_SCALARS = 12


def hollowed(experiment):
    agent, real_policy, weights = experiment.agent, experiment.agent.policy, []

    def touch(arrays):
        return tf.add_n([tf.cast(tf.reshape(x, [-1])[0], tf.float32) for x in arrays])

    def policy(step, memory):
        if not weights:  # The first call creates them.
            return real_policy(step, memory)
        zero = 0 * touch([step.pixels, *agent.model.encoder.weights])
        if agent.spec.discrete:
            return tf.cast(zero, tf.int64) + tf.maximum(step.noise, 0), memory
        return zero + tf.zeros([step.first.shape[0], agent.spec.actions]), memory

    def learn(batch, optimizers):
        total = touch([batch.reward, *weights])
        for index in range(_SCALARS):
            batch.record(f"loss/{index}", total + index)

    agent.policy, agent.learn, agent.move_targets = policy, learn, lambda count: None
    experiment.build()
    weights += experiment.compiled.variables().values()


def main(kind, config, *bindings):
    bindings = ["train.replay_capacity = 8000", *bindings]
    with (
        tempfile.TemporaryDirectory() as folder,
        Experiment.read([f"gin_configs/{config}.gin"], bindings) as experiment,
    ):
        hollowed(experiment) if kind == "hollow" else experiment.build()
        loop = Loop(
            experiment, RunFolder(Path(folder)), Checkpoints(Path(folder)), None, bool, print
        )
        end = 0
        for line in sys.stdin:
            end += int(line)
            while loop.frames < end:
                loop._tick()
            print("done", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
