"""Which query may attend to which key. True attends; masks compose with `&`, `|` and `~`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from vitbench_models.attention.indexing import Extent, IndexFunction


class Mask:
    """Define `__call__` on indices, or `bind` if the rule needs the lengths or holds tensors."""

    @property
    def dataless(self) -> bool:
        """Whether positions alone decide it, so that flex may keep its blocks between calls."""
        return type(self) in (Everything, Causal, Local, Band)

    def __call__(self, b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        raise TypeError(f"{type(self).__name__} needs the lengths: use .bind() or .dense().")

    def bind(self, extent: Extent) -> IndexFunction:
        """The rule for one call's lengths and device."""
        return self.__call__

    def dense(self, queries: int, keys: int, *, batch: int = 1, heads: int = 1) -> Tensor:
        """The mask as a boolean (batch, heads, queries, keys) tensor."""
        extent = Extent(batch, heads, queries, keys, torch.get_default_device())
        return extent.evaluate(self.bind(extent)).expand(extent[:4])

    def __and__(self, other: Mask | None) -> Mask:
        return self if other is None else _Combined(operator.and_, self, other)

    def __or__(self, other: Mask | None) -> Mask:
        return Everything() if other is None else _Combined(operator.or_, self, other)

    __rand__ = __and__
    __ror__ = __or__

    def __invert__(self) -> Mask:
        return _Inverted(self)


@dataclass(frozen=True)
class _Combined(Mask):
    combine: Callable[[Tensor, Tensor], Tensor]
    left: Mask
    right: Mask

    @property
    def dataless(self) -> bool:
        return self.left.dataless and self.right.dataless

    def bind(self, extent: Extent) -> IndexFunction:
        left, right = self.left.bind(extent), self.right.bind(extent)
        return lambda b, h, q, k: self.combine(left(b, h, q, k), right(b, h, q, k))


@dataclass(frozen=True)
class _Inverted(Mask):
    mask: Mask

    @property
    def dataless(self) -> bool:
        return self.mask.dataless

    def bind(self, extent: Extent) -> IndexFunction:
        rule = self.mask.bind(extent)
        return lambda b, h, q, k: ~rule(b, h, q, k)


@dataclass(frozen=True)
class Where(Mask):
    """Any function of the indices (b, h, q, k). `fixed` promises that it reads nothing that changes."""

    rule: IndexFunction
    fixed: bool = False

    @property
    def dataless(self) -> bool:
        return self.fixed

    def __call__(self, b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        return self.rule(b, h, q, k)


@dataclass(frozen=True)
class Everything(Mask):
    """Blocks nothing."""

    def __call__(self, b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        return k >= 0


@dataclass(frozen=True)
class Causal(Mask):
    """A query sees itself and earlier keys."""

    def __call__(self, b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        return k <= q


@dataclass(frozen=True)
class Local(Mask):
    """Keys fewer than `width` places away, so width 1 is the diagonal."""

    width: int

    def __call__(self, b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        return (q - k).abs() < self.width


@dataclass(frozen=True, kw_only=True)
class Band(Mask):
    """Up to `before` earlier keys and `after` later ones. A negative bound is open."""

    before: int = -1
    after: int = -1

    def __call__(self, b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        not_early = k >= (0 if self.before < 0 else q - self.before)
        return not_early if self.after < 0 else not_early & (k <= q + self.after)


@dataclass(frozen=True, eq=False)
class Array(Mask):
    """A boolean tensor: (queries, keys), (batch, queries, keys) or with a head axis as well."""

    allowed: Tensor

    def bind(self, extent: Extent) -> IndexFunction:
        allowed = self.allowed.to(extent.device, torch.bool)
        allowed = allowed[:, None] if allowed.ndim == 3 else allowed[(None,) * (4 - allowed.ndim)]
        if any(have not in (1, want) for have, want in zip(allowed.shape, extent[:4], strict=True)):
            raise ValueError(
                f"A mask of shape {tuple(self.allowed.shape)} does not fit "
                f"(batch, heads, queries, keys) = {extent[:4]}."
            )
        full = allowed.expand(-1, -1, extent.queries, extent.keys)
        per_sample, per_head = full.shape[0] > 1, full.shape[1] > 1
        return lambda b, h, q, k: full[b if per_sample else 0, h if per_head else 0, q, k]


def random(blocked: float, queries: int, keys: int, *, seed: int = 0) -> Array:
    """Block each pair with probability `blocked`. Drawn once, so that every backend agrees."""
    generator = torch.Generator().manual_seed(seed)
    return Array(torch.rand(queries, keys, generator=generator, device="cpu") >= blocked)


@dataclass(frozen=True)
class Repeated(Mask):
    """Sample b uses the mask of sample b // times."""

    mask: Mask
    times: int

    def bind(self, extent: Extent) -> IndexFunction:
        rule = self.mask.bind(extent._replace(batch=extent.batch // self.times))
        return lambda b, h, q, k: rule(b // self.times, h, q, k)


class SequenceMask(Mask):
    """Which tokens of each sample are real. As a mask, both query and key must be."""

    def tokens(self, length: int, device: torch.device) -> Tensor:
        """A boolean (batch, length) tensor."""
        raise NotImplementedError

    def lengths(self, length: int) -> Tensor:
        """How many of `length` tokens each sample keeps."""
        return self.tokens(length, torch.get_default_device()).sum(-1)

    def bind(self, extent: Extent) -> IndexFunction:
        return Pair(self, self).bind(extent)


@dataclass(frozen=True, eq=False)
class Length(SequenceMask):
    """The first `counts[b]` tokens, or the last ones with `from_end` (left padding)."""

    counts: Tensor
    from_end: bool = False

    def tokens(self, length: int, device: torch.device) -> Tensor:
        position = torch.arange(length, device=device)
        position = position.flip(0) if self.from_end else position
        return position < self.counts.to(device).view(-1, 1)

    def __add__(self, count: int) -> Self:
        return replace(self, counts=self.counts + count)

    def __sub__(self, count: int) -> Self:
        return self + -count

    def __mul__(self, factor: int) -> Self:
        return replace(self, counts=self.counts * factor)


@dataclass(frozen=True, eq=False)
class Tokens(SequenceMask):
    """The tokens marked true in a (batch, length) tensor."""

    real: Tensor

    def tokens(self, length: int, device: torch.device) -> Tensor:
        return self.real.to(device, torch.bool)


@dataclass(frozen=True)
class Pair(Mask):
    """One sequence mask for the queries and another for the keys. None keeps every token."""

    queries: SequenceMask | None = None
    keys: SequenceMask | None = None

    def bind(self, extent: Extent) -> IndexFunction:
        mask: Mask = Everything()
        if self.queries is not None:
            mask &= Array(self.queries.tokens(extent.queries, extent.device)[:, :, None])
        if self.keys is not None:
            mask &= Array(self.keys.tokens(extent.keys, extent.device)[:, None, :])
        return mask.bind(extent)
