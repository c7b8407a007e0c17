"""Refuses to evaluate a policy in an environment that its data did not come from."""

from collections.abc import Iterator

import gymnasium

from latentmdp.envs.interface import Interface
from latentmdp.envs.layout import Layout
from latentmdp.errors import UserError


def check(data: Interface, repeat: int | None, env: gymnasium.Env, played: Interface) -> None:
    """Their shapes are known to agree. `repeat` is what the user says of the data's."""
    repeat = repeat or data.action_repeat
    if differences := list(_differences(data, repeat, env, played)):
        of_data, of_env = (" and ".join(side) for side in zip(*differences, strict=True))
        raise UserError(
            f"The dataset has {of_data}, but the environment has {of_env}. Change the "
            "environment's bindings to match, or set train.env = None to train without "
            "evaluation. If the difference is meant, set Dataset.check_env = False."
        )
    if not repeat and played.action_repeat != 1:
        raise UserError(
            f"{played.title} has an action repeat of {played.action_repeat}, and the dataset does "
            "not say what its own was. Give that as Dataset.action_repeat. V-D4RL's is 2."
        )


def _differences(
    data: Interface, repeat: int | None, env: gymnasium.Env, played: Interface
) -> Iterator[tuple[str, str]]:
    inner = env.unwrapped
    names = [played.task, played.title, inner.spec and inner.spec.id, type(inner).__name__]
    if data.task and _bare(data.task) not in map(_bare, names):
        yield f"the task {data.task}", f"the task {played.task}"
    if repeat and repeat != played.action_repeat:
        yield f"an action repeat of {repeat}", f"an action repeat of {played.action_repeat}"
    if (data.actions.low, data.actions.high) != (played.actions.low, played.actions.high):
        yield f"the actions {data.actions.space}", f"the actions {played.actions.space}"
    if (ours := _vectors(data.layout)) != (theirs := _vectors(played.layout)):
        yield ours, theirs
    # An image of floats may be stretched from another range to the same picture.
    for image, other in zip(data.layout.images, played.layout.images, strict=False):
        if image.dtype == other.dtype and (image.low, image.high) != (other.low, other.high):
            first, second = (f"`{x.name}` from {x.low:g} to {x.high:g}" for x in (image, other))
            yield first, second


def _bare(name: object) -> str:
    """Without the package that an id of Gymnasium's may begin with."""
    return str(name).rpartition(":")[2]


def _vectors(layout: Layout) -> str:
    """What settles the context's numbers, in words. A lone vector's name does not."""
    vectors = [x for x in layout.vectors if x.size]
    return "a context of " + ", ".join(
        f"`{x.name}` as " * (len(vectors) > 1)
        + f"{x.size} numbers"
        + f" that are one-hot in {x.choices}" * bool(x.choices)
        + f" with {list(x.large)} read as logarithms" * bool(x.large)
        for x in vectors
    )
