"""UPerNet (Xiao et al., arXiv 1807.10221), in the form that Swin's paper uses."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vitbench_models.heads.parts import ConvNormRelu, resized, top_down


class PyramidPooling(nn.Module):
    """The map, beside its averages over coarse grids (Zhao et al., arXiv 1612.01105)."""

    def __init__(self, inputs: int, channels: int, grids: Sequence[int] = (1, 2, 3, 6)) -> None:
        super().__init__()
        self.branches = nn.ModuleList(
            nn.Sequential(nn.AdaptiveAvgPool2d(grid), ConvNormRelu(inputs, channels, 1))
            for grid in grids
        )
        self.fuse = ConvNormRelu(inputs + len(grids) * channels, channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        pooled = [resized(branch(x), like=x) for branch in self.branches]
        return self.fuse(torch.cat([x, *pooled], dim=1))


class UPerNet(nn.Module):
    def __init__(self, widths: Sequence[int], classes: int, channels: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(ConvNormRelu(width, channels, 1) for width in widths[:-1])
        self.pooling = PyramidPooling(widths[-1], channels)
        self.smoothers = nn.ModuleList(ConvNormRelu(channels, channels, 3) for _ in widths[:-1])
        self.fuse = ConvNormRelu(len(widths) * channels, channels, 3)
        self.dropout = nn.Dropout2d(0.1)
        self.classifier = nn.Conv2d(channels, classes, 1)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        finer = [lateral(x) for lateral, x in zip(self.laterals, maps[:-1], strict=True)]
        *finer, coarsest = top_down([*finer, self.pooling(maps[-1])], "bilinear")
        levels = [*(smooth(x) for smooth, x in zip(self.smoothers, finer, strict=True)), coarsest]
        stacked = torch.cat([resized(x, like=levels[0]) for x in levels], dim=1)
        return self.classifier(self.dropout(self.fuse(stacked)))
