"""What bindings mean, and which are mistakes. Nothing here trains."""

import re
import shlex
import subprocess
import sys

import pytest

from latentmdp import config
from latentmdp.config import gin_files
from latentmdp.errors import UserError
from latentmdp.runs.experiment import Experiment
from tests.helpers import ROOT, STORED
from tools import bindings_page

CATCH = ROOT / "examples/catch.gin"


def value_of(binding):
    return config.read([CATCH], [binding]).history[-1].value


@pytest.mark.parametrize(
    ("binding", "meant"),
    [
        ("ControlEnv.task=cheetah_run", "cheetah_run"),
        ("AtariEnv.game=ALE/MsPacman-v5", "ALE/MsPacman-v5"),
        ("AtariEnv.game = Ms. Pac-Man  # A comment", "Ms. Pac-Man"),
        ("train.xla=true", True),
        ("train.xla=FALSE", False),
        ("train.prefetch=none", None),
        ("C51.encoder_loss=none", "none"),
        ("train.seed=007", 7),
        ("train.num_frames=1e5", 100_000),
        ("C51.hidden=[64,32]", [64, 32]),
        ("Encoder.pixel_range=(-1,1)", (-1.0, 1.0)),
    ],
)
def test_a_binding_without_its_quotes_is_read_as_meant(binding, meant):
    assert repr(value_of(binding)) == repr(meant)


@pytest.mark.parametrize(
    ("binding", "meant"),
    [
        ("train.env=Catch", "@Catch"),
        ("C51.objectives=DeepMDP", "[@DeepMDP()]"),
        ("C51.objectives=[@DeepMDP]", "[@DeepMDP()]"),
        ("C51.hidden=64", "[64]"),
        ("C51.hidden=64,32", "[64, 32]"),
        ("train.num_frames=1,000", "1000"),
        ("'train.seed=1'", "1"),
        ("GymEnv.id=my_module:Env-v0", "'my_module:Env-v0'"),
        ("ControlEnv.task=‘walker_run’", "'walker_run'"),
    ],
)
def test_the_line_that_a_refusal_shows_can_be_typed(binding, meant):
    with pytest.raises(UserError) as refusal:
        value_of(binding)
    flag = re.search(r'ype (--gin_param=".*")', str(refusal.value))[1]
    [argument] = shlex.split(flag)
    bindings = [argument.removeprefix("--gin_param="), "DeepMDP.transition = @DenseTransition()"]
    assert repr(config.read([CATCH], bindings).history[-2].value) == meant


@pytest.mark.parametrize(
    ("binding", "cause"),
    [
        ("C51.hidden={[1]:2}", r"\[1\] cannot be a key"),
        ("C51.hidden={1: {'a': 1, a: 2}}", "the key a twice"),
        ("C51.hidden=range(3)", "not a number, a string"),
        ("C51.hidden=" + "[" * 2000, "syntax error"),
        ("train.xla=maybe", "must be True or False or None, not maybe"),
        ("train.seed=1" + "0" * 400, "must be an integer"),
        ("train.seed=%gin.REQUIRED", "train.seed is not set"),
        ("train.num_envs=10000", "<= 1024, not 10000"),
        ("C51.atoms=1e9", "<= 100000, not"),
    ],
)
def test_other_faults_name_their_cause(binding, cause):
    with pytest.raises(UserError, match=cause):
        value_of(binding)


@pytest.mark.parametrize(
    ("lines", "mistakes"),
    [
        (["C51.objectives = []"], []),
        (["C51.objectives = []", "RewardModel.hidden = (4,)"], ["RewardModel.hidden"]),
        (["MICo.weight = 2", "C51.objectives = []"], ["MICo.weight"]),
        (["other/RCB.weight = 2"], ["other/RCB.weight"]),
    ],
)
def test_a_binding_is_moot_only_if_a_later_line_made_it_so(lines, mistakes):
    with Experiment.read([ROOT / "examples/foggy_catch.gin"], lines) as experiment:
        assert [binding.key for binding in experiment.maker.mistakes()] == mistakes


@pytest.mark.parametrize("name", ["c51", "donut"])
def test_stored_settings_keep_their_values(name):
    stored = (STORED / name / "config.gin").read_text()
    with Experiment.read([STORED / name / "config.gin"]) as experiment:
        text = experiment.maker.operative()
    then, now = gin_files.values(stored), gin_files.values(text)
    now_none = {
        "C51.encoder",
        "Encoder.layer_norm",
        "DeepMDP.next_latent",
    }
    assert {key for key in then if then[key] != now[key]} <= now_none
    assert config.differences(stored, text, experiment.config) == []


@pytest.mark.parametrize(
    ("free", "width", "cause"),
    [(1e15, 1e9, "the limit is 1,000,000,000"), (1e8, 1e6, "while 0.1 GB is free")],
)
def test_too_many_weights_are_refused_before_they_exist(monkeypatch, free, width, cause):
    monkeypatch.setattr("latentmdp.runs.machine.free_memory", lambda: free)
    with Experiment.read([CATCH], [f"C51.hidden = ({width},)"]) as experiment:
        message = rf"^The networks .*{cause}.*layer head .* shape \(64, {int(width)}\)"
        with pytest.raises(UserError, match=message):
            experiment.build()


def test_the_package_imports_nothing_above_it():
    code = "import sys, latentmdp.config; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    ours = {name.split(".")[1] for name in loaded if name.startswith("latentmdp.")}
    assert ours == {"config", "envs", "errors", "ranges", "version"}
    assert "tensorflow" not in loaded


def test_the_page_of_bindings_is_current():
    page = bindings_page.PAGE.read_text("utf-8")
    assert "| `train.seed` | an integer >= 0 | `0` | Every random draw derives from it. |" in page
    assert page == bindings_page.render(), "Run python -m tools.bindings_page"
