"""The figures of docs/speed.md, on whichever device TensorFlow finds. Run it on a quiet machine.

    python -m benchmarks.speed [MEASURE...] [--dbc=CHECKOUT] [--drqv2=CHECKOUT] [--python=PYTHON]

The checkouts are facebookresearch/deep_bisim4control at 5967b6d and facebookresearch/drqv2 at
c0c650b, and that Python has PyTorch. Without a checkout, our side is timed alone.
"""

import argparse
import contextlib
import functools
import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from latentmdp import cli

cli.load_tensorflow()

import tensorflow as tf  # noqa: E402

from benchmarks.real_batch import AS_DBC, agent_and_batch  # noqa: E402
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

# Each peer's module and environment. `make ENVIRONMENT/installed` installs it.
_PEERS = {
    "Dopamine": ("benchmarks.peers.dopamine_c51", ".venv/dopamine"),
    "TF-Agents": ("benchmarks.peers.tf_agents_c51", ".venv/tf-agents"),
}
_ATARI_STEPS = 96


def loops(args: argparse.Namespace) -> None:
    """The flagship configs' whole loops, without logs, evaluations or checkpoints"""
    for name in ("rcb_walker", "deepmdp_atari", "world_model_walker"):
        with _loop(name, "train.warmup_frames = 1000") as loop:
            rates = [_rate(loop) for _ in range(4)][1:]  # The first round compiles.
            show(name, np.array(rates), "frames/s")


def updates(args: argparse.Namespace) -> None:
    """An update on one batch that is on the device, against the authors' own code"""
    calls = 20 if tf.config.get_visible_devices("GPU") else 2
    for name, ours in {"dbc": AS_DBC, "drqv2": ("drqv2_walker", [])}.items():
        with contextlib.ExitStack() as stack:
            rivals = {name: _updater(*agent_and_batch(*ours), calls)}
            if checkout := getattr(args, name):
                command = [args.python, Path(__file__).parent / f"peers/{name}_update.py", checkout]
                rivals["its authors'"] = stack.enter_context(in_process(command, calls))
            seconds = {side: x / calls for side, x in interleave(rivals, 5).items()}
        if checkout:
            compare(seconds, "its authors'", name)
        else:
            show(name, 1e3 * seconds[name], "ms")


def atari(args: argparse.Namespace) -> None:
    """c51_atari's whole loop against the peers', on Pong"""
    bindings = ["train.warmup_frames = 160", "C51.epsilon_decay = (0, 1)"]
    bindings += ["train.num_envs = 1"]  # Each peer plays one game.
    with contextlib.ExitStack() as stack:
        loop = stack.enter_context(_loop("c51_atari", *bindings))
        rivals = {"ours": functools.partial(_advance, loop, 4 * _ATARI_STEPS)}
        for name, (module, environment) in _PEERS.items():
            command = [f"{environment}/bin/python", "-m", module]
            rivals[name] = stack.enter_context(in_process(command, _ATARI_STEPS))
        seconds = interleave(rivals, 5)
    for name, times in seconds.items():
        show(name, 4 * _ATARI_STEPS / times, "frames/s")
    faster = min(_PEERS, key=lambda name: np.median(seconds[name]))
    show(f"ours over {faster}", seconds[faster] / seconds["ours"], "×")


def rendering(args: argparse.Namespace) -> None:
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


def sampling(args: argparse.Namespace) -> None:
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


def _experiment(name: str, *bindings: str) -> Experiment:
    experiment = Experiment.read(
        [f"gin_configs/{name}.gin"],
        ["train.replay_capacity = 20_000", "train.cpu_config = None", *bindings],
    )
    experiment.build()
    return experiment


def _updater(agent: CompiledAgent, window: Window, calls: int) -> Callable[[], object]:
    counts, window = itertools.count(), Window(*map(tf.identity, window))

    def work() -> object:
        scalars = [agent.update(window, next(counts), 0) for _ in range(calls)]
        return [x.numpy() for x in scalars[-1].values()]

    return work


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


def _rate(loop: Loop) -> float:
    """Frames a second, over at least two seconds that end with the device idle."""
    while not loop.updates:
        loop._tick()
    start, frames = time.perf_counter(), loop.frames
    while time.perf_counter() < start + 2:
        loop._tick()
    loop._tally.means()
    return (loop.frames - frames) / (time.perf_counter() - start)


def main() -> None:
    measures = {x.__name__: x for x in (loops, updates, atari, rendering, sampling)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="MEASURE", help=", ".join(measures))
    for peer in ("dbc", "drqv2"):
        parser.add_argument(f"--{peer}", type=cli.path, metavar="CHECKOUT")
    parser.add_argument("--python", default=sys.executable, help="one that has PyTorch")
    args = parser.parse_args()
    if unknown := set(args.names) - set(measures):
        parser.error(f"no measure {min(unknown)}; choose among {', '.join(measures)}")
    for name in args.names or ("loops", "updates"):
        print(f"{name}: {measures[name].__doc__}", flush=True)
        measures[name](args)


if __name__ == "__main__":
    main()
