"""Eight vision architectures on one attention layer. Importing this package needs no torch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from os import PathLike
from typing import TYPE_CHECKING

from vitbench_models.registry import create, names
from vitbench_models.specs import UnsupportedError

if TYPE_CHECKING:
    from torch import Tensor, nn

    from vitbench_models.swapping import Model, Site

__all__ = ["UnsupportedError", "create", "load_weights", "names", "swap_attention"]


def load_weights(model: nn.Module, source: Mapping[str, Tensor] | str | PathLike[str]) -> None:
    """Load a state_dict, a safetensors file or a torch file into one of our models.

    The keys may be timm's, the T2T-ViT authors', transformers' ViT's or ours. Position and bias
    tables are resized to the model's resolution. If any key does not fit, a ValueError names it
    and the model is left as it was.
    """
    from vitbench_models import checkpoints

    checkpoints.load(model, source)


def swap_attention(model: Model, make: Callable[[Site], nn.Module | None]) -> Model:
    """Replace each block's attention with `make(site)`, and return the model, which is changed.

    A site has `width`, `heads`, `grid` (rows, cols), `prefix` (the class tokens, which come first)
    and `index`. The new module takes and returns (batch, prefix + rows * cols, width), projections
    included. Where `make` returns None, the attention stays.
    """
    from vitbench_models import swapping

    return swapping.swap_attention(model, make)
