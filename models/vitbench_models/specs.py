"""What a family says of itself without torch: its variants, and the sizes that they take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

Size = tuple[int, int]
Config = Mapping[str, Any]


class UnsupportedError(ValueError):
    """The request makes sense, but this model or backend cannot do it."""


class UsualHead(NamedTuple):
    channels: int
    auxiliary: bool


#: As papers on backbones publish them for ADE20K.
HEADS = {"upernet": UsualHead(512, auxiliary=True), "fpn": UsualHead(256, auxiliary=False)}


def quarters(depth: int) -> list[int]:
    """The blocks that end each quarter of a network, from which a pyramid is made."""
    return [-(-depth * quarter // 4) - 1 for quarter in (1, 2, 3, 4)]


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


def whole_patches(config: Config) -> SizeRule:
    patch = pair(config["patch"])
    return SizeRule(patch, patch, f"Its {patch[0]}x{patch[1]} patches must tile the image")


@dataclass(frozen=True)
class Entry:
    """A named variant, with all that the harness knows of it before it is built."""

    family: str
    #: Its class, as `module:Class`.
    target: str
    #: Its hyper-parameters.
    config: Config
    size_rule: Callable[[Config], SizeRule] = whole_patches
    native_side: int = 224
    #: Without it, a suite's `attention` does not multiply its cases.
    has_attention: bool = True
    #: What timm calls the same architecture, if that is another name. `{side}` is the image's.
    timm_name: str | None = None
    #: How its published weights were scored. The mean and deviation are ImageNet's by default.
    crop_fraction: float = 0.875
    mean_and_std: tuple[float, float] | None = None
    #: Its family's colour and matplotlib marker. By default a plot gives it a pair that is free.
    plot_style: tuple[str, str] | None = None
