"""Makes a worker import a repository's code from a copy of another commit."""

import os
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType

from vitbench.worker import imports


@dataclass(frozen=True)
class Redirect:
    """For the working tree itself, `copy` is `root`."""

    root: Path
    copy: Path

    def covers(self, real: Path) -> bool:
        """Tell whether a path is in the repository, and not in a virtual environment that lives there."""
        return real.is_relative_to(self.root) and not imports.is_installed(real)

    def moved(self, path: Path) -> Path:
        """Return a path's place in the copy.

        Links are followed only as far as the repository, since inside it the commit has its own.
        """
        path = Path(os.path.normpath(path.absolute()))
        if path.is_relative_to(self.copy):
            return path
        for start in [path] if path.resolve() == path else [*reversed(path.parents), path]:
            entered = start.resolve()
            whole = entered / path.relative_to(start)
            if entered.is_relative_to(self.root) and self.covers(whole):
                return self.copy / whole.relative_to(self.root)
        return path

    def activate(self) -> None:
        """Import from the copy for the rest of this process.

        The harness stays as it is on both sides.
        """
        tops = imports.files_since({name for name in sys.modules if "." in name})
        # The fork server has imported the suite's libraries, and this repository may be one.
        _forget({name for name, f in tops.items() if f.is_absolute() and self.covers(f.resolve())})
        if self.copy == self.root:
            return
        sys.path[:] = map(self._moved_entry, sys.path)
        folder = self.moved(Path.cwd())
        os.chdir(folder if folder.is_dir() else self.copy)
        sys.meta_path.insert(0, self)

    def _moved_entry(self, entry: str) -> str:
        """Move an entry of a search path.

        An editable install may put a token there that is no folder.
        """
        path = Path(entry)
        return str(self.moved(path)) if path.is_absolute() or path.exists() else entry

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Move other finders' answers too, since editable installs find their packages without sys.path."""
        others = (f for f in sys.meta_path if f is not self and hasattr(f, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec is None:
            return None
        folders = spec.submodule_search_locations
        if not spec.has_location:
            if folders and (moved := list(map(self._moved_entry, folders))) != list(folders):
                spec.submodule_search_locations = moved
            return spec
        origin = Path(os.path.normpath(spec.origin or ""))
        file = self.moved(origin)
        if self.covers(file.resolve()):  # an ignored folder of links to the sources
            file = self.moved(file.resolve())
        return spec if file == origin else _spec_at(name, file, is_package=folders is not None)


def _spec_at(name: str, file: Path, is_package: bool) -> ModuleSpec | None:
    """Find a module at the commit, where a package may have been a module, or the reverse."""
    stem = file.parent if is_package else file.with_name(file.name.partition(".")[0])
    for candidate in (file, stem / "__init__.py", stem.with_name(f"{stem.name}.py")):
        if candidate.is_file():
            return spec_from_file_location(name, candidate)
    if not stem.is_dir():
        raise ModuleNotFoundError(f"No module named {name!r} at that commit", name=name)
    namespace = ModuleSpec(name, None, is_package=True)
    namespace.submodule_search_locations = [str(stem)]
    return namespace


def _forget(packages: Collection[str]) -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]


def forget_our_models() -> None:
    """Forget `vitbench_models`, so that a change to it is compared like any other code."""
    _forget({"vitbench_models"})
