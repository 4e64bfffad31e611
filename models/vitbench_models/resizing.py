"""Position and bias tables for another image size, resized as the weights' own library does it."""

import math
from typing import Any

import numpy as np
import torch
from einops import einsum, rearrange
from torch import Tensor
from torch.nn import functional

from vitbench_models.specs import Size

_LEAST_RATIO, _MOST_RATIO = 1.01, 1.5


def fitted(model: Any, key: str, value: Tensor, wanted: Tensor, antialias: bool) -> Tensor:
    """`value` in the shape of `wanted`, where there is a meaningful way; else unchanged."""
    if value.shape == wanted.shape:
        return value
    if key.endswith("score.bias.table"):
        return _fitted_bias_table(value, (wanted.shape[1], wanted.shape[2]))
    if key != "pos_embed" or not hasattr(model, "grid") or value.shape[-1] != wanted.shape[-1]:
        return value
    prefix = wanted.shape[1] - math.prod(model.grid)
    side = math.isqrt(value.shape[1] - prefix)
    if prefix + side**2 != value.shape[1]:
        return value  # the grid of a non-square table cannot be told from its length
    planes = rearrange(value[:, prefix:].double(), "1 (y x) c -> 1 c y x", y=side)
    planes = functional.interpolate(planes, model.grid, mode="bicubic", antialias=antialias)
    patches = rearrange(planes, "1 c y x -> 1 (y x) c").to(value.dtype)
    return torch.cat([value[:, :prefix], patches], dim=1)


def _fitted_bias_table(table: Tensor, size: Size) -> Tensor:
    if table.ndim == 2:  # Swin's (offsets, heads)
        side = math.isqrt(len(table))
        rows = size[0] if len(table) == math.prod(size) else side
        if rows == side and len(table) not in (side**2, math.prod(size)):
            return table
        table = rearrange(table, "(y x) h -> h y x", y=rows)
    if table.shape[1:] == size:
        return table
    down, across = map(_offset_shares, table.shape[1:], size)
    return einsum(table.double(), down, across, "h i j, i y, j x -> h y x").to(table.dtype)


def _offset_shares(old: int, new: int) -> Tensor:
    """Each old offset's share in each new one, by BEiT's rule (arXiv 2106.08254), which timm follows.

    Near offsets keep their meaning, and far ones are spread apart by a constant ratio.
    """

    def distances(ratio: float) -> Any:
        return np.cumsum(ratio ** np.arange(old // 2))

    low, high = _LEAST_RATIO, _MOST_RATIO
    while high - low > 1e-9:
        ratio = (low + high) / 2
        low, high = (low, ratio) if max(distances(ratio), default=0) > new // 2 else (ratio, high)
    places, offsets = np.r_[-distances(low)[::-1], 0, distances(low)], np.arange(new) - new // 2
    return torch.from_numpy(np.stack([np.interp(offsets, places, one) for one in np.eye(old)]))
