"""Every family's variants by name. It needs no torch until a model is built."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from vitbench_models.specs import Entry, Size, SizeRule, UnsupportedError, pair

if TYPE_CHECKING:
    from torch import nn

#: Each is a folder beside this file, whose `__init__.py` has its VARIANTS.
_FAMILIES = ("vit", "deit", "mixer", "swin", "convit", "convmixer", "maxvit", "t2t")
ENTRIES: dict[str, Entry] = {
    name: entry
    for folder in _FAMILIES
    for name, entry in importlib.import_module(f"vitbench_models.{folder}").VARIANTS.items()
}


def names() -> list[str]:
    """The names that `create` accepts."""
    return list(ENTRIES)


def canonical_name(name: str) -> str:
    """`Swin-Tiny` as `swin_tiny`; a ValueError with the nearest names if there is no such model."""
    spelled = name.strip().lower().replace("-", "_")
    if spelled in ENTRIES:
        return spelled
    nearest = difflib.get_close_matches(spelled, ENTRIES, n=3)
    hint = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
    raise ValueError(f"There is no built-in model {name!r}.{hint}")


def size_rule(name: str, **overrides: Any) -> SizeRule:
    """Which input sizes the model `name` takes with these hyper-parameters."""
    entry = ENTRIES[canonical_name(name)]
    return entry.size_rule({**entry.config, **overrides})


def check_size(name: str, size: Size, **overrides: Any) -> None:
    """Raise UnsupportedError, with the nearest sizes that work, unless `name` takes `size`."""
    rule = size_rule(name, **overrides)
    nearest = rule.nearest(size)
    if nearest != [size]:
        options = " or ".join(f"{height}x{width}" for height, width in nearest)
        raise UnsupportedError(
            f"{name} cannot run at {size[0]}x{size[1]}. {rule.why}. Use {options}."
        )


def model_class(name: str) -> type[nn.Module]:
    """The class behind a name. This imports torch."""
    module, _, attribute = ENTRIES[canonical_name(name)].target.partition(":")
    return getattr(importlib.import_module(f"vitbench_models.{module}"), attribute)


def create(
    name: str,
    resolution: int | Sequence[int] | None = None,
    attention: str = "sdpa",
    **overrides: Any,
) -> nn.Module:
    """Build a freshly initialised model for a side or a (height, width); by default its own size.

    `attention` is how softmax attention runs: "sdpa", "math" or "flex". Further keywords replace
    the hyper-parameters of the family's class.
    """
    name = canonical_name(name)
    entry = ENTRIES[name]
    size = pair(entry.native_side if resolution is None else resolution)
    check_size(name, size, **overrides)

    from vitbench_models.attention import set_backend

    model = model_class(name)(resolution=size, **{**entry.config, **overrides})
    set_backend(model, attention)
    return model
