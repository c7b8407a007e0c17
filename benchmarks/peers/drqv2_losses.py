"""The losses and gradients of DrQ-v2's own code, for `benchmarks.parity`. It runs under PyTorch.

    python drqv2_losses.py CHECKOUT GIVEN.npz RESULTS.npz

Both files name and lay out weights as our checkpoints do.
"""

import sys
from unittest import mock

import numpy as np
import torch
from torch_weights import copy_weights, perceptron, save_gradients


def layers(agent):
    found = [(f"encoder/conv{i}", ..., x, None) for i, x in enumerate(agent.encoder.convnet[::2])]
    found += [("actor/bottleneck", ..., *agent.actor.trunk[:2])]
    found += perceptron("actor/mlp", ..., agent.actor.policy)
    for name, critic in (("critic", agent.critic), ("target_critic", agent.critic_target)):
        found += [(f"{name}/bottleneck", ..., *critic.trunk[:2])]
        for twin, q in enumerate((critic.Q1, critic.Q2)):
            found += perceptron(f"{name}/mlp", twin, q)
    return found


def main(checkout, given_path, results_path):
    sys.path.insert(0, checkout)
    sys.modules["hydra"] = sys.modules["omegaconf"] = mock.Mock()  # The losses use neither.
    import drqv2
    import utils

    given = dict(np.load(given_path))
    schedule = "linear(1.0,0.1,100000)"
    agent = drqv2.DrQV2Agent((9, 84, 84), (6,), "cpu", 0, 50, 1024, 0, 0, 1, schedule, 0.3, False)
    named = copy_weights(layers(agent), given)
    now, following = (given[x].transpose(0, 3, 1, 2).copy() for x in ("now", "following"))
    discount = np.float32(0.99 * ~given["terminal"])[:, None]
    batch = now, given["action"], given["reward"][:, None], discount, following

    # The images have been shifted already. The update hands each loss to `backward`.
    agent.aug, losses = lambda images: images, []
    noises = [torch.tensor(given[f"noise/{x}"]) for x in ("next_action", "action")]
    with (
        mock.patch.object(utils, "_standard_normal", side_effect=noises),
        mock.patch.object(torch.Tensor, "backward", lambda loss: losses.append(loss)),
    ):
        agent.update(iter([batch]), int(given["frames"]) // 2)
    save_gradients(dict(zip(("critic", "actor"), losses, strict=True)), named, given, results_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
