"""The data source of DonutWorld: samples drawn uniformly from all of its states and actions."""

import gin
import gymnasium
import numpy as np

from latentmdp.agents import Agent
from latentmdp.data.sampling import partners
from latentmdp.data.source import DataSettings, UpdateSource
from latentmdp.envs.donut import DonutWorld, States
from latentmdp.envs.slots import EnvFactory
from latentmdp.errors import UserError
from latentmdp.spec import Needs, Window


@gin.register
class UniformSamples(UpdateSource):
    """A tick is one update on fresh samples.

    Each sample counts as a frame, unless `train.num_updates` has the run counted in updates.
    """

    def prepare(
        self,
        settings: DataSettings,
        env: gymnasium.Env | None,
        make_env: EnvFactory | None,
        agent: Agent,
    ) -> None:
        if not isinstance(env, DonutWorld):
            raise UserError(
                "UniformSamples, the data source of an agent that does not act, needs @DonutWorld, "
                "whose states can be drawn at will. For a fixed dataset, bind train.data."
            )
        if (
            settings.frame_stack > 1
            or agent.needs.steps > settings.draws
            or any(o.needs.steps > 1 for o in agent.objectives)
        ):
            raise UserError(
                "Uniform samples are single steps: train.frame_stack must be 1, and no objective "
                "may need more than one step."
            )
        self._settings, self._env = settings, env

    @property
    def progress(self) -> int:
        return self._ticks * (1 if self._settings.num_updates else self._settings.batch_size)

    def sample(self, rng: np.random.Generator, size: int, needs: Needs) -> Window:
        """The window's steps are independent draws of the next state."""
        env, draws = self._env, self._settings.draws
        start = env.sample_states(rng, size)
        action = rng.uniform(-1, 1, (size, 1, 2)).astype(np.float32).repeat(draws, 1)
        end, reward = env.move(start.position[:, None], action, rng)
        states = States(np.concatenate([start.position[:, None], end], 1), start.track[:, None])
        return Window(
            pixels=env.observe(states)[:, :, None],
            context=np.zeros((size, draws + 1, 1, 0), np.float32),
            action=action,
            reward=reward.astype(np.float32),
            length=np.full(size, draws, np.int32),
            terminal=np.zeros(size, bool),
            partner=partners(np.zeros(size, int)),
        )
