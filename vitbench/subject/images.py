"""Real images, as a model's inputs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vitbench.schema.errors import InputError
from vitbench.schema.preprocessing import Preprocessing
from vitbench.subject.datasets import folders, pixels
from vitbench.subject.datasets.listing import Listing
from vitbench.subject.datasets.pixels import Damaged, Pixels

MOST_IMAGES = 32


def of_a_folder(folder: Path) -> tuple[bytes, ...]:
    """Read at most MOST_IMAGES files, spread evenly over the folder and its subfolders in order of name."""
    if not folder.is_dir():
        raise InputError(f"images: there is no folder {folder}.")
    if not (names := list(filter(folders.is_image, folders.walk(folder)))):
        raise InputError(
            f"images: {folder} has no file that ends in {', '.join(folders.SUFFIXES)}."
        )
    count, contents = min(len(names), MOST_IMAGES), []
    for file in (folder / names[n * len(names) // count] for n in range(count)):
        try:
            contents.append(file.read_bytes())
            pixels.decode(contents[-1])
        except (OSError, Damaged) as error:
            raise InputError(f"images: cannot read {file}: {error}") from None
    return tuple(contents)


def of_a_dataset(listing: Listing) -> tuple[bytes, ...]:
    """Return those of a dataset's spare images that can be read."""
    contents, spare = [], listing.spare()
    for fetch in listing.read(spare):
        with suppress(OSError, Damaged):
            pixels.decode(content := fetch())
            contents.append(content)
    if not contents:
        first = listing.items[spare[0]].name
        raise InputError(
            f"dataset: none of {len(spare)} images that were tried can be read, such as {first}."
        )
    return tuple(contents)


class Patcher(NamedTuple):
    """A model's own processor, for one that takes an image as a list of patches."""

    #: The size that it brings an image to.
    size: tuple[int, int]
    #: From an image of that size to its patches, as the model takes them.
    cut: Callable[[Pixels], Tensor]


@dataclass(frozen=True)
class Images:
    contents: tuple[bytes, ...]
    size: tuple[int, int]
    preprocessing: Preprocessing

    def __len__(self) -> int:
        return len(self.contents)

    def by_channel(self, batch: Tensor) -> Tensor | None:
        """Return a view that ends in channels, rows and columns, if it is a batch of images or videos."""
        if batch.ndim not in (4, 5) or not (
            batch.is_floating_point() or batch.dtype == torch.uint8
        ):
            return None
        axes = [*range(1, batch.ndim - 2)] if batch.shape[-2:] == self.size else []
        if batch.shape[-3:-1] == self.size:
            axes.append(-1)
        channels = next((axis for n in (3, 1) for axis in axes if batch.shape[axis] == n), None)
        return None if channels is None else batch.movedim(channels, -3)

    def fits(self, batch: Tensor) -> bool:
        return self.by_channel(batch) is not None

    def prepare(self, content: bytes, channels: int) -> Pixels:
        """Decode, resize and crop an image, or raise Damaged."""
        how = self.preprocessing
        return pixels.prepare(pixels.decode(content, channels == 1, how.exif), self.size, how)

    def values(self, prepared: Sequence[Pixels], like: Tensor) -> Tensor:
        """Return values to copy into rows of `like`, a view by channel.

        A video shows one image in every frame.
        """
        levels = torch.from_numpy(np.stack(prepared)).to(like.device).permute(0, 3, 1, 2)
        if like.is_floating_point():
            mean, deviation = (statistic.to(like.device) for statistic in self._statistics)
            if like.shape[-3] == 1:
                mean, deviation = mean.mean(), deviation.mean()
            levels = levels.contiguous().div(255).sub_(mean).div_(deviation)
        return levels if like.ndim == 4 else levels[:, None]

    @cached_property
    def _statistics(self) -> list[Tensor]:
        how = self.preprocessing
        return [torch.tensor(values, device="cpu").view(-1, 1, 1) for values in (how.mean, how.std)]

    def fill(self, batch: Tensor, first: int) -> None:
        """Fill a batch with the images, and repeat them if it is longer."""
        rows = self.by_channel(batch)
        assert rows is not None
        for n in range(min(len(batch), len(self))):
            prepared = self.prepare(self.contents[(first + n) % len(self)], rows.shape[-3])
            rows[n :: len(self)] = self.values([prepared], rows)


@dataclass(frozen=True)
class ImagesAsPatches(Images):
    patcher: Patcher

    def by_channel(self, batch: Tensor) -> Tensor:
        return batch

    def prepare(self, content: bytes, channels: int) -> Pixels:
        return super().prepare(content, 3)

    def values(self, prepared: Sequence[Pixels], like: Tensor) -> Tensor:
        return torch.stack(list(map(self.patcher.cut, prepared))).to(like.device)
