"""MaxViT (Tu et al., arXiv 2204.01697), with the padding and GELU of its TensorFlow original."""

from collections.abc import Iterator, Sequence

import torch
from einops import rearrange
from torch import Tensor, nn

from vitbench_models.attention import Attention, Grid, RelativeBias2D, Softmax, Windows
from vitbench_models.layers import Block, DropPath, Mlp, drop_path_rates, init_linear_layers
from vitbench_models.specs import Size, pair

_HEAD_WIDTH = 32


class ConvNormGelu(nn.Module):
    """At stride 2, "same" padding is one row below and one column to the right."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        stride: int,
        groups: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        self.pad = nn.ZeroPad2d((0, 1, 0, 1)) if stride == 2 else nn.Identity()
        padding = 0 if stride == 2 else kernel // 2
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=bias)
        self.norm = nn.BatchNorm2d(outputs, eps=1e-3)
        self.act = nn.GELU("tanh")

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.norm(self.conv(self.pad(x))))


class SqueezeExcite(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(width, hidden, 1)
        self.act = nn.SiLU()
        self.fc2 = nn.Conv2d(hidden, width, 1)
        self.gate = nn.Sigmoid()

    def forward(self, x: Tensor) -> Tensor:
        squeezed = self.act(self.fc1(x.mean((2, 3), keepdim=True)))
        return x * self.gate(self.fc2(squeezed))


class MBConv(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, drop_path: float) -> None:
        super().__init__()
        self.pool = nn.AvgPool2d(2) if stride == 2 else nn.Identity()
        self.shortcut = nn.Conv2d(inputs, width, 1) if inputs != width else nn.Identity()
        self.pre_norm = nn.BatchNorm2d(inputs, eps=1e-3)
        self.expand = ConvNormGelu(inputs, 4 * width, 1, 1)
        self.depthwise = ConvNormGelu(4 * width, 4 * width, 3, stride, groups=4 * width)
        self.se = SqueezeExcite(4 * width, width // 4)
        self.project = nn.Conv2d(4 * width, width, 1)
        self.drop_path = DropPath(drop_path)

    def forward(self, x: Tensor) -> Tensor:
        branch = self.project(self.se(self.depthwise(self.expand(self.pre_norm(x)))))
        return self.shortcut(self.pool(x)) + self.drop_path(branch)


class MaxViTBlock(nn.Module):
    """MBConv, then attention within tiles, then attention across them."""

    def __init__(self, conv: MBConv, attn_block: Block, attn_grid: Block) -> None:
        super().__init__()
        self.conv, self.attn_block, self.attn_grid = conv, attn_block, attn_grid

    def forward(self, x: Tensor) -> Tensor:
        x = rearrange(self.conv(x), "b c y x -> b y x c")
        return rearrange(self.attn_grid(self.attn_block(x)), "b y x c -> b c y x")


class MaxViT(nn.Module):
    """`partition` defaults to the last stage's size, as published. Fix it for linear cost."""

    foreign_keys = {
        r"^stem\.conv1": "stem.0.conv",
        r"^stem\.norm1": "stem.0.norm",
        r"^stem\.conv2": "stem.1",
        r"\.blocks\.": ".",
        r"shortcut\.expand": "shortcut",
        r"conv1_1x1": "expand.conv",
        r"conv\.norm1": "conv.expand.norm",
        r"conv2_kxk": "depthwise.conv",
        r"conv\.norm2": "conv.depthwise.norm",
        r"conv3_1x1": "project",
        r"rel_pos\.relative_position_bias_table": "score.bias.table",
        r"^head\.norm": "norm",
        r"^head\.pre_logits\.fc": "pre_logits",
        r"^head\.fc": "head",
    }

    def __init__(
        self,
        resolution: Size,
        stem_width: int,
        widths: Sequence[int],
        depths: Sequence[int],
        partition: int | Sequence[int] | None = None,
        num_classes: int = 1000,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        drop_path: float = 0.0,
        in_channels: int = 3,
    ) -> None:
        super().__init__()
        self.in_channels, self.resolution = in_channels, resolution
        size = pair(partition or [side // 2 ** (len(depths) + 1) for side in resolution])
        rates = drop_path_rates(drop_path, sum(depths))

        def attention_block(width: int, layout: Windows | Grid, rate: float) -> Block:
            heads = width // _HEAD_WIDTH
            score = Softmax(bias=RelativeBias2D(size, heads), dropout=attention_dropout)
            attention = Attention(width, heads, score, layout=layout, dropout=dropout)
            return Block(width, attention, Mlp(width, 4 * width, dropout, "tanh"), rate, eps=1e-5)

        self.stem = nn.Sequential(
            ConvNormGelu(in_channels, stem_width, 3, 2, bias=True),
            nn.Conv2d(stem_width, stem_width, 3, padding=1),
        )
        self.stages = nn.ModuleList()
        inputs = stem_width
        for width, depth in zip(widths, depths, strict=True):
            stage = nn.Sequential()
            for index in range(depth):
                rate = next(rates)
                conv = MBConv(inputs, width, 1 if index else 2, rate)
                tiles = attention_block(width, Windows(size), rate)
                stage.append(MaxViTBlock(conv, tiles, attention_block(width, Grid(size), rate)))
                inputs = width
            self.stages.append(stage)
        self.norm = nn.LayerNorm(inputs)
        self.pre_logits = nn.Linear(inputs, inputs)
        self.act = nn.Tanh()
        self.head = nn.Linear(inputs, num_classes)
        init_linear_layers(self)

    def from_foreign(self, key: str, value: Tensor) -> Tensor:
        """timm reads its bias tables at key minus query."""
        return value.flip(-2, -1) if key.endswith("relative_position_bias_table") else value

    def attention_blocks(self) -> Iterator[tuple[nn.Module, Size, int]]:
        """Each block that attends, with its grid and the number of tokens in front of the grid's."""
        for index, stage in enumerate(self.stages):
            grid = pair([side // 2 ** (index + 2) for side in self.resolution])
            yield from ((part, grid, 0) for part in stage.modules() if isinstance(part, Block))

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        """Each stage's output as (batch, channels, rows, cols), at strides 4, 8, 16 and 32."""
        # Attention wants channels last, so the convolutions use that order too and nothing is copied.
        x = self.stem(images.contiguous(memory_format=torch.channels_last))
        return [x := stage(x) for stage in self.stages]

    def forward(self, images: Tensor) -> Tensor:
        pooled = self.feature_maps(images)[-1].mean((2, 3))
        return self.head(self.act(self.pre_logits(self.norm(pooled))))
