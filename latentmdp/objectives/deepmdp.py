"""DeepMDP (Gelada et al. 2019): predict the reward and the next latent state."""

from collections.abc import Callable
from typing import Literal

import gin
import tensorflow as tf

from latentmdp import config
from latentmdp.core import latent_losses, lipschitz
from latentmdp.core.norms import Norm, flatten, norm
from latentmdp.errors import UserError
from latentmdp.models.world_model import RewardInput, WorldModel
from latentmdp.networks.dynamics import DenseTransition, Prediction, RewardModel, Transition
from latentmdp.objectives.base import Loss, Objective
from latentmdp.objectives.batch import Batch
from latentmdp.objectives.transition_distances import Distance, Likelihood, Wasserstein
from latentmdp.ranges import Fraction, Size, Weight
from latentmdp.spec import Needs


@gin.configurable
class DeepMDP(Objective):
    """The reward loss (Eq. 6), the transition loss (Eq. 7) and the gradient penalty.

    It trains the parts that are bound on `WorldModel`, and those that it hands over to that model.
    Where neither has any, it hands over a `@DenseTransition()` and a `@RewardModel()`.

    Args:
        transition: A transition model for the world model. Without any there is no transition loss.
        reward: A reward model for the world model. Without any there is no reward loss.
        distance: Between the predicted and the observed next latents. None gives `@Likelihood()`
            for a Gaussian model, and `@Wasserstein()` for a deterministic one.
        transition_weight: Of the transition loss.
        reward_weight: Of the reward loss.
        reward_norm: Of the reward's error.
        reward_from: The reward model's input: the latent and the action, or as in DBC's code a
            draw of the predicted next latent.
        next_latent: Whether the transition loss trains the encoder through the next latent
            ('trained'), does not ('stopped'), or takes it from the target encoder ('target').
            None gives 'trained' under a relative `Wasserstein`, and otherwise 'stopped'.
        penalty_weight: λ of the gradient penalty on both models.
        penalty_per_coordinate: Divides the penalty by the latent's size, for large latents.
        terminal_weight: Of Appendix C.5's losses, which make the zero latent absorbing.
        views: How many views the losses are averaged over.
        steps: How far the model is unrolled from one latent, on the actions that were taken. The
            losses are averaged over the steps, and those past an episode's end count as zero.
        step_decay: Each unrolled step weighs this much relative to the one before.
        continue_weight: Of the cross-entropy of `WorldModel.continuation`, if that is bound.
        trains_encoder: If not, the model only measures how predictable the latent is.
        next_view: Whether the next latent is taken from the 'same' view or from the 'other'. With
            the second, the model can only predict what the views share. It is the same view where
            the environment renders only one.
    """

    def __init__(
        self,
        transition: Transition | None = None,
        reward: RewardModel | None = None,
        distance: Distance | None = None,
        transition_weight: Weight = 1.0,
        reward_weight: Weight = 1.0,
        reward_norm: Norm = "l1",
        reward_from: RewardInput = "latent",
        next_latent: Literal["trained", "stopped", "target"] | None = None,
        penalty_weight: Weight = 0.0,
        penalty_per_coordinate: bool = False,
        terminal_weight: Weight = 0.0,
        views: Size = 1,
        steps: Size = 1,
        step_decay: Fraction = 1.0,
        continue_weight: Weight = 1.0,
        trains_encoder: bool = True,
        next_view: Literal["same", "other"] = "same",
    ) -> None:
        self._brought = transition, reward
        self._reward_norm, self._reward_from = reward_norm, reward_from
        self._given_distance, self._next_latent = distance, next_latent
        self._penalty_per_coordinate, self._trains_encoder = penalty_per_coordinate, trains_encoder
        if not trains_encoder and (next_latent == "trained" or penalty_weight or terminal_weight):
            raise UserError(
                "DeepMDP.trains_encoder = False needs next_latent other than 'trained', and no "
                "penalty_weight or terminal_weight."
            )
        self.needs, self._views, self._next_view = Needs(steps, views), views, next_view
        self._step_weights = [step_decay**step for step in range(steps)]
        self.weights = {
            "reward": reward_weight,
            "transition": transition_weight,
            "continue": continue_weight,
            "gradient_penalty": penalty_weight,
            "terminal_reward": terminal_weight,
            "terminal_transition": terminal_weight,
        }

    def attach(self, model: WorldModel) -> None:
        (transition, reward), self._brought = self._brought, (None, None)
        if not (transition or reward or model.transition or model.reward_model):
            transition, reward = config.made(DenseTransition), config.made(RewardModel)
        model.adopt(transition, reward, self._reward_from)
        model.check()
        self._trains = model.claim()
        if not self._trains:
            raise UserError("Another objective trains the world model, so DeepMDP has nothing to.")
        if "reward" in self._trains and self._reward_from not in ("latent", model.reward_from):
            raise UserError("With WorldModel.reward, set WorldModel.reward_from too.")
        if self._next_view == "other":
            self.needs |= Needs(views=min(model.spec.views, 2))
        if model.transition and "transition" in self._trains:
            self._choose_distance(model.transition.gaussian, model.spec.draws)
        elif self._reward_from == "prediction":
            raise UserError("DeepMDP.reward_from = 'prediction' needs DeepMDP.transition.")
        elif self.needs.steps > 1:
            raise UserError("DeepMDP.steps above 1 needs DeepMDP.transition.")

    def predict(self, batch: Batch, view: int = 0, step: int = 0) -> Prediction:
        """The prediction of s(t + step + 1), from s(t) and the actions that were taken."""
        if self._trains_encoder:
            return batch.prediction(step, view)
        predict = batch.model.predict
        return batch.once((self, view, step), lambda: predict(*self._inputs(batch, view, step)))

    def losses(self, batch: Batch) -> dict[str, Loss]:
        views = [self._terms(batch, view) for view in range(self._views)]
        return {
            name: Loss(tf.stack([terms[name] for terms in views]), self.weights[name])
            for name in views[0]
        }

    def diagnostics(self, batch: Batch) -> dict[str, tf.Tensor]:
        return {
            f"lipschitz/{name}": tf.reduce_max(
                lipschitz.spectral_norm(function, latent, batch.seed(name))
            )
            for name, (function, latent) in self._smooth_functions(batch, 0).items()
        }

    def _choose_distance(self, gaussian: bool, draws: int) -> None:
        self._distance = self._given_distance or (Likelihood() if gaussian else Wasserstein())
        through_next = self._distance.relative and self._trains_encoder
        if through_next and self._next_latent == "stopped":
            raise UserError(
                "A relative Wasserstein keeps the latent from shrinking only if its gradient "
                "reaches the next latent. Leave DeepMDP.next_latent unset, or set "
                "Wasserstein.relative = False."
            )
        self._next_latent = self._next_latent or ("trained" if through_next else "stopped")
        self._distance.check(gaussian, draws, self._next_latent != "trained")

    def _models(self, batch: Batch) -> tuple[Transition | None, RewardModel | None]:
        """Those of the two that this objective trains."""
        return (
            batch.model.transition if "transition" in self._trains else None,
            batch.model.reward_model if "reward" in self._trains else None,
        )

    def _terms(self, batch: Batch, view: int) -> dict[str, tf.Tensor]:
        steps = [self._step_terms(batch, view, step) for step in range(self.needs.steps)]
        terms = steps[0]
        if len(steps) > 1:
            weights = [x * batch.mask[:, step] for step, x in enumerate(self._step_weights)]
            for name in terms:
                weighted = [x * step[name] for x, step in zip(weights, steps, strict=True)]
                terms[name] = tf.add_n(weighted) / sum(self._step_weights)
        if self.weights["gradient_penalty"]:
            penalty = tf.add_n([
                lipschitz.gradient_penalty(function, latent, batch.seed(f"penalty/{name}/{view}"))
                for name, (function, latent) in self._smooth_functions(batch, view).items()
            ])  # fmt: skip
            size = flatten(batch.latent(0, view)).shape[1] if self._penalty_per_coordinate else 1
            terms["gradient_penalty"] = penalty / size
        if self.weights["terminal_reward"]:
            terms |= self._terminal_terms(batch, view)
        return terms

    def _step_terms(self, batch: Batch, view: int, step: int) -> dict[str, tf.Tensor]:
        terms, (transition, reward) = {}, self._models(batch)
        if reward:
            unit = batch.reward_unit()
            predicted = reward(*self._reward_inputs(batch, view, step)) / unit
            earned = batch.window.reward[:, step] / unit
            terms["reward"] = latent_losses.reward_loss(predicted, earned, self._reward_norm)
        if transition:
            target = self._next_latent == "target"
            seen = (view + (self._next_view == "other")) % self.needs.views
            if step:
                observed = flatten(batch.latent(step + 1, seen, target))[:, None]
            else:
                observed = flatten(batch.next_latents(seen, target), 2)
            if self._next_latent == "stopped":
                observed = tf.stop_gradient(observed)
            seed = _seed(batch, "transition", view, step)
            terms["transition"] = self._distance(self.predict(batch, view, step), observed, seed)
        if batch.model.continuation and "continuation" in self._trains:
            logit = batch.model.continuation(*self._inputs(batch, view, step))
            goes_on = 1 - batch.terminal(step + 1)
            terms["continue"] = tf.nn.sigmoid_cross_entropy_with_logits(goes_on, logit)
        return terms

    def _inputs(self, batch: Batch, view: int, step: int) -> tuple[tf.Tensor, tf.Tensor]:
        """The latent that the model has reached after `step` steps, and the action taken there."""
        latent = batch.latent(0, view)
        if not step:
            return latent if self._trains_encoder else tf.stop_gradient(latent), batch.action
        if self._trains_encoder:
            return batch.imagined(step, view), batch.window.action[:, step]
        reached = self.predict(batch, view, step - 1).expected(latent.shape[1:])
        return reached, batch.window.action[:, step]

    def _reward_inputs(self, batch: Batch, view: int, step: int = 0) -> tuple[tf.Tensor, tf.Tensor]:
        if batch.model.reward_from == "latent":
            return self._inputs(batch, view, step)
        mean, std = self.predict(batch, view, step)
        # Rows are independent, so giving the members to them in turn is as good as a random draw.
        members, rows, _ = mean.shape
        chosen = tf.one_hot(tf.range(rows) % members, members, axis=0)[..., None]
        noise = tf.random.stateless_normal(mean.shape[1:], _seed(batch, "reward", view, step))
        return tf.reduce_sum(chosen * (mean + std * noise), 0), batch.action[:, :0]

    def _smooth_functions(
        self, batch: Batch, view: int
    ) -> dict[str, tuple[Callable[[tf.Tensor], tf.Tensor], tf.Tensor]]:
        """The functions whose Lipschitz constants are K_R and K_P, each with its input."""
        functions, (transition, reward) = {}, self._models(batch)
        if reward:
            latent, action = self._reward_inputs(batch, view)
            functions["reward"] = (lambda x: reward(x, action)[:, None], latent)
        if transition:

            def parameters(x: tf.Tensor) -> tf.Tensor:
                # Distance between these is W₂, as a root mean square over the members.
                mean, std = transition(x, batch.action)
                joined = tf.concat([mean, std], -1) if transition.gaussian else mean
                return tf.transpose(joined, [1, 0, 2]) / mean.shape[0] ** 0.5

            functions["transition"] = (parameters, batch.latent(0, view))
        return functions

    def _terminal_terms(self, batch: Batch, view: int) -> dict[str, tf.Tensor]:
        terms, (transition, reward) = {}, self._models(batch)
        ended, last = batch.terminal(), batch.latent(1, view)
        if reward:
            action = batch.action if batch.model.reward_from == "latent" else batch.action[:, :0]
            terms["terminal_reward"] = ended * norm(reward(last, action)[:, None], "huber")
        if transition:
            into, out_of = self.predict(batch, view), transition(last, batch.action)
            size = norm(into.mean, "huber") + norm(out_of.mean, "huber")
            terms["terminal_transition"] = ended * size
        return terms


def _seed(batch: Batch, name: str, view: int, step: int) -> tf.Tensor:
    return batch.seed(f"{name}/{view}/{step}" if step else f"{name}/{view}")
