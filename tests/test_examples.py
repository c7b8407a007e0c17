import runpy
import subprocess
import sys

import numpy as np
import optuna
import pytest
import tensorflow as tf

import latentmdp
from latentmdp import evaluate
from latentmdp.runs import launch
from latentmdp.runs.experiment import Experiment
from latentmdp.storage.checkpoints import Checkpoints
from tests.faults import QUICK
from tests.helpers import ROOT, RUN, lines, opened, tiny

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


def test_the_planning_agent_learns_and_is_evaluated_loaded_and_exported(tmp_path, capsys):
    short = ["train.num_frames = 6000", "train.log_every = 6000", "train.eval_every = 6000"]
    run = latentmdp.fit(EXAMPLES / "random_shooting.gin", short, tmp_path)
    assert evaluate.main([f"--root_dir={tmp_path}"]) == 0
    score = float(capsys.readouterr().out.split()[1])
    assert score == pytest.approx(lines(tmp_path)[-1]["eval/return"])
    assert score > 0  # A paddle that ignores the ball gets -0.75.
    assert len((EXAMPLES / "random_shooting.py").read_text().splitlines()) <= 80

    state = run.observe(run.make_env().reset(seed=0)[0])
    action, memory = run.step(state)
    assert action == run.act(state)
    run.export(tmp_path / "export")
    given = {"plan": memory["plan"][None]}
    loaded = tf.saved_model.load(tmp_path / "export")
    exported = loaded.step(*(x[None] for x in state), [False], given)
    np.testing.assert_array_equal(exported["memory/plan"][0], run.step(state, memory)[1]["plan"])


def test_the_planning_agent_resumes_with_its_memory(tmp_path):
    files = [EXAMPLES / "random_shooting.gin"]
    short = [*RUN, "DeepMDP.steps = 2", "RandomShooting.horizon = 3", "RandomShooting.plans = 4"]
    for name, frames in (("whole", 96), ("broken", 44), ("broken", 96)):  # 44 is mid-episode.
        launch.train(files, [*short, f"train.num_frames = {frames}"], tmp_path / name)
    whole, broken = (Checkpoints(tmp_path / x / "checkpoints").load() for x in ("whole", "broken"))
    assert np.any(whole.group("experience")["memory/plan"])
    for group in ("agent", "experience"):
        np.testing.assert_equal(broken.group(group), whole.group(group))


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
    with Experiment.read([tmp_path / "a.gin"]) as experiment:
        source = opened(experiment)
        ended = [source.start_tick() or len(source.finish_tick()) for _ in range(3)]
    assert ended == [0, 4, 0]


def test_each_line_of_metrics_reaches_weights_and_biases(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / name))
    example = runpy.run_path(str(EXAMPLES / "log_to_wandb.py"))
    example["main"](str(tmp_path / "run"), str(EXAMPLES / "catch.gin"), *QUICK)
    example["wandb"].teardown()
    (record,) = tmp_path.glob("run/wandb/offline-run-*/*.wandb")
    stored = record.read_bytes()
    assert stored.count(b"perf/memory_bytes") >= 12
    assert stored.count(b"eval/return") >= 3


def test_optuna_prunes_a_trial_that_falls_behind(tmp_path):
    example = runpy.run_path(str(EXAMPLES / "search_with_optuna.py"))
    study = optuna.create_study(direction="maximize", pruner=optuna.pruners.MedianPruner(1))
    study.add_trial(optuna.trial.create_trial(value=1, intermediate_values={400: 1}))
    study.optimize(lambda x: example["score"](x, tmp_path, EXAMPLES / "catch.gin", QUICK), 1)
    assert study.trials[-1].state == optuna.trial.TrialState.PRUNED
    assert lines(tmp_path / "trial1")[-1]["frames"] == 400
    study = example["main"](str(tmp_path / "search"), "1", str(EXAMPLES / "catch.gin"), *QUICK)
    assert study.best_value == lines(tmp_path / "search/trial0")[-1]["eval/return"]
