"""A backbone and a head, from images to a score for each class at each pixel."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vitbench_models.heads.backbone import Backbone, stripped
from vitbench_models.heads.fpn import SemanticFPN
from vitbench_models.heads.parts import ConvNormRelu, resized
from vitbench_models.heads.pyramid import Pyramid
from vitbench_models.heads.upernet import UPerNet
from vitbench_models.specs import HEADS, pair

_DECODERS = {"upernet": UPerNet, "fpn": SemanticFPN}


def _auxiliary(width: int, classes: int) -> nn.Module:
    hidden = ConvNormRelu(width, 256, 3)
    parts = OrderedDict(
        hidden=hidden, dropout=nn.Dropout2d(0.1), classifier=nn.Conv2d(256, classes, 1)
    )
    return nn.Sequential(parts)


class Segmenter(nn.Module):
    """An auxiliary head reads the last map but one. It runs in training only, and adds an output."""

    def __init__(
        self, backbone: Backbone, pyramid: nn.Module, head: nn.Module, auxiliary: nn.Module | None
    ) -> None:
        super().__init__()
        self.backbone, self.pyramid, self.head, self.auxiliary = backbone, pyramid, head, auxiliary

    def forward(self, images: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        maps = self.pyramid(self.backbone(images))
        logits = resized(self.head(maps), like=images)
        if self.training and self.auxiliary is not None:
            return logits, resized(self.auxiliary(maps[-2]), like=images)
        return logits


def attach(
    network: nn.Module,
    head: str = "upernet",
    resolution: int | Sequence[int] = 224,
    *,
    classes: int = 150,
    channels: int | None = None,
    auxiliary: bool | None = None,
    in_channels: int = 3,
) -> Segmenter:
    """Put the head "upernet" or "fpn" on a network that has `feature_maps(images)`.

    The network is run once at `resolution`, and loses its classifier. By default `channels` and
    `auxiliary` are as the head is usually published.
    """
    if head not in HEADS:
        raise ValueError(f"There is no head {head!r}. Use {' or '.join(HEADS)}.")
    like = next(network.parameters(), torch.empty(0))
    images = torch.zeros(1, in_channels, *pair(resolution), dtype=like.dtype, device=like.device)
    maps = stripped(network, images)
    widths, one_scale = [x.shape[1] for x in maps], maps[0].shape[2:] == maps[-1].shape[2:]
    pyramid = Pyramid(widths, images.shape[2] / maps[0].shape[2]) if one_scale else nn.Identity()
    decoder = _DECODERS[head](widths, classes, channels or HEADS[head].channels)
    wanted = HEADS[head].auxiliary if auxiliary is None else auxiliary
    extra = _auxiliary(widths[-2], classes) if wanted else None
    segmenter = Segmenter(Backbone(network, widths), pyramid, decoder, extra)
    for part in filter(None, (segmenter.backbone.norms, pyramid, decoder, extra)):
        part.to(like.device, like.dtype)
    return segmenter
