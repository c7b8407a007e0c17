"""How fast the host can feed a GPU: the real loop, with the device's arithmetic left out.

    python -m benchmarks.host [CONFIG...] [--gin_param=BINDING]...

Each config runs with its replay on the host and on the device, in turn. The update, the policy
and the diagnostics are replaced by compiled functions that take the same inputs and read the same
weights but compute nothing. Sampling, dispatch, simulation, logging and checkpoints are real.
"""

import argparse
import collections
import contextlib
import functools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from latentmdp import cli

cli.load_tensorflow()

import tensorflow as tf  # noqa: E402

from benchmarks.timing import show  # noqa: E402
from latentmdp.agents.compiled import CompiledAgent  # noqa: E402
from latentmdp.agents.direct_calls import DirectCalls  # noqa: E402
from latentmdp.runs.experiment import Experiment  # noqa: E402
from latentmdp.runs.loop import Loop  # noqa: E402
from latentmdp.storage.checkpoints import Checkpoints  # noqa: E402
from latentmdp.storage.folder import RunFolder  # noqa: E402

_ROUNDS, _UPDATES, _SCALARS = 5, 60, 12
_PLACES = {
    # This is how a GPU is fed from the host, but a thread would hide its cost from the clock.
    "host": ["train.replay_on_device = False", "train.prefetch = 0"],
    "device": ["train.replay_on_device = True"],
}
_SHORT = ["train.replay_capacity = 4000", "train.warmup_frames = 400", "train.threads = 1"]
_PARTS = ("sample", "update", "act", "wait")


def measure(config: str, bindings: Sequence[str]) -> None:
    with contextlib.ExitStack() as stack:
        loops = {
            place: stack.enter_context(_loop(config, [*_SHORT, *own, *bindings]))
            for place, own in _PLACES.items()
        }
        rounds = [{place: _round(x) for place, x in loops.items()} for _ in range(_ROUNDS + 1)][1:]
        costs = {
            place: {key: np.array([x[place][key] for x in rounds]) for key in rounds[0][place]}
            for place in loops
        }
        for place, loop in loops.items():
            print(f"{config}, with replay on the {place}, for each update")
            for name, seconds in costs[place].items():
                show(name, seconds * 1e3, "ms")
            frames = (loop.frames - loop._settings.warmup_frames) / loop.updates
            show("the host can feed", frames / sum(costs[place].values()), "frames/s")
            show("sent to the device", np.array([_bytes_sent(loop) / 1e6]), "MB")
    work = {place: cost["sample"] + cost["update"] for place, cost in costs.items()}
    show("sampling and dispatch, device over host", work["device"] / work["host"], "×")


def _round(loop: Loop) -> dict[str, float]:
    """Seconds for each update. A line and a checkpoint are spread over their usual periods."""
    settings, frames, updates = loop._settings, loop.frames, loop.updates
    loop._timed.take(frames)
    while loop.updates < updates + _UPDATES:
        loop._tick()
    frames, updates = loop.frames - frames, loop.updates - updates
    split = collections.defaultdict(float, loop._timed.take(loop.frames))
    seconds = {part: split[f"perf/{part}_seconds"] for part in _PARTS}
    seconds["the rest of the tick"] = split["perf/seconds"] - sum(seconds.values())
    loop._log()
    loop._save()
    split = loop._timed.take(loop.frames) | {"log": loop.metrics.lines[-1]["perf/seconds"]}
    seconds["logging"] = split["log"] * frames / settings.log_every
    # This leaves out the replay that a whole period adds, which `benchmarks.checkpoints` times.
    seconds["checkpoints"] = split["perf/checkpoint_seconds"] * frames / settings.checkpoint_every
    return {name: total / updates for name, total in seconds.items()}


def _bytes_sent(loop: Loop) -> float:
    """A window, and with replay on the device also the frames that are new since the last."""
    sent = sum(array.nbytes for array in loop._sample(0))
    if loop._agent.stored_frames is not None:
        settings = loop._settings
        new = loop._source.ring.column("pixels")[0].nbytes
        sent += new / (settings.updates_per_step * settings.num_envs)
    return sent


@contextlib.contextmanager
def _loop(config: str, bindings: Sequence[str]) -> Iterator[Loop]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Experiment.read([f"gin_configs/{config}.gin"], bindings) as experiment,
    ):
        experiment.build()
        _hollow(experiment.compiled)
        saver = Checkpoints(Path(folder, "checkpoints"))
        loop = Loop(experiment, RunFolder(Path(folder)), saver, None, lambda: False, lambda _: None)
        loop.metrics.open()
        with contextlib.closing(loop.metrics):
            yield loop


def _hollow(agent: CompiledAgent) -> None:
    """Takes the arithmetic out of an agent's compiled functions."""
    weights, spec = list(agent.variables().values()), agent.spec
    size = 50  # Of the latent that the probes are fitted to.

    def touch(arrays: object) -> tf.Tensor:
        flat = [tf.reshape(x, [-1])[:1] for x in tf.nest.flatten(arrays) if x is not None]
        return tf.reduce_sum(tf.concat([tf.cast(x, tf.float32) for x in flat], 0))

    def update(*given: object) -> dict[str, tf.Tensor]:
        total = touch([given, weights])
        return {f"loss/{index}": total + index for index in range(_SCALARS)}

    def policy(step: object, memory: dict) -> tuple[tf.Tensor, dict]:
        zero = 0 * touch([step.pixels, agent.agent.model.encoder.weights])
        if spec.discrete:
            return tf.cast(zero, tf.int64) + tf.maximum(step.noise, 0), memory
        return zero + tf.tanh(step.noise), memory

    def latents(pixels: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        return tf.random.normal([pixels.shape[0], size]) + 0 * touch(pixels)

    compiled = functools.partial(tf.function, jit_compile=True, autograph=False)
    agent._run_update, agent._policy = DirectCalls(compiled(update)), DirectCalls(compiled(policy))
    agent._updates, agent._diagnose, agent._latents = map(compiled, (update, update, latents))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("configs", nargs="*", default=["rcb_walker", "deepmdp_atari"])
    cli.add_gin_param(parser, "a binding for every config")
    args = parser.parse_args()
    for config in args.configs:
        measure(config, args.gin_param)


if __name__ == "__main__":
    main()
