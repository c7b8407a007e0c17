"""Fine-tuning: a run that starts from another's weights."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import latentmdp
from latentmdp.errors import UserError
from latentmdp.storage.checkpoints import Checkpoints
from tests.faults import no_pictures  # noqa: F401
from tests.helpers import tiny

NAME = "demo"


def untrained(folder, *bindings):
    """A run that ends before its first update, so its weights are those that it began with."""
    short = ["train.num_frames = 8", "train.num_envs = 1", "ControlEnv.past_actions = 1"]
    return latentmdp.fit(f"gin_configs/{NAME}.gin", [*tiny(NAME), *short, *bindings], folder)


def weights(run):
    return Checkpoints(run.root_dir / "checkpoints").load().group("agent")


@pytest.fixture(scope="module")
def donor(tmp_path_factory):
    return untrained(tmp_path_factory.mktemp("donor"), "train.seed = 5")


def heir(donor, folder, parts, *bindings):
    start = [f"train.init_from = '{donor.root_dir}'", f"train.init_parts = '{parts}'"]
    return untrained(folder, *start, *bindings)


def test_the_whole_agent_carries_its_policy_and_its_critics(donor, tmp_path):
    np.testing.assert_equal(weights(heir(donor, tmp_path, "agent")), weights(donor))


def test_an_encoder_moves_to_other_actions_and_names_what_does_not_fit(donor, tmp_path, caplog):
    task = "ControlEnv.task = 'cartpole_balance'"
    with pytest.raises(UserError, match="do not fit"):
        heir(donor, tmp_path, "encoder", task, "train.init_frozen = True")
    ours, theirs = weights(heir(donor, tmp_path, "encoder", task)), weights(donor)
    names = {name for name in ours if name.startswith("encoder/")}
    (unfit,) = (name for name in names if ours[name].shape != theirs[name].shape)
    assert f"{unfit}: {theirs[unfit].shape} there, and {ours[unfit].shape} here" in caplog.text
    for name in names - {unfit}:
        assert_array_equal(ours[name], theirs[name])


@pytest.mark.parametrize(
    ("binding", "value"),
    [("WorldModelAgent.reward_scale", 7.0), ("ResidualTransition.shrinks", True)],
)
def test_weights_that_would_mean_something_else_are_refused(donor, tmp_path, binding, value):
    with pytest.raises(UserError, match=f"{binding}: .* there, and {value} here"):
        heir(donor, tmp_path, "model", f"{binding} = {value}")
    assert not any(tmp_path.iterdir())
