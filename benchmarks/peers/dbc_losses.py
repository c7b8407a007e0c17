"""The losses and gradients of DBC's own code, for `benchmarks.parity`. It runs under PyTorch.

    python dbc_losses.py CHECKOUT GIVEN.npz RESULTS.npz

Both files name and lay out weights as our checkpoints do.
"""

import sys
from unittest import mock

import numpy as np
import torch
from torch_weights import copy_weights, perceptron, save_gradients


def layers(agent):
    found = []
    for ours, critic in (("", agent.critic), ("target_", agent.critic_target)):
        found += [
            (f"{ours}encoder/conv{i}", ..., x, None) for i, x in enumerate(critic.encoder.convs)
        ]
        found += [(f"{ours}encoder/latent", ..., critic.encoder.fc, critic.encoder.ln)]
        for twin, q in enumerate((critic.Q1, critic.Q2)):
            found += perceptron(f"{ours}critic/mlp", twin, q.trunk)
    found += [("actor/projection", ..., agent.actor.encoder.fc, agent.actor.encoder.ln)]
    found += perceptron("actor/mlp", ..., agent.actor.trunk)
    model, reward = agent.transition_model, agent.reward_decoder
    prefix = "model/{}/net/mlp/{}".format
    return [
        *found,
        (prefix("transition", "hidden0"), ..., model.fc, model.ln),
        (prefix("transition", "output"), np.s_[..., :50], model.fc_mu, None),
        (prefix("transition", "output"), np.s_[..., 50:], model.fc_sigma, None),
        (prefix("reward", "hidden0"), ..., reward[0], reward[1]),
        (prefix("reward", "output"), ..., reward[3], None),
    ]


def main(checkout, given_path, results_path):
    sys.path.insert(0, checkout)
    sys.modules["gym"] = sys.modules["skimage.util.shape"] = mock.Mock()  # The losses use neither.
    from agent.bisim_agent import BisimAgent

    given = dict(np.load(given_path))
    agent = BisimAgent((9, 84, 84), (6,), "cpu", "probabilistic", hidden_dim=1024)
    named = copy_weights(layers(agent), given, [("temperature/log_alpha", agent.log_alpha)])
    now, following = (
        torch.tensor(given[x]).permute(0, 3, 1, 2).float().contiguous()
        for x in ("now", "following")
    )
    action, reward = torch.tensor(given["action"]), torch.tensor(given["reward"])[:, None]
    goes_on = 1 - torch.tensor(given["terminal"])[:, None].float()

    # Their methods log each loss and then step on it. Here they only log, so the weights stay.
    logged, logger = {}, mock.Mock(log=lambda name, value, step: logged.update({name: value}))
    noises = [torch.tensor(given[f"noise/{x}"]) for x in ("next_action", "reward/0", "action")]
    with (
        mock.patch.object(torch, "randn_like", side_effect=noises),
        mock.patch.object(np.random, "permutation", return_value=given["partner"]),
        mock.patch.object(torch.Tensor, "backward"),
    ):
        agent.update_critic(now, action, reward, following, goes_on, logger, 1)
        model = agent.update_transition_reward_model(now, action, following, reward, logger, 1)
        agent.update_encoder(now, action, reward, logger, 1)
        agent.update_actor_and_alpha(now, logger, 1)
    losses = {
        "critic": logged["train_critic/loss"],
        "transition": logged["train_ae/transition_loss"],
        "reward": model - logged["train_ae/transition_loss"],
        "bisimulation": logged["train_ae/encoder_loss"],
        "actor": logged["train_actor/loss"],
        "temperature": logged["train_alpha/loss"],
    }
    save_gradients(losses, named, given, results_path)


if __name__ == "__main__":
    main(*sys.argv[1:])
