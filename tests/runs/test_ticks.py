"""The tick of a GPU, whose replay is on the device. Here that device is the CPU."""

import contextlib
import re

import numpy as np
import pytest
import tensorflow as tf

from latentmdp.agents.compiled import Updates
from latentmdp.agents.optimization import without_branches
from latentmdp.data import device_frames
from latentmdp.data.device_frames import DeviceFrames
from latentmdp.runs import launch
from latentmdp.runs.experiment import Experiment
from latentmdp.runs.loop import Loop
from latentmdp.spec import Window
from latentmdp.storage.checkpoints import Checkpoints
from latentmdp.storage.folder import RunFolder
from latentmdp.storage.ring import Ring
from tests.faults import CATCH, no_pictures  # noqa: F401
from tests.helpers import RUN, build, lines, opened, random_window, tiny

# The ring wraps four times, and a state has two frames.
WRAPPING = [*RUN, "train.replay_capacity = 40", "train.frame_stack = 2", "train.num_frames = 160"]
ON_DEVICE = "train.replay_on_device = True"


def outcome(folder):
    last = Checkpoints(folder / "checkpoints").load()
    return lines(folder), last.group("agent"), last.group("experience")


def test_each_place_holds_the_rings_frame_however_seldom_it_is_asked(monkeypatch):
    monkeypatch.setattr(device_frames, "_UPLOAD_BYTES", 100)  # That is two ticks.
    rng, shape = np.random.default_rng(0), (3, 2, 2, 4, 1)
    ring = Ring(5, {"pixels": np.zeros(shape, np.uint8)})
    ring.allocate(100)
    copy = DeviceFrames(ring, 0)
    for added, views in ((1, 2), (3, 1), (2, 2), (12, 2), (1, 1)):
        for _ in range(added):
            ring.add({"pixels": rng.integers(256, size=shape)})
        where = np.arange(ring.start, ring.stop)[:, None], np.arange(3)
        places = copy.locate(ring.rows(*where), views)
        copy.write(*copy.newest())
        np.testing.assert_array_equal(
            copy.frames.numpy()[places], ring.take("pixels", ring.rows(*where), views)
        )


def test_a_run_learns_what_it_does_on_the_host_and_resumes_exactly(tmp_path):
    bindings = [*WRAPPING, "train.prefetch = 1", "train.updates_per_call = 1"]
    launch.train([CATCH], bindings, tmp_path / "host")
    for frames in (100, 160):
        own = [ON_DEVICE, f"train.num_frames = {frames}"]
        launch.train([CATCH], [*bindings, *own], tmp_path / "device")
    np.testing.assert_equal(outcome(tmp_path / "device"), outcome(tmp_path / "host"))


@contextlib.contextmanager
def learning(name, folder):
    """A flagship's loop as a GPU would run it, a few ticks after its first update."""
    bindings = [*tiny(name), ON_DEVICE, "train.xla = True", "train.num_frames = 100_000"]
    bindings += ["train.replay_capacity = 640", "train.cpu_config = None"]
    bindings += [f"train.num_envs = {8 if 'atari' in name else 4}"]
    bindings += [f"{'Atari' if 'atari' in name else 'Control'}Env.episode_frames = 1000"]
    bindings += ["MPPI.rounds = 1", "MPPI.horizon = 2", "DeepMDP.steps = 2"] * ("world" in name)
    with Experiment.read([f"gin_configs/{name}.gin"], bindings) as experiment:
        experiment.build()
        loop = Loop(experiment, RunFolder(folder), Checkpoints(folder), None, bool, print)
        while not loop.updates:
            loop._tick()
        while loop.updates + loop._batches.count <= loop._source.updates_due - loop._batches.count:
            loop._tick()
        loop._tick()
        yield loop


def graphs(function):
    """(Whether XLA compiles it, its operations) for a function and for each that it calls."""
    graph = function.graph.as_graph_def()
    yield bool(function.function_def.attr["_XlaMustCompile"].b), graph.node
    for inner in graph.library.function:
        yield bool(inner.attr["_XlaMustCompile"].b), inner.node_def


