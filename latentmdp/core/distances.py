"""Distances between distributions over latents (DeepMDP, Sections 2.3 and 6).

Gaussians are diagonal: a mean and a standard deviation, each [..., dim]. Samples are
[..., draws, dim]. Leading axes broadcast, and each function returns [...].
"""

import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from latentmdp.core.norms import norm, safe_sqrt


def gaussian_w2(
    mean_a: tf.Tensor, std_a: tf.Tensor, mean_b: tf.Tensor, std_b: tf.Tensor
) -> tf.Tensor:
    """The 2-Wasserstein distance in closed form: √(‖μa - μb‖² + ‖σa - σb‖²)."""
    _check_dims(mean_a, std_a, mean_b, std_b)
    return safe_sqrt(norm(mean_a - mean_b, "squared") + norm(std_a - std_b, "squared"))


def gaussian_kl(
    mean_a: tf.Tensor, std_a: tf.Tensor, mean_b: tf.Tensor, std_b: tf.Tensor
) -> tf.Tensor:
    """KL(a ‖ b)."""
    _check_dims(mean_a, std_a, mean_b, std_b)
    ratio, gap = std_a / std_b, (mean_a - mean_b) / std_b
    return tf.reduce_sum((tf.square(ratio) + tf.square(gap) - 1) / 2 - tf.math.log(ratio), -1)


def total_variation_bound(kl: tf.Tensor) -> tf.Tensor:
    """Pinsker's bound on total variation: √(KL / 2)."""
    return safe_sqrt(kl / 2)


def gaussian_nll(mean: tf.Tensor, std: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    """-log N(x; mean, std). Its expectation over x is KL(x's law ‖ model) plus x's entropy."""
    _check_dims(mean, std, x)
    terms = tf.square((x - mean) / std) / 2 + tf.math.log(std) + math.log(2 * math.pi) / 2
    return tf.reduce_sum(terms, -1)


def energy_distance(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """The unbiased 2E‖x - y‖ - E‖x - x'‖ - E‖y - y'‖. Each side needs two draws."""
    return energy_score(x, y) - _mean_within(y, norm)


def energy_score(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """`energy_distance` without the term in y alone. It is defined for a single draw of y."""
    return 2 * tf.reduce_mean(norm(_differences(x, y)), [-2, -1]) - _mean_within(x, norm)


def kernel_mmd(x: tf.Tensor, y: tf.Tensor, bandwidths: Sequence[float] = (1.0,)) -> tf.Tensor:
    """The unbiased squared MMD under the mean of the kernels exp(-‖x - y‖² / 2h²)."""
    return kernel_score(x, y, bandwidths) + _mean_within(y, _kernel(bandwidths))


def kernel_score(x: tf.Tensor, y: tf.Tensor, bandwidths: Sequence[float] = (1.0,)) -> tf.Tensor:
    """`kernel_mmd` without the term in y alone. It is defined for a single draw of y."""
    kernel = _kernel(bandwidths)
    return _mean_within(x, kernel) - 2 * tf.reduce_mean(kernel(_differences(x, y)), [-2, -1])


def sliced_wasserstein(x: tf.Tensor, y: tf.Tensor, directions: tf.Tensor) -> tf.Tensor:
    """The mean W₁ along unit `directions` [dim, count]. Both sides need equally many draws."""
    if x.shape[-2] != y.shape[-2]:
        raise ValueError(f"Slicing needs equally many draws, not {x.shape[-2]} and {y.shape[-2]}.")

    def ordered(points: tf.Tensor) -> tf.Tensor:
        along = tf.einsum("...nd,dk->...kn", points, directions)
        return tf.math.top_k(along, along.shape[-1]).values

    return tf.reduce_mean(tf.abs(ordered(x) - ordered(y)), [-2, -1])


def sinkhorn(x: tf.Tensor, y: tf.Tensor, blur: float = 0.05, iterations: int = 20) -> tf.Tensor:
    """The cost of the entropic transport plan, which tends to W₁ as `blur` falls.

    The entropy's weight is `blur` times the mean cost, so the latent's scale does not matter.
    The plan carries no gradient: at the optimum the cost's own gradient is the whole of it.
    """
    cost = norm(_differences(x, y))
    logits = tf.stop_gradient(
        -tf.math.divide_no_nan(cost, blur * tf.reduce_mean(cost, [-2, -1], keepdims=True))
    )

    def balance(step: tf.Tensor, plan: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return step + 1, tf.nn.log_softmax(tf.nn.log_softmax(plan, axis=-2), axis=-1)

    _, logits = tf.while_loop(lambda step, _: step < iterations, balance, (0, logits))
    return tf.reduce_sum(tf.exp(tf.stop_gradient(logits)) * cost, [-2, -1]) / x.shape[-2]


def _check_dims(*tensors: tf.Tensor) -> None:
    if len({tensor.shape[-1] for tensor in tensors}) > 1:
        raise ValueError(f"Last axes differ: {[tuple(tensor.shape) for tensor in tensors]}.")


def _differences(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    _check_dims(x, y)
    return x[..., :, None, :] - y[..., None, :, :]


def _mean_within(x: tf.Tensor, function: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    """The mean of `function` over the differences of distinct draws."""
    draws = x.shape[-2]
    if draws < 2:
        raise ValueError("An unbiased estimate needs at least two draws.")
    values = function(_differences(x, x)) * (1 - tf.eye(draws, dtype=x.dtype))
    return tf.reduce_sum(values, [-2, -1]) / (draws * (draws - 1))


def _kernel(bandwidths: Sequence[float]) -> Callable[[tf.Tensor], tf.Tensor]:
    def kernel(difference: tf.Tensor) -> tf.Tensor:
        squared = norm(difference, "squared")
        return tf.add_n([tf.exp(-squared / (2 * h**2)) for h in bandwidths]) / len(bandwidths)

    return kernel
