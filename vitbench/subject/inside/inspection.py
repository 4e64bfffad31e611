"""What a built model turned out to be, and how to make it compute as its paper does.

A check runs another commit's models under this harness, so no model class is imported here. A module
may offer `vitbench_built(output_shape)`, a mapping of words, and `vitbench_has_shortcut`.
"""

from collections.abc import Mapping
from typing import Any

from torch import nn

from vitbench_models.fuse import MERGING_METHODS

_FOREIGN_SETTINGS = {"window_size": "window", "partition_size": "partition", "patch_size": "patch"}


def _sides(value: Any) -> str | None:
    lengths = [value] * 2 if isinstance(value, int) else value
    if isinstance(lengths, list | tuple) and all(isinstance(side, int) for side in lengths):
        return "x".join(map(str, lengths))
    return None


def _padding(shape: tuple[int, ...], window: Any) -> str | None:
    """Say how window attention pads a (batch, rows, cols, channels) map to whole windows."""
    if len(shape) != 4 or not isinstance(window, list | tuple):
        return None
    padded = tuple(side + -side % size for side, size in zip(shape[1:3], window, strict=True))
    return None if padded == shape[1:3] else f"{_sides(shape[1:3])} to {_sides(padded)}"


def _is_attention(module: nn.Module) -> bool:
    return hasattr(module, "backend") and hasattr(module, "operate")


def _built(module: Any, shape: tuple[int, ...]) -> Mapping[str, str | None]:
    if hasattr(module, "vitbench_built"):
        return module.vitbench_built(shape)
    settings = vars(module)
    words = {key: _sides(settings.get(theirs)) for theirs, key in _FOREIGN_SETTINGS.items()}
    if "shift_size" in settings:
        words["padding"] = _padding(shape, settings.get("window_size"))
    return words


def describe(model: nn.Module, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
    """Describe Windows, partitions, padding and backend.

    `shapes` holds each module's output shape.
    """
    facts: list[tuple[str, str | None]] = [
        ("attention", getattr(model, "vitbench_attention", None)),
        ("note", getattr(model, "vitbench_note", None)),
    ]
    for name, module in model.named_modules():
        facts += _built(module, shapes.get(name, ())).items()
    described: dict[str, dict[str, None]] = {}
    for key, value in facts:
        if value:
            described.setdefault(key, {})[value] = None
    return {key: ", ".join(values) for key, values in described.items()}


def has_shortcuts(model: nn.Module) -> bool:
    """Tell whether a fast path multiplies other things than the paper does."""
    return any(getattr(module, "vitbench_has_shortcut", False) for module in model.modules())


def set_backend(model: nn.Module, backend: str) -> None:
    """Run each of our attention layers in `model` on `backend`."""
    layer: Any
    for layer in filter(_is_attention, model.modules()):
        layer.backend = backend


def replace_flex(model: nn.Module, backend: str) -> None:
    """Replace flex, which needs data to run.

    Compiled, it holds what sdpa holds, and uncompiled, what math does.
    """
    layer: Any
    for layer in filter(_is_attention, model.modules()):
        if layer.backend == "flex":
            layer.backend = backend


def configured_size(model: nn.Module) -> tuple[int, int] | None:
    """Return the size in the config of a library's model that a user's function returns."""
    of_timm = getattr(model, "pretrained_cfg", None)
    if isinstance(of_timm, dict):
        return sides(of_timm.get("input_size", ())[1:])
    return sides(getattr(getattr(model, "config", None), "image_size", None))


def has_a_deployed_form(model: nn.Module) -> bool:
    """Tell whether a block has branches that its library's own method would merge."""
    return any(
        hasattr(type(module), method)
        and getattr(module, "reparam_conv", None) is None
        and any(hasattr(part, "running_var") for part in module.modules())
        for module in model.modules()
        for method in MERGING_METHODS
    )


def sides(value: object) -> tuple[int, int] | None:
    """Return a config's image size, however it is written."""
    if isinstance(value, dict):
        value = [value.get("height"), value.get("width")]
    pair: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    if len(pair) in (1, 2) and all(isinstance(side, int) and side > 0 for side in pair):
        return pair[0], pair[-1]
    return None
