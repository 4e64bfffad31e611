"""How queries and keys become attention weights. Tensors are (batch, heads, length, feature)."""

import math
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from vitbench_models.attention import backends
from vitbench_models.attention.indexing import Extent, IndexFunction
from vitbench_models.attention.layouts import Seams
from vitbench_models.attention.masks import Causal, Mask
from vitbench_models.attention.positions import Bias, QuadraticPosition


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
        self._kept_blocks: tuple[tuple[Extent, Mask], object] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_kept_blocks": None}  # flex's blocks do not pickle

    def _transformed(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        return (q, k) if self.transform is None else (self.transform(q), self.transform(k))

    def _additive(self, extent: Extent, seams: Seams | None, dtype: torch.dtype) -> Tensor | None:
        """Bias plus seams, as a 4-D tensor that broadcasts to the scores."""
        bias = None if self.bias is None else self.bias.dense(extent).to(dtype)
        if seams is None:
            return bias
        region = _for_each_image(seams.regions(extent.device), extent.batch)
        seam = seams.between(region[:, None, :, None], region[:, None, None, :]).to(dtype)
        return seam if bias is None else bias + seam

    def forward(self, q: Tensor, k: Tensor, seams: Seams | None = None) -> Tensor:
        q, k = self._transformed(q, k)
        extent = Extent.of(q, k)
        scores = q * (q.shape[-1] ** -0.5 if self.scale is None else self.scale) @ k.mT
        term = self._additive(extent, seams, scores.dtype)
        if term is not None:
            scores = scores + term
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
        extent = Extent.of(q, k)
        term = self._additive(extent, seams, q.dtype)
        causal = type(self.mask) is Causal and term is None
        allowed = None
        if self.mask is not None and not causal:
            allowed = extent.evaluate(self.mask.bind(extent))
            term = allowed if term is None else term.where(allowed, -math.inf)
        if term is not None:
            term = term.expand(-1, -1, extent.queries, extent.keys).contiguous()
        dropout = self.dropout if self.training else 0.0
        grouped = bool(k.shape[1] != q.shape[1])
        out = functional.scaled_dot_product_attention(
            q, k, v, term, dropout, causal, scale=self.scale, enable_gqa=grouped
        )
        if self.bias is not None:
            # A learned bias makes the ONNX exporter's passes assume different strides here.
            out = out.transpose(1, 2).clone(memory_format=torch.contiguous_format).transpose(1, 2)
        # Kernels disagree on what a wholly blocked row gives.
        return out if allowed is None else out.where(allowed.any(-1, keepdim=True), 0)

    def _on_flex(self, q: Tensor, k: Tensor, v: Tensor, seams: Seams | None) -> Tensor:
        if self.training and self.dropout:
            raise backends.cannot_express("flex", "attention dropout")
        extent = Extent.of(q, k)
        biases: list[IndexFunction] = [] if self.bias is None else [self.bias.bind(extent)]
        if seams is not None:
            region = _for_each_image(seams.regions(q.device), extent.batch)
            biases.append(lambda b, h, i, j: Seams.between(region[b, i], region[b, j]))
        return backends.flex(q, k, v, biases, self._flex_blocks(q, k), self.scale)

    def _flex_blocks(self, q: Tensor, k: Tensor) -> object:
        if self.mask is None:
            return None
        mask, extent = self.mask, Extent.of(q, k)

        def build() -> object:
            return backends.flex_blocks(mask.bind(extent), q, k)

        @torch.inference_mode(False)  # so that training can use them too
        def kept() -> object:
            if self._kept_blocks is None or self._kept_blocks[0] != (extent, mask):
                self._kept_blocks = (extent, mask), build()
            return self._kept_blocks[1]

        # Outside the compiled graph, or every call would pay for all N x N pairs again.
        return torch.compiler.disable(kept)() if mask.dataless else build()


class Softmax(DotProduct):
    """Standard attention: `DotProduct` with its default normaliser."""


def _for_each_image(regions_wn: Tensor, groups: int) -> Tensor:
    return regions_wn.repeat(groups // regions_wn.shape[0], 1)


class Gated(Score):
    """ConViT's blend, after the softmaxes, of content and position by a learned gate per head."""

    #: Tells the harness that `fused` multiplies other things than the paper counts.
    vitbench_has_shortcut = True

    def __init__(self, content: Score, position: QuadraticPosition, dropout: float = 0.0) -> None:
        super().__init__()
        self.content, self.position, self.dropout = content, position, dropout
        self.gate_logit = nn.Parameter(torch.ones(len(position.weight)))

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
        # Far tails of these Gaussians are denormal numbers, which slow a CPU many times over.
        down_hyy, across_hxx = (
            functional.threshold(factor, torch.finfo(factor.dtype).eps ** 2, 0).to(v.dtype)
            for factor in self.position.factors()
        )
        # The positional softmax factors into rows and columns, so no N x N map is built.
        mixed_bhyxd = across_hxx[:, None] @ v.unflatten(2, (self.position.rows, self.position.cols))
        position = (down_hyy @ mixed_bhyxd.flatten(3)).reshape(v.shape)
        content = self.content.fused(q, k, v, backend, seams)
        return content.lerp(position, self.gate.view(-1, 1, 1).to(v.dtype))


def _elu_plus_one(x: Tensor) -> Tensor:
    return functional.elu(x) + 1


class FeatureMap(Score):
    """Scores that are products of features of the query and the key. Pair it with `Linear` mixing.

    `function` is "relu", "elu" (ELU + 1), or any function or module whose values are not negative.
    """

    def __init__(self, function: str | Callable[[Tensor], Tensor] = "elu") -> None:
        super().__init__()
        named = {"relu": torch.relu, "elu": _elu_plus_one}
        if isinstance(function, str) and function not in named:
            raise ValueError(f"The feature map is {function!r}; use 'relu', 'elu' or a function.")
        self.function = named[function] if isinstance(function, str) else function

    def features(self, x_bhnd: Tensor) -> Tensor:
        # Sums over every key overflow in half precision.
        return self.function(x_bhnd).to(torch.promote_types(x_bhnd.dtype, torch.float32))

    def forward(self, q: Tensor, k: Tensor, seams: Seams | None = None) -> Tensor:
        kernel = self.features(q) @ self.features(k).mT
        return kernel / (kernel.sum(-1, keepdim=True) + 1e-8)


class RandomFeatures(FeatureMap):
    """The Performer's positive random features."""

    def __init__(self, features: int, width: int) -> None:
        super().__init__(torch.exp)
        projection = nn.init.orthogonal_(torch.empty(features, width), gain=math.sqrt(features))
        self.projection = nn.Parameter(projection, requires_grad=False)

    def features(self, x_bhnd: Tensor) -> Tensor:
        # The exponential underflows in half precision.
        dtype = torch.promote_types(x_bhnd.dtype, torch.float32)
        with torch.autocast(x_bhnd.device.type if x_bhnd.is_cuda else "cpu", enabled=False):
            x = x_bhnd.to(dtype)
            exponent = x @ self.projection.to(dtype).T - x.square().sum(-1, keepdim=True) / 2
            return exponent.exp() / math.sqrt(len(self.projection))
