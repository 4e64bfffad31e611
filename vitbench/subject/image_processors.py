"""A transformers image processor as our preprocessing, checked against the processor itself."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from vitbench.schema.preprocessing import NUDGE, Preprocessing
from vitbench.subject.datasets import pixels
from vitbench.subject.inside.inspection import sides

# In levels of 255. Its resizing may be torchvision's, which rounds otherwise than Pillow's.
_MOST_MEAN_GAP = 1


def _colours(settings: dict[str, Any]) -> dict[str, Any]:
    white = (
        255 * settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 255
    )
    normalises = settings.get("do_normalize") and settings.get("image_mean")
    mean, std = (settings["image_mean"], settings["image_std"]) if normalises else (0, 1)
    return {
        "mean": tuple(np.broadcast_to(mean, 3) / white),
        "std": tuple(np.broadcast_to(std, 3) / white),
        "channels": "bgr" if settings.get("do_flip_channel_order") else "rgb",
        "interpolation": Image.Resampling(settings.get("resample", 2)).name.lower(),
    }


def _seen_colours(processor: Any) -> dict[str, Any]:
    """Read mean and std off black and white, since some processors do more than their settings say."""
    black, white = (
        np.asarray(processor(Image.new("RGB", (64, 64), shade))["pixel_values"][0], float)
        for shade in ("black", "white")
    )
    middle = np.s_[:, black.shape[1] // 2, black.shape[2] // 2]
    std = 1 / (white[middle] - black[middle])
    return {"mean": tuple((-black[middle] * std).round(6) + 0), "std": tuple(std.round(6))}


def _readings(settings: dict[str, Any], side: int) -> Iterator[Preprocessing]:
    """Yield the usual readings of a processor's sizes, since each has its own rule for them."""
    size = settings.get("size") or {}
    resized = size.get("shortest_edge") or (sides(size) or [side])[0]
    fractions = side / (resized + NUDGE), settings.get("crop_pct"), 0.875, 1
    for fraction in filter(None, fractions):
        for mode in ("center", "squash"):
            yield Preprocessing.model_validate(
                _colours(settings)
                | {"crop_fraction": fraction, "crop_mode": mode, "rounds_down": True}
            )


@functools.cache
def preprocessing(name: str) -> Preprocessing:
    """Return a processor's settings.

    They have no `source` if there is no processor, or no reading of it gives its pixels.
    """
    noise = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    picture = Image.fromarray(noise).resize((483, 360), Image.Resampling.BICUBIC)
    try:
        import transformers

        processor = transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        theirs = np.moveaxis(np.asarray(processor(picture)["pixel_values"][0]), 0, -1)
        rows, columns, _ = theirs.shape
    except (ImportError, OSError, ValueError, KeyError, TypeError):
        return Preprocessing()

    def gap(how: Preprocessing) -> float:
        levels = 255 * (theirs * how.std + how.mean)
        return float(np.abs(pixels.prepare(picture, (rows, columns), how) - levels).mean())

    readings = list(_readings(processor.to_dict(), min(rows, columns)))
    if gap(best := min(readings, key=gap)) >= _MOST_MEAN_GAP:
        seen = _seen_colours(processor)
        best = min((Preprocessing(**reading.model_dump() | seen) for reading in readings), key=gap)
    return (
        best.model_copy(update={"source": "its image processor"})
        if gap(best) < _MOST_MEAN_GAP
        else best
    )
