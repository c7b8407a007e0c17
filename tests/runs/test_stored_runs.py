"""Runs that earlier versions stored must open and resume. Never regenerate these folders."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from latentmdp.runs import launch, stored
from latentmdp.runs.checkpoints import Checkpoints
from tests.helpers import lines

FOLDERS = sorted((Path(__file__).parents[1] / "data").glob("format*/*"))


@pytest.mark.parametrize("original", FOLDERS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_run_opens_whole_and_resumes(original, tmp_path):
    folder = shutil.copytree(original, tmp_path / "run")
    before = Checkpoints(folder / "checkpoints").load()
    variables = stored.load(folder).experiment.agent.variables()
    np.testing.assert_equal({k: v.numpy() for k, v in variables.items()}, before.group("agent"))

    frames = lines(original)[-1]["frames"] + 16
    summary = launch.train([folder / "config.gin"], [f"train.num_frames = {frames}"], folder)
    assert summary["frames"] >= frames
    assert summary["updates"] > before.group("loop")["updates"] > 0
    kept = int(before.group("loop")["lines"])
    assert lines(folder)[:kept] == lines(original)[:kept] != []


def test_each_agent_has_one():
    assert {folder.name for folder in FOLDERS} == {"sac", "c51", "donut"}
