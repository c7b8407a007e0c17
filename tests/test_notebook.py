import json

import matplotlib.pyplot as plt
import numpy as np
import pytest

import latentmdp
from tests.faults import no_pictures  # noqa: F401
from tests.helpers import ROOT, tiny


def test_the_notebook_runs_from_top_to_bottom(tmp_path):
    latentmdp.fit("gin_configs/demo.gin", [*tiny("demo"), "train.num_frames = 16"], tmp_path)
    notebook = json.loads((ROOT / "examples/explore_a_run.ipynb").read_text())
    choice, *cells = ("".join(x["source"]) for x in notebook["cells"] if x["cell_type"] == "code")
    assert choice.startswith("FOLDER = ")
    names = {"FOLDER": tmp_path}
    plt.switch_backend("agg")
    for cell in cells:
        exec(cell, names)
    assert len(plt.get_fignums()) == 3
    plt.close("all")

    run, (first, second, *_) = names["run"], names["states"]
    assert names["own"][1].pixels.tolist() == second.pixels[:, :, ::-1].tolist()
    assert np.ptp(names["saliency"]) > 0 and names["slopes"].any()
    # Its context is the last actions, so only at an episode's start is a frame enough.
    np.testing.assert_equal(run.observe(first.pixels[-1]), first)
    with pytest.raises(ValueError, match="Give them as `context`"):
        run.observe(second.pixels[-1], first)
