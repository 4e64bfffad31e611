"""MLP-Mixer (Tolstikhin et al., arXiv 2105.01601)."""

from torch import Tensor, nn

from vitbench_models.layers import (
    DropPath,
    Mlp,
    PatchEmbed,
    as_map,
    at_quarters,
    drop_path_rates,
    init_linear_layers,
    outputs_of,
)
from vitbench_models.specs import Size


class MixerBlock(nn.Module):
    def __init__(self, width: int, mlp_tokens: Mlp, mlp_channels: Mlp, drop_path: float) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, 1e-6)
        self.mlp_tokens = mlp_tokens
        self.norm2 = nn.LayerNorm(width, 1e-6)
        self.mlp_channels = mlp_channels
        self.drop_path = DropPath(drop_path)

    def forward(self, x_bnc: Tensor) -> Tensor:
        x_bnc = x_bnc + self.drop_path(self.mlp_tokens(self.norm1(x_bnc).mT).mT)
        return x_bnc + self.drop_path(self.mlp_channels(self.norm2(x_bnc)))


class Mixer(nn.Module):
    """`token_width` is half the width unless given, at any resolution, so cost stays linear."""

    foreign_keys = {r"^stem\.": "patch_embed."}

    def __init__(
        self,
        resolution: Size,
        width: int,
        depth: int,
        patch: int,
        token_width: int | None = None,
        mlp_ratio: float = 4,
        num_classes: int = 1000,
        dropout: float = 0.0,
        drop_path: float = 0.0,
        in_channels: int = 3,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.patch_embed = PatchEmbed(resolution, patch, in_channels, width)
        self.blocks = nn.Sequential()
        for rate in drop_path_rates(drop_path, depth):
            mlp_tokens = Mlp(self.patch_embed.tokens, token_width or width // 2, dropout)
            mlp_channels = Mlp(width, int(mlp_ratio * width), dropout)
            self.blocks.append(MixerBlock(width, mlp_tokens, mlp_channels, rate))
        self.norm = nn.LayerNorm(width, 1e-6)
        self.head = nn.Linear(width, num_classes)
        init_linear_layers(self)

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        """Four blocks' outputs as (batch, channels, rows, cols), all at one scale."""
        outputs = outputs_of(self.blocks, self.patch_embed(images))
        return [as_map(x, self.patch_embed.grid) for x in at_quarters(outputs, self.blocks)]

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.norm(self.blocks(self.patch_embed(images))).mean(1))
