"""Which tokens form a group. Attention stays inside a group; groups are folded into the batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from vitbench_models.attention.reuse import Reused
from vitbench_models.registry import Size, UnsupportedError, pair

# Swin's value. Minus infinity would change the logits of its published weights slightly.
_ACROSS_SEAM = -100.0
_INTO_WINDOWS = "b (y i) (x j) c -> (b y x) (i j) c"


@dataclass(frozen=True)
class Seams:
    """In a rolled map, the bias that keeps apart tokens which were not neighbours."""

    padded: Size
    window: Size
    shift: Size

    def regions(self, device: torch.device) -> Tensor:
        """A (windows, tokens) label of the piece of the map that each token came from."""
        rows, cols = (
            torch.arange(length, device=device) >= length - shift
            for length, shift in zip(self.padded, self.shift, strict=True)
        )
        labels_byxc = (2 * rows[:, None] + cols)[None, :, :, None]
        return rearrange(labels_byxc, _INTO_WINDOWS, i=self.window[0], j=self.window[1])[..., 0]

    @staticmethod
    def between(query_region: Tensor, key_region: Tensor) -> Tensor:
        return (query_region != key_region) * _ACROSS_SEAM


class Layout(nn.Module):
    """Splits (batch, ..., channels) into (groups, tokens, channels), and puts it back."""

    def split(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def merge(self, groups_bnc: Tensor, shape: torch.Size) -> Tensor:
        """Undo `split`, for an input that had `shape`."""
        raise NotImplementedError

    def seams(self, shape: torch.Size) -> Seams | None:
        return None


class Global(Layout):
    """One group a sample. Several length axes collapse into one."""

    def split(self, x: Tensor) -> Tensor:
        return x if x.ndim == 3 else x.flatten(1, -2)

    def merge(self, groups_bnc: Tensor, shape: torch.Size) -> Tensor:
        return groups_bnc if len(shape) == 3 else groups_bnc.unflatten(1, shape[1:-1])


class Windows(Layout):
    """Contiguous tiles of a (batch, rows, cols, channels) map, rolled up and left by `shift`.

    A map that the tiles do not divide is padded with zeros after the roll, as timm's Swin does.
    """

    def __init__(self, size: int | Sequence[int], shift: int | Sequence[int] = 0) -> None:
        super().__init__()
        self.size, self.shift = pair(size), pair(shift)
        self._orders: Reused[tuple[Tensor, Tensor]] = Reused()

    def extra_repr(self) -> str:
        return f"size={self.size}, shift={self.shift}"

    def padded(self, shape: Sequence[int]) -> Size:
        rows, cols = int(shape[1]), int(shape[2])
        return rows + -rows % self.size[0], cols + -cols % self.size[1]

    def _token_orders(self, shape: torch.Size, device: torch.device) -> tuple[Tensor, Tensor]:
        """Roll, pad and partition as one gather, and the gather that undoes it."""
        batch, rows, cols = (int(length) for length in shape[:3])

        def build() -> tuple[Tensor, Tensor]:
            count = batch * rows * cols
            source = torch.arange(count, device=device).view(batch, rows, cols)
            source = source.roll((-self.shift[0], -self.shift[1]), (1, 2))
            padded_rows, padded_cols = self.padded(shape)
            padding = (0, padded_cols - cols, 0, padded_rows - rows)
            source = functional.pad(source, padding, value=count)[..., None]
            order = rearrange(source, _INTO_WINDOWS, i=self.size[0], j=self.size[1]).flatten()
            return order, order.argsort()[:count]

        return self._orders.get(build, key=(batch, rows, cols, self.size, self.shift, device))

    def _is_plain(self, shape: torch.Size) -> bool:
        return not any(self.shift) and self.padded(shape) == (int(shape[1]), int(shape[2]))

    def split(self, x: Tensor) -> Tensor:
        if self._is_plain(x.shape):
            (batch, rows, cols, width), (i, j) = x.shape, self.size
            tiles_byixjc = x.reshape(batch, rows // i, i, cols // j, j, width)
            return tiles_byixjc.transpose(2, 3).reshape(-1, i * j, width)
        order, _ = self._token_orders(x.shape, x.device)
        tokens_nc = x.flatten(0, 2)
        if order.shape[0] == tokens_nc.shape[0]:
            gathered = tokens_nc.index_select(0, order)
        else:
            last = len(tokens_nc) - 1
            gathered = tokens_nc.index_select(0, order.clamp(max=last))
            gathered.masked_fill_((order > last)[:, None], 0)
        return gathered.view(-1, self.size[0] * self.size[1], x.shape[-1])

    def merge(self, groups_bnc: Tensor, shape: torch.Size) -> Tensor:
        (batch, rows, cols, _), (i, j), width = shape, self.size, groups_bnc.shape[-1]
        if self._is_plain(shape):
            tiles_byxijc = groups_bnc.reshape(batch, rows // i, cols // j, i, j, width)
            return tiles_byxijc.transpose(2, 3).reshape(batch, rows, cols, width)
        _, inverse = self._token_orders(shape, groups_bnc.device)
        return groups_bnc.flatten(0, 1).index_select(0, inverse).view(batch, rows, cols, width)

    def seams(self, shape: torch.Size) -> Seams | None:
        return Seams(self.padded(shape), self.size, self.shift) if any(self.shift) else None


class Grid(Layout):
    """Groups of `size` tokens spread evenly over a (batch, rows, cols, channels) map (MaxViT)."""

    def __init__(self, size: int | Sequence[int]) -> None:
        super().__init__()
        self.size = pair(size)

    def extra_repr(self) -> str:
        return f"size={self.size}"

    def _spacing(self, shape: torch.Size) -> Size:
        (i, j), rows, cols = self.size, int(shape[1]), int(shape[2])
        if rows % i or cols % j:
            raise UnsupportedError(f"A {i}x{j} grid does not divide a {rows}x{cols} map.")
        return rows // i, cols // j

    def split(self, x: Tensor) -> Tensor:
        (i, j), (down, across), width = self.size, self._spacing(x.shape), x.shape[-1]
        map_biyjxc = x.reshape(-1, i, down, j, across, width)
        return map_biyjxc.permute(0, 2, 4, 1, 3, 5).reshape(-1, i * j, width)

    def merge(self, groups_bnc: Tensor, shape: torch.Size) -> Tensor:
        width = groups_bnc.shape[-1]
        groups_byxijc = groups_bnc.reshape(shape[0], *self._spacing(shape), *self.size, width)
        return groups_byxijc.permute(0, 3, 1, 4, 2, 5).reshape(*shape[:3], width)
