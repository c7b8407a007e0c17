"""An environment as a run's settings describe it, in a form that can be sent to a worker."""

import dataclasses
from typing import Any

import gymnasium

from latentmdp.config import Factory


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Calling it makes the environment, with any arguments changed."""

    factory: Factory

    def __call__(self, **changes: Any) -> gymnasium.Env:
        env = self.factory(**changes)
        if not self.factory.is_shipped():
            # A user's environment may call configurables as it plays, wherever that happens.
            for name in ("reset", "step"):
                if method := getattr(env, name, None):
                    setattr(env, name, _WithBindings(self.factory, method))
        return env


@dataclasses.dataclass(frozen=True)
class _WithBindings:
    factory: Factory
    method: Any

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.factory.maker.call(self.method, *args, **kwargs)
