"""DeepMDP (Gelada et al. 2019): predict the reward and the next latent state."""

from collections.abc import Callable, Iterable
from typing import Literal

import gin
import tensorflow as tf

from latentmdp.core import latent_losses, lipschitz
from latentmdp.core.norms import Norm, flatten, norm
from latentmdp.errors import UserError
from latentmdp.networks.models import Prediction, RewardModel, Transition, check_actions
from latentmdp.objectives.base import Loss, Objective
from latentmdp.objectives.batch import Batch
from latentmdp.objectives.transition_distances import Distance
from latentmdp.ranges import Size, Weight
from latentmdp.spec import Needs, Spec


@gin.configurable
class DeepMDP(Objective):
    """The reward loss (Eq. 6), the transition loss (Eq. 7) and the gradient penalty.

    Args:
        transition: The transition model, or None for no transition loss.
        reward: The reward model, or None for no reward loss.
        distance: Between the predicted and the observed next latents.
        transition_weight: Of the transition loss.
        reward_weight: Of the reward loss.
        reward_norm: Of the reward's error.
        reward_from: The reward model's input: the latent and the action, or as in DBC's code a
            draw of the predicted next latent.
        next_latent: Whether the transition loss trains the encoder through the next latent
            ('trained'), does not ('stopped'), or takes it from the target encoder ('target').
        penalty_weight: λ of the gradient penalty on both models.
        penalty_per_coordinate: Divides the penalty by the latent's size, for large latents.
        terminal_weight: Of Appendix C.5's losses, which make the zero latent absorbing.
        views: How many views the losses are averaged over.
    """

    def __init__(
        self,
        transition: Transition | None = None,
        reward: RewardModel | None = None,
        distance: Distance | None = None,
        transition_weight: Weight = 1.0,
        reward_weight: Weight = 1.0,
        reward_norm: Norm = "l1",
        reward_from: Literal["latent", "prediction"] = "latent",
        next_latent: Literal["trained", "stopped", "target"] = "stopped",
        penalty_weight: Weight = 0.0,
        penalty_per_coordinate: bool = False,
        terminal_weight: Weight = 0.0,
        views: Size = 1,
    ) -> None:
        self.transition, self.reward, self.distance = transition, reward, distance
        self.reward_norm, self.reward_from, self.next_latent = reward_norm, reward_from, next_latent
        self.penalty_per_coordinate = penalty_per_coordinate
        self.needs = Needs(views=views)
        self.weights = {
            "reward": reward_weight,
            "transition": transition_weight,
            "gradient_penalty": penalty_weight,
            "terminal_reward": terminal_weight,
            "terminal_transition": terminal_weight,
        }

    def build(self, spec: Spec) -> None:
        models = [model for model in (self.transition, self.reward) if model]
        if not models:
            raise UserError("DeepMDP needs DeepMDP.transition, DeepMDP.reward or both.")
        for model in models:
            check_actions(model, spec.discrete)
        if self.reward_from == "prediction" and self.reward:
            if not self.transition:
                raise UserError("DeepMDP.reward_from = 'prediction' needs DeepMDP.transition.")
            if self.reward.per_action:
                raise UserError("DeepMDP.reward_from = 'prediction' takes no per-action reward.")
        if self.transition:
            if not self.distance:
                raise UserError("DeepMDP.transition needs a DeepMDP.distance.")
            self.distance.check(self.transition.gaussian, spec.draws, self.next_latent != "trained")

    def predict(self, batch: Batch, view: int = 0) -> Prediction:
        """The transition model's prediction of step 1."""
        transition = self.transition
        assert transition
        return batch.once((self, view), lambda: transition(batch.latent(0, view), batch.action))

    def imagine(self, latent: tf.Tensor, action: tf.Tensor) -> dict[str, tf.Tensor]:
        """The mean next `latent`, in the shape of the given one, and the `reward` if modelled."""
        assert self.transition
        mean = tf.reduce_mean(self.transition(latent, action).mean, 0)
        step = {"latent": tf.reshape(mean, [-1, *latent.shape[1:]])}
        if self.reward:
            inputs = (latent, action) if self.reward_from == "latent" else (mean, action[:, :0])
            step["reward"] = self.reward(*inputs)
        return step

    def losses(self, batch: Batch) -> dict[str, Loss]:
        views = [self._terms(batch, view) for view in range(self.needs.views)]
        return {
            name: Loss(tf.stack([terms[name] for terms in views]), self.weights[name])
            for name in views[0]
        }

    def diagnostics(self, batch: Batch) -> dict[str, tf.Tensor]:
        scalars = {
            f"lipschitz/{name}": tf.reduce_max(
                lipschitz.spectral_norm(function, latent, batch.seed(name))
            )
            for name, (function, latent) in self._smooth_functions(batch, 0).items()
        }
        if self.transition:
            now, observed = (flatten(batch.latent(step)) for step in (0, 1))
            predicted = tf.reduce_mean(self.predict(batch).mean, 0)
            scalars["model/error_at_1"] = latent_losses.relative_error(predicted, observed)
            scalars["model/no_change_error_at_1"] = latent_losses.relative_error(now, observed)
        return scalars

    def _terms(self, batch: Batch, view: int) -> dict[str, tf.Tensor]:
        terms = {}
        if self.reward:
            predicted = self.reward(*self._reward_inputs(batch, view))
            terms["reward"] = latent_losses.reward_loss(predicted, batch.reward, self.reward_norm)
        if self.transition and self.distance:
            observed = flatten(batch.next_latents(view, self.next_latent == "target"), 2)
            if self.next_latent == "stopped":
                observed = tf.stop_gradient(observed)
            seed = batch.seed(f"transition/{view}")
            terms["transition"] = self.distance(self.predict(batch, view), observed, seed)
        if self.weights["gradient_penalty"]:
            penalty = tf.add_n([
                lipschitz.gradient_penalty(function, latent, batch.seed(f"penalty/{name}/{view}"))
                for name, (function, latent) in self._smooth_functions(batch, view).items()
            ])  # fmt: skip
            size = flatten(batch.latent(0, view)).shape[1] if self.penalty_per_coordinate else 1
            terms["gradient_penalty"] = penalty / size
        if self.weights["terminal_reward"]:
            terms |= self._terminal_terms(batch, view)
        return terms

    def _reward_inputs(self, batch: Batch, view: int) -> tuple[tf.Tensor, tf.Tensor]:
        if self.reward_from == "latent":
            return batch.latent(0, view), batch.action
        mean, std = self.predict(batch, view)
        # Rows are independent, so giving the members to them in turn is as good as a random draw.
        members, rows, _ = mean.shape
        chosen = tf.one_hot(tf.range(rows) % members, members, axis=0)[..., None]
        noise = tf.random.stateless_normal(mean.shape[1:], batch.seed(f"reward/{view}"))
        return tf.reduce_sum(chosen * (mean + std * noise), 0), batch.action[:, :0]

    def _smooth_functions(
        self, batch: Batch, view: int
    ) -> dict[str, tuple[Callable[[tf.Tensor], tf.Tensor], tf.Tensor]]:
        """The functions whose Lipschitz constants are K_R and K_P, each with its input."""
        functions = {}
        if reward := self.reward:
            latent, action = self._reward_inputs(batch, view)
            functions["reward"] = (lambda x: reward(x, action)[:, None], latent)
        if transition := self.transition:

            def parameters(x: tf.Tensor) -> tf.Tensor:
                # Distance between these is W₂, as a root mean square over the members.
                mean, std = transition(x, batch.action)
                joined = tf.concat([mean, std], -1) if transition.gaussian else mean
                return tf.transpose(joined, [1, 0, 2]) / mean.shape[0] ** 0.5

            functions["transition"] = (parameters, batch.latent(0, view))
        return functions

    def _terminal_terms(self, batch: Batch, view: int) -> dict[str, tf.Tensor]:
        terms = {}
        ended, last = batch.terminal(), batch.latent(1, view)
        if self.reward:
            action = batch.action if self.reward_from == "latent" else batch.action[:, :0]
            terms["terminal_reward"] = ended * norm(self.reward(last, action)[:, None], "huber")
        if self.transition:
            into, out_of = self.predict(batch, view), self.transition(last, batch.action)
            size = norm(into.mean, "huber") + norm(out_of.mean, "huber")
            terms["terminal_transition"] = ended * size
        return terms


def find_model(objectives: Iterable[Objective]) -> DeepMDP | None:
    """The first latent model with transitions among the objectives, or inside one of them."""
    for objective in objectives:
        if isinstance(objective, DeepMDP) and objective.transition:
            return objective
        if inner := find_model(x for x in vars(objective).values() if isinstance(x, Objective)):
            return inner
    return None
