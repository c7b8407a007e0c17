"""The choices of D in DeepMDP's transition loss (Eq. 2 and Section 6), and when each applies."""

from collections.abc import Sequence
from typing import Annotated

import gin
import tensorflow as tf

from latentmdp.core import distances, latent_losses, norms
from latentmdp.errors import UserError
from latentmdp.networks.dynamics import Prediction
from latentmdp.ranges import Positive, Range, Size

Samples = Annotated[int, Range(2)]


class Distance:
    """Compares a `Prediction` with next latents [batch, draws, dim], giving [members, batch]."""

    relative = False

    def __call__(self, prediction: Prediction, observed: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError

    def check(self, gaussian: bool, draws: int, stopped: bool) -> None:
        """Refuses a model, a number of draws or a gradient path that it cannot work with."""
        if not gaussian:
            raise UserError(
                f"{type(self).__name__} compares distributions, but the transition model is "
                "deterministic. Make it Gaussian, or use @Wasserstein()."
            )


@gin.configurable
class Wasserstein(Distance):
    """W₁ from a deterministic prediction: its mean distance, in `norm`, to the next latents.

    Args:
        norm: 'l2', 'l1' and 'squared' sum over the coordinates, and the others average. None gives
            'l2'.
        relative: Divides it by the next latents' mean distance from their own mean, so that an
            encoder gains nothing by shrinking its latent. None does so unless a `norm` is named.
    """

    def __init__(self, norm: norms.Norm | None = None, relative: bool | None = None) -> None:
        self.norm = norm or "l2"
        self.relative = norm is None if relative is None else relative

    def __call__(self, prediction: Prediction, observed: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        mean = prediction.mean[:, :, None]
        distance = tf.reduce_mean(latent_losses.transition_loss(mean, observed, self.norm), -1)
        if not self.relative:
            return distance
        spread = tf.reduce_mean(norms.norm(observed - tf.reduce_mean(observed, 0), self.norm))
        return distance / (spread + 1e-6)

    def check(self, gaussian: bool, draws: int, stopped: bool) -> None:
        if gaussian:
            raise UserError(
                "Wasserstein reads only the predicted mean, so a Gaussian model's σ would never "
                "train. Make the model deterministic, or use @Likelihood() or @Energy()."
            )


class _TwoSample(Distance):
    """A distance that needs several next states for each state and action."""

    def check(self, gaussian: bool, draws: int, stopped: bool) -> None:
        super().check(gaussian, draws, stopped)
        if draws < 2:
            raise UserError(
                f"{type(self).__name__} needs several next states for each state and action; "
                "against one it drives σ to zero. Replay has only one: use @Energy(), "
                "@KernelMMD() or @Likelihood(). On DonutWorld, raise train.draws."
            )


@gin.configurable
class GaussianWasserstein(_TwoSample):
    """W₂ in closed form, against the Gaussian fitted to the next latents."""

    def __call__(self, prediction: Prediction, observed: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        return distances.gaussian_w2(*prediction, *_fit(observed))


@gin.configurable
class TotalVariation(_TwoSample):
    """Pinsker's bound on total variation, from the Gaussian fitted to the next latents."""

    def __call__(self, prediction: Prediction, observed: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        mean, std = _fit(observed)
        # Draws can coincide, and the KL from a point mass is infinite.
        kl = distances.gaussian_kl(mean, std + 1e-4, *prediction)
        return distances.total_variation_bound(kl)


@gin.configurable
class Sinkhorn(_TwoSample):
    """W₁ between samples, by entropic transport. See `core.distances.sinkhorn`.

    Args:
        blur: The entropy's weight, as a share of the mean cost. Less is closer to W₁.
        iterations: How often the transport plan is balanced.
    """

    def __init__(self, blur: Positive = 0.05, iterations: Size = 20) -> None:
        self.blur, self.iterations = blur, iterations

    def __call__(self, prediction: Prediction, observed: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        samples = _sample(prediction, observed.shape[1], seed)
        return distances.sinkhorn(samples, observed, self.blur, self.iterations)


@gin.configurable
class SlicedWasserstein(_TwoSample):
    """W₁ between samples, averaged over random `directions`.

    Args:
        directions: How many the samples are projected on.
    """

    def __init__(self, directions: Size = 8) -> None:
        self.directions = directions

    def __call__(self, prediction: Prediction, observed: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        shape = [observed.shape[-1], self.directions]
        directions = tf.random.stateless_normal(shape, tf.random.fold_in(seed, 1))
        samples = _sample(prediction, observed.shape[1], seed)
        return distances.sliced_wasserstein(samples, observed, tf.math.l2_normalize(directions, 0))


class _Score(Distance):
    """A distance that leaves out a term in the next latents alone when there is one draw."""

    def check(self, gaussian: bool, draws: int, stopped: bool) -> None:
        super().check(gaussian, draws, stopped)
        if draws < 2 and not stopped:
            raise UserError(
                f"With one next state, {type(self).__name__} lacks the term that stops the encoder "
                "from shrinking the next latent. Set DeepMDP.next_latent = 'stopped'."
            )


@gin.configurable
class Energy(_Score):
    """The energy distance from `samples` draws of the model; with one next state, its score.

    Args:
        samples: How many next latents are drawn from the model.
    """

    def __init__(self, samples: Samples = 8) -> None:
        self.samples = samples

    def __call__(self, prediction: Prediction, observed: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        function = distances.energy_distance if observed.shape[1] > 1 else distances.energy_score
        return function(_sample(prediction, self.samples, seed), observed)


@gin.configurable
class KernelMMD(_Score):
    """The squared MMD under Gaussian kernels; with one next state, the kernel score.

    Args:
        samples: How many next latents are drawn from the model.
        bandwidths: Of the kernels, per coordinate: each is multiplied by the root of the latent's
            size.
    """

    def __init__(
        self, samples: Samples = 8, bandwidths: Sequence[Positive] = (0.03, 0.1, 0.3, 1.0)
    ) -> None:
        if not bandwidths:
            raise UserError("KernelMMD.bandwidths is empty.")
        self.samples, self.bandwidths = samples, bandwidths

    def __call__(self, prediction: Prediction, observed: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        function = distances.kernel_mmd if observed.shape[1] > 1 else distances.kernel_score
        bandwidths = [h * observed.shape[-1] ** 0.5 for h in self.bandwidths]
        return function(_sample(prediction, self.samples, seed), observed, bandwidths)


@gin.configurable
class Likelihood(Distance):
    """The negative log-likelihood per coordinate: the KL, but for the next latent's entropy."""

    def __call__(self, prediction: Prediction, observed: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        mean, std = (x[:, :, None] for x in prediction)
        return tf.reduce_mean(distances.gaussian_nll(mean, std, observed), -1) / observed.shape[-1]

    def check(self, gaussian: bool, draws: int, stopped: bool) -> None:
        super().check(gaussian, draws, stopped)
        if not stopped:
            raise UserError(
                "Likelihood falls without limit as the next latent collapses. "
                "Set DeepMDP.next_latent = 'stopped'."
            )


def _sample(prediction: Prediction, count: int, seed: tf.Tensor) -> tf.Tensor:
    mean, std = (x[:, :, None] for x in prediction)
    shape = [*mean.shape[:2], count, mean.shape[-1]]
    return mean + std * tf.random.stateless_normal(shape, seed)


def _fit(observed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    draws = observed.shape[1]
    mean, variance = tf.nn.moments(observed, [1])
    return mean, norms.safe_sqrt(variance * draws / (draws - 1))