@pytest.mark.parametrize("name", ["rcb_walker", "deepmdp_atari", "world_model_walker"])
def test_a_tick_is_one_call_with_three_transfers_and_no_branch(name, tmp_path, monkeypatch):
    with learning(name, tmp_path) as loop:
        agent, calls, fetches = loop._agent, [], []
        tensor = type(tf.constant(0))
        function = type(tf.function(lambda: 0).get_concrete_function())
        call, fetch = function.__call__, tensor.numpy
        with monkeypatch.context() as patch:
            patch.setattr(function, "__call__", lambda *x: calls.append(x) or call(*x))
            patch.setattr(tensor, "numpy", lambda x: fetches.append(x) or fetch(x))
            before = loop.updates
            for _ in range(3):
                loop._tick()
        assert loop.updates - before == 3 * loop._batches.count > 3
        assert [len(arguments) for _, *arguments in calls] == [2, 2, 2]
        assert len(fetches) == 3
        assert len({x[0] for x in calls}) == 1
        (program,) = (x.function for x in agent._tick.programs.values() if x.call is calls[0][0])
        texts = {program.experimental_get_compiler_ir(*x[1:])(stage="hlo") for x in calls[:2]}
        assert len(texts) == 1, "XLA took the batch or the weights as constants."
        assert not re.search(r" conditional\(", texts.pop())

        # Only XLA may read the replay, also when a line is logged.
        window = loop._source.sample_to_measure(np.random.default_rng(0), 4, agent.agent.needs)
        state = window.pixels[:, : agent.spec.frame_stack, 0], window.context[:, 0, 0]
        for concrete in (
            program.get_concrete_function(*calls[0][1:]),
            agent._latents.get_concrete_function(*state),
            agent._diagnose.get_concrete_function(window, agent.key("", 0), np.zeros((), "f")),
        ):
            readers = [
                compiled
                for compiled, nodes in graphs(concrete)
                for node in nodes
                if node.op.startswith(("ReadVariable", "Resource", "AssignVariable"))
                and tf.uint8 == node.attr["dtype"].type
            ]
            assert readers and all(readers)


def test_it_falls_back_to_the_host_and_says_why(monkeypatch, caplog):
    def full(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM")

    monkeypatch.setattr(DeviceFrames, "__init__", full)
    with Experiment.read([CATCH], [*RUN, ON_DEVICE]) as experiment:
        source = opened(experiment)
        for _ in range(4):
            source.start_tick()
            source.finish_tick()
        window = source.sample(np.random.default_rng(0), 4, experiment.agent.needs)
    assert window.pixels.dtype == np.uint8
    assert "has no room for" in caplog.text


@pytest.mark.parametrize(
    ("name", "period"),
    [("sac_walker", "SAC.target_period = 3"), ("c51_atari", "C51.target_period = 3")],
)
def test_updates_in_one_call_without_branches_are_those_of_one_call_each(name, period):
    apart, together = (build(name, period) for _ in range(2))
    windows = [random_window(apart, seed=seed) for seed in range(4)]
    each = [apart.update(window, index, 0) for index, window in enumerate(windows)]
    with without_branches():
        together.tick(None, Updates(Window(*map(np.stack, zip(*windows, strict=True))), 0, 0))
    means = {key: np.mean([x[key] for x in each]) for key in each[0]}
    assert together.tally.means() == pytest.approx(means, rel=1e-4, abs=1e-6)
    for key, variable in together.variables().items():
        np.testing.assert_allclose(variable, apart.variables()[key], 1e-4, 1e-6, err_msg=key)


def test_a_run_that_waits_for_several_updates_resumes_exactly(tmp_path):
    waiting = [*WRAPPING, ON_DEVICE, "train.updates_per_call = 5"]
    for name, frames in (("whole", 160), ("broken", 100), ("broken", 160)):
        summary = launch.train([CATCH], [*waiting, f"train.num_frames = {frames}"], tmp_path / name)
    assert summary["updates"] == 30  # Of the 33 that are due.
    np.testing.assert_equal(outcome(tmp_path / "broken"), outcome(tmp_path / "whole"))
