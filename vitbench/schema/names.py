"""The ways of naming a model, a device and a runtime."""

import pkgutil
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from vitbench.schema.errors import InputError, did_you_mean
from vitbench_models import registry

Scheme = Literal["builtin", "timm", "torchvision", "hf", "attention", "file", "code", "memory"]
_PREFIXES: dict[str, Scheme] = {
    "timm": "timm",
    "torchvision": "torchvision",
    "hf": "hf",
    "attention": "attention",
    "in-memory": "memory",
}
IN_MEMORY = "in-memory:"
ATTENTION_MASKS = ("none", "causal", "local", "padding", "random")
USUAL_SIZE = (224, 224)
#: Stands for a model's own size, until that is known.
NATIVE = (0, 0)
#: What runs an .onnx file unless a suite says otherwise.
ONNX_RUNTIME = "onnxruntime"
_DRIVE = re.compile(r"[A-Za-z]:[\\/]")
_MODEL_FILES = (".pt2", ".pt", ".pth", ".ts", ".torchscript", ".onnx")


def _is_a_file(name: str) -> bool:
    return name.lower().endswith(_MODEL_FILES) and name.partition(":")[0] not in _PREFIXES


def is_onnx(name: str) -> bool:
    return _is_a_file(name) and name.lower().endswith(".onnx")


def is_wildcard(name: str) -> bool:
    return split(name)[0] not in ("code", "file", "memory") and not {"*", "?"}.isdisjoint(name)


def split(name: str) -> tuple[Scheme, str]:
    prefix, colon, rest = name.partition(":")
    if _is_a_file(name):
        return "file", name
    if not colon:
        return "builtin", name
    return (_PREFIXES[prefix], rest) if prefix in _PREFIXES else ("code", name)


def spelled(name: str) -> str:
    """Return the name as it is recorded, whether or not this release has such a model."""
    prefix, colon, rest = (part.strip() for part in name.partition(":"))
    if _is_a_file(name.strip()):
        return name.strip()
    if not colon:
        return prefix.lower().replace("-", "_")
    if prefix in ("hf-hub", "hf_hub"):  # as timm itself spells them
        return f"timm:{prefix}:{rest}"
    return f"{prefix.lower() if prefix.lower() in _PREFIXES else prefix}:{rest}"


def canonical(name: str) -> str:
    """Return `spelled`, for a name that exists. Only built-in names can be fully checked here."""
    prefix, colon, rest = spelled(name).partition(":")
    if _is_a_file(spelled(name)):
        return spelled(name)
    if name.strip().endswith(".py") and (not colon or _DRIVE.match(name.strip())):
        raise InputError(
            f"{name}: name the function or class that builds the model, as {name}:build."
        )
    if not colon:
        try:
            return registry.canonical_name(name)
        except ValueError as error:
            hint = "" if "Did you mean" in str(error) else " `vitbench list` shows them."
            raise InputError(
                f"{error}{hint} Other models are named timm:NAME, torchvision:NAME, hf:NAME, "
                "package.module:function, file.py:function, or by an .onnx, .pt2 or TorchScript file."
            ) from None
    if not prefix or not rest:
        raise InputError(f"{name!r} needs a name on both sides of the colon.")
    if prefix == "attention" and rest not in ATTENTION_MASKS:
        hint = did_you_mean(rest, ATTENTION_MASKS) or f" Use one of {', '.join(ATTENTION_MASKS)}."
        raise InputError(f"There is no attention mask {rest!r}.{hint}")
    return f"{prefix}:{rest}"


def native_size(name: str) -> tuple[int, int]:
    side = registry.ENTRIES[name].native_side if name in registry.ENTRIES else USUAL_SIZE[0]
    return side, side


def builtins() -> list[str]:
    return list(registry.ENTRIES)


def family(name: str) -> str | None:
    return registry.ENTRIES[name].family if name in registry.ENTRIES else None


def timm_name(model: str, side: int = 224) -> str:
    """Return what timm calls a model of ours, or one that we built with it."""
    entry = registry.ENTRIES.get(model)
    if entry and entry.timm_name:
        return entry.timm_name.format(side=side)
    return model.removeprefix("timm:")


def file_of(place: str, folder: Path) -> Path:
    """Return the file that `nets.py` in `nets.py:build` means, for a suite in `folder`."""
    return folder / Path(place.replace("\\", "/")).expanduser()


def absolute_path_in(text: str) -> tuple[str, Path | None]:
    """Return any prefix of a library's, and the file or folder that the rest names in full."""
    start = next(
        prefix for prefix in ("hf:", "timm:local-dir:", "local-dir:", "") if text.startswith(prefix)
    )
    path = Path(text.removeprefix(start))
    with suppress(OSError):  # too long to be a path
        if path.is_absolute() and path.name and path.exists():
            return start, path
    return "", None


def _modules_in(package: str) -> list[str]:
    folder = Path(__file__).parents[1] / "worker" / package
    return [module.name for module in pkgutil.iter_modules([str(folder)])]


def devices() -> list[str]:
    """Return the kinds of device. Each is the module of its name, and none is imported."""
    return _modules_in("devices")


def runtimes() -> list[str]:
    """Return the runtimes. Each is the module of its name, and none is imported."""
    return _modules_in("runtimes")


def function(named: Callable[..., Any] | str) -> Callable[..., Any]:
    """Return a function, which the tables give as `module:name` if it needs torch."""
    return named if callable(named) else pkgutil.resolve_name(named)
