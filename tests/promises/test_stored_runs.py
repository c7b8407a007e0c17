"""Runs that earlier versions stored must open and resume. Never regenerate these folders.

extended.json has the last losses that 8e71f56 logged when it extended each of them.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from latentmdp.runs import launch, opening
from latentmdp.storage.checkpoints import Checkpoints
from tests.helpers import lines
from tests.promises.outputs import outputs

HERE = Path(__file__).parent
FOLDERS = sorted(HERE.glob("format*/*"))
each_run = pytest.mark.parametrize("original", FOLDERS, ids=lambda x: f"{x.parent.name}/{x.name}")


@pytest.fixture(autouse=True)
def users_module(monkeypatch):
    monkeypatch.syspath_prepend(HERE)


@each_run
def test_a_stored_run_gives_the_latents_and_actions_that_it_gave(original):
    expected = json.loads((original / "outputs.json").read_text())
    found = outputs(original)
    assert found.keys() == expected.keys()
    for name, values in expected.items():  # Another CPU rounds in another way.
        np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=1e-5, err_msg=name)


@each_run
def test_a_stored_run_opens_whole_and_extends(original, tmp_path):
    folder = shutil.copytree(original, tmp_path / "run")
    before = Checkpoints(folder / "checkpoints").load()
    variables = opening.load(folder).experiment.compiled.variables()
    for name, stored in before.group("agent").items():
        now = re.sub(r"objective0/(model/)?(?=transition/|reward/)", "model/", name)
        opened = variables.pop(now).numpy()
        if "projection/kernel" in name:  # It now reads all features, and adds nothing for the new.
            assert not opened[len(stored) :].any()
            opened = opened[: len(stored)]
        np.testing.assert_array_equal(opened, stored)
    assert all("objective2" in name for name in variables)  # The release did not save these.

    frames = lines(original)[-1]["frames"] + 32
    longer = [f"train.num_frames = {frames}", "train.prefetch = 0"]
    summary = launch.train([folder / "config.gin"], longer, folder)
    then = json.loads((HERE / "extended.json").read_text())[str(original.relative_to(HERE))]
    now = [line for line in lines(folder) if line.keys() >= then.keys()][-1]
    assert {name: now[name] for name in then} == pytest.approx(then, rel=2e-3, abs=1e-5)
    assert summary["frames"] >= frames
    assert summary["updates"] > before.group("loop")["updates"] > 0
    kept = int(before.group("loop")["lines"])
    assert lines(folder)[:kept] == lines(original)[:kept] != []
    assert opening.load(folder).frames == summary["frames"]


def test_each_agent_has_one_and_so_has_a_users_objective():
    first = {"sac", "c51", "donut", "extended", "dropped"}
    assert {folder.name for folder in FOLDERS} == first | {"rcb", "deepmdp", "world_model"}
