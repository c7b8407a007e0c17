"""An environment as gin describes it, in a form that can be sent to a worker."""

import dataclasses
import importlib
from typing import Any

import gin
import gymnasium


@dataclasses.dataclass
class Recipe:
    """Calling it makes the environment. Unpickling it gives that process the gin state needed.

    Attributes:
        name: The configurable, with its scope.
        modules: Those that register it and whatever its bindings refer to.
        bindings: Of all those configurables.
    """

    name: str
    modules: list[str]
    bindings: list[str]

    def __call__(self, **changes: Any) -> gymnasium.Env:
        return gin.get_configurable(self.name)(**changes)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for module in self.modules:
            importlib.import_module(module)
        gin.parse_config(self.bindings)
