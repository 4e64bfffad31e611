"""How a picture becomes a model's input."""

from typing import Literal

from vitbench.schema.axes import Frozen

CropMode = Literal["center", "squash", "border"]
#: Add it to a resized side before dividing by it, so that the side does not come back one less.
NUDGE = 0.001
_FITTING = {"center": "", "squash": "squashed", "border": "fitted inside a border"}


class Preprocessing(Frozen):
    """By default, as torchvision's first ImageNet models were scored."""

    #: The picture is resized to the case's size over this, and its centre is cut out.
    crop_fraction: float = 0.875
    crop_mode: CropMode = "center"
    interpolation: str = "bilinear"
    #: Of pixels from 0 to 1, in the order of the model's channels.
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    channels: Literal["rgb", "bgr"] = "rgb"
    #: Where a margin is odd, transformers rounds its half down, and the others to even.
    rounds_down: bool = False
    #: Whether a picture is turned as its EXIF tag says. It is not if nobody has said.
    exif: bool | None = None
    #: Who says so. None if nobody does, and it is a guess.
    source: str | None = None

    def describe(self) -> str:
        def numbers(values: tuple[float, ...]) -> str:
            return "/".join(f"{v:.4g}" for v in (values if len(set(values)) > 1 else values[:1]))

        parts = [
            _FITTING[self.crop_mode],
            f"crop {self.crop_fraction:.3g}",
            self.interpolation,
            "BGR" if self.channels == "bgr" else "",
            "turned by EXIF" if self.exif else "",
            f"mean {numbers(self.mean)}",
            f"std {numbers(self.std)}",
        ]
        origin = f"from {self.source}" if self.source else "assumed"
        return f"{', '.join(filter(None, parts))} ({origin})"
