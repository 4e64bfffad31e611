"""What a built model turned out to be, and how to make it compute as its paper does."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torch import nn

_FOREIGN_SETTINGS = {"window_size": "window", "partition_size": "partition", "patch_size": "patch"}


def _sides(value: Any) -> str | None:
    sides = [value] * 2 if isinstance(value, int) else value
    if isinstance(sides, list | tuple) and all(isinstance(side, int) for side in sides):
        return "x".join(map(str, sides))
    return None


def describe(model: nn.Module, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
    """Windows, partitions, padding and backend. `shapes` holds each module's output shape."""
    from vitbench_models.attention import Attention, Grid, Linear, Windows

    found: list[tuple[str, str | None]] = [
        ("attention", getattr(model, "vitbench_attention", None)),
        ("note", getattr(model, "vitbench_note", None)),
    ]
    for name, module in model.named_modules():
        settings = vars(module)
        found += [(key, _sides(settings.get(theirs))) for theirs, key in _FOREIGN_SETTINGS.items()]
        window = settings.get("window_size")
        if isinstance(module, Attention):
            found.append(
                ("attention", None if isinstance(module.mixing, Linear) else module.backend)
            )
            if isinstance(module.layout, Grid):
                found.append(("partition", _sides(module.layout.size)))
            elif isinstance(module.layout, Windows):
                window = module.layout.size
                found.append(("window", _sides(window)))
        shape = shapes.get(name, ())
        # Window attention on a (batch, rows, cols, channels) map pads it to whole windows.
        shifts = isinstance(module, Attention) or "shift_size" in settings
        if shifts and len(shape) == 4 and isinstance(window, list | tuple):
            padded = [side + -side % size for side, size in zip(shape[1:3], window, strict=True)]
            if tuple(padded) != shape[1:3]:
                found.append(("padding", f"{_sides(shape[1:3])} to {_sides(padded)}"))
    described: dict[str, dict[str, None]] = {}
    for key, value in found:
        if value:
            described.setdefault(key, {})[value] = None
    return {key: ", ".join(values) for key, values in described.items()}


def has_shortcuts(model: nn.Module) -> bool:
    """Whether a fast path multiplies other things than the paper does."""
    from vitbench_models.attention import Gated

    return any(isinstance(m, Gated) or hasattr(m, "shortcuts") for m in model.modules())


def as_published(model: nn.Module) -> None:
    """Put our layers on their plain paths."""
    from vitbench_models.attention import set_backend
    from vitbench_models.maxvit import ConvNormGelu

    set_backend(model, "math")
    for module in model.modules():
        if isinstance(module, ConvNormGelu):
            module.shortcuts = False


def replace_flex(model: nn.Module, backend: str) -> None:
    """flex needs data to run. Compiled, it holds what sdpa holds; uncompiled, what math does."""
    from vitbench_models.attention import Attention

    for module in model.modules():
        if isinstance(module, Attention) and module.backend == "flex":
            module.backend = backend
