"""Swin Transformer (Liu et al., arXiv 2103.14030). Maps are (batch, rows, cols, channels)."""

import re
from collections.abc import Iterator, Sequence

from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from vitbench_models.attention import Attention, RelativeBias2D, Softmax, Windows
from vitbench_models.layers import Block, Mlp, drop_path_rates, init_linear_layers
from vitbench_models.specs import Size, pair


class PatchPartition(nn.Module):
    def __init__(self, in_channels: int, width: int) -> None:
        super().__init__()
        self.proj = nn.Conv2d(in_channels, width, 4, stride=4)
        self.norm = nn.LayerNorm(width)

    def forward(self, images: Tensor) -> Tensor:
        return self.norm(rearrange(self.proj(images), "b c y x -> b y x c"))


class PatchMerging(nn.Module):
    """Each 2x2 cell of width C becomes one token of width 2C."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4 * width)
        self.reduction = nn.Linear(4 * width, 2 * width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        _, rows, cols, _ = x.shape
        if rows % 2 or cols % 2:
            x = functional.pad(x, (0, 0, 0, cols % 2, 0, rows % 2))
        cells = rearrange(x, "b (y i) (x j) c -> b y x (j i c)", i=2, j=2)
        return self.reduction(self.norm(cells))


class Stage(nn.Module):
    def __init__(self, downsample: nn.Module, blocks: Sequence[Block], grid: Size) -> None:
        super().__init__()
        self.grid = grid
        self.downsample = downsample
        self.blocks = nn.Sequential(*blocks)

    def forward(self, x: Tensor) -> Tensor:
        return self.blocks(self.downsample(x))


class Swin(nn.Module):
    """Windows and shifts are chosen for `resolution`; other sizes then run with the same ones."""

    maps_need_norms = True
    foreign_keys = {
        r"^layers\.": "stages.",
        r"^head\.fc": "head",
        r"relative_position_bias_table": "score.bias.table",
    }

    def __init__(
        self,
        resolution: Size,
        width: int,
        depths: Sequence[int],
        heads: Sequence[int],
        window: int,
        shift: int | None = None,
        mlp_ratio: float = 4,
        num_classes: int = 1000,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        drop_path: float = 0.0,
        in_channels: int = 3,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        shift = window // 2 if shift is None else shift
        rates = drop_path_rates(drop_path, sum(depths))
        sides = [side // 4 for side in resolution]
        self.patch_embed = PatchPartition(in_channels, width)
        self.dropout = nn.Dropout(dropout)
        self.stages = nn.ModuleList()
        for stage, (depth, stage_heads) in enumerate(zip(depths, heads, strict=True)):
            downsample = PatchMerging(width) if stage else nn.Identity()
            if stage:
                width, sides = 2 * width, [(side + 1) // 2 for side in sides]
            # An axis that fits in one window is neither padded nor shifted.
            size = pair([min(side, window) for side in sides])
            shifts = pair([shift if side > window else 0 for side in sides])
            blocks = []
            for index in range(depth):
                score = Softmax(bias=RelativeBias2D(size, stage_heads), dropout=attention_dropout)
                layout = Windows(size, shifts if index % 2 else 0)
                attention = Attention(width, stage_heads, score, layout=layout, dropout=dropout)
                mlp = Mlp(width, int(mlp_ratio * width), dropout)
                blocks.append(Block(width, attention, mlp, next(rates), eps=1e-5))
            self.stages.append(Stage(downsample, blocks, pair(sides)))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, num_classes)
        init_linear_layers(self)

    @staticmethod
    def from_authors(state: dict[str, Tensor]) -> dict[str, Tensor]:
        """In the authors' code, merging ends a stage and does not start the next."""
        if "layers.0.downsample.reduction.weight" not in state:
            return state
        merging = re.compile(r"(?<=^layers\.)\d+(?=\.downsample)")
        return {merging.sub(lambda n: str(int(n[0]) + 1), key): state[key] for key in state}

    def attention_blocks(self) -> Iterator[tuple[nn.Module, Size, int]]:
        """Each block that attends, with its grid and the number of tokens in front of the grid's."""
        stages = (part for part in self.stages if isinstance(part, Stage))
        return ((block, stage.grid, 0) for stage in stages for block in stage.blocks)

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        """Each stage's output as (batch, channels, rows, cols), at strides 4, 8, 16 and 32."""
        x = self.dropout(self.patch_embed(images))
        return [rearrange(x := stage(x), "b y x c -> b c y x") for stage in self.stages]

    def forward(self, images: Tensor) -> Tensor:
        x = self.dropout(self.patch_embed(images))
        for stage in self.stages:
            x = stage(x)
        return self.head(self.norm(x).mean((1, 2)))
