"""Model names, their hyper-parameters and the input sizes that each accepts. No torch."""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import nn

Size = tuple[int, int]
BACKENDS = ("sdpa", "math", "flex")


class UnsupportedError(ValueError):
    """The request makes sense, but this model or backend cannot do it."""


@dataclass(frozen=True)
class Entry:
    """A named variant: its family, its class as `module:Class`, and its sizes."""

    family: str
    target: str
    config: Mapping[str, Any]
    native_side: int = 224


def _plain(width: int, depth: int, heads: int, patch: int = 16) -> dict[str, int]:
    return {"width": width, "depth": depth, "heads": heads, "patch": patch}


def _vit(*sizes: int) -> Entry:
    return Entry("ViT", "vit:ViT", _plain(*sizes))


def _mixer(width: int, depth: int, patch: int) -> Entry:
    return Entry("MLP-Mixer", "mixer:Mixer", {"width": width, "depth": depth, "patch": patch})


def _swin(width: int, third_depth: int, window: int = 7) -> Entry:
    config = {
        "width": width,
        "depths": (2, 2, third_depth, 2),
        "heads": tuple(width // 32 * 2**stage for stage in range(4)),
        "window": window,
    }
    return Entry("Swin", "swin:Swin", config, native_side=32 * window)


def _t2t(tokenizer: str, width: int, depth: int, mlp_ratio: int) -> Entry:
    config = {
        "tokenizer": tokenizer,
        "width": width,
        "depth": depth,
        "heads": width // 64,
        "mlp_ratio": mlp_ratio,
    }
    return Entry("T2T-ViT", "t2t:T2TViT", config)


def _convmixer(width: int, depth: int, kernel: int, patch: int, activation: str) -> Entry:
    config = {"width": width, "depth": depth, "kernel": kernel, "patch": patch}
    return Entry("ConvMixer", "convmixer:ConvMixer", {**config, "activation": activation})


def _maxvit(stem_width: int, width: int, depths: tuple[int, ...]) -> Entry:
    widths = tuple(width * 2**stage for stage in range(4))
    config = {"stem_width": stem_width, "widths": widths, "depths": depths}
    return Entry("MaxViT", "maxvit:MaxViT", config)


_DEIT = {"tiny": _plain(192, 12, 3), "small": _plain(384, 12, 6), "base": _plain(768, 12, 12)}
_MIXER = {"s": (512, 8), "b": (768, 12), "l": (1024, 24)}
_T2T = {14: 384, 19: 448, 24: 512}
_CONVIT_HEADS = {"tiny": 4, "small": 9, "base": 16}

ENTRIES: dict[str, Entry] = {
    "vit_tiny_patch16": _vit(192, 12, 3),
    "vit_small_patch16": _vit(384, 12, 6),
    "vit_base_patch16": _vit(768, 12, 12),
    "vit_large_patch16": _vit(1024, 24, 16),
    "vit_base_patch32": _vit(768, 12, 12, 32),
    "vit_huge_patch14": _vit(1280, 32, 16, 14),
    **{f"deit_{size}": Entry("DeiT", "vit:ViT", config) for size, config in _DEIT.items()},
    **{
        f"deit_{size}_distilled": Entry("DeiT", "deit:DistilledDeiT", config)
        for size, config in _DEIT.items()
    },
    **{
        f"mixer_{size}{patch}": _mixer(*shape, patch)
        for size, shape in _MIXER.items()
        for patch in (16, 32)
    },
    "swin_tiny": _swin(96, 6),
    "swin_small": _swin(96, 18),
    "swin_base": _swin(128, 18),
    "swin_large": _swin(192, 18),
    "swin_base_window12": _swin(128, 18, window=12),
    "swin_large_window12": _swin(192, 18, window=12),
    **{
        f"convit_{size}": Entry("ConViT", "convit:ConViT", _plain(48 * heads, 12, heads))
        for size, heads in _CONVIT_HEADS.items()
    },
    "convmixer_768_32": _convmixer(768, 32, 7, 7, "relu"),
    "convmixer_1024_20": _convmixer(1024, 20, 9, 14, "gelu"),
    "convmixer_1536_20": _convmixer(1536, 20, 9, 7, "gelu"),
    "maxvit_tiny": _maxvit(64, 64, (2, 2, 5, 2)),
    "maxvit_small": _maxvit(64, 96, (2, 2, 5, 2)),
    "maxvit_base": _maxvit(64, 96, (2, 6, 14, 2)),
    "maxvit_large": _maxvit(128, 128, (2, 6, 14, 2)),
    **{f"t2t_vit_{depth}": _t2t("performer", 256, depth, 2) for depth in (7, 10, 12)},
    **{f"t2t_vit_{depth}": _t2t("performer", width, depth, 3) for depth, width in _T2T.items()},
    **{f"t2t_vit_t_{depth}": _t2t("transformer", width, depth, 3) for depth, width in _T2T.items()},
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


def pair(value: int | Sequence[int]) -> Size:
    """A side, or a (height, width) pair, as a pair."""
    height, width = (value, value) if isinstance(value, int) else value
    return height, width


@dataclass(frozen=True)
class SizeRule:
    """Each side must be at least `least` and a multiple of `multiple` (height, width)."""

    multiple: Size
    least: Size
    why: str

    def nearest(self, size: Size) -> list[Size]:
        """The accepted sizes just below and just above `size`; `[size]` if it is accepted."""
        axes = list(zip(size, self.multiple, self.least, strict=True))
        below = pair([max(side // step * step, least) for side, step, least in axes])
        above = pair([max(-(-side // step) * step, least) for side, step, least in axes])
        return sorted({below, above})


def size_rule(name: str, **overrides: Any) -> SizeRule:
    """Which input sizes the model `name` takes with these hyper-parameters."""
    entry = ENTRIES[canonical_name(name)]
    config = {**entry.config, **overrides}
    if entry.family == "MaxViT":
        reduction = 2 ** (len(config["depths"]) + 1)
        rows, cols = pair(config.get("partition") or 1)
        step = (reduction * rows, reduction * cols)
        why = f"Its last stage is 1/{reduction} of the image"
        if config.get("partition"):
            why += f", and {rows}x{cols} partitions must tile it"
        return SizeRule(step, step, why)
    if entry.family == "Swin":
        return SizeRule((1, 1), (32, 32), "Its last stage is 1/32 of the image")
    if entry.family == "T2T-ViT":
        return SizeRule((1, 1), (16, 16), "Its soft splits need room for one token")
    patch = pair(config["patch"])
    if entry.family == "ConvMixer":
        return SizeRule((1, 1), patch, "It needs one whole patch")
    return SizeRule(patch, patch, f"Its {patch[0]}x{patch[1]} patches must tile the image")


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
