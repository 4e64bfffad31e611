"""What the heads share. Maps are (batch, channels, rows, cols), from the finest to the coarsest."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional


class ConvNormRelu(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.act = nn.ReLU()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.norm(self.conv(x)))


def resized(x: Tensor, like: Tensor, mode: str = "bilinear") -> Tensor:
    if x.shape[2:] == like.shape[2:]:
        return x
    return functional.interpolate(x, like.shape[2:], mode=mode)


def top_down(maps: Sequence[Tensor], mode: str) -> list[Tensor]:
    """Each map gains the sum of the coarser ones (Lin et al., arXiv 1612.03144)."""
    merged = [maps[-1]]
    for finer in reversed(maps[:-1]):
        merged.insert(0, finer + resized(merged[0], finer, mode))
    return merged
