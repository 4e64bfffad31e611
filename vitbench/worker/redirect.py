"""Makes a worker import a repository's code from a copy of another commit."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType


@dataclass(frozen=True)
class Redirect:
    root: Path
    copy: Path

    def covers(self, path: Path) -> bool:
        """In the repository, and not in a virtual environment that happens to live there."""
        path = path.resolve()
        return (
            path.is_relative_to(self.root)
            and "site-packages" not in path.relative_to(self.root).parts
        )

    def moved(self, path: Path) -> Path:
        return self.copy / path.resolve().relative_to(self.root) if self.covers(path) else path

    def activate(self) -> None:
        """For the rest of this process. The harness stays as it is, so both sides use one ruler."""
        os.chdir(self.moved(Path.cwd()) if self.moved(Path.cwd()).is_dir() else self.copy)
        sys.path[:] = [str(self.moved(Path(entry))) for entry in sys.path]
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Editable installs find their packages without sys.path, so their answers move too."""
        if path is not None:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, None) for finder in others)), None)
        if spec is None or not spec.has_location or not self.covers(Path(spec.origin or "")):
            return spec
        file = self.moved(Path(spec.origin or ""))
        folder = file.parent.parent if spec.submodule_search_locations else file.parent
        if moved := PathFinder.find_spec(name, [str(folder)]):
            return moved
        raise ModuleNotFoundError(f"No module named {name!r} at that commit", name=name)


def forget_our_models() -> None:
    """So that a change to `vitbench_models` is compared too, like any other code in a repository."""
    for name in [name for name in sys.modules if name.partition(".")[0] == "vitbench_models"]:
        del sys.modules[name]
