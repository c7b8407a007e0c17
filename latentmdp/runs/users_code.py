"""The user's own code in a run: which it is, whether it has changed, and where it may come from."""

import contextlib
import dataclasses
import inspect
import logging
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from latentmdp.config import Config, gin_files, sources, trust
from latentmdp.config.statements import Folder, Statement
from latentmdp.errors import DamagedError, UserError
from latentmdp.storage import files, kept_code
from latentmdp.storage.folder import RunFolder

log = logging.getLogger(__name__)
# For each file that this process has imported: its module's spec, and its digest at the time.
_imported: dict[Path, tuple[object, str]] = {}


class Code:
    """The modules that a config needs and that are not installed, as they are on disk now.

    Attributes:
        texts: Each file's, by its path from the folder that it is imported from.
        digests: Likewise.
        paths: Likewise. A class of the running script has a text, but no path.
        folders: All that they are imported from.
        imports: Lines of gin for the modules that only the program or a Gymnasium id names.
    """

    def __init__(self, given: Config) -> None:
        names = given.names
        made = [names.lookup(name).wrapped for name in sorted(given.reached(given.root))]
        homes, self.imports = sources.find(names.modules, names.folders), ""
        ids = [x.value for x in given.bindings.values() if x.selector == "GymEnv"]
        named = [module for text in ids for module in sources.entry_point(text)]
        for module in sorted({*named, *(x.__module__ for x in made)}):
            if (further := sources.find([module], names.folders)).keys() - homes.keys():
                homes, self.imports = homes | further, f"{self.imports}import {module}\n"
        self.folders = sorted({*names.folders, *map(str, homes.values())})
        self.paths = {name: folder / name for name, folder in homes.items()}
        self.texts = {name: files.read(path) for name, path in self.paths.items()}
        for thing in (x for x in made if x.__module__ == "__main__"):
            with contextlib.suppress(OSError, TypeError):  # A prompt keeps no source.
                self.texts[f"__main__/{thing.__name__}.py"] = inspect.getsource(thing).encode()
        self.digests = {name: kept_code.digest(text) for name, text in self.texts.items()}
        self._stale = [name for name in self.paths if not self._is_as_imported(name)]

    def check(self, folder: RunFolder) -> None:
        """Refuses a folder whose run has other code."""
        if edited := kept_code.edited(folder.code_digests(), self.digests):
            raise UserError(
                f"The run in {folder.path} has other code (stored -> given):"
                + "".join(
                    f"\n  {folder.code_path / x} -> {self.paths.get(x, 'not this file')}"
                    for x in edited
                )
                + "\nUndo the edit, or choose another --root_dir. If the edit changes no result, "
                "say so with --accept_edits, or accept_edits=True in Python."
            )

    def check_imported(self) -> None:
        """Refuses to pass off what Python imported earlier as what the files now say."""
        for name in self._stale:
            raise UserError(
                f"{self.paths[name]} has been edited since this process imported it, so the edit "
                "would have no effect. Restart Python, or reload that module."
            )

    def check_opened(self, folder: RunFolder) -> None:
        """One's own modules may have changed since. Others of the same name are no stand-in."""
        homes = gin_files.noted_folders(folder.settings() or "")
        for name in kept_code.edited(folder.code_digests(), self.digests):
            if path := self.paths.get(name):
                fault = f"{path} is not the code that the run in {folder.path} was trained with."
                if trust.rules().trusts:
                    log.warning("Warning: %s", fault)
                elif any(path == Path(home, name) for home in homes):
                    log.warning("Warning: %s --trust_code opens it with its own copy.", fault)
                else:
                    raise UserError(f"{fault} {trust.rules().refusal()}.")

    def _is_as_imported(self, name: str) -> bool:
        path, digest = self.paths[name], self.digests[name]
        module = name.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        spec = getattr(sys.modules.get(module), "__spec__", None)
        if not (spec and spec.origin and Path(spec.origin).resolve() == path.resolve()):
            return True
        if _imported.get(path, (None,))[0] is not spec:  # Reloading makes a new one.
            _imported[path] = spec, digest
        return _imported[path][1] == digest


def importing_for(runs: Iterable[Path]) -> contextlib.AbstractContextManager[None]:
    """Bars these runs' folders. With trust, their copies stand in for originals that differ."""
    now, folders = trust.rules(), [RunFolder(path.resolve()) for path in runs]
    if now.trusts:
        first = tuple(str(x.code_path) for x in folders if not _has_originals(x))
        return dataclasses.replace(now, first=first).applied()
    return dataclasses.replace(now, barred=(*now.barred, *(x.path for x in folders))).applied()


def runs_among(statements: Sequence[Statement]) -> list[Path]:
    """The runs whose config.gin is among the files that these statements came from."""
    paths = {Path(x.path) for x in statements if isinstance(x, Folder) and x.has_config}
    return sorted(filter(_is_run, paths))


def _is_run(path: Path) -> bool:
    try:
        return RunFolder(path).settings() is not None
    except DamagedError:
        return True


def _has_originals(folder: RunFolder) -> bool:
    homes = gin_files.noted_folders(folder.settings() or "")
    return all(
        any(kept_code.digest(files.read(Path(home, name))) == digest for home in homes)
        for name, digest in folder.code_digests().items()
        if not name.startswith("__main__/")
    )
