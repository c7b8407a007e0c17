"""TF-Agents' categorical DQN on Pong. For each line that it reads, it trains for that many steps.

Its own Atari suite needs an old Gym, so it plays this project's environment.
"""

import sys

from latentmdp.envs.atari import AtariEnv
from latentmdp.tfagents import AsPyEnvironment

# isort: split
import tensorflow as tf
import tf_keras
from gymnasium import wrappers
from tf_agents.agents.categorical_dqn.categorical_dqn_agent import CategoricalDqnAgent
from tf_agents.networks.categorical_q_network import CategoricalQNetwork
from tf_agents.policies.py_tf_eager_policy import PyTFEagerPolicy
from tf_agents.replay_buffers.py_uniform_replay_buffer import PyUniformReplayBuffer
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import trajectory
from tf_agents.utils import common


def main() -> None:
    stacked = wrappers.FrameStackObservation(AtariEnv(), 4)
    space = wrappers.ReshapeObservation(stacked, (84, 84, 4)).observation_space
    env = AsPyEnvironment(wrappers.TransformObservation(stacked, lambda x: x[..., 0].T, space))
    steps, actions = map(tensor_spec.from_spec, (env.time_step_spec(), env.action_spec()))
    layers = [tf_keras.layers.Rescaling(1 / 255)] + [
        tf_keras.layers.Conv2D(*sizes, "same", activation="relu")
        for sizes in ((32, 8, 4), (64, 4, 2), (64, 3, 1))
    ]
    network = CategoricalQNetwork(
        steps.observation,
        actions,
        preprocessing_layers=tf_keras.Sequential(layers),
        fc_layer_params=(512,),
    )
    optimizer = tf_keras.optimizers.legacy.Adam(2.5e-4, epsilon=3.125e-4)
    agent = CategoricalDqnAgent(
        steps, actions, network, optimizer, epsilon_greedy=0.01, target_update_period=2500
    )
    agent.initialize()
    policy, train = PyTFEagerPolicy(agent.collect_policy, True), common.function(agent.train)
    replay = PyUniformReplayBuffer(tensor_spec.to_nest_array_spec(agent.collect_data_spec), 20_000)
    step, count = env.reset(), 0
    for line in sys.stdin:
        for _ in range(int(line)):
            action = policy.action(step)
            previous, step, count = step, env.step(action.action), count + 1
            row = trajectory.from_transition(previous, action, step)
            replay.add_batch(tf.nest.map_structure(lambda x: x[None], row))
            if count > 40 and count % 4 == 0:
                train(replay.get_next(32, 2))
        print("done", flush=True)


if __name__ == "__main__":
    main()
