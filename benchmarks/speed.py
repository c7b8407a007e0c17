"""The figures of docs/speed.md. Run it on a quiet machine, with `make bench`.

    python -m benchmarks.speed [MEASURE...]

Where TensorFlow finds a GPU, the updates run on it, and `device` checks them against the CPU.
"""

import argparse
import contextlib
import functools
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from latentmdp import cli

cli.load_tensorflow()

import tensorflow as tf  # noqa: E402

from benchmarks import flops  # noqa: E402
from benchmarks.plain import PlainUpdate  # noqa: E402
from benchmarks.real_batch import WITHOUT_ADDITIONS, agent_and_batch  # noqa: E402
from benchmarks.timing import compare, in_process, interleave, show  # noqa: E402
from latentmdp.agents.compiled import CompiledAgent  # noqa: E402
from latentmdp.data.sampling import Sampler  # noqa: E402
from latentmdp.envs.control import ControlEnv  # noqa: E402
from latentmdp.runs.experiment import Experiment  # noqa: E402
from latentmdp.runs.loop import Loop  # noqa: E402
from latentmdp.spec import Needs, Spec, Window  # noqa: E402
from latentmdp.storage.checkpoints import Checkpoints  # noqa: E402
from latentmdp.storage.folder import RunFolder  # noqa: E402
from latentmdp.storage.ring import Ring  # noqa: E402

# Each peer's module, and the environment that `make bench` installs it in.
_PEERS = {
    "Dopamine": ("benchmarks.peers.dopamine_c51", ".venv/dopamine"),
    "TF-Agents": ("benchmarks.peers.tf_agents_c51", ".venv/tf-agents"),
}
_ATARI_STEPS = 80


def dbc() -> None:
    """dbc_walker's update against one that encodes again for each loss"""
    agent, window = agent_and_batch("dbc_walker", WITHOUT_ADDITIONS)
    other, _ = agent_and_batch("dbc_walker", WITHOUT_ADDITIONS)
    plain, counts = PlainUpdate(other), itertools.count()
    rivals = {"ours": _updater(agent, window), "plain": lambda: plain(window, next(counts))}
    compare(interleave(rivals, 5, calls=2), "plain", "ours")


def rcb() -> None:
    """rcb_walker's update against the machine's rate of float32 matrix products"""
    agent, window = agent_and_batch("rcb_walker", WITHOUT_ADDITIONS)
    matrix, count = tf.random.normal([4096, 4096]), np.zeros(2, np.int32)
    rivals = {"update": _updater(agent, window), "product": lambda: (matrix @ matrix).numpy()}
    seconds = interleave(rivals, 5)
    work = flops.count(agent._update.get_concrete_function(window, count, np.float32(0)).graph)
    ours, limit = work / seconds["update"] / 1e9, 2 * 4096**3 / seconds["product"] / 1e9
    show(f"update of {work / 1e9:.0f} GFLOP", seconds["update"] * 1e3, "ms")
    show("update", ours, "GFLOP/s")
    show("matrix product", limit, "GFLOP/s")
    show("share", 100 * ours / limit, "%")


def deepmdp() -> None:
    """deepmdp_atari's update against c51_atari's"""
    rivals = {name: _updater(*agent_and_batch(name)) for name in ("deepmdp_atari", "c51_atari")}
    compare(interleave(rivals, 7, calls=10), "deepmdp_atari", "c51_atari")


def atari() -> None:
    """c51_atari's whole loop against the peers', on Pong"""
    bindings = ["train.warmup_frames = 160", "C51.epsilon_decay = (0, 1)"]
    with contextlib.ExitStack() as stack:
        loop = stack.enter_context(_loop("c51_atari", *bindings))
        rivals = {"ours": functools.partial(_advance, loop, 4 * _ATARI_STEPS)}
        for name, (module, environment) in _PEERS.items():
            command = [f"{environment}/bin/python", "-m", module]
            rivals[name] = stack.enter_context(in_process(command, _ATARI_STEPS))
        seconds = interleave(rivals, 5)
        _show_waiting(loop, 5 * 4 * _ATARI_STEPS)
    for name, times in seconds.items():
        show(name, 4 * _ATARI_STEPS / times, "frames/s")
    faster = min(_PEERS, key=lambda name: np.median(seconds[name]))
    show(f"ours over {faster}", seconds[faster] / seconds["ours"], "×")


def waiting() -> None:
    """Where rcb_walker's learner spends its time"""
    with _loop("rcb_walker", "train.warmup_frames = 200") as loop:
        _advance(loop, 206)
        _show_waiting(loop, 6)


