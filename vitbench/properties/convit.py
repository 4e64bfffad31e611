"""ConViT's gated positional attention, in its first block."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

import vitbench_models
from vitbench.properties.reach import Size, input_of
from vitbench_models.attention import Bias, Softmax

_SATURATED = 60.0


def _first_layer(model: Any, resolution: Size) -> tuple[Any, Tensor]:
    attention = model.blocks[0].attn
    return attention, input_of(attention, model, resolution)


def _weights(attention: Any, x: Tensor, gate_logit: float | None = None) -> Tensor:
    if gate_logit is not None:
        attention.score.gate_logit.fill_(gate_logit)
    attention.backend = "math"
    return attention(x, return_scores=True)[1][0]


def _gaussian(grid: Size, centres: Tensor, sharpness: float) -> Tensor:
    """Return (heads, queries, keys) weights that peak `centres` (across, down) away from each query."""
    places = torch.cartesian_prod(*map(torch.arange, grid)).flip(-1).double()
    distance = (places - places[:, None] - centres[:, None, None]).square().sum(-1)
    bell = (-sharpness * distance).exp()
    return bell / bell.sum(-1, keepdim=True)


def _centre_heads(attention: Any, sharpness: float) -> Tensor:
    """Give each head the paper's v for a random centre. We store the squared term last."""
    weight = attention.score.position.weight
    centres = 4 * torch.rand(len(weight), 2, dtype=torch.float64) - 2
    weight.copy_(-sharpness * torch.cat([-2 * centres, torch.ones(len(weight), 1)], dim=1))
    return centres


@torch.no_grad()
def position_is_gaussian(model: Any, resolution: Size, sharpness: float = 0.7) -> float:
    attention, x = _first_layer(model, resolution)
    expected = _gaussian(model.grid, _centre_heads(attention, sharpness), sharpness)
    return float((_weights(attention, x, _SATURATED) - expected).abs().max())


@torch.no_grad()
def position_is_a_convolution(model: Any, resolution: Size) -> float:
    """Return the relative error away from the border, with initial heads and the gate shut."""
    attention, x = _first_layer(model, resolution)
    attention.score.gate_logit.fill_(_SATURATED)
    heads, width = len(attention.score.gate_logit), x.shape[-1]
    side, head_width = math.isqrt(heads), width // heads
    kernel = x.new_zeros(width, width, side, side)
    for head in range(heads):
        channels = slice(head * head_width, (head + 1) * head_width)
        kernel[:, channels, head % side, head // side] = attention.proj.weight[:, channels]
    image, attended = (t.mT.unflatten(-1, model.grid) for t in (x, attention(x)))
    expected = functional.conv2d(image, kernel, attention.proj.bias)
    start, (rows, cols) = side // 2, expected.shape[-2:]
    difference = attended[..., start : start + rows, start : start + cols] - expected
    return float(difference.abs().max() / expected.abs().max())


@torch.no_grad()
def starts_as_identity(model: Any, resolution: Size, projection: str) -> float:
    """Measure how far the "query", "key" or "value" projection is from returning its input."""
    attention, x = _first_layer(model, resolution)
    out = attention.project(x)[("query", "key", "value").index(projection)]
    return float((out.transpose(1, 2).flatten(2) - x).abs().max())


@torch.no_grad()
def gate_blends_content_and_position(model: Any, resolution: Size) -> float:
    """Return the worst error in the initial blend, in its two limits, and in the rows' sums."""
    attention, x = _first_layer(model, resolution)
    position = _gaussian(model.grid, _centre_heads(attention, 1.0), 1.0)
    q, k, _ = attention.project(x)
    content = (q @ k.mT / math.sqrt(q.shape[-1])).softmax(-1)[0]
    errors = []
    for logit, share in ((None, 1 / (1 + math.exp(-1))), (-_SATURATED, 0), (_SATURATED, 1)):
        weights = _weights(attention, x, logit)
        errors += [weights - (1 - share) * content - share * position, weights.sum(-1) - 1]
    return max(float(error.abs().max()) for error in errors)


def sharp_position_drowns_content_unless_gated(model: Any, resolution: Size) -> float:
    """Return the gradient that reaches queries and keys with one softmax, over that with the gate."""
    attention, x = _first_layer(model, resolution)
    direction, gradients = torch.randn_like(x), []
    for score in (attention.score, Softmax(bias=attention.score.position)):
        attention.score = score
        (gradient,) = torch.autograd.grad(attention(x), attention.qkv.weight, direction)
        gradients.append(float(gradient[: 2 * x.shape[-1]].norm()))
    return gradients[1] / gradients[0]


class _LearnedPairs(Bias):
    def __init__(self, tokens: int, heads: int, features: int = 3) -> None:
        super().__init__()
        self.pairs = nn.Parameter(torch.randn(tokens, tokens, features))
        self.weight = nn.Parameter(torch.randn(heads, features))

    def forward(self, b: Tensor, h: Tensor, q: Tensor, k: Tensor) -> Tensor:
        return (self.pairs[q, k] * self.weight[h]).sum(-1)


def with_learned_pairs(resolution: Size) -> nn.Module:
    """Build ConViT-Ti with what GPSA replaces: a learned embedding for each pair of patches."""
    model: Any = vitbench_models.create("convit_tiny", resolution)
    for block in model.blocks[: model.local_depth]:
        block.attn.score = Softmax(bias=_LearnedPairs(math.prod(model.grid), heads=4))
    return model
