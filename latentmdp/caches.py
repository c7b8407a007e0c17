"""What is kept between runs only to save time. All of it may be deleted."""

import importlib.metadata
import os
import platform
import re
import shutil
from pathlib import Path

_FLAG = "--tf_xla_persistent_cache_directory"
_ROOM = 2e9  # A compiled program that cannot be written ends the run, so this much must be free.


def folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "latentmdp", name).expanduser()


def xla_flags(given: str) -> str:
    """TF_XLA_FLAGS that also keep what XLA compiles, if there is a place for it.

    A program fits only the processor that it was made for, so each machine has its own, and a job
    does not use the one that it inherits. A folder of the user's own comes last, and so wins.
    """
    theirs = re.sub(rf'{_FLAG}="[^"]*/latentmdp/xla/[^"]*" ?', "", given)
    place = folder(f"xla/{platform.node()}-{importlib.metadata.version('tensorflow')}")
    try:
        place.mkdir(parents=True, exist_ok=True)
        usable = os.access(place, os.W_OK) and shutil.disk_usage(place).free > _ROOM
    except OSError:
        usable = False
    return f'{_FLAG}="{place}" {theirs}' if usable else theirs
