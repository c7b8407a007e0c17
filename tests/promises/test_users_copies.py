"""The examples and configs of earlier versions, as a user's copies, must go on training.

The archives are `git archive COMMIT examples gin_configs`, of 0c7568e and 8e71f56. Never regenerate
them.
"""

import math
import tarfile
from pathlib import Path

import pytest

from latentmdp import config
from latentmdp.runs import launch
from latentmdp.runs.experiment import Experiment
from tests.faults import no_pictures  # noqa: F401
from tests.helpers import lines, tiny

ARCHIVES = sorted(Path(__file__).parent.glob("release-*.tar.gz"))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def copies(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_every_config_is_accepted(copies):
    paths = [x for x in copies.glob("gin_configs/**/*.gin") if x.parent.name != "include"]
    paths.remove(copies / "gin_configs/smoke.gin")  # It is a study.
    assert len(paths) > 40
    for path in paths:
        with Experiment.read([path]) as experiment:
            config.refuse_unused(experiment.maker.mistakes())


@pytest.mark.parametrize(
    "name",
    [
        "examples/catch",
        "examples/foggy_catch",
        "examples/self_prediction_atari",
        "examples/self_prediction_walker",
        "gin_configs/rcb_walker",
        "gin_configs/rcb_plus_walker_small",
        "gin_configs/simsr_walker_small",
        "gin_configs/deepmdp_atari",
        "gin_configs/donut_deepmdp_tuned",
    ],
)
@pytest.mark.usefixtures("untraced")
def test_it_trains(copies, name, tmp_path):
    bindings = [*tiny(name), "train.num_frames = 36", "train.log_every = 36"]
    bindings += ["train.warmup_frames = 28", "train.updates_per_step = 1", "train.num_envs = 1"]
    assert launch.train([copies / f"{name}.gin"], bindings, tmp_path)["updates"] > 0
    losses = [value for key, value in lines(tmp_path)[-1].items() if key.startswith("loss/")]
    assert losses and all(map(math.isfinite, losses))
