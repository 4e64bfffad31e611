"""Models as people really write them, each awkward for a counter in one way."""

import random

import numpy as np
import torch
from torch import nn
from torch.ao import quantization
from torch.nn import functional


def small():
    """At 32 px: 49,312 MACs and 954 parameters."""
    pooled = (nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(nn.Conv2d(3, 16, 4, 4), nn.ReLU(), *pooled, nn.Linear(16, 10)).eval()


def wide():
    """At 32 px: 3,155,968 MACs and 3,157,002 parameters."""
    return nn.Sequential(nn.Flatten(), nn.Linear(3072, 1024), nn.ReLU(), nn.Linear(1024, 10)).eval()


def scripted():
    return torch.jit.script(small())


def frozen():
    return torch.jit.freeze(torch.jit.script(wide()))


def optimised():
    return torch.jit.optimize_for_inference(torch.jit.script(small()))


def dynamic_int8():
    return quantization.quantize_dynamic(wide(), {nn.Linear})


def quantisation_aware():
    model = nn.Sequential(quantization.QuantStub(), *small(), quantization.DeQuantStub()).train()
    model.qconfig = quantization.get_default_qat_qconfig("x86")
    return quantization.prepare_qat(model)


def exported():
    return torch.export.export(small(), (torch.randn(1, 3, 32, 32),)).module()


def compiled():
    return torch.compile(small(), backend="eager")


def lazy():
    return nn.Sequential(nn.Flatten(), nn.LazyLinear(1024), nn.ReLU(), nn.LazyLinear(10))


def grey_at_32():
    model = nn.Conv2d(1, 8, 4, 4)
    model.vitbench_input_shape = (1, 32, 32)
    return model


def deep(depth=1, width=3):
    return nn.Sequential(
        nn.Conv2d(3, width, 1), *(nn.Conv2d(width, width, 1) for _ in range(depth))
    )


def odd_kind():
    model = small()
    model[4].cost_kind = "attention"
    return model


def hungry():
    body = (nn.Conv2d(3, 64, 3, padding=1), nn.ReLU(), nn.Conv2d(64, 64, 3, padding=1), nn.ReLU())
    return nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


class Fusion(nn.Module):
    def __init__(self):
        super().__init__()
        self.colour, self.depth = nn.Conv2d(3, 8, 4, 4), nn.Conv2d(1, 8, 4, 4)
        self.words, self.text = nn.Embedding(5, 4), nn.Linear(4, 8)

    def forward(self, colour, depth, *, ids=None):
        seen = self.colour(colour) + self.depth(depth)
        return seen if ids is None else (seen, self.text(self.words(ids)))


class Video(nn.Sequential):
    """Only its head is trained."""

    def __init__(self):
        trunk = nn.Conv3d(3, 4, 3, padding=1).requires_grad_(False)
        super().__init__(trunk, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(4, 10))


class Deformable(nn.Module):
    def __init__(self):
        from torchvision.ops import DeformConv2d

        super().__init__()
        self.stem, self.moves = nn.Conv2d(3, 8, 4, 4), nn.Conv2d(8, 27, 3, padding=1)
        self.conv = DeformConv2d(8, 16, 3, padding=1, groups=2)

    def forward(self, x):
        offsets, mask = self.moves(x := self.stem(x)).split([18, 9], dim=1)
        return self.conv(x, offsets, mask.sigmoid())


class Experts(nn.Module):
    """Each token goes to two of four."""

    def __init__(self):
        super().__init__()
        self.stem, self.router = nn.Conv2d(3, 16, 4, 4), nn.Linear(16, 4, bias=False)
        self.experts = nn.Parameter(torch.randn(4, 16, 32))

    def forward(self, x):
        tokens = self.stem(x).movedim(1, -1).flatten(0, 2)
        experts, order = self.router(tokens).topk(2).indices.flatten().sort()
        ends = torch.searchsorted(experts, torch.arange(4, device=x.device), right=True).int()
        return functional.grouped_mm(tokens[order // 2], self.experts, offs=ends)


class Pruning(nn.Module):
    """30 MACs for each pixel whose first channel is above zero."""

    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(3, 10)

    def forward(self, x):
        pixels = x.movedim(1, -1).flatten(0, 2)
        return self.fc(pixels[pixels[:, 0] > 0]).sum(0)


class EarlyExit(nn.Module):
    def __init__(self, threshold):
        super().__init__()
        self.threshold, self.first, self.rest = threshold, nn.Conv2d(3, 3, 1), nn.Conv2d(3, 3, 3)

    def forward(self, x):
        x = self.first(x)
        return x if x.mean() > self.threshold else self.rest(x)


class ChecksItsInput(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 256, 1)

    def forward(self, x):
        assert x.isfinite().all()
        return super().forward(x)


class ByDevice(nn.Module):
    def __init__(self, hidden=False):
        super().__init__()
        self.hidden, self.thin, self.thick = (
            hidden,
            nn.Conv2d(3, 8, 1),
            nn.Conv2d(3, 8, 7, padding=3),
        )

    def forward(self, x):
        on_host = not x.is_meta if self.hidden else x.device.type == "cpu"
        return self.thick(x) if on_host else self.thin(x)


class ScalesInPlace(nn.Conv2d):
    seen = []

    def __init__(self):
        super().__init__(3, 2, 1)

    def forward(self, x):
        if not x.is_meta:
            self.seen.append(float(x.abs().sum()))
        x /= 255
        return super().forward(x)


class Drawn(nn.Sequential):
    def __init__(self):
        width = (
            random.randint(1, 999)
            + np.random.randint(999)
            + int(torch.randint(999, (), device="cpu"))
        )
        super().__init__(nn.Conv2d(3, width, 1))


class Stubborn(nn.Conv2d):
    """Undoes autocast and channels-last."""

    def __init__(self):
        super().__init__(3, 4, 3)

    def forward(self, x):
        with torch.autocast("cpu", enabled=False):
            return functional.conv2d(x.contiguous(), self.weight.contiguous())


class Hybrid(nn.Module):
    """Our attention layer, and torch's."""

    def __init__(self):
        from vitbench_models.attention import Attention

        super().__init__()
        self.ours, self.theirs = Attention(8, 2), nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x):
        x = self.ours(x.reshape(len(x), -1, 8))
        return self.theirs(x, x + 1, x + 2, need_weights=False)[0]


def tied():
    model = nn.Sequential(
        nn.Conv2d(3, 32, 4, 4), nn.Sequential(*(nn.Conv2d(32, 32, 1, bias=False) for _ in range(4)))
    )
    for block in model[1]:
        block.weight = model[1][0].weight
    return model


class SetsTorch(nn.Conv2d):
    """Changes torch's global settings as it is built, or as it runs."""

    def __init__(self, when):
        super().__init__(3, 4, 1)
        self.when = when
        if when == "built":
            self.meddle()

    def meddle(self):
        torch.set_float32_matmul_precision("medium")
        torch.set_num_threads(3)

    def forward(self, x):
        if self.when == "run" and not x.is_meta:
            self.meddle()
        return super().forward(x)
