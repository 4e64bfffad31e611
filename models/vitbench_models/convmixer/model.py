"""ConvMixer (Trockman and Kolter, arXiv 2201.09792)."""

from torch import Tensor, nn

from vitbench_models.layers import DropPath, at_quarters, drop_path_rates, outputs_of
from vitbench_models.specs import Size

_ACTIVATIONS = {"gelu": nn.GELU, "relu": nn.ReLU}


class Unit(nn.Module):
    """Convolution, activation, batch norm. The norm comes last, so it cannot be folded."""

    def __init__(self, conv: nn.Conv2d, activation: str) -> None:
        super().__init__()
        if activation not in _ACTIVATIONS:
            raise ValueError(f"activation is {activation!r}; use 'gelu' or 'relu'.")
        self.conv = conv
        self.act = _ACTIVATIONS[activation]()
        self.norm = nn.BatchNorm2d(conv.out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.act(self.conv(x)))


class ConvMixerBlock(nn.Module):
    def __init__(self, width: int, kernel: int, activation: str, drop_path: float) -> None:
        super().__init__()
        spatial = nn.Conv2d(width, width, kernel, groups=width, padding="same")
        self.depthwise = Unit(spatial, activation)
        self.pointwise = Unit(nn.Conv2d(width, width, 1), activation)
        self.drop_path = DropPath(drop_path)

    def forward(self, x: Tensor) -> Tensor:
        return self.pointwise(x + self.drop_path(self.depthwise(x)))


class ConvMixer(nn.Module):
    """Takes any size, whatever `resolution` is. Pixels past the last whole patch are ignored."""

    foreign_keys = {
        r"^stem\.0": "patch_embed.conv",
        r"^stem\.2": "patch_embed.norm",
        r"\.0\.fn\.0": ".depthwise.conv",
        r"\.0\.fn\.2": ".depthwise.norm",
        r"^(blocks\.\d+)\.1": r"\1.pointwise.conv",
        r"^(blocks\.\d+)\.3": r"\1.pointwise.norm",
    }

    def __init__(
        self,
        resolution: Size,
        width: int,
        depth: int,
        kernel: int,
        patch: int,
        activation: str,
        num_classes: int = 1000,
        dropout: float = 0.0,
        drop_path: float = 0.0,
        in_channels: int = 3,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.patch_embed = Unit(nn.Conv2d(in_channels, width, patch, stride=patch), activation)
        rates = drop_path_rates(drop_path, depth)
        self.blocks = nn.Sequential(*(ConvMixerBlock(width, kernel, activation, r) for r in rates))
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(width, num_classes)

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        """Four blocks' outputs as (batch, channels, rows, cols), all at one scale."""
        return at_quarters(outputs_of(self.blocks, self.patch_embed(images)), self.blocks)

    def forward(self, images: Tensor) -> Tensor:
        x = self.blocks(self.patch_embed(images))
        return self.head(self.dropout(self.pool(x).flatten(1)))
