"""The update of DBC's own code at its paper's sizes, for `benchmarks.speed`. It needs PyTorch.

    python dbc_update.py CHECKOUT

For each line that it reads, it makes that many updates on one batch.
"""

import itertools
import sys
from types import SimpleNamespace
from unittest import mock

import torch


def main(checkout):
    sys.path.insert(0, checkout)
    sys.modules["gym"] = sys.modules["skimage.util.shape"] = mock.Mock()  # The update uses neither.
    from agent.bisim_agent import BisimAgent

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    agent = BisimAgent((9, 84, 84), (6,), device, "probabilistic", hidden_dim=1024)
    now, following = torch.randint(256, (2, 128, 9, 84, 84)).float()
    reward = torch.rand(128, 1)
    batch = now, torch.rand(128, 6), reward, reward, following, torch.ones(128, 1)
    batch = [x.to(device) for x in batch]
    replay, steps = SimpleNamespace(sample=lambda: batch), itertools.count(1)
    silent = SimpleNamespace(log=lambda *_: None)
    for line in sys.stdin:
        for step in itertools.islice(steps, int(line)):
            agent.update(replay, silent, step)
        next(agent.critic.parameters()).sum().item()  # It waits for a GPU.
        print("done", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
