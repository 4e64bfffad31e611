"""Built-in models, each broken in one way that a claim should notice."""

import torch

import vitbench_models
from vitbench_models.attention import Gated, Windows


def swin_whose_mask_leaks(resolution):
    model = vitbench_models.create("swin_tiny", resolution, depths=[2], heads=[3])
    for module in model.modules():
        if isinstance(module, Windows):
            module.seams = lambda shape: None
    return model


def t2t_with_the_wrong_stride(resolution, splits):
    (kernel, stride, padding), *rest = splits
    wrong = [(kernel, stride + 1, padding), *rest]
    return vitbench_models.create("t2t_vit_7", resolution, depth=1, splits=wrong)


class _Reversed(Gated):
    @property
    def gate(self):
        return torch.sigmoid(-self.gate_logit)


def convit_with_the_gate_reversed(resolution):
    model = vitbench_models.create("convit_tiny", resolution, depth=3)
    model.blocks[0].attn.score.__class__ = _Reversed
    return model
