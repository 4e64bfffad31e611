"""MaxViT (Tu et al., arXiv 2204.01697), with the padding and GELU of its TensorFlow original."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from vitbench_models.attention import Attention, Grid, RelativeBias2D, Softmax, Windows
from vitbench_models.kernels import dropped, gelu, patchwise
from vitbench_models.layers import Block, DropPath, Mlp, drop_path_rates, init_linear_layers
from vitbench_models.registry import Size, pair

_HEAD_WIDTH = 32


class ConvNormGelu(nn.Module):
    """At stride 2, "same" padding is one row below and one column to the right."""

    #: Inference folds the norm into the convolution and pads without a copy. That computes one
    #: spare row and column at stride 2, so counting the architecture's own cost turns it off.
    shortcuts = True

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
        self.halves = stride == 2
        padding = 0 if self.halves else kernel // 2
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=bias)
        self.norm = nn.BatchNorm2d(outputs, eps=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        conv, norm = self.conv, self.norm
        if norm.training or torch.is_grad_enabled() or not self.shortcuts:
            return gelu(norm(conv(functional.pad(x, (0, 1, 0, 1)) if self.halves else x)), "tanh")
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        centre = norm.running_mean if conv.bias is None else norm.running_mean - conv.bias
        weight, bias = conv.weight * scale.view(-1, 1, 1, 1), norm.bias - centre * scale
        if not self.halves:
            return gelu(functional.conv2d(x, weight, bias, 1, conv.padding, 1, conv.groups), "tanh")
        x = functional.conv2d(x, weight, bias, 2, 2, 1, conv.groups)
        return gelu(x, "tanh")[..., 1:, 1:]


class SqueezeExcite(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(width, hidden, 1)
        self.fc2 = nn.Conv2d(hidden, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        # After stride 2 this is a cropped view, over which a mean takes nine times as long.
        x = x.contiguous(memory_format=torch.channels_last)
        squeezed = functional.silu(patchwise(self.fc1, x.mean((2, 3), keepdim=True)))
        return x * patchwise(self.fc2, squeezed).sigmoid()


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
        branch = patchwise(self.project, self.se(self.depthwise(self.expand(self.pre_norm(x)))))
        return self.shortcut(self.pool(x)) + dropped(self.drop_path, branch)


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
    ) -> None:
        super().__init__()
        size = pair(partition or [side // 2 ** (len(depths) + 1) for side in resolution])
        rates = drop_path_rates(drop_path, sum(depths))

        def attention_block(width: int, layout: Windows | Grid, rate: float) -> Block:
            heads = width // _HEAD_WIDTH
            score = Softmax(bias=RelativeBias2D(size, heads), dropout=attention_dropout)
            attention = Attention(width, heads, score, layout=layout, dropout=dropout)
            return Block(width, attention, Mlp(width, 4 * width, dropout, "tanh"), rate, eps=1e-5)

        self.stem = nn.Sequential(
            ConvNormGelu(3, stem_width, 3, 2, bias=True),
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
        self.head = nn.Linear(inputs, num_classes)
        init_linear_layers(self)

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        """Each stage's output as (batch, channels, rows, cols), at strides 4, 8, 16 and 32."""
        x = self.stem(images.contiguous(memory_format=torch.channels_last))
        return [x := stage(x) for stage in self.stages]

    def forward(self, images: Tensor) -> Tensor:
        pooled = self.feature_maps(images)[-1].mean((2, 3))
        return self.head(self.pre_logits(self.norm(pooled)).tanh())
