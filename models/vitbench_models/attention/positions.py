"""Position schemes: biases added to the scores, a transform of queries and keys, and a table."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from einops import rearrange
from torch import Tensor, nn

from vitbench_models.attention.indexing import Extent, IndexFunction
from vitbench_models.attention.masks import SequenceMask
from vitbench_models.specs import pair


class Bias(nn.Module):
    """A number added to each scaled score. Define `forward(b, h, q, k)`; biases add with `+`."""

    def bind(self, extent: Extent) -> IndexFunction:
        """The rule for one call's lengths and device."""
        return self.forward

    def dense(self, extent: Extent) -> Tensor:
        """Every value, as a 4-D tensor that broadcasts to the scores."""
        return extent.evaluate(self.bind(extent))

    def __add__(self, other: Bias) -> Bias:
        return _Sum(self, other)


class _Sum(Bias):
    def __init__(self, left: Bias, right: Bias) -> None:
        super().__init__()
        self.left, self.right = left, right

    def bind(self, extent: Extent) -> IndexFunction:
        left, right = self.left.bind(extent), self.right.bind(extent)
        return lambda b, h, q, k: left(b, h, q, k) + right(b, h, q, k)


class RelativeBias2D(Bias):
    """A learned number per head and 2-D offset within a window, read at query minus key."""

    def __init__(self, window: int | Sequence[int], heads: int) -> None:
        super().__init__()
        self.rows, self.cols = pair(window)
        self.table = nn.Parameter(torch.empty(heads, 2 * self.rows - 1, 2 * self.cols - 1))
        nn.init.normal_(self.table, std=0.02)

    def forward(self, b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        down = q // self.cols - k // self.cols + self.rows - 1
        across = q % self.cols - k % self.cols + self.cols - 1
        return self.table[h, down, across]

    def dense(self, extent: Extent) -> Tensor:
        if not extent.queries == extent.keys == self.rows * self.cols:
            raise ValueError(
                f"A {self.rows}x{self.cols} relative bias cannot cover {extent.queries} queries "
                f"and {extent.keys} keys."
            )
        # Each query's biases are one sliding window of the table, so no N x N index is needed.
        windows = self.table.unfold(1, self.rows, 1).unfold(2, self.cols, 1).flip(-2, -1)
        return rearrange(windows, "h y x i j -> 1 h (y x) (i j)")


class T5Bias(Bias):
    """A learned number per head and bucket of key minus query: exact nearby, logarithmic beyond."""

    def __init__(
        self, heads: int, buckets: int = 32, max_distance: int = 128, *, causal: bool = False
    ) -> None:
        super().__init__()
        self.buckets, self.max_distance, self.causal = buckets, max_distance, causal
        self.table = nn.Parameter(torch.empty(heads, buckets))
        nn.init.normal_(self.table, std=0.02)

    def bucket(self, offset: Tensor) -> Tensor:
        per_side = self.buckets if self.causal else self.buckets // 2
        distance = (-offset).clamp(min=0) if self.causal else offset.abs()
        exact = per_side // 2
        octaves = (distance.clamp(min=exact) / exact).log() / math.log(self.max_distance / exact)
        far = (exact + (octaves * (per_side - exact)).long()).clamp(max=per_side - 1)
        bucket = torch.where(distance < exact, distance, far)
        return bucket if self.causal else bucket + per_side * (offset > 0)

    def forward(self, b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        return self.table[h, self.bucket(k - q)]


class ALiBi(Bias):
    """A fixed slope per head times minus the distance. With `real`, padding takes up no distance.

    Under a causal mask this gives the same weights as slope times key position.
    """

    def __init__(self, heads: int, real: SequenceMask | None = None) -> None:
        super().__init__()
        whole = 2 ** int(math.log2(heads))
        # Heads beyond a power of two take every other slope of the next power's series.
        steps = [*range(2, 2 * whole + 1, 2), *range(1, 2 * (heads - whole), 2)]
        slopes = torch.tensor([2 ** (-4 * step / whole) for step in steps])
        self.slopes = nn.Buffer(slopes, persistent=False)
        self.real = real

    def bind(self, extent: Extent) -> IndexFunction:
        slopes = self.slopes.to(extent.device)
        if self.real is None:
            return lambda b, h, q, k: -slopes[h] * (q - k).abs()
        place = self.real.tokens(extent.keys, extent.device).cumsum(-1).expand(extent.batch, -1)
        return lambda b, h, q, k: -slopes[h] * (place[b, q] - place[b, k]).abs()


class QuadraticPosition(Bias):
    """ConViT's positional score: a linear map of (across, down, squared distance), key minus query.

    It starts as a convolution: each head peaks at its own offset in a square of heads.
    """

    def __init__(self, grid: int | Sequence[int], heads: int, locality: float = 1.0) -> None:
        super().__init__()
        self.rows, self.cols = pair(grid)
        side = math.ceil(math.sqrt(heads))
        middle = (side - 1) / 2
        peaks = [[2 * (t // side - middle), 2 * (t % side - middle), -1.0] for t in range(heads)]
        self.weight = nn.Parameter(locality * torch.tensor(peaks))
        # A softmax cancels this term. It is kept because published models count and store it.
        self.offset = nn.Parameter(torch.zeros(heads))

    def _wide_weight(self) -> Tensor:
        # Squared distances are too large for a half-precision mantissa.
        return self.weight.to(torch.promote_types(self.weight.dtype, torch.float32))

    def forward(self, b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        dx, dy = k % self.cols - q % self.cols, k // self.cols - q // self.cols
        weight = self._wide_weight()
        across, down, square = weight[h, 0], weight[h, 1], weight[h, 2]
        return (across + square * dx) * dx + (down + square * dy) * dy + self.offset[h]

    def factors(self) -> tuple[Tensor, Tensor]:
        """Per head, the row and column attention maps whose product is the softmax of this bias."""
        across, down, square = self._wide_weight().T[..., None, None].unbind()
        place = torch.arange(max(self.rows, self.cols), dtype=square.dtype, device=square.device)
        step = place - place[:, None]
        dy, dx = step[: self.rows, : self.rows], step[: self.cols, : self.cols]
        by_rows = (down + square * dy) * dy + self.offset[:, None, None]
        return by_rows.softmax(-1), ((across + square * dx) * dx).softmax(-1)


def _angles(length: int, width: int, base: float, device: torch.device | None = None) -> Tensor:
    position = torch.arange(length, dtype=torch.float64, device=device)
    channel = torch.arange(0, width, 2, dtype=torch.float64, device=device)
    return position[:, None] / base ** (channel / width)


class Rotary(nn.Module):
    """Rotate adjacent pairs among the first `size` features by an angle that grows with position."""

    def __init__(self, size: int | None = None, base: float = 10000.0) -> None:
        super().__init__()
        self.size, self.base = size, base

    def forward(self, x_bhnd: Tensor) -> Tensor:
        size = self.size or x_bhnd.shape[-1]
        if size % 2 or size > x_bhnd.shape[-1]:
            raise ValueError(f"Rotary cannot pair up {size} of {x_bhnd.shape[-1]} features.")
        angle = _angles(x_bhnd.shape[-2], size, self.base, x_bhnd.device)
        cos, sin = angle.cos().to(x_bhnd.dtype), angle.sin().to(x_bhnd.dtype)
        first, second = x_bhnd[..., 0:size:2], x_bhnd[..., 1:size:2]
        turned = torch.stack([first * cos - second * sin, first * sin + second * cos], dim=-1)
        return torch.cat([turned.flatten(-2), x_bhnd[..., size:]], dim=-1)


def sinusoid_table(length: int, width: int, *, normalised: bool = False) -> Tensor:
    """A float32 (length, width) table of interleaved sines and cosines, base 10000."""
    angle = _angles(length, width, 10000.0)
    table = torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)[:, :width]
    return (nn.functional.normalize(table, dim=-1) if normalised else table).float()
