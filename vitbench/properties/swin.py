"""Swin's shifted windows, in its first stage."""

import itertools
import math
from typing import Any

import torch
from torch import Tensor, nn

from vitbench.properties.reach import Size, influence, input_of

# The mask adds -100, not minus infinity, so a blocked pair keeps a weight of about 1e-44.
_NEGLIGIBLE = 1e-30


def _attentions(model: nn.Module) -> list[Any]:
    return [model.get_submodule(f"stages.0.blocks.{index}.attn") for index in (0, 1)]


def _plain_window(attention: Any, tile_yxc: Tensor, window: int) -> Tensor:
    """Attend within one tile of any size, from the layer's weights alone."""
    rows, cols, width = tile_yxc.shape
    table = attention.score.bias.table
    q, k, v = attention.qkv(tile_yxc).reshape(rows * cols, 3, len(table), -1).permute(1, 2, 0, 3)
    places = torch.cartesian_prod(torch.arange(rows), torch.arange(cols))
    down, across = (places[:, None] - places + window - 1).unbind(-1)
    weights = (q @ k.mT / math.sqrt(q.shape[-1]) + table[:, down, across]).softmax(-1)
    return attention.proj((weights @ v).transpose(0, 1).reshape(rows, cols, width))


@torch.no_grad()
def cyclic_shift_equals_naive(model: nn.Module, resolution: Size, window: int = 7) -> float:
    """Return the outputs' relative difference, plus any error in either number of windows."""
    attention = _attentions(model)[1]
    attention.score.bias.table.normal_()
    x = input_of(attention, model, resolution)
    cuts = [
        itertools.pairwise([0, *range(window // 2, side, window), side]) for side in x.shape[1:3]
    ]
    tiles = [(slice(*rows), slice(*cols)) for rows, cols in itertools.product(*cuts)]
    naive = torch.empty_like(x[0])
    for tile in tiles:
        naive[tile] = _plain_window(attention, x[0][tile], window)
    across, down = (math.ceil(side / window) for side in x.shape[1:3])
    run = len(input_of(attention.qkv, model, resolution))
    miscount = abs(len(tiles) - (across + 1) * (down + 1)) + abs(run - across * down)
    return float((attention(x)[0] - naive).abs().max() / naive.abs().max()) + miscount


def _reach(model: nn.Module, resolution: Size, index: int, window: int) -> Tensor:
    """Return what the last token of the first unshifted window sees."""
    attention = _attentions(model)[index]
    x = input_of(attention, model, resolution)
    return influence(attention, x, window - 1, window - 1).sum(-1) > _NEGLIGIBLE


def only_shifted_windows_cross_borders(
    model: nn.Module, resolution: Size, window: int = 7
) -> float:
    """Count the tokens that an unshifted window sees past its border, plus 1 if a shifted one sees none."""
    unshifted, shifted = (_reach(model, resolution, index, window) for index in (0, 1))
    beyond = [int(seen.sum() - seen[:window, :window].sum()) for seen in (unshifted, shifted)]
    return beyond[0] + (beyond[1] == 0)


def shift_is(model: nn.Module, resolution: Size, shift: int, window: int = 7) -> float:
    """Return how far from `shift` the first whole shifted window starts."""
    return abs(int(_reach(model, resolution, 1, window).nonzero()[0, 0]) - shift)
