"""Which files a worker's code and data really came from."""

import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from vitbench.host import systems
from vitbench.store import privacy

_HARNESS = Path(__file__).resolve().parents[1]
_STANDARD_LIBRARY = Path(os.__file__).resolve().parent
_SYSTEM_FOLDERS = ("proc", "sys", "dev", "etc", "usr", "lib", "lib64")
_opened: set[str] = set()


class Reads(NamedTuple):
    """Real paths, with every link followed."""

    modules: dict[str, Path]
    #: Whatever else was opened or mapped: configs, weights, shared libraries.
    files: frozenset[Path]

    @property
    def everything(self) -> set[Path]:
        return {*self.modules.values(), *self.files}

    def joined(self, other: "Reads") -> "Reads":
        return Reads(self.modules | other.modules, self.files | other.files)


def is_installed(path: Path) -> bool:
    """Tell whether a file is part of Python, an environment or this harness, even inside a repository."""
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or is_harness_or_stdlib(path)


def is_the_systems(path: Path) -> bool:
    """Tell whether a machine has this file of its own, so that no model brings it along."""
    of_python = path.is_relative_to(Path(sys.base_prefix).resolve() / "lib")
    return of_python or path == Path(sys.executable).resolve() or path.parts[1] in _SYSTEM_FOLDERS


def is_harness_or_stdlib(path: Path) -> bool:
    """Tell whether a file does the measuring, and so is meant to be the same on both sides of a check."""
    standard = path.is_relative_to(_STANDARD_LIBRARY) and "site-packages" not in path.parts
    return standard or path.is_relative_to(_HARNESS)


def files_since(preloaded: set[str]) -> dict[str, Path]:
    """Return the file of each module that is not among `preloaded`."""
    files = {
        name: getattr(sys.modules[name], "__dict__", {}).get("__file__")
        for name in set(sys.modules) - preloaded
    }
    return {name: Path(file) for name, file in files.items() if isinstance(file, str)}


def is_the_users(module: str, file: Path) -> bool:
    # What torch.compile generates is imported from a cache, as a part of torch.
    return module.partition(".")[0] not in ("vitbench_models", "torch") and not is_installed(file)


def digests(preloaded: set[str], folder: Path) -> dict[str, str]:
    """Return digests of the user's files.

    A run states the versions of our models and of libraries.
    """
    modules = files_since(preloaded).items()
    files = (file.resolve() for name, file in modules if is_the_users(name, file))
    return privacy.digests(files, folder)


def _on_audit(event: str, args: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(args[0], int):
        return
    file = Path(os.fsdecode(args[0])).absolute()
    if file.suffix == ".pyc" and sys.implementation.cache_tag in file.name:
        # Python trusts bytecode if its source has the same size and second. Refused, it compiles.
        if not is_installed(file.resolve()):
            raise FileNotFoundError(file)
    elif not args[2] & os.O_WRONLY:
        _opened.add(str(file))


def watch() -> None:
    """Note each file that is read, and run no stale bytecode, for the rest of this process."""
    import safetensors.torch

    sys.addaudithook(_on_audit)
    native = safetensors.safe_open

    def safe_open(filename: str, *args: Any, **keywords: Any) -> Any:
        """Note a file that safetensors opens without telling Python, and may unmap before we look."""
        _opened.add(str(Path(filename).absolute()))
        return native(filename, *args, **keywords)

    vars(safetensors.torch)["safe_open"] = safe_open


def reads(preloaded: set[str]) -> Reads:
    """Return what was read since `watch`.

    Of libraries loaded before that, only the top modules count.
    """
    modules = files_since({name for name in preloaded if "." in name})
    real = {name: file.resolve() for name, file in modules.items() if file.is_absolute()}
    unmapped = (Path(file).resolve() for file in _opened.copy())
    mapped = (file for file in map(Path, systems.this.mapped_files()) if not is_installed(file))
    return Reads(
        {name: file for name, file in real.items() if not is_harness_or_stdlib(file)},
        frozenset(f for f in (*unmapped, *mapped) if not is_harness_or_stdlib(f) and f.is_file()),
    )
