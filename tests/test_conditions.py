"""Named test conditions, in a run and for `evaluate`."""

import json

import pytest

import latentmdp
from latentmdp import evaluate
from latentmdp.errors import UserError
from latentmdp.runs import launch
from latentmdp.runs.experiment import Experiment
from tests import toys
from tests.faults import no_pictures  # noqa: F401
from tests.helpers import lines, tiny

RUN = [*toys.TINY, "train.env = @Endless", "train.eval_max_steps = 4", "train.warmup_frames = 900"]
WRAPPER = """
import gin, gymnasium

@gin.configurable
def scaled(env, factor: float = 1.0):
    return gymnasium.wrappers.TransformReward(env, lambda reward: factor * reward)
"""


def test_a_run_is_tested_under_its_conditions_and_needs_their_files_no_more(tmp_path):
    (tmp_path / "scaling.py").write_text(WRAPPER)
    (tmp_path / "triple.gin").write_text("train.wrappers = [@scaling.scaled]\nscaled.factor = 3")
    conditions = {"three times": "triple.gin", "free": ["train.env = @Countdown"]}
    (tmp_path / "a.gin").write_text(f"train.conditions = {conditions}\nCountdown.pay = 0")
    launch.train([tmp_path / "a.gin"], [*RUN, "train.num_workers = 1"], tmp_path / "run")
    last = lines(tmp_path / "run")[-1]
    assert [last[f"eval/return{x}"] for x in ("", "/three times", "/free")] == [-4, -12, 0]
    (tmp_path / "triple.gin").unlink()
    latentmdp.fit(tmp_path / "run/config.gin", "train.num_frames = 70", tmp_path / "run")
    assert lines(tmp_path / "run")[-1]["eval/return/three times"] == -12


def test_episodes_that_are_played_at_once_are_those_played_in_turn(tmp_path):
    launch.train([], [*RUN, "train.env = @Lottery", "train.eval_max_steps = 30"], tmp_path)
    played = []
    for envs in (1, 3, 50):
        toys.Lottery.lengths.clear()
        changes = ["--gin_param=train.eval_episodes = 7", f"--gin_param=train.eval_envs = {envs}"]
        before = set(tmp_path.glob("evaluations/*/evaluation.json"))
        assert evaluate.main([f"--root_dir={tmp_path}", *changes]) == 0
        (path,) = set(tmp_path.glob("evaluations/*/evaluation.json")) - before
        played.append(sorted(toys.Lottery.lengths))
        assert json.loads(path.read_text())["eval/return"] == pytest.approx(sum(played[-1]) / 7)
    assert played[0] == played[1] == played[2]
    assert len(played[0]) == 7
    assert len(set(played[0])) > 1


def test_a_trained_run_is_tested_in_a_users_wrapper(tmp_path):
    launch.train([], RUN, tmp_path / "run")
    (tmp_path / "halving.py").write_text(WRAPPER)
    (tmp_path / "tests.gin").write_text(
        "train.conditions = {'half': ['train.wrappers = [@halving.scaled]', 'scaled.factor = 0.5']}"
    )
    assert evaluate.main([f"--root_dir={tmp_path}/run", f"--gin_file={tmp_path}/tests.gin"]) == 0
    (path,) = tmp_path.glob("run/evaluations/*/evaluation.json")
    results = json.loads(path.read_text())
    assert (results["conditions"], results["eval/return/half"]) == (["half"], -2)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        (["C51.atoms = 3"], "C51.atoms is no part of that condition's environment"),
        (["train.env = @Levers"], "It has 6 discrete actions, but the agent needs 2"),
        ("absent.gin", "No gin file 'absent.gin'"),
    ],
)
def test_a_condition_that_cannot_work_is_refused_before_training(tmp_path, condition, message):
    with pytest.raises(UserError, match=rf"train.conditions\['odd'\].*{message}"):
        launch.train([], [*RUN, f"train.conditions = {{'odd': {condition!r}}}"], tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("preset", ["distracting_easy", "natural_video", "generalization_tests"])
def test_rcb_has_its_two_views_under_each_preset(preset):
    files = ["gin_configs/rcb_walker.gin", f"gin_configs/include/{preset}.gin"]
    with Experiment.read(files, tiny("rcb_walker")) as experiment:
        experiment.check_environments()
        assert (experiment.maker.mistakes(), experiment.agent.spec.views) == ([], 2)
        first, second = experiment.env.reset(seed=0)[0]["pixels"].astype(int)
    assert abs(first - second).mean() > 3
