"""Attention that a module calls on window after window is traced once, and then repeated."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vitbench.counting.origins import Origin, Origins, Work
from vitbench.subject.inside import private


class _Traced(NamedTuple):
    work: list[Work]
    out: Tensor
    origin: Origin


class RepeatedAttention:
    """Without data, torch runs attention as a dozen operators. A large image has 10,000 windows."""

    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._traced: dict[Hashable, _Traced] = {}

    def _described(self, value: Any) -> Hashable:
        if not isinstance(value, Tensor):
            return value
        origin = self._origins.of(value)
        return value.shape, value.stride(), value.dtype, origin._replace(pairing=None)

    def call(
        self, attend: Callable[..., Tensor], args: Any, kwargs: Any, module: str, work: list[Work]
    ) -> Tensor:
        """Return what `attend` gives, and add to `work` what it does."""
        if torch.is_grad_enabled() or not (args and args[0].is_meta):
            return attend(*args, **kwargs)
        key = module, *kwargs, *map(self._described, (*args, *kwargs.values()))
        if (traced := self._traced.get(key)) is None:
            first, out = len(work), attend(*args, **kwargs)
            self._traced[key] = _Traced(work[first:], out, self._origins.of(out))
            return out
        work += map(replace, traced.work)
        with private.without_operator_modes():
            out = torch.empty_like(traced.out)
        self._origins.set([out], traced.origin)
        return out
