"""Moves weights and gradients between our checkpoints' layout and a PyTorch peer's.

A layer is (our name, our index among stacked members, their layer, its LayerNorm or None).
"""

import numpy as np
import torch


def perceptron(name, index, trunk):
    names = ("hidden0", "hidden1", "output")
    return [(f"{name}/{x}", index, layer, None) for x, layer in zip(names, trunk[::2], strict=True)]


def copy_weights(layers, given, scalars=()):
    """Gives the layers our weights. `scalars` are further pairs of our name and their parameter.

    Returns (our name, our index, their parameter, a view of it in our layout) of each weight.
    """
    found = [(name, ..., parameter, lambda x: x) for name, parameter in scalars]
    for name, index, layer, norm in layers:
        found.append((f"{name}/kernel", index, layer.weight, _our_layout))
        # Before a LayerNorm our layers have no bias. Theirs is held at zero.
        found.append((f"{name}/bias", index, (norm or layer).bias, lambda x: x))
        if norm:
            found.append((f"{name}/gain", index, norm.weight, lambda x: x))
            layer.bias.data.zero_()
    for name, index, parameter, ours in found:
        view = ours(parameter.data)
        view.copy_(torch.tensor(given[name][index]).reshape(view.shape))
    return found


def save_gradients(losses, named, given, path):
    """Writes each loss, and as LOSS:WEIGHT its gradient on each of `copy_weights`' weights."""
    results, parameters = {}, [parameter for _, _, parameter, _ in named]
    for term, loss in losses.items():
        results[term] = loss.item()
        gradients = torch.autograd.grad(loss, parameters, retain_graph=True, allow_unused=True)
        for (name, index, _, ours), gradient in zip(named, gradients, strict=True):
            if gradient is not None:
                whole = results.setdefault(f"{term}:{name}", np.zeros_like(given[name]))
                whole[index] = ours(gradient).reshape(whole[index].shape).numpy()
    np.savez(path, **results)


def _our_layout(kernel):
    if kernel.ndim == 4:
        return kernel.permute(2, 3, 1, 0)
    if kernel.shape[1] == 32 * 35 * 35:  # Their feature map has its channels first.
        return kernel.view(-1, 32, 35, 35).permute(2, 3, 1, 0)
    return kernel.T
