"""What an agent must say: how it acts, which losses it adds, and which optimisers follow them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from latentmdp import config
from latentmdp.agents.optimization import Group, Optimizers, follow
from latentmdp.errors import UserError
from latentmdp.models import WorldModel
from latentmdp.models.world_model import EncoderFactory
from latentmdp.networks import modes, parts
from latentmdp.networks.encoders import Encoder
from latentmdp.objectives import Batch, Loss, Objective
from latentmdp.objectives.augmentation import Augmentation
from latentmdp.spec import Needs, Spec

ModelFactory = Callable[..., WorldModel]
Memory = dict[str, Any]
Scalars = dict[str, tf.Tensor]


class Step(NamedTuple):
    """What an agent is given to choose one action in each of several environments."""

    pixels: tf.Tensor  # uint8 [batch, frames, height, width, channels], oldest frame first
    context: tf.Tensor  # [batch, context size]
    first: tf.Tensor  # bool [batch], whether this is an episode's first step
    evaluating: bool  # If so, the agent should act as well as it can, and need not explore.
    frames: tf.Tensor  # How many frames the run has seen, for schedules. It is 0 in evaluation.
    seed: tf.Tensor  # For `tf.random.stateless_*`. It differs at every step.
    noise: tf.Tensor | None = None  # What the agent's `noise` drew, if anything.


class Agent:
    """The base class of agents. A subclass writes `policy`, and usually `losses` and `groups`.

    Layers and variables in its attributes are saved with the run. All methods but `noise` and
    `initial_memory` are traced into a graph, so they use TensorFlow's operations.

    Args:
        spec: The experiment's shapes.
        encoder: Makes the encoder and its target. None gives `@Encoder`.
        objectives: The losses on the world model.
        model: Makes the world model. None gives one with the parts that the objectives supply.
        discount: γ for one agent step.
        needs: What the agent's own losses need in a window.
        max_shift: Random shifts of the sampled images, in pixels.
        max_warp: Random warps of the sampled images. See `SAC`.
        reward_scale: Multiplies the rewards in a batch, and so those that the model predicts.

    Attributes:
        acts: Whether it has a policy.
        checks_model: Whether its model's errors are measured on each evaluation's episodes.
        has_planner: Whether it writes `prior`, `value` and `plan`.
        gives_errors: Whether it records `ROW_ERRORS` for a batch whose rows have weights.
        recipe: A shipped gin file that holds the defaults of any run with this agent.
        model: The world model, which its objectives train.
        needs: What the agent and its objectives together need in a window.
        augmentation: How the sampled images are changed.
        starts: The rows that are cut from each sampled window. See `Batch`.
        heads: Functions of features that objectives may call. See `Batch`.
    """

    acts = True
    checks_model = has_planner = gives_errors = False
    starts: int | None = None
    recipe: str | None = None

    def __init__(
        self,
        spec: Spec,
        encoder: EncoderFactory | None = None,
        objectives: Sequence[Objective] = (),
        model: ModelFactory | None = None,
        discount: float = 0.99,
        needs: Needs | None = None,
        max_shift: int = 0,
        max_warp: tuple[float, float] = (0.0, 0.0),
        reward_scale: float = 1.0,
    ) -> None:
        self.spec, self.discount = spec, discount
        self.augmentation, self.reward_scale = Augmentation(max_shift, max_warp), reward_scale
        self.heads: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {}
        for objective in objectives:
            if objective.needs.views > spec.views:
                raise UserError(
                    f"{type(objective).__name__} needs {objective.needs.views} views of each "
                    f"state, but the environment renders {spec.views}."
                )
        self.model = (model or WorldModel)(spec, encoder or functools.partial(config.made, Encoder))
        self.objectives = objectives = [*self.own_objectives(objectives), *objectives]
        self.needs = (needs or Needs()) | Needs(steps=spec.draws)
        for objective in objectives:
            objective.attach(self.model)
            self.needs |= objective.needs
        self.model.check()
        for objective in objectives:
            objective.build(spec)

    def own_objectives(self, given: Sequence[Objective]) -> list[Objective]:
        """Those that the agent cannot do without, and that are not among the `given` ones."""
        return []

    def policy(self, step: Step, memory: Memory) -> tuple[tf.Tensor, Memory]:
        """The actions, and the memory that the next step gets.

        Discrete actions are integers [batch]. Continuous ones are [batch, actions] in [-1, 1].
        """
        raise NotImplementedError

    def initial_memory(self) -> dict[str, np.ndarray]:
        """One environment's memory at the start of an episode. `policy` gets a batch of them."""
        return {}

    def noise(self, rng: np.random.Generator, count: int, frames: int | None) -> np.ndarray | None:
        """Draws `Step.noise` for `count` environments. `frames` is None in evaluation."""
        return None

    def prior(self, latent: tf.Tensor) -> tf.Tensor:
        """The policy's own action at each latent, as the model takes it, without noise."""
        raise NotImplementedError

    def value(self, latent: tf.Tensor) -> tf.Tensor:
        """The value [batch] of that action, in scaled rewards."""
        raise NotImplementedError

    def plan(self, latent: tf.Tensor, seed: tf.Tensor) -> list[tf.Tensor]:
        """The actions of each planned step, as `policy` gives them, with no earlier plan."""
        raise NotImplementedError

    def losses(self, batch: Batch) -> dict[str, Loss]:
        """The agent's own terms, by name. They join those of the objectives."""
        return {}

    def groups(self) -> dict[str, Group]:
        """The optimisers, by name. It is called once, after the weights have been created."""
        return {"adam": Group(self.model_parts())}

    def learn(self, batch: Batch, optimizers: Optimizers) -> None:
        """One update. Override it to add steps of your own, as SAC does for its actor."""
        optimizers.apply(self.gradients(batch, optimizers), batch.frames)

    def move_targets(self, count: tf.Tensor) -> None:
        """Runs after update number `count`. Here the target encoder moves by a hundredth."""
        follow(self.model.target_encoder, self.model.encoder, 0.01)

    def targets(self) -> list[tuple[Any, Any]]:
        """Pairs of (target, online) layers. Each target starts as a copy of its twin."""
        return [(self.model.target_encoder, self.model.encoder)]

    def diagnostics(self, batch: Batch) -> Scalars:
        """Scalars that are computed only when a line is logged."""
        return {}

    def model_parts(self, encoder: bool = True) -> list[parts.Part]:
        """The world model's layers and the objectives' heads, for a `Group`."""
        heads = [layer for objective in self.objectives for _, layer in objective.layers()]
        return [
            *(x for name, x in self.model.parts().items() if encoder or name != "encoder"),
            *heads,
        ]

    def all_losses(self, batch: Batch) -> dict[str, Loss]:
        """The agent's terms and every objective's."""
        losses: dict[str, Loss] = {}
        sources: list[Agent | Objective] = [self, *self.objectives]
        for source in sources:
            terms = modes.run(lambda: source.losses(batch), batch.training)  # noqa: B023
            if repeated := losses.keys() & terms.keys():
                raise UserError(f"Two objectives have a loss named {min(repeated)!r}.")
            losses |= terms
        return losses

    def gradients(self, batch: Batch, optimizers: Optimizers) -> Mapping[str, list[Any]]:
        """For each optimiser, the gradient of its losses. No weight changes."""
        with tf.GradientTape(persistent=True) as tape:
            terms = self.all_losses(batch)
            means = {name: batch.mean(term.value) for name, term in terms.items()}
            totals = optimizers.totals({name: terms[name].weight * x for name, x in means.items()})
        for name, mean in means.items():
            batch.record(f"loss/{name}", mean)
        gradients: dict[str, list[Any]] = {}
        for total in totals.values():  # Groups that follow the same losses share a backward pass.
            if sharing := [k for k, x in totals.items() if x is total and k not in gradients]:
                gradients |= tape.gradient(total, {k: optimizers[k].weights for k in sharing})
        return gradients
