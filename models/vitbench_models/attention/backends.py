"""The calls to flex_attention, and the error for what a fused backend cannot do."""

import torch
from torch import Tensor

from vitbench_models.attention.indexing import IndexFunction
from vitbench_models.specs import UnsupportedError


def cannot_express(backend: str, part: str) -> UnsupportedError:
    return UnsupportedError(f"The {backend} backend cannot express {part}. Use the math backend.")


def flex_blocks(rule: IndexFunction, q: Tensor, k: Tensor) -> object:
    from torch.nn.attention.flex_attention import create_block_mask

    batch, heads, queries, _ = q.shape
    return create_block_mask(
        lambda b, h, i, j: rule(b, h, i, j), batch, heads, queries, k.shape[2], device=q.device
    )


def flex(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    biases: list[IndexFunction],
    blocks: object,
    scale: float | None,
) -> Tensor:
    """flex_attention. It is fused only inside `torch.compile`."""
    from torch.nn.attention.flex_attention import flex_attention

    if q.is_cpu and torch.is_grad_enabled() and any(x.requires_grad for x in (q, k, v)):
        raise cannot_express("flex", "gradients on the CPU (inference needs torch.no_grad)")

    def add_biases(score: Tensor, b: Tensor, h: Tensor, i: Tensor, j: Tensor) -> Tensor:
        for bias in biases:
            score = score + bias(b, h, i, j).to(score.dtype)
        return score

    return flex_attention(  # type: ignore[call-overload]
        q,
        k,
        v,
        score_mod=add_biases if biases else None,
        block_mask=blocks,
        scale=scale,
        enable_gqa=k.shape[1] != q.shape[1],
    )
