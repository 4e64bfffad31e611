"""Masks and biases are functions of four indices. This is how they become tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

IndexFunction = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


class Extent(NamedTuple):
    """The ranges of the batch, head, query and key indices in one call, and where it runs."""

    batch: int
    heads: int
    queries: int
    keys: int
    device: torch.device

    @classmethod
    def of(cls, q_bhnd: Tensor, k_bhnd: Tensor) -> Extent:
        batch, heads, queries, _ = q_bhnd.shape
        # int() would fix the batch in an exported graph.
        return cls(batch, int(heads), int(queries), int(k_bhnd.shape[2]), q_bhnd.device)

    def evaluate(self, function: IndexFunction) -> Tensor:
        """`function` on broadcast indices: 4-D, with length 1 on any axis that it ignores."""
        b, h, q, k = (torch.arange(length, device=self.device) for length in self[:4])
        values = function(
            b.view(-1, 1, 1, 1), h.view(1, -1, 1, 1), q.view(1, 1, -1, 1), k.view(1, 1, 1, -1)
        )
        return values[(None,) * (4 - values.ndim)]
