"""Dopamine's C51 on Pong. For each line that it reads, it trains for that many agent steps."""

import sys
from unittest import mock

# Dopamine imports this package for PPO's preprocessing, and does not depend on it.
sys.modules["baselines"] = sys.modules["baselines.common"] = mock.Mock()

import gin  # noqa: E402
from dopamine.discrete_domains import atari_lib  # noqa: E402
from dopamine.jax.agents.rainbow import rainbow_agent  # noqa: E402


def main() -> None:
    gin.parse_config(["ReplayBuffer.batch_size = 32", "ReplayBuffer.max_capacity = 20000"])
    gin.parse_config("ReplayBuffer.compress = False")  # It is quicker without.
    gin.parse_config("PrioritizedSamplingDistribution.max_capacity = 20000")
    env = atari_lib.create_atari_environment("Pong", sticky_actions=False)
    agent = rainbow_agent.JaxRainbowAgent(
        env.action_space.n,
        min_replay_history=40,
        epsilon_decay_period=1,
        replay_scheme="uniform",
        seed=0,
    )
    action = agent.begin_episode(env.reset())
    for line in sys.stdin:
        for _ in range(int(line)):
            observation, reward, over, _ = env.step(action)
            if over:
                agent.end_episode(reward)
                action = agent.begin_episode(env.reset())
            else:
                action = agent.step(reward, observation)
        print("done", flush=True)


if __name__ == "__main__":
    main()
