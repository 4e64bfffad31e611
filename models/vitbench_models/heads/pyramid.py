"""Maps of one scale become a pyramid, as in BEiT (arXiv 2106.08254) and XCiT (arXiv 2106.09681)."""

import math
from collections.abc import Sequence

from torch import Tensor, nn


def _rescaling(width: int, doublings: int) -> nn.Module:
    if doublings < 0:
        return nn.MaxPool2d(2**-doublings, ceil_mode=True)
    steps = nn.Sequential()
    for step in range(doublings):
        if step:
            steps.extend([nn.BatchNorm2d(width), nn.GELU()])
        steps.append(nn.ConvTranspose2d(width, width, 2, stride=2))
    return steps


class Pyramid(nn.Module):
    """From maps at one `stride`, those nearest to strides 4, 8, 16 and 32."""

    def __init__(self, widths: Sequence[int], stride: float) -> None:
        super().__init__()
        finest = round(math.log2(stride / 4))
        self.levels = nn.ModuleList(
            _rescaling(width, finest - level) for level, width in enumerate(widths)
        )

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [rescale(x) for rescale, x in zip(self.levels, maps, strict=True)]
