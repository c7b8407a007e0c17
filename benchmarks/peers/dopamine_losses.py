"""The loss and gradients of Dopamine's C51, for `benchmarks.parity`. It runs under JAX.

    python dopamine_losses.py GIVEN.npz RESULTS.npz

Both files name and lay out weights as our checkpoints do.
"""

import sys
from unittest import mock

# Dopamine imports this package for PPO's preprocessing, and does not depend on it.
sys.modules["baselines"] = sys.modules["baselines.common"] = mock.Mock()

import numpy as np  # noqa: E402
import optax  # noqa: E402
from dopamine.jax import networks  # noqa: E402
from dopamine.jax.agents.rainbow import rainbow_agent  # noqa: E402

LAYERS = {f"Conv_{index}": f"encoder/conv{index}" for index in range(3)} | {
    "Dense_0": "head/mlp/hidden0",
    "Dense_1": "head/mlp/output",
}
KINDS = ("kernel", "bias")


def main(given_path, results_path):
    given = dict(np.load(given_path))

    def parameters(prefix):
        layers = {
            theirs: {kind: given[f"{prefix}{ours}/{kind}"] for kind in KINDS}
            for theirs, ours in LAYERS.items()
        }
        return {"params": layers}

    # An optimiser whose state is the gradient that it was given.
    recorder = optax.GradientTransformation(None, lambda gradient, _, params: (gradient, gradient))
    gradient, _, _, loss = rainbow_agent.train(
        networks.RainbowNetwork(given["action"].shape[1], 51),
        parameters(""),
        parameters("target_"),
        recorder,
        None,
        given["now"],
        given["action"].argmax(1),
        given["following"],
        given["reward"],
        given["terminal"],
        np.ones_like(given["reward"]),
        np.linspace(-10, 10, 51, dtype=np.float32),
        0.99,
    )
    results = {
        f"c51:{ours}/{kind}": gradient["params"][theirs][kind]
        for theirs, ours in LAYERS.items()
        for kind in KINDS
    }
    np.savez(results_path, c51=loss, **results)


if __name__ == "__main__":
    main(*sys.argv[1:])
