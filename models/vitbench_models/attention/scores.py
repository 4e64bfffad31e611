"""How queries and keys become attention weights. Tensors are (batch, heads, length, feature)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from vitbench_models.attention import backends
from vitbench_models.attention.indexing import Extent, IndexFunction
from vitbench_models.attention.layouts import Seams
from vitbench_models.attention.masks import Causal, Mask
from vitbench_models.attention.positions import Bias, QuadraticPosition
from vitbench_models.attention.reuse import Reused

# Past this, a kept bias costs more memory than rebuilding it costs time.
_MOST_REUSED_BYTES = 32 * 2**20


class Score(nn.Module):
    """Define `forward(q, k, seams)` to give the weights; define `fused` to run without them."""

    cost_kind = "attention_scores"

    def fused(self, q: Tensor, k: Tensor, v: Tensor, backend: str, seams: Seams | None) -> Tensor:
        """The weighted sum of `v` on a fused backend."""
        raise backends.cannot_express(backend, f"the score {type(self).__name__}")


class DotProduct(Score):
    """Transform, scale, add the bias, mask, normalise and drop out, in that order.

    `scale` defaults to 1/sqrt(feature). A query whose keys are all blocked gets zeros.
    """

    def __init__(
        self,
        scale: float | None = None,
        transform: Callable[[Tensor], Tensor] | None = None,
        bias: Bias | None = None,
        mask: Mask | None = None,
        dropout: float = 0.0,
        normalise: Literal["softmax", "l2", "none"] = "softmax",
    ) -> None:
        super().__init__()
        if normalise not in ("softmax", "l2", "none"):
            raise ValueError(f"normalise is {normalise!r}; use 'softmax', 'l2' or 'none'.")
        self.scale, self.transform, self.bias, self.mask = scale, transform, bias, mask
        self.dropout, self.normalise = dropout, normalise
        self._term: Reused[Tensor | None] = Reused()
        self._blocks: Reused[object] = Reused()

    def train(self, mode: bool = True) -> Self:
        self._term.forget()
        return super().train(mode)

    def _transformed(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        return (q, k) if self.transform is None else (self.transform(q), self.transform(k))

    def _additive(self, extent: Extent, seams: Seams | None, dtype: torch.dtype) -> Tensor | None:
        """Bias plus seams. Its first axis is 1, the batch, or the windows of one image."""
        term = None if self.bias is None else self.bias.dense(extent).to(dtype)
        if seams is None:
            return term
        region = seams.regions(extent.device)[:, None]
        seam = seams.between(region[..., :, None], region[..., None, :]).to(dtype)
        if term is None:
            return seam
        return term + (seam if len(term) == 1 else _tile(seam, extent.batch))

    def _reused_additive(
        self, extent: Extent, seams: Seams | None, dtype: torch.dtype
    ) -> Tensor | None:
        def build() -> Tensor | None:
            term = self._additive(extent, seams, dtype)
            return None if term is None else backends.aligned(_spread(term, extent))

        bias = self.bias
        # A DataParallel replica lists no parameters, so a change in them would go unseen.
        if bias is None or not bias.reusable or "_is_replica" in vars(self):
            return build()
        groups = 1 if seams is None else math.prod(seams.padded) // extent.queries
        if groups * math.prod(extent[1:4]) * dtype.itemsize > _MOST_REUSED_BYTES:
            return build()
        return self._term.get(build, key=(extent[1:], seams, dtype), weights=bias.parameters())

    def forward(self, q: Tensor, k: Tensor, seams: Seams | None = None) -> Tensor:
        q, k = self._transformed(q, k)
        extent = Extent.of(q, k)
        scores = q * (q.shape[-1] ** -0.5 if self.scale is None else self.scale) @ k.mT
        term = self._reused_additive(extent, seams, scores.dtype)
        if term is not None:
            scores = (scores.unflatten(0, (-1, len(term))) + term).flatten(0, 1)
        allowed = None if self.mask is None else extent.evaluate(self.mask.bind(extent))
        return functional.dropout(self._normalised(scores, allowed), self.dropout, self.training)

    def _normalised(self, scores: Tensor, allowed: Tensor | None) -> Tensor:
        if self.normalise != "softmax":
            scores = scores if allowed is None else scores.where(allowed, 0)
            return functional.normalize(scores, dim=-1) if self.normalise == "l2" else scores
        if allowed is None:
            return scores.softmax(-1)
        # A wholly blocked row stays finite through the softmax, or its gradient would be NaN.
        blocked_row = ~allowed.any(-1, keepdim=True)
        return scores.where(allowed | blocked_row, -math.inf).softmax(-1).where(allowed, 0)

    def fused(self, q: Tensor, k: Tensor, v: Tensor, backend: str, seams: Seams | None) -> Tensor:
        if type(self).forward is not DotProduct.forward:
            return super().fused(q, k, v, backend, seams)
        if self.normalise != "softmax":
            raise backends.cannot_express(backend, f"the normaliser {self.normalise!r}")
        q, k = self._transformed(q, k)
        if not q.dtype == k.dtype == v.dtype:
            q, k = q.to(v.dtype), k.to(v.dtype)
        return (self._on_flex if backend == "flex" else self._on_sdpa)(q, k, v, seams)

    def _on_sdpa(self, q: Tensor, k: Tensor, v: Tensor, seams: Seams | None) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        if self.mask is None and seams is None and self.bias is None:
            return backends.sdpa(q, k, v, None, causal=False, scale=self.scale, dropout=dropout)
        extent = Extent.of(q, k)
        term = self._reused_additive(extent, seams, q.dtype)
        causal = type(self.mask) is Causal and term is None
        allowed = None
        if self.mask is not None and not causal:
            allowed = _spread(extent.evaluate(self.mask.bind(extent)), extent)
            if term is not None and len(allowed) > 1 and len(term) > 1:
                term = _tile(term, extent.batch)
            term = allowed.contiguous() if term is None else term.where(allowed, -math.inf)
        out = backends.sdpa(q, k, v, term, causal=causal, scale=self.scale, dropout=dropout)
        # Kernels disagree on what a wholly blocked row gives.
        return out if allowed is None else out.where(allowed.any(-1, keepdim=True), 0)

    def _on_flex(self, q: Tensor, k: Tensor, v: Tensor, seams: Seams | None) -> Tensor:
        if self.training and self.dropout:
            raise backends.cannot_express("flex", "attention dropout")
        extent = Extent.of(q, k)
        biases: list[IndexFunction] = [] if self.bias is None else [self.bias.bind(extent)]
        if seams is not None:
            region = _tile(seams.regions(q.device), extent.batch)
            biases.append(lambda b, h, i, j: Seams.between(region[b, i], region[b, j]))
        return backends.flex(q, k, v, biases, self._flex_blocks(q, k), self.scale)

    def _flex_blocks(self, q: Tensor, k: Tensor) -> object:
        if self.mask is None:
            return None
        mask, extent = self.mask, Extent.of(q, k)

        def build() -> object:
            return backends.flex_blocks(mask.bind(extent), q, k)

        @torch.no_grad()
        def kept() -> object:
            return self._blocks.get(build, key=(extent, mask))

        # Outside the compiled graph, or every call would pay for all N x N pairs again.
        return torch.compiler.disable(kept)() if mask.dataless else build()


class Softmax(DotProduct):
    """Standard attention: `DotProduct` with its default normaliser."""


def _tile(per_window: Tensor, batch: int) -> Tensor:
    return per_window.tile(batch // len(per_window), *[1] * (per_window.ndim - 1))


def _spread(term: Tensor, extent: Extent) -> Tensor:
    return term.expand(-1, -1, extent.queries, extent.keys)


class Gated(Score):
    """ConViT's blend, after the softmaxes, of content and position by a learned gate per head."""

    def __init__(self, content: Score, position: QuadraticPosition, dropout: float = 0.0) -> None:
        super().__init__()
        self.content, self.position, self.dropout = content, position, dropout
        self.gate_logit = nn.Parameter(torch.ones(len(position.weight)))
        self._factors: Reused[tuple[Tensor, Tensor, Tensor]] = Reused()

    def train(self, mode: bool = True) -> Self:
        self._factors.forget()
        return super().train(mode)

    @property
    def gate(self) -> Tensor:
        """The share of each head's attention that position decides."""
        return self.gate_logit.sigmoid()

    def forward(self, q: Tensor, k: Tensor, seams: Seams | None = None) -> Tensor:
        content = self.content(q, k, seams)
        position = self.position.dense(Extent.of(q, k)).softmax(-1).to(content.dtype)
        gate = self.gate.view(-1, 1, 1).to(content.dtype)
        return functional.dropout(content.lerp(position, gate), self.dropout, self.training)

    def fused(self, q: Tensor, k: Tensor, v: Tensor, backend: str, seams: Seams | None) -> Tensor:
        if self.training and self.dropout:
            raise backends.cannot_express(backend, "dropout on gated attention")
        content = self.content.fused(q, k, v, backend, seams)
        position = self.position
        gate, down, across = self._factors.get(
            lambda: self._position_factors(v.dtype),
            key=(v.dtype, v.device),
            weights=(self.gate_logit, position.weight, position.offset),
        )
        batch, heads, tokens, width = v.shape
        by_rows = down.bmm(v.permute(1, 2, 0, 3).reshape(heads, position.rows, -1))
        mixed_hyxe = across @ by_rows.view(heads, position.rows, position.cols, -1)
        return content.lerp(mixed_hyxe.view(heads, tokens, batch, width).permute(2, 0, 1, 3), gate)

    def _position_factors(self, dtype: torch.dtype) -> tuple[Tensor, Tensor, Tensor]:
        # Far tails of these Gaussians are denormal numbers, which slow a CPU many times over.
        down, across = (
            functional.threshold(factor, torch.finfo(factor.dtype).eps ** 2, 0).to(dtype)
            for factor in self.position.factors()
        )
        return self.gate.view(-1, 1, 1).to(dtype), down, across[:, None]


class RandomFeatures(Score):
    """The Performer's positive random features. Pair it with the `Linear` mixing."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        projection = nn.init.orthogonal_(torch.empty(features, width), gain=math.sqrt(features))
        self.projection = nn.Parameter(projection, requires_grad=False)

    def features(self, x_bhnd: Tensor) -> Tensor:
        # The exponential underflows in half precision.
        dtype = torch.promote_types(x_bhnd.dtype, torch.float32)
        with torch.autocast(x_bhnd.device.type if x_bhnd.is_cuda else "cpu", enabled=False):
            x = x_bhnd.to(dtype)
            exponent = x @ self.projection.to(dtype).T - x.square().sum(-1, keepdim=True) / 2
            return exponent.exp() / math.sqrt(len(self.projection))

    def forward(self, q: Tensor, k: Tensor, seams: Seams | None = None) -> Tensor:
        kernel = self.features(q) @ self.features(k).mT
        return kernel / (kernel.sum(-1, keepdim=True) + 1e-8)
