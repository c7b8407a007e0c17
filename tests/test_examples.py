import subprocess
import sys

import numpy as np
import pytest

from latentmdp.runs import launch
from latentmdp.runs.checkpoints import Checkpoints
from latentmdp.runs.experiment import Experiment
from tests.helpers import ROOT, RUN, lines, tiny

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("kind", ["walker", "atari"])
def test_the_objective_trains_under_both_agents(kind, tmp_path):
    bindings = [*tiny(kind), "train.num_frames = 96", "train.updates_per_step = 1"]
    launch.train([EXAMPLES / f"self_prediction_{kind}.gin"], bindings, tmp_path)
    losses = [x["loss/self_prediction"] for x in lines(tmp_path) if "loss/self_prediction" in x]
    assert losses[-1] < losses[0]
    weights = Checkpoints(tmp_path / "checkpoints").load().group("agent")
    assert any(np.any(x) for name, x in weights.items() if name.endswith("head/last/bias"))
    assert len((EXAMPLES / "self_prediction.py").read_text().splitlines()) <= 40


def test_the_environment_and_encoder_learn_and_open_from_elsewhere(tmp_path):
    summary = launch.train([EXAMPLES / "catch.gin"], [], tmp_path)
    assert summary["eval/return"] > 0.5  # A paddle that ignores the ball gets -0.75.
    command = [sys.executable, "-m", "latentmdp.evaluate", f"--root_dir={tmp_path}"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(printed.split()[1]) == pytest.approx(summary["eval/return"])


def test_an_environment_with_contexts_trains_rcb_in_a_worker(tmp_path):
    bindings = [*RUN, "train.num_workers = 1", "FoggyCatch.size = 5"]
    launch.train([EXAMPLES / "foggy_catch.gin"], bindings, tmp_path)
    assert lines(tmp_path)[-1]["loss/rcb_cross"] > 0
    _, rows = next(Checkpoints(tmp_path / "checkpoints").load().replay())
    assert rows["pixels"].shape[2:] == (2, 5, 5, 1)


def test_a_worker_gets_the_bindings_of_what_its_environment_refers_to(tmp_path):
    (tmp_path / "wrapping.py").write_text(
        "import gin, gymnasium\n"
        "Limit = gin.external_configurable(gymnasium.wrappers.TimeLimit, 'Limit')\n"
    )
    (tmp_path / "a.gin").write_text(
        f"include {str(EXAMPLES / 'catch.gin')!r}\nimport wrapping\n"
        "train.env = @short/Limit\nshort/Limit.max_episode_steps = 2\n"
        "Limit.env = @Catch()\nCatch.size = 6\ntrain.num_workers = 1"
    )
    experience = Experiment.read([tmp_path / "a.gin"]).experience
    experience.open(None)
    ended = [experience.start_tick() or len(experience.finish_tick()) for _ in range(3)]
    experience.close()
    assert ended == [0, 4, 0]
