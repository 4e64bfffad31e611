"""A classifier becomes a backbone: it gives its feature maps, and loses the parts that they do not use."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from vitbench_models.specs import UnsupportedError


class ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class Backbone(nn.Module):
    """A network that sets `maps_need_norms` has a layer norm put on each map, as Swin's paper does."""

    def __init__(self, network: nn.Module, widths: Sequence[int]) -> None:
        super().__init__()
        self.network: Any = network
        norm = ChannelNorm if getattr(network, "maps_need_norms", False) else nn.Identity
        self.norms = nn.ModuleList(map(norm, widths))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.network.feature_maps(images)
        return [norm(x) for norm, x in zip(self.norms, maps, strict=True)]


class _Reads(TorchFunctionMode):
    """Notes each tensor that is handed to torch."""

    def __init__(self) -> None:
        super().__init__()
        self.ids: set[int] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for value in (*args, *(kwargs or {}).values()):
            self.ids.update(map(id, value if isinstance(value, list | tuple) else [value]))
        return func(*args, **kwargs or {})


def _checked(maps: Any, network: nn.Module) -> list[Tensor]:
    listed = list(maps) if isinstance(maps, list | tuple) else [maps]
    shapes = [tuple(x.shape) if isinstance(x, Tensor) else type(x).__name__ for x in listed]
    if len(listed) < 2 or not all(isinstance(x, Tensor) and x.ndim == 4 for x in listed):
        raise UnsupportedError(
            f"{type(network).__name__}'s feature maps are {shapes}. A head needs two or more, "
            "each (batch, channels, rows, cols)."
        )
    rows = [x.shape[2] for x in listed]
    if rows != sorted(rows, reverse=True):
        raise UnsupportedError(
            f"{type(network).__name__}'s feature maps are {shapes}. A head needs them from the "
            "finest to the coarsest, each (batch, channels, rows, cols)."
        )
    return listed


def stripped(network: Any, images: Tensor) -> list[Tensor]:
    """Its maps of `images`. Each part of it that they do not need, such as its classifier, is removed."""
    if not hasattr(network, "feature_maps"):
        raise UnsupportedError(
            f"{type(network).__name__} gives no feature maps. Add a method feature_maps(images) that "
            "returns a list of (batch, channels, rows, cols) tensors, from the finest to the coarsest."
        )
    modes = {module: module.training for module in network.modules()}
    with torch.no_grad(), _Reads() as reads:
        maps = _checked(network.eval().feature_maps(images), network)
    for module, training in modes.items():
        module.training = training
    for name, part in network.named_children():
        weights = set(map(id, part.parameters()))
        is_opaque = any(isinstance(module, torch.jit.ScriptModule) for module in part.modules())
        if weights and weights.isdisjoint(reads.ids) and not is_opaque:
            setattr(network, name, nn.Identity())
    return maps
