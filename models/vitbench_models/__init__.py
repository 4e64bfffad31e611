"""Eight vision architectures on one attention layer. Importing this package needs no torch."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING

from vitbench_models.registry import create, names
from vitbench_models.specs import UnsupportedError

if TYPE_CHECKING:
    from torch import Tensor, nn

__all__ = ["UnsupportedError", "create", "load_weights", "names"]


def load_weights(model: nn.Module, source: Mapping[str, Tensor] | str | PathLike[str]) -> None:
    """Load a state_dict, a safetensors file or a torch file into one of our models.

    The keys may be timm's, the T2T-ViT authors', transformers' ViT's or ours. Position and bias
    tables are resized to the model's resolution. If any key does not fit, a ValueError names it
    and the model is left as it was.
    """
    from vitbench_models import checkpoints

    checkpoints.load(model, source)
