"""Names a run's settings, and compares them with those of a stored run."""

import hashlib
from collections.abc import Container

from latentmdp.config import migrations
from latentmdp.config.gin_files import plain, values
from latentmdp.config.value import Config


def digest(operative: str, config: Config, ignored: Container[str] = ()) -> str:
    """Names the settings in `operative`. Values that are defaults do not count."""
    chosen = [
        (key, plain(value))
        for key, value in sorted(values(operative).items())
        if key not in ignored and plain(value) != plain(config.names.default(key))
    ]
    return hashlib.sha256(repr(chosen).encode()).hexdigest()[:8]


def differences(
    stored: str, operative: str, config: Config, ignored: Container[str] = ()
) -> list[str]:
    """A line for each setting that differs between two texts. `config` is that of `operative`.

    A parameter that the stored text lacks was added since, and it then had its former value.
    """
    old, new = (migrations.current(values(text)) for text in (stored, operative))
    old |= {key: config.names.default(key) for key in new.keys() - old.keys()}
    return [
        f"{key}: {old[key]!r} -> {value!r}"
        for key, value in new.items()
        if key not in ignored and plain(old[key]) != plain(value)
    ]
