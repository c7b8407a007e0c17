"""All that an agent needs to know of an environment, in a form that outlives it."""

import dataclasses
import json
from typing import Self

from latentmdp.envs.actions import Actions
from latentmdp.envs.layout import Layout, with_tuples
from latentmdp.spec import Spec


@dataclasses.dataclass(frozen=True)
class Interface:
    """How an environment or a dataset is read and acted in.

    Attributes:
        title: Its name in reports.
        task: The simulator's own name, under any wrappers. A dataset may not know it.
        action_repeat: The frames in a step. A dataset may not know them either.
        episode_steps: The time limit, if it declares one.
    """

    title: str
    layout: Layout
    actions: Actions
    task: str | None = None
    action_repeat: int | None = None
    episode_steps: int | None = None

    def spec(self, frame_stack: int, stack_vectors: bool = True) -> Spec:
        """An agent stacks at least as many frames as the environment does."""
        layout = self.layout
        spec = Spec(
            frame_shape=layout.frame_shape,
            frame_stack=max(frame_stack, layout.stack),
            views=layout.views,
            context_size=layout.context_size,
            actions=self.actions.count,
            discrete=self.actions.discrete,
            vector_size=sum(vector.size for vector in layout.vectors if not vector.per_view),
            stacks_vectors=stack_vectors and not layout.stacked,
            episode_steps=self.episode_steps,
        )
        return dataclasses.replace(spec, context_size=spec.older_size + spec.context_size)

    def differences(self, other: Self) -> list[tuple[str, str]]:
        """In words, what each side has where an agent of one could not act in the other."""
        return [(a, b) for a, b in zip(self._words(), other._words(), strict=True) if a != b]

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        actions = Actions(**with_tuples(fields["actions"]))
        title, layout = fields["title"], Layout.from_json(fields["layout"])
        return cls(**{"task": title} | fields | {"layout": layout, "actions": actions})

    def _words(self) -> list[str]:
        layout, actions = self.layout, self.actions
        return [
            f"frames of {'×'.join(map(str, layout.frame_shape))}" if layout.images else "no image",
            f"{layout.context_size} numbers of context",
            f"{actions.count} {'discrete' if actions.discrete else 'continuous'} actions",
        ]
