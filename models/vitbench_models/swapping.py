"""Puts another attention into the blocks of any family that has one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from torch import Tensor, nn

from vitbench_models.attention import Attention, Global
from vitbench_models.specs import Size, UnsupportedError

Model = TypeVar("Model", bound=nn.Module)


@dataclass(frozen=True)
class Site:
    """A place for an attention. Its tokens are `prefix` class tokens, and then the grid's, row by row."""

    width: int
    heads: int
    grid: Size
    prefix: int
    #: Its number among the model's attentions, from 0.
    index: int


class OnTokens(nn.Module):
    """Gives a block the same tokens in every family, though Swin and MaxViT hold theirs as a map."""

    def __init__(self, block: nn.Module, site: Site) -> None:
        super().__init__()
        self.block, self.site = block, site

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 4 and tuple(x.shape[1:3]) != self.site.grid:
            raise UnsupportedError(
                f"This attention was made for a grid of {self.site.grid}, not {tuple(x.shape[1:3])}. "
                "Create the model at the resolution that it will run at."
            )
        tokens_bnc = x.flatten(1, -2)
        mixed_bnc = self.block(tokens_bnc)
        if (shape := getattr(mixed_bnc, "shape", None)) != tokens_bnc.shape:
            raise ValueError(
                f"{type(self.block).__name__} must return one tensor of the shape that it is given, "
                f"{tuple(tokens_bnc.shape)}, not {tuple(shape) if shape else type(mixed_bnc).__name__}."
            )
        return mixed_bnc.reshape(x.shape)


def _fitted(new: nn.Module, is_a_map: bool, site: Site) -> nn.Module:
    if not isinstance(new, Attention) or isinstance(new.layout, Global):
        return OnTokens(new, site)
    if not is_a_map:
        raise UnsupportedError(
            "Windows and grids need a map of tokens, which only Swin and MaxViT keep."
        )
    return new


def swap_attention(model: Model, make: Callable[[Site], nn.Module | None]) -> Model:
    family: Any = model
    if not hasattr(family, "attention_blocks"):
        raise UnsupportedError(
            f"{type(model).__name__} has no attention to swap. ViT, DeiT, Swin, T2T-ViT, ConViT and "
            "MaxViT from vitbench_models.create do."
        )
    swaps, keeps_maps = [], hasattr(family, "stages")
    for index, (block, grid, prefix) in enumerate(family.attention_blocks()):
        old = block.attn
        if isinstance(old, OnTokens):
            site = old.site
        else:
            site = Site(old.proj.out_features, old.qkv_heads[0], grid, prefix, index)
        if (new := make(site)) is None:
            continue
        if not isinstance(new, nn.Module):
            raise TypeError(
                f"For each site, give an nn.Module or None, not a {type(new).__name__}."
            )
        like = block.norm1.weight
        swaps.append(
            (
                block,
                _fitted(new, keeps_maps, site).to(like.device, like.dtype).train(block.training),
            )
        )
    for block, new in swaps:
        block.attn = new
    return model
