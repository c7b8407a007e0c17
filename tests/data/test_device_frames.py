"""Replay on the learner's device, which here is the CPU, against replay on the host."""

import numpy as np
import pytest
import tensorflow as tf

from latentmdp.data import device_frames
from latentmdp.data.device_frames import DeviceFrames
from latentmdp.runs import launch
from latentmdp.runs.experiment import Experiment
from latentmdp.storage.checkpoints import Checkpoints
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
        places = copy.locate(*where, views)
        np.testing.assert_array_equal(
            copy.frames.numpy()[places], ring.read("pixels", *where, views)
        )


def test_a_run_learns_what_it_does_on_the_host_and_resumes_exactly(tmp_path):
    launch.train([CATCH], WRAPPING, tmp_path / "host")
    for frames in (100, 160):
        bindings = [*WRAPPING, ON_DEVICE, f"train.num_frames = {frames}"]
        launch.train([CATCH], bindings, tmp_path / "device")
    np.testing.assert_equal(outcome(tmp_path / "device"), outcome(tmp_path / "host"))


def test_xla_gets_only_places_and_one_program_serves_every_batch():
    bindings = [*tiny("walker"), ON_DEVICE, "train.xla = True"]
    with Experiment.read(["gin_configs/rcb_walker.gin"], bindings) as experiment:
        source, agent, programs = opened(experiment), experiment.compiled, set()
        for count in range(2):
            for _ in range(4):
                source.start_tick()
                source.finish_tick()
            window = source.sample(np.random.default_rng(count), 4, experiment.agent.needs)
            assert (window.pixels.shape, window.pixels.dtype) == ((4, 6, 2), np.int32)
            given = window, agent.key("update", count), np.float32(count)
            given = tf.nest.map_structure(tf.constant, given)
            programs.add(agent._update.experimental_get_compiler_ir(*given)(stage="hlo"))
    assert len(programs) == 1


@pytest.mark.parametrize(
    ("bindings", "cause"), [([], "has no room for"), (["train.prefetch = 1"], "train.prefetch")]
)
def test_it_falls_back_to_the_host_and_says_why(monkeypatch, caplog, bindings, cause):
    def full(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM")

    monkeypatch.setattr(DeviceFrames, "__init__", full)
    with Experiment.read([CATCH], [*RUN, ON_DEVICE, *bindings]) as experiment:
        source = opened(experiment)
        for _ in range(4):
            source.start_tick()
            source.finish_tick()
        window = source.sample(np.random.default_rng(0), 4, experiment.agent.needs)
    assert window.pixels.dtype == np.uint8
    assert cause in caplog.text


@pytest.mark.parametrize(("name", "xla"), [("sac_walker", False), ("c51_atari", True)])
def test_updates_in_one_call_are_those_of_one_call_each(name, xla):
    apart, together = (build(name, f"train.xla = {xla}") for _ in range(2))
    windows = [random_window(apart, seed=seed) for seed in range(4)]
    each = [apart.update(window, 1 + index, 0) for index, window in enumerate(windows)]
    means = together.update_many(windows, 1, 0)
    assert means.keys() == each[0].keys()
    for key, mean in means.items():
        assert mean.numpy() == pytest.approx(np.mean([x[key] for x in each]), rel=1e-3, abs=1e-5)
    for key, variable in together.variables().items():
        np.testing.assert_allclose(variable, apart.variables()[key], 1e-3, 1e-5, err_msg=key)


def test_a_run_that_waits_for_several_updates_resumes_exactly(tmp_path):
    waiting = [*WRAPPING, ON_DEVICE, "train.updates_per_call = 5"]
    for name, frames in (("whole", 160), ("broken", 100), ("broken", 160)):
        summary = launch.train([CATCH], [*waiting, f"train.num_frames = {frames}"], tmp_path / name)
    assert summary["updates"] == 30  # Of the 33 that are due.
    np.testing.assert_equal(outcome(tmp_path / "broken"), outcome(tmp_path / "whole"))
