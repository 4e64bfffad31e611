"""Keeps a tensor derived from weights between inference calls, and notices when it is stale."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

T = TypeVar("T")


class _Kept(NamedTuple):
    stamp: object
    copies: list[Tensor]
    value: Any


class Reused(Generic[T]):
    """One remembered value. Nothing is kept while gradients are on or a graph is being traced."""

    def __init__(self) -> None:
        self._kept: _Kept | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Reused, ()  # copies and pickles of a model start empty

    def get(self, build: Callable[[], T], *, key: Hashable, weights: Iterable[Tensor] = ()) -> T:
        if torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined]
            return build()
        weights = list(weights)
        # Tensors made in inference mode have no version counter to watch.
        if torch.is_grad_enabled() or any(weight.is_inference() for weight in weights):
            self._kept = None
            return build()
        stamp: list[object] = [key]
        comparable = []
        for weight in weights:
            # Writes through `.data` leave the version alone. Comparing values catches them, but
            # on a GPU it would stall the stream.
            if weight.is_cpu and type(weight) in (Tensor, nn.Parameter):
                stamp.append(weight.dtype)
                comparable.append(weight)
            else:
                stamp.append((weight._version, weight.untyped_storage()._cdata, weight.dtype))
        kept = self._kept
        if not (kept and kept.stamp == stamp and all(map(torch.equal, comparable, kept.copies))):
            kept = self._kept = _Kept(stamp, [w.detach().clone() for w in comparable], build())
        return kept.value

    def forget(self) -> None:
        self._kept = None
