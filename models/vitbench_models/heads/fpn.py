"""Semantic FPN (Kirillov et al., arXiv 1901.02446), with batch norm as backbone papers use it."""

from collections.abc import Sequence

from torch import Tensor, nn

from vitbench_models.heads.parts import ConvNormRelu, resized, top_down


def _to_the_finest(level: int, inputs: int, width: int) -> nn.Sequential:
    """A convolution before each doubling. The finest level has one convolution and no doubling."""
    steps = nn.Sequential()
    for step in range(max(level, 1)):
        steps.append(ConvNormRelu(width if step else inputs, width, 3))
        if level:
            steps.append(nn.Upsample(scale_factor=2, mode="bilinear"))
    return steps


class SemanticFPN(nn.Module):
    """`channels` is the pyramid's width. The branches that lead from it have half as many."""

    def __init__(self, widths: Sequence[int], classes: int, channels: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(nn.Conv2d(width, channels, 1) for width in widths)
        self.smoothers = nn.ModuleList(nn.Conv2d(channels, channels, 3, padding=1) for _ in widths)
        self.branches = nn.ModuleList(
            _to_the_finest(level, channels, channels // 2) for level in range(len(widths))
        )
        self.dropout = nn.Dropout2d(0.1)
        self.classifier = nn.Conv2d(channels // 2, classes, 1)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        levels = top_down([conv(x) for conv, x in zip(self.laterals, maps, strict=True)], "nearest")
        paths = zip(self.smoothers, self.branches, levels, strict=True)
        total, *coarser = (branch(smooth(x)) for smooth, branch, x in paths)
        for x in coarser:
            total = total + resized(x, like=total)
        return self.classifier(self.dropout(total))
