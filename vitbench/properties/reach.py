"""Which inputs an output depends on, found by gradients."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

Size = tuple[int, int]


def input_of(module: nn.Module, model: nn.Module, resolution: Size) -> Tensor:
    """Return what `module` is given when `model` runs on a random image, in float64."""
    seen: list[Tensor] = []
    with module.register_forward_pre_hook(lambda _, args: seen.append(args[0])), torch.no_grad():
        model.double()(torch.randn(1, 3, *resolution, dtype=torch.float64))
    return seen[0]


def influence(function: Callable[[Tensor], Tensor], x: Tensor, *where: int | slice) -> Tensor:
    """Return how strongly each input element moves the outputs at `where`, for one sample."""
    x = x.detach().requires_grad_()
    chosen = function(x)[0][where]
    return torch.autograd.grad(chosen, x, torch.randn_like(chosen))[0][0].abs()


def depthwise_keeps_channels(model: nn.Module, resolution: Size) -> float:
    """Return the share of one channel's gradient that comes from other channels."""
    step = model.get_submodule("blocks.0.depthwise")
    by_channel = influence(step, input_of(step, model, resolution), 0).sum((1, 2))
    return float(by_channel[1:].sum() / by_channel.sum())


def pointwise_keeps_positions(model: nn.Module, resolution: Size) -> float:
    """Return the share of one position's gradient that comes from other positions."""
    step = model.get_submodule("blocks.0.pointwise")
    by_position = (
        influence(step, input_of(step, model, resolution), slice(None), 0, 0).sum(0).flatten()
    )
    return float(by_position[1:].sum() / by_position.sum())


def block_and_grid_reach_everything(model: nn.Module, resolution: Size, stage: int) -> float:
    """Return the share of MaxViT's map that a corner token cannot see after both attentions."""
    both = nn.Sequential(
        *(model.get_submodule(f"stages.{stage}.0.attn_{n}") for n in ("block", "grid"))
    )
    reached = influence(both, input_of(both[0], model, resolution), 0, 0).sum(-1) > 0
    return float((~reached).double().mean())