def rendering() -> None:
    """A view of the walker at 84×84, with its spheres, against dm_control's defaults without"""
    from dm_control import suite

    ours, bare = ControlEnv(views=1), ControlEnv(views=1, num_spheres=0, angle_range=(0, 0))
    default, rng = suite.load("walker", "walk").physics, np.random.default_rng(0)
    ours.reset(seed=0), bare.reset(seed=0)
    errors = []
    for _ in range(30):
        observation = bare.step(rng.uniform(-1, 1, 6))[0]
        with default.reset_context():
            default.data.qpos[:] = observation["pose"]
        errors.append(
            np.abs(default.render(84, 84, 0) - observation["pixels"][0].astype(int)).mean()
        )
    rivals = {"ours": ours._observe, "dm_control": lambda: default.render(84, 84, 0)}
    compare(interleave(rivals, 7, calls=20), "dm_control", "ours")
    show("mean pixel error on the same scene", np.array(errors), "of 255")


def sampling() -> None:
    """A batch of rcb_walker's from replays of 10,000 and 100,000 transitions"""
    spec = Spec((84, 84, 3), frame_stack=3, views=2, context_size=2, actions=6, discrete=False)
    needs, rng, rivals = Needs(views=2, shared_contexts=True), np.random.default_rng(0), {}
    tick = {name: np.zeros(1, bool) for name in ("last", "terminal")} | {
        "pixels": np.ones((1, 2, *spec.frame_shape), np.uint8),
        "context": np.zeros((1, 2, 2), np.float32),
        "action": np.zeros((1, 6), np.float32),
        "reward": np.zeros(1, np.float32),
        "episode": np.zeros(1, np.int32),
        "step": np.zeros(1, np.int32),
    }
    for name, size in (("small", 10_000), ("large", 100_000)):
        ring = Ring(size, tick)
        ring.allocate(size)
        for episode, step in (divmod(index, 501) for index in range(size)):
            ring.add(tick | {"episode": episode, "step": step, "last": step == 500})
        rivals[name] = functools.partial(Sampler(ring, spec, 1, 4).sample, rng, 512, needs)
    compare(interleave(rivals, 7, calls=5), "large", "small")


def device() -> None:
    """The GPU's losses against the CPU's, and its updates in float32 and bfloat16"""
    if not (cards := tf.config.list_physical_devices("GPU")):
        print("  TensorFlow finds no GPU.")
        return
    print(f"  {tf.config.experimental.get_device_details(cards[0]).get('device_name')}")
    for name in ("rcb_walker", "deepmdp_atari"):
        agent, window = agent_and_batch(name)
        with tf.device("CPU"):
            twin, _ = agent_and_batch(name, ["train.xla = False"])
            for key, variable in twin.variables().items():
                variable.assign(agent.variables()[key].numpy())
            expected = twin.update(window, 0, 0)
        for key, value in agent.update(window, 0, 0).items():
            print(f"  {name} {key}: {float(value):.6g} against {float(expected[key]):.6g}")
        half = agent_and_batch(name, ["Encoder.bfloat16 = True"])
        rivals = {f"{name}, float32": _updater(agent, window), "bfloat16": _updater(*half)}
        compare(interleave(rivals, 7, calls=20), *rivals)


def _experiment(name: str, *bindings: str) -> Experiment:
    experiment = Experiment.read(
        [f"gin_configs/{name}.gin"], ["train.replay_capacity = 20_000", *bindings]
    )
    experiment.build()
    return experiment


def _updater(agent: CompiledAgent, window: Window) -> Callable[[], object]:
    counts = itertools.count()
    return lambda: [x.numpy() for x in agent.update(window, next(counts), 0).values()]


@contextlib.contextmanager
def _loop(name: str, *bindings: str) -> Iterator[Loop]:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(_experiment(name, *bindings)) as experiment,
    ):
        place = Path(folder)
        yield Loop(experiment, RunFolder(place), Checkpoints(place), None, lambda: False, print)


def _advance(loop: Loop, frames: int) -> None:
    end = loop.frames + frames
    while loop.frames < end:
        loop._tick()


def _show_waiting(loop: Loop, frames: int) -> None:
    loop._timed.take(loop.frames)
    _advance(loop, frames)
    split = loop._timed.take(loop.frames)
    for part in ("update", "act", "sample", "wait"):
        share = 100 * split[f"perf/{part}_seconds"] / split["perf/seconds"]
        print(f"  {f'our time in {part}':58} {share:8.3g} %", flush=True)


def main() -> None:
    every = (dbc, rcb, deepmdp, atari, waiting, rendering, sampling, device)
    measures = {measure.__name__: measure for measure in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MEASURE", help=", ".join(measures))
    names = parser.parse_args().names or list(measures)
    if unknown := set(names) - set(measures):
        parser.error(f"no measure {min(unknown)}; choose among {', '.join(measures)}")
    for name in names:
        print(f"{name}: {measures[name].__doc__}", flush=True)
        measures[name]()


if __name__ == "__main__":
    main()
