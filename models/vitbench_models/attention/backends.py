"""The fused kernels, given tensors and index functions that are ready for them."""

from __future__ import annotations

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional

from vitbench_models.attention.indexing import IndexFunction
from vitbench_models.registry import UnsupportedError


def cannot_express(backend: str, part: str) -> UnsupportedError:
    return UnsupportedError(f"The {backend} backend cannot express {part}. Use the math backend.")


def aligned(term_bhqk: Tensor, copies: int = 1) -> Tensor:
    """`copies` of the batch, with strides that are multiples of 8, which CUDA kernels use as is."""
    batch, heads, queries, keys = term_bhqk.shape
    # A GPU kernel may load the padding along with a row.
    allocate = term_bhqk.new_empty if term_bhqk.is_cpu else term_bhqk.new_zeros
    room = allocate(copies, batch, heads, queries, keys + -keys % 8)
    return room[..., :keys].copy_(term_bhqk).flatten(0, 1)


def sdpa(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    term_bhqk: Tensor | None,
    *,
    causal: bool,
    scale: float | None,
    dropout: float,
) -> Tensor:
    """Fused attention. The first axis of `term_bhqk` may be a period that tiles the batch."""
    batch, heads, _, width = q.shape
    period = 1 if term_bhqk is None else term_bhqk.shape[0]
    regrouped = False
    if term_bhqk is not None and period not in (1, batch):
        # The kernels cannot tile, so copy the smaller: the term, or q, k, v and the output.
        regrouped = term_bhqk.shape[-1] > 4 * width
        if regrouped:
            q, k, v = (rearrange(x, "(b w) h n d -> b (w h) n d", w=period) for x in (q, k, v))
            term_bhqk = term_bhqk.expand(-1, heads, -1, -1).flatten(0, 1)[None]
        else:
            term_bhqk = aligned(term_bhqk, batch // period)
    out = functional.scaled_dot_product_attention(
        q, k, v, term_bhqk, dropout, causal, scale=scale, enable_gqa=bool(k.shape[1] != q.shape[1])
    )
    if not regrouped:
        return out
    # Token-major, so that merging the heads afterwards is a view and not a second copy.
    return rearrange(out, "b (w h) n d -> (b w) n h d", w=period).transpose(1, 2)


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
