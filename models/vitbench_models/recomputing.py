"""Activation checkpointing, applied from outside: a block keeps its input, and is run again for the rest."""

from functools import partial

from torch import nn
from torch.utils.checkpoint import checkpoint

from vitbench_models.convmixer.model import ConvMixerBlock
from vitbench_models.layers import Block
from vitbench_models.maxvit.model import MaxViTBlock
from vitbench_models.mixer.model import MixerBlock
from vitbench_models.t2t.model import TokenLayer

_BLOCKS = (Block, MixerBlock, ConvMixerBlock, MaxViTBlock, TokenLayer)


def checkpoint_blocks(model: nn.Module) -> int:
    """Make each outermost block of ours in `model` recompute its activations. Gives how many there are."""
    if not isinstance(model, _BLOCKS):
        return sum(map(checkpoint_blocks, model.children()))
    recomputing = partial(checkpoint, type(model).forward, model, use_reentrant=False)
    model.forward = recomputing  # type: ignore[method-assign]
    return 1
