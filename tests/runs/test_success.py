"""An environment's flag of success becomes a share of episodes."""

import gymnasium
import pytest

from latentmdp.runs import launch
from tests.faults import no_pictures  # noqa: F401
from tests.toys import TINY, Countdown


class Alternating(Countdown):
    """Every other episode succeeds at its third step, starting with the first."""

    def __init__(self, key):
        super().__init__()
        self.key, self.episodes = key, 0

    def step(self, action):
        *results, _ = super().step(action)
        self.episodes += self.time == 1
        done = self.time == 3 and self.episodes % 2 == 1
        return *results, {self.key: done} if done or self.key == "success" else {}


@pytest.mark.parametrize(("key", "share"), [("success", 0.5), ("is_success", 0.5), ("won", None)])
def test_success_is_logged_in_training_and_in_evaluation(tmp_path, monkeypatch, key, share):
    spec = gymnasium.envs.registration.EnvSpec("Alternating-v0", lambda: Alternating(key))
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    bindings = ["train.env = @GymEnv", f"GymEnv.id = {spec.id!r}", "GymEnv.action_repeat = 2"]
    bindings += ["train.num_frames = 24", "train.log_every = 24", "train.eval_episodes = 4"]
    summary = launch.train([], [*TINY, *bindings, "train.conditions = {'again': []}"], tmp_path)
    names = "train/success", "eval/success", "eval/success/again"
    assert [summary.get(name) for name in names] == [share] * 3
