"""An image's file becomes pixels at a case's size.

`tune` ships a copy of this file, so it needs only NumPy and Pillow.
"""

from __future__ import annotations

import io
import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

if TYPE_CHECKING:
    from vitbench.schema.preprocessing import Preprocessing

Pixels = NDArray[np.uint8]
# Not all that Pillow knows: for PostScript it would start another program.
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "AVIF")
_MOST_PIXELS, _MOST_RESIZED_PIXELS = 150_000_000, 2**28


class Damaged(Exception):
    """The message says why the image cannot be used."""


def _opened(content: bytes) -> Image.Image:
    Image.init()
    return Image.open(
        io.BytesIO(content), formats=[name for name in _FORMATS if name in Image.OPEN]
    )


def is_stored_turned(content: bytes) -> bool:
    """Tell whether an EXIF tag says to turn or mirror it.

    Only for a file that `decode` has taken.
    """
    image = _opened(content)
    has_tags = "exif" in image.info  # or a PNG would be decoded again, to look for them
    return has_tags and image.getexif().get(ExifTags.Base.Orientation) in range(2, 9)


def decode(content: bytes, grey: bool = False, turn: bool | None = None) -> Image.Image:
    """Decode an image. With `turn`, its EXIF tag is followed."""
    try:
        image = _opened(content)
        if image.height * image.width > _MOST_PIXELS:
            raise ValueError(f"it has over {_MOST_PIXELS:,} pixels, which is the limit")
        image.load()
        if turn:
            ImageOps.exif_transpose(image, in_place=True)
    except UnidentifiedImageError:
        raise Damaged(
            "it is not an image that Pillow reads" if content else "it is empty"
        ) from None
    except Exception as error:  # its decoders raise many kinds
        raise Damaged(f"{type(error).__name__}: {error}") from None
    if image.mode[0] in "IF":  # which Pillow would clip at 255
        levels, white = np.asarray(image), 1 if image.mode == "F" else 2**16 - 1
        if not 0 <= levels.min() <= levels.max() <= white:
            raise Damaged(f"its levels are not from 0 to {white}, so white is not known")
        image = Image.fromarray(np.rint(levels * (255 / white)).astype(np.uint8))
    return image.convert("L" if grey else "RGB")


def _resized_sides(sides: tuple[int, int], size: tuple[int, int], how: Preprocessing) -> list[int]:
    """Return the height and width after resizing, rounded as timm and torchvision round them."""
    target = [math.floor(side / how.crop_fraction) for side in size]
    if how.crop_mode == "squash":
        return target
    if how.crop_mode == "center" and target[0] == target[1]:
        return [int(target[0] * side / min(sides)) for side in sides]
    fit = max if how.crop_mode == "border" else min
    shrinking = fit(sides[0] / target[0], sides[1] / target[1])
    return [max(round(side / shrinking), 1) for side in sides]


def prepare(image: Image.Image, size: tuple[int, int], how: Preprocessing) -> Pixels:
    """Resize and crop an image, and return it as rows, columns and channels."""
    sides = _resized_sides((image.height, image.width), size, how)
    if math.prod(sides) > _MOST_RESIZED_PIXELS:
        raise Damaged(f"it is too long for its width, at {image.height}x{image.width}")
    image = image.resize((sides[1], sides[0]), Image.Resampling[how.interpolation.upper()])
    pixels = np.atleast_3d(np.asarray(image))[..., :: -1 if how.channels == "bgr" else 1]
    if how.crop_mode == "border" or how.crop_fraction > 1:
        pixels = _bordered(pixels, size, how)
    margins = (have - want for have, want in zip(pixels.shape, size, strict=False))
    top, left = (margin // 2 if how.rounds_down else round(margin / 2) for margin in margins)
    return pixels[top : top + size[0], left : left + size[1]]


def _bordered(pixels: Pixels, size: tuple[int, int], how: Preprocessing) -> Pixels:
    """Pad to at least that size.

    As in timm, a border has the mean's colour, and a crop's overhang is black.
    """
    rows, columns, channels = pixels.shape
    canvas = np.zeros((max(rows, size[0]), max(columns, size[1]), channels), np.uint8)
    if how.crop_mode == "border":
        canvas[:] = [round(255 * level) for level in how.mean[:channels]]
    top, left = (len(canvas) - rows) // 2, (canvas.shape[1] - columns) // 2
    canvas[top : top + rows, left : left + columns] = pixels
    return canvas
