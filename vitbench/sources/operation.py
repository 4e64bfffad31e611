"""`attention:MASK`: the attention operation alone, without projections."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from vitbench_models.attention import Attention, Mask, Softmax, masks


class AttentionOperation(Attention):
    """Takes queries, keys and values stacked as (batch, 3, heads, length, head_width)."""

    def __init__(
        self, mask: str, length: int, heads: int = 8, head_width: int = 64, window: int = 64
    ) -> None:
        super().__init__(heads * head_width, heads, Softmax(mask=_mask(mask, length, window)))
        self.qkv = self.proj = nn.Identity()  # type: ignore[assignment]
        self.vitbench_input_shape = (3, heads, length, head_width)

    def forward(self, qkv: Tensor) -> Tensor:  # type: ignore[override]
        q, k, v = qkv.unbind(1)
        return self.operate(q, k, v, seams=None, want_weights=False)[0]


def _mask(name: str, length: int, window: int) -> Mask | None:
    if name == "random":
        return masks.random(0.5, length, length)
    padding = masks.Pair(keys=masks.Length(torch.tensor([3 * length // 4], device="cpu")))
    known = {"causal": masks.Causal(), "local": masks.Local(window), "padding": padding}
    return known.get(name)
