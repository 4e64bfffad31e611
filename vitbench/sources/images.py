"""A folder of real images, as a model's inputs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from vitbench.schema.errors import InputError

MOST_IMAGES = 32
Normalisation = tuple[tuple[float, ...], tuple[float, ...]]
IMAGENET: Normalisation = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".ppm", ".gif")


def files_in(folder: Path) -> tuple[Path, ...]:
    """At most MOST_IMAGES, spread evenly over the folder and its subfolders in order of name."""
    if not folder.is_dir():
        raise InputError(f"images: there is no folder {folder}.")
    files = sorted(
        file
        for file in folder.rglob("*")
        if file.suffix.lower() in _SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(folder).parts)
    )
    if not files:
        raise InputError(f"images: {folder} has no file that ends in {', '.join(_SUFFIXES)}.")
    count = min(len(files), MOST_IMAGES)
    return tuple(files[n * len(files) // count] for n in range(count))


def read(file: Path, mode: str = "RGB") -> Image.Image:
    try:
        with Image.open(file) as image:
            return ImageOps.exif_transpose(image).convert(mode)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"images: cannot read {file}: {error}") from None


@dataclass(frozen=True)
class Images:
    files: tuple[Path, ...]
    size: tuple[int, int]
    normalisation: Normalisation = IMAGENET

    def __len__(self) -> int:
        return len(self.files)

    def _channel_axis(self, batch: Tensor) -> int | None:
        """Of an image, or of a video with its channels before or after its frames."""
        if batch.ndim not in (4, 5) or batch.shape[-2:] != self.size:
            return None
        axes = range(1, batch.ndim - 2)
        return next((axis for n in (3, 1) for axis in axes if batch.shape[axis] == n), None)

    def fits(self, batch: Tensor) -> bool:
        pixels = batch.is_floating_point() or batch.dtype == torch.uint8
        return pixels and self._channel_axis(batch) is not None

    def fill(self, batch: Tensor, first: int) -> None:
        """Each is stretched to the size. A video shows one image in every frame."""
        by_channel = batch.movedim(self._channel_axis(batch) or 1, -3)
        grey = by_channel.shape[-3] == 1
        mean, deviation = (torch.tensor(each).view(-1, 1, 1) for each in self.normalisation)
        if grey:
            mean, deviation = mean.mean(), deviation.mean()
        for n in range(min(len(batch), len(self))):
            image = read(self.files[(first + n) % len(self)], "L" if grey else "RGB")
            pixels = torch.from_numpy(np.atleast_3d(np.array(image.resize(self.size[::-1]))))
            pixels = pixels.permute(2, 0, 1)
            by_channel[n :: len(self)] = (
                (pixels / 255 - mean) / deviation if batch.is_floating_point() else pixels
            )
