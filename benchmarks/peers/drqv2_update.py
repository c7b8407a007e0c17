"""The update of DrQ-v2's own code on walker walk, for `benchmarks.speed`. It needs PyTorch.

    python drqv2_update.py CHECKOUT

For each line that it reads, it makes that many updates on one batch, which is on the device.
"""

import itertools
import sys
from unittest import mock

import torch


def main(checkout):
    sys.path.insert(0, checkout)
    sys.modules["hydra"] = sys.modules["omegaconf"] = mock.Mock()  # The update uses neither.
    from drqv2 import DrQV2Agent

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    schedule = "linear(1.0,0.1,100000)"
    agent = DrQV2Agent((9, 84, 84), (6,), device, 1e-4, 50, 1024, 0.01, 0, 1, schedule, 0.3, False)
    now, following = torch.randint(256, (2, 512, 9, 84, 84), dtype=torch.uint8)
    batch = now, torch.rand(512, 6), torch.rand(512, 1), torch.full((512, 1), 0.99), following
    batches = itertools.repeat([x.to(device) for x in batch])
    for line in sys.stdin:
        for step in range(int(line)):
            agent.update(batches, step)
        next(agent.critic.parameters()).sum().item()  # It waits for a GPU.
        print("done", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
