"""Finds and calls the functions that `package.module:name` and `file.py:name` point to."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from vitbench.schema import names
from vitbench.schema.errors import InputError, did_you_mean, summary


def _search_in(*folders: Path) -> None:
    sys.path[:0] = [text for folder in folders if (text := str(folder.resolve())) not in sys.path]


def in_its_package(file: Path) -> tuple[Path, list[str]]:
    """Return the folder to import a file from, and the parts of its dotted name."""
    parts, root = [file.stem], file.parent
    while (root / "__init__.py").exists():
        parts, root = [root.name, *parts], root.parent
    return root, parts


def _import_file(file: Path) -> ModuleType:
    if not file.is_file():
        hint = did_you_mean(file.name, (path.name for path in file.parent.glob("*.py")))
        raise InputError(f"There is no file {file}.{hint}")
    file = file.resolve()
    _search_in(file.parent)
    # Inside a package, the file needs its dotted name for relative imports to work.
    root, parts = in_its_package(file)
    if len(parts) > 1:
        _search_in(root)
        module = importlib.import_module(".".join(parts).removesuffix(".__init__"))
        if Path(module.__file__ or "") == file:
            return module
    name = f"{file.stem}_{hashlib.sha256(bytes(file) + file.read_bytes()).hexdigest()[:8]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _module(target: str, folder: Path) -> ModuleType:
    place = target.rpartition(":")[0]
    _search_in(folder, Path.cwd())
    try:
        with torch.device("cpu"):  # module-level tensors outlive any data-less build
            if place.endswith(".py"):
                return _import_file(names.file_of(place, folder))
            return importlib.import_module(place)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        hint = did_you_mean(place, ("timm", "torchvision", "hf", "attention"))
        raise InputError(f"Cannot import {place}: {summary(error)}.{hint}") from error


def load(target: str, folder: Path) -> Callable[..., Any]:
    module, (place, _, name) = _module(target, folder), target.rpartition(":")
    function = getattr(module, name, None)
    if not callable(function) or isinstance(function, nn.Module):
        others = (key for key, value in vars(module).items() if callable(value) and key != name)
        raise InputError(f"{place} has no function or class {name!r}.{did_you_mean(name, others)}")
    return function


def file_of(target: str, folder: Path) -> Path | None:
    file = getattr(_module(target, folder), "__file__", None)
    return Path(file) if file else None


def size_keyword(function: Callable[..., Any], size: tuple[int, int]) -> dict[str, Any]:
    return {"resolution": size} if "resolution" in inspect.signature(function).parameters else {}


def call(
    function: Callable[..., Any], size: tuple[int, int], /, *args: Any, **keywords: Any
) -> Any:
    """Call `function`, with `resolution` if it has that parameter."""
    return function(*args, **keywords | size_keyword(function, size))


def build(
    target: str, factory: Callable[..., Any], size: tuple[int, int], args: Mapping[str, Any]
) -> nn.Module:
    model = call(factory, size, **args)
    if not isinstance(model, nn.Module):
        raise InputError(f"{target} returned a {type(model).__name__}, not an nn.Module.")
    return model


class _SkipInitialisers(TorchFunctionMode):
    """Filling a tensor that has no data takes most of the time of a data-less build."""

    NAMES = frozenset({"normal_", "uniform_", "kaiming_uniform_", "erfinv_", "clamp_", "fill_"})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", None) in self.NAMES:
            tensor = args[0] if args else kwargs["tensor"]
            if tensor.is_meta:
                return tensor
        return func(*args, **kwargs)


@contextmanager
def without_data() -> Iterator[None]:
    """Build models with shapes and no values, within the block."""
    with torch.device("meta"), _SkipInitialisers():
        yield
