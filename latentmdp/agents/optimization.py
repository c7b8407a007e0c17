"""Ways in which an update changes weights: Adam, target networks, and steps on a period."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from latentmdp.agents.soap import Axes
from latentmdp.errors import UserError
from latentmdp.networks import kernels, parts

Gradients = Sequence[tf.Tensor | None]
_BRANCHES = contextvars.ContextVar("branches", default=True)
# Inside `periodically` without branches: 1 if the step is due, and else 0.
_DUE = contextvars.ContextVar[Any]("due", default=1.0)


@dataclasses.dataclass(frozen=True)
class Group:
    """Some weights, and the Adam that moves them. A weight may be in several groups.

    Attributes:
        parts: The layers and variables.
        learning_rate: Adam's.
        losses: The names of the terms whose weighted sum it follows. None means all those that no
            other group names. An empty list leaves the group for `Agent.learn` to step.
        beta_1: The decay of Adam's first moment.
        epsilon: Adam's.
        clip_norm: The group's whole gradient is scaled down to this norm if it is longer.
        weight_decay: Each step shrinks the weights by this times the learning rate, as in AdamW.
        schedule: Maps the run's count of frames to a factor on the learning rate.
        soap: Whether each matrix is stepped along the principal axes of its gradients, as in SOAP.
    """

    parts: Sequence[parts.Part]
    learning_rate: float = 3e-4
    losses: Sequence[str] | None = None
    beta_1: float = 0.9
    epsilon: float = 1e-8
    clip_norm: float | None = None
    weight_decay: float = 0.0
    schedule: Callable[[tf.Tensor], tf.Tensor] | None = None
    soap: bool = False


class Adam:
    """Adam on TensorFlow's fused kernel.

    It is written here because Keras's optimiser spends a dozen small operations on each weight,
    and names its moments by position. Here a weight costs one operation, and its moments are
    saved under its own name.
    """

    def __init__(self, group: Group) -> None:
        self.group, self.weights = group, parts.trainable(group.parts)
        self._steps = tf.Variable(0, dtype=tf.int64)
        self._moments = [
            (tf.Variable(tf.zeros(weight.shape)), tf.Variable(tf.zeros(weight.shape)))
            for weight in self.weights
        ]
        matrices = [x for x in self.weights if len(x.shape) > 1 and x.shape[-2] > 1]
        self._axes = {id(weight): Axes(weight.shape) for weight in matrices if group.soap}

    def minimize(self, tape: tf.GradientTape, loss: tf.Tensor, frames: Any = 0.0) -> None:
        """One step down `loss`. `frames` is for the group's schedule."""
        self.apply(tape.gradient(loss, self.weights), frames)

    def apply(self, gradients: Gradients, frames: Any = 0.0) -> None:
        """One step down `gradients`. A weight whose gradient is None stays as it is."""
        group, beta_2, due = self.group, 0.999, _DUE.get()
        steps = tf.cast(tf.maximum(self._steps.assign_add(tf.cast(due, tf.int64)), 1), tf.float32)
        rate = due * group.learning_rate * (group.schedule(frames) if group.schedule else 1.0)
        settings = {
            "beta1_power": group.beta_1**steps,
            "beta2_power": beta_2**steps,
            "lr": rate,
            "beta1": due * group.beta_1 + (1 - due),
            "beta2": due * beta_2 + (1 - due),
            "epsilon": group.epsilon,
        }
        if group.clip_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, group.clip_norm)
        for weight, (m, v), gradient in zip(self.weights, self._moments, gradients, strict=True):
            if gradient is None:
                continue
            variable = weight.value if isinstance(weight, keras.Variable) else weight
            if group.weight_decay:
                variable.assign_sub(rate * group.weight_decay * variable)
            if axes := self._axes.get(id(weight)):
                direction = axes.direction(gradient, (m, v), steps, group.beta_1, group.epsilon)
                variable.assign_sub(rate * direction)
                continue
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle, m=m.handle, v=v.handle, grad=gradient, **settings
            )

    def slots(self, names: Mapping[int, str]) -> dict[str, tf.Variable]:
        """The optimiser's own state, given each weight's name by its `id`."""
        slots = {"steps": self._steps}
        for weight, (m, v) in zip(self.weights, self._moments, strict=True):
            slots |= {f"{names[id(weight)]}/m": m, f"{names[id(weight)]}/v": v}
        for key, axes in self._axes.items():
            name = names[key]
            slots |= {f"{name}/axes": axes.vectors, f"{name}/covariance": axes.covariance}
        return slots


class Optimizers(dict[str, Adam]):
    """The Adam of each of an agent's groups, by name."""

    @property
    def named_losses(self) -> set[str]:
        """The terms that some group asks for by name."""
        return {name for adam in self.values() for name in adam.group.losses or ()}

    def totals(self, weighted: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """For each group that follows any of these terms, their sum."""
        if unknown := self.named_losses - weighted.keys():
            raise UserError(
                f"An optimiser group follows the loss {min(unknown)!r}, but the run's losses are "
                f"{', '.join(weighted)}."
            )
        rest = [name for name in weighted if name not in self.named_losses]
        followed = {
            name: tuple(rest if adam.group.losses is None else adam.group.losses)
            for name, adam in self.items()
        }
        sums = {
            terms: sum((weighted[term] for term in terms), tf.zeros([]))
            for terms in dict.fromkeys(filter(None, followed.values()))
        }
        return {name: sums[terms] for name, terms in followed.items() if terms}

    def apply(self, gradients: Mapping[str, Gradients], frames: Any = 0.0) -> None:
        """One step of each group that has gradients."""
        for name in sorted(gradients):
            self[name].apply(gradients[name], frames)


def follow(target: keras.layers.Layer, online: keras.layers.Layer, tau: float = 1.0) -> None:
    """Moves a target network the share `tau` of the way to its online twin."""
    due = _DUE.get()
    for slow, fast in zip(target.weights, online.weights, strict=True):
        moved = tf.convert_to_tensor(fast) if tau == 1 else slow + tau * (fast - slow)
        slow.assign(tf.where(due > 0, moved, slow) if tf.is_tensor(due) else moved)


def every(period: int, count: tf.Tensor, action: Callable[[], Any], otherwise: Any = None) -> Any:
    """Runs `action` on the last update of each `period`, inside a compiled function."""
    if period == 1:
        return action()
    return tf.cond((count + 1) % period == 0, action, lambda: otherwise)


def periodically(
    period: int, count: tf.Tensor, action: Callable[[], Any], names: Sequence[str] = ()
) -> dict[str, tf.Tensor]:
    """As `every`, for an action that changes weights only through `follow` and a plain `Adam`.

    Within `without_branches`, it is computed in every update and takes effect only when it is due.
    It returns the action's scalars of these `names`, which are zero when it is not.
    """
    if period == 1 or _BRANCHES.get():
        return every(period, count, lambda: action() or {}, dict.fromkeys(names, tf.zeros([])))
    due = tf.cast((count + 1) % period == 0, tf.float32)
    with kernels.setting(_DUE, due):
        return {name: due * value for name, value in (action() or {}).items()}


def without_branches() -> contextlib.AbstractContextManager[None]:
    """For tracing what a GPU runs. At each branch, the host would have to wait for the card."""
    return kernels.setting(_BRANCHES, False)
