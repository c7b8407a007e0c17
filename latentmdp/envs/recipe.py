"""An environment as a run's settings describe it, in a form that can be sent to a worker."""

import dataclasses
import functools
import importlib
import pickle
from collections.abc import Callable, Mapping
from typing import Any, Self

import cloudpickle
import gymnasium

from latentmdp.config import Factory
from latentmdp.envs import graphics, skipping
from latentmdp.envs.observations import Reading
from latentmdp.envs.slots import OLD_GYM
from latentmdp.errors import UserError


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Calling it makes the environment, with any arguments changed.

    Attributes:
        factory: Makes it.
        reading: How its observations are read.
        wrappers: Each is called on the environment in turn.
        changes: Arguments that override its bindings.
        registered: The id of its entry in Gymnasium's registry, if it was made from one.
    """

    factory: Factory
    reading: Reading
    wrappers: tuple[Factory, ...] = ()
    changes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    registered: str | None = None

    def __call__(self, **changes: Any) -> gymnasium.Env:
        env = self.factory(**{**self.changes, **changes})
        self._check_kind(env, self.factory)
        for wrapper in self.wrappers:
            self._check_kind(env := wrapper(env), wrapper)
        if self.reading.given and self.reading.given.count_skipped_frames:
            env = skipping.declaring(env)
        if graphics.has_renderer(env):
            for name in ("reset", "step", "render"):
                _precede(env, name, graphics.enter_context)
            _precede(env, "close", graphics.free_buffers)
        if self.wrappers or not self.factory.is_shipped():
            # A user's environment may call configurables as it plays, wherever that happens.
            for name in ("reset", "step"):
                setattr(env, name, _WithBindings(self.factory, getattr(env, name)))
        return env

    def changed(self, **changes: Any) -> Self:
        return dataclasses.replace(self, changes={**self.changes, **changes})

    def like(self, env: gymnasium.Env) -> Self:
        """Notes the id that `env` was made from, which a worker's registry may lack."""
        return dataclasses.replace(self, registered=getattr(env.unwrapped.spec, "id", None))

    def __reduce__(self) -> tuple[Any, ...]:
        entry = cloudpickle.dumps(gymnasium.registry.get(self.registered or ""))
        fields = (self.factory, self.reading, self.wrappers, self.changes, self.registered)
        return _rebuild, (entry, *fields)

    def _check_kind(self, env: object, factory: Factory) -> None:
        made = f"@{factory.name} makes a {type(env).__name__}"
        if isinstance(env, gymnasium.vector.VectorEnv):
            raise UserError(f"{made}, which is several environments. Make one; see train.num_envs.")
        if not isinstance(env, gymnasium.Env):
            old = any(kind.__module__.startswith("gym.") for kind in type(env).__mro__)
            raise UserError(f"{made}, which is not a gymnasium.Env. {OLD_GYM * old}".strip())
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), gymnasium.Space):
                raise UserError(f"{made}, whose {name} is not one of gymnasium.spaces.")


@dataclasses.dataclass(frozen=True)
class _WithBindings:
    factory: Factory
    method: Any

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.factory.maker.call(self.method, *args, **kwargs)


def _precede(env: gymnasium.Env, name: str, first: Callable[[gymnasium.Env], object]) -> None:
    method = getattr(env, name)

    @functools.wraps(method)
    def both(*args: Any, **kwargs: Any) -> Any:
        first(env)
        return method(*args, **kwargs)

    setattr(env, name, both)


def _rebuild(entry: bytes, *fields: Any) -> Recipe:
    recipe = Recipe(*fields)
    if recipe.registered not in gymnasium.registry and (spec := pickle.loads(entry)):
        if isinstance(spec.entry_point, str):  # Its package may register it, and warn if we had.
            importlib.import_module(spec.entry_point.partition(":")[0])
        gymnasium.registry.setdefault(spec.id, spec)
    return recipe
