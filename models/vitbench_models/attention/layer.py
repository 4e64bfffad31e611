"""The attention operation, and the layer that wraps it in projections and a layout."""

from typing import Literal, overload

from torch import Tensor, nn
from torch.nn import functional

from vitbench_models.attention.backends import cannot_express
from vitbench_models.attention.layouts import Global, Layout, Seams
from vitbench_models.attention.mixing import Linear, WeightedSum
from vitbench_models.attention.scores import DotProduct, FeatureMap, Score, Softmax
from vitbench_models.specs import UnsupportedError

BACKENDS = ("sdpa", "math", "flex")


def _checked(backend: str) -> str:
    if backend not in BACKENDS:
        raise ValueError(f"There is no attention backend {backend!r}. Use one of {BACKENDS}.")
    return backend


def _operate(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    score: Score,
    mixing: nn.Module,
    backend: str,
    want_weights: bool,
    seams: Seams | None,
) -> tuple[Tensor, Tensor | None]:
    linear = isinstance(mixing, Linear)
    fused = _checked(backend) != "math" and not linear
    repeats = q.shape[1] // k.shape[1]
    if repeats > 1 and not (fused and isinstance(score, DotProduct)):
        k, v = (x.repeat_interleave(repeats, dim=1) for x in (k, v))
    if linear:
        if not isinstance(score, FeatureMap) or seams is not None:
            raise UnsupportedError(
                "Linear mixing needs a FeatureMap, such as RandomFeatures, and an unshifted layout."
            )
        return mixing(score.features(q), score.features(k), v), (
            score(q, k) if want_weights else None
        )
    if not fused:
        weights = score(q, k) if seams is None else score(q, k, seams)
        return mixing(weights, v), weights
    if want_weights:
        raise cannot_express(backend, "returning the scores")
    if type(mixing) is not WeightedSum:
        raise cannot_express(backend, f"the mixing {type(mixing).__name__}")
    return score.fused(q, k, v, backend, seams), None


@overload
def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    score: Score | None = ...,
    mixing: nn.Module | None = ...,
    backend: str = ...,
    *,
    return_scores: Literal[False] = ...,
) -> Tensor: ...
@overload
def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    score: Score | None = ...,
    mixing: nn.Module | None = ...,
    backend: str = ...,
    *,
    return_scores: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    score: Score | None = None,
    mixing: nn.Module | None = None,
    backend: str = "sdpa",
    *,
    return_scores: bool = False,
) -> Tensor | tuple[Tensor, Tensor | None]:
    """Attention on (batch, heads, length, feature) tensors; `k` and `v` may have fewer heads.

    A backend that cannot express a part raises UnsupportedError and names it. It never falls back.
    """
    score, mixing = score or Softmax(), mixing or WeightedSum()
    out, weights = _operate(q, k, v, score, mixing, backend, return_scores, None)
    return (out, weights) if return_scores else out


class Attention(nn.Module):
    """Multi-head attention on (batch, ..., channels). Given a `context`, cross attention."""

    def __init__(
        self,
        width: int,
        heads: int,
        score: Score | None = None,
        mixing: nn.Module | None = None,
        layout: Layout | None = None,
        *,
        kv_heads: int | None = None,
        backend: str = "sdpa",
        in_width: int | None = None,
        qkv_bias: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        kv_heads = kv_heads or heads
        if width % heads or heads % kv_heads:
            raise ValueError(
                f"heads ({heads}) must divide width ({width}), and kv_heads ({kv_heads}) heads."
            )
        self.head_width = width // heads
        self.qkv_heads = (heads, kv_heads, kv_heads)
        self.qkv_widths = [count * self.head_width for count in self.qkv_heads]
        self.backend = _checked(backend)
        self.qkv = nn.Linear(in_width or width, sum(self.qkv_widths), bias=qkv_bias)
        self.score = score or Softmax()
        self.mixing = mixing or WeightedSum()
        self.layout = layout or Global()
        self.proj = nn.Linear(width, width)
        self.dropout = nn.Dropout(dropout)

    def project(self, x_bnc: Tensor, context_bnc: Tensor | None = None) -> list[Tensor]:
        """Queries, keys and values, each (batch, heads, length, feature)."""
        if context_bnc is None:
            return list(self._by_head(self.qkv(x_bnc)).split(self.qkv_heads, dim=1))
        weights = self.qkv.weight.split(self.qkv_widths)
        biases = [None] * 3 if self.qkv.bias is None else self.qkv.bias.split(self.qkv_widths)
        parts = map(functional.linear, (x_bnc, context_bnc, context_bnc), weights, biases)
        return [self._by_head(part) for part in parts]

    def _by_head(self, x_bnc: Tensor) -> Tensor:
        return x_bnc.unflatten(-1, (-1, self.head_width)).transpose(1, 2)

    def operate(
        self, q: Tensor, k: Tensor, v: Tensor, seams: Seams | None, want_weights: bool
    ) -> tuple[Tensor, Tensor | None]:
        """The operation between the projections. Override it to replace the operation."""
        return _operate(q, k, v, self.score, self.mixing, self.backend, want_weights, seams)

    def output(self, mixed_bhnd: Tensor, v_bhnd: Tensor) -> Tensor:
        return self.dropout(self.proj(mixed_bhnd.transpose(1, 2).flatten(2)))

    def forward(
        self, x: Tensor, context: Tensor | None = None, *, return_scores: bool = False
    ) -> Tensor | tuple[Tensor, Tensor | None]:
        layout = self.layout
        q, k, v = self.project(layout.split(x), None if context is None else layout.split(context))
        mixed, weights = self.operate(q, k, v, layout.seams(x.shape), return_scores)
        out = layout.merge(self.output(mixed, v), x.shape)
        return (out, weights) if return_scores else out

    def vitbench_built(self, output_shape: tuple[int, ...]) -> dict[str, str]:
        """What the harness reports of this layer. `output_shape` is empty if it is not known."""
        kernel = {} if isinstance(self.mixing, Linear) else {"attention": self.backend}
        return kernel | self.layout.describe(output_shape)


def set_backend(model: nn.Module, backend: str) -> None:
    """Run every `Attention` in `model` on `backend`."""
    _checked(backend)
    for module in model.modules():
        if isinstance(module, Attention):
            module.backend = backend
