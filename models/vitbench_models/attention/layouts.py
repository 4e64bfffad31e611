"""Which tokens form a group. Attention stays inside a group; groups are folded into the batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from vitbench_models.specs import Size, UnsupportedError, pair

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

    def describe(self, shape: Sequence[int]) -> dict[str, str]:
        """Its settings in words, for an input of `shape`."""
        return {}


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

    def extra_repr(self) -> str:
        return f"size={self.size}, shift={self.shift}"

    def padded(self, shape: Sequence[int]) -> Size:
        rows, cols = int(shape[1]), int(shape[2])
        return rows + -rows % self.size[0], cols + -cols % self.size[1]

    def split(self, x: Tensor) -> Tensor:
        (_, rows, cols, _), (padded_rows, padded_cols) = x.shape, self.padded(x.shape)
        if any(self.shift):
            x = x.roll((-self.shift[0], -self.shift[1]), dims=(1, 2))
        if (padded_rows, padded_cols) != (rows, cols):
            x = functional.pad(x, (0, 0, 0, padded_cols - cols, 0, padded_rows - rows))
        return rearrange(x, _INTO_WINDOWS, i=self.size[0], j=self.size[1])

    def merge(self, groups_bnc: Tensor, shape: torch.Size) -> Tensor:
        (i, j), (rows, cols) = self.size, self.padded(shape)
        axes = {"i": i, "j": j, "y": rows // i, "x": cols // j}
        x = rearrange(groups_bnc, "(b y x) (i j) c -> b (y i) (x j) c", **axes)
        x = x[:, : shape[1], : shape[2]]
        return x.roll(self.shift, dims=(1, 2)) if any(self.shift) else x

    def describe(self, shape: Sequence[int]) -> dict[str, str]:
        words = {"window": f"{self.size[0]}x{self.size[1]}"}
        if len(shape) == 4 and (padded := self.padded(shape)) != tuple(shape[1:3]):
            words["padding"] = f"{shape[1]}x{shape[2]} to {padded[0]}x{padded[1]}"
        return words

    def seams(self, shape: torch.Size) -> Seams | None:
        return Seams(self.padded(shape), self.size, self.shift) if any(self.shift) else None


class Grid(Layout):
    """Groups of `size` tokens spread evenly over a (batch, rows, cols, channels) map (MaxViT)."""

    def __init__(self, size: int | Sequence[int]) -> None:
        super().__init__()
        self.size = pair(size)

    def extra_repr(self) -> str:
        return f"size={self.size}"

    def _axes(self, shape: torch.Size) -> dict[str, int]:
        (i, j), rows, cols = self.size, int(shape[1]), int(shape[2])
        if rows % i or cols % j:
            raise UnsupportedError(f"A {i}x{j} grid does not divide a {rows}x{cols} map.")
        return {"i": i, "j": j, "y": rows // i, "x": cols // j}

    def split(self, x: Tensor) -> Tensor:
        return rearrange(x, "b (i y) (j x) c -> (b y x) (i j) c", **self._axes(x.shape))

    def merge(self, groups_bnc: Tensor, shape: torch.Size) -> Tensor:
        return rearrange(groups_bnc, "(b y x) (i j) c -> b (i y) (j x) c", **self._axes(shape))

    def describe(self, shape: Sequence[int]) -> dict[str, str]:
        return {"partition": f"{self.size[0]}x{self.size[1]}"}
