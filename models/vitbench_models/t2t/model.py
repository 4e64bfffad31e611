"""T2T-ViT (Yuan et al., arXiv 2101.11986)."""

from collections.abc import Iterator, Sequence

from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from vitbench_models import layers
from vitbench_models.attention import Attention, Linear, RandomFeatures, Softmax, sinusoid_table
from vitbench_models.specs import Size, UnsupportedError, pair


class SoftSplit(nn.Module):
    """A (batch, channels, rows, cols) map to a token for each of its overlapping windows."""

    def __init__(self, kernel: int, stride: int, padding: int) -> None:
        super().__init__()
        self.kernel, self.stride, self.padding = kernel, stride, padding

    def grid(self, size: Size) -> Size:
        if min(size) + 2 * self.padding < self.kernel:
            raise UnsupportedError(
                f"A soft split of size {self.kernel} with padding {self.padding} does not fit a "
                f"{size[0]}x{size[1]} map. Use a larger image."
            )
        return pair([(side + 2 * self.padding - self.kernel) // self.stride + 1 for side in size])

    def forward(self, map_bcyx: Tensor) -> Tensor:
        windows = functional.pad(map_bcyx, [self.padding] * 4)
        windows = windows.unfold(2, self.kernel, self.stride).unfold(3, self.kernel, self.stride)
        return rearrange(windows, "b c y x i j -> b (y x) (c i j)")


class ValueSkipAttention(Attention):
    """The input is wider than the output, so the skip connection starts from the values."""

    def output(self, mixed_bhnd: Tensor, v_bhnd: Tensor) -> Tensor:
        return v_bhnd[:, 0] + super().output(mixed_bhnd, v_bhnd)


class TokenLayer(nn.Module):
    def __init__(self, kind: str, in_width: int, width: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(in_width)
        if kind == "performer":
            dropout, score = 0.1, RandomFeatures(width // 2, width)
            self.attn = ValueSkipAttention(
                width, 1, score, Linear(), in_width=in_width, dropout=dropout
            )
        elif kind == "transformer":
            dropout = 0.0
            self.attn = ValueSkipAttention(
                width, 1, Softmax(scale=in_width**-0.5), in_width=in_width, qkv_bias=False
            )
        else:
            raise ValueError(f"tokenizer is {kind!r}; use 'performer' or 'transformer'.")
        self.norm2 = nn.LayerNorm(width)
        self.mlp = layers.Mlp(width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x_bnc: Tensor) -> Tensor:
        x_bnc = self.attn(self.norm1(x_bnc))
        return x_bnc + self.dropout(self.mlp(self.norm2(x_bnc)))


class TokensToToken(nn.Module):
    """Split, attend, split, attend, split, project."""

    def __init__(
        self,
        resolution: Size,
        in_channels: int,
        kind: str,
        token_width: int,
        width: int,
        splits: Sequence[Sequence[int]],
    ) -> None:
        super().__init__()
        self.split1, self.split2, last = (SoftSplit(*split) for split in splits)
        self.attention1 = TokenLayer(kind, in_channels * self.split1.kernel**2, token_width)
        self.attention2 = TokenLayer(kind, token_width * self.split2.kernel**2, token_width)
        # A soft split followed by a linear map is a convolution.
        self.project = nn.Conv2d(token_width, width, last.kernel, last.stride, last.padding)
        nn.init.normal_(self.project.weight, std=0.02)
        self.resolution = resolution
        self.grid1 = self.split1.grid(resolution)
        self.grid2 = self.split2.grid(self.grid1)
        self.grid = last.grid(self.grid2)

    def forward(self, images: Tensor) -> Tensor:
        layers.require_size(images, self.resolution)
        x = self.attention1(self.split1(images))
        x = self.attention2(self.split2(rearrange(x, "b (y x) c -> b c y x", y=self.grid1[0])))
        x = self.project(rearrange(x, "b (y x) c -> b c y x", y=self.grid2[0]))
        return rearrange(x, "b c y x -> b (y x) c")


class T2TViT(nn.Module):
    """`splits` is three (kernel, stride, padding) triples.

    The authors' pretrained weights expect `attention_scale=width ** -0.5`.
    """

    antialiases_positions = False
    foreign_keys = {
        r"(attention\d)\.w$": r"\1.attn.score.projection",
        r"(attention\d)\.(kqv|proj)": r"\1.attn.\2",
        r"mlp\.0": "mlp.fc1",
        r"mlp\.2": "mlp.fc2",
    }

    def __init__(
        self,
        resolution: Size,
        tokenizer: str,
        width: int,
        depth: int,
        heads: int,
        mlp_ratio: float,
        token_width: int = 64,
        splits: Sequence[Sequence[int]] = ((7, 4, 2), (3, 2, 1), (3, 2, 1)),
        attention_scale: float | None = None,
        num_classes: int = 1000,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        drop_path: float = 0.0,
        in_channels: int = 3,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.tokens_to_token = TokensToToken(
            resolution, in_channels, tokenizer, token_width, width, splits
        )
        rows, cols = self.tokens_to_token.grid
        self.cls_token = layers.learned_tokens(1, width)
        table = sinusoid_table(1 + rows * cols, width)[None]
        self.pos_embed = nn.Parameter(table, requires_grad=False)
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.Sequential()
        for rate in layers.drop_path_rates(drop_path, depth):
            score = Softmax(attention_scale, dropout=attention_dropout)
            attention = Attention(width, heads, score, qkv_bias=False, dropout=dropout)
            mlp = layers.Mlp(width, int(mlp_ratio * width), dropout)
            self.blocks.append(layers.Block(width, attention, mlp, rate, eps=1e-5))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, num_classes)
        layers.init_linear_layers(self)

    def from_foreign(self, key: str, value: Tensor) -> Tensor:
        kernel = self.tokens_to_token.project.weight
        if key == "tokens_to_token.project.weight" and value.shape == kernel.flatten(1).shape:
            return value.reshape(kernel.shape)
        if key == "pos_embed" and value.shape[:-1] != self.pos_embed.shape[:-1]:
            return self.pos_embed  # fixed sinusoids, so another size needs no resizing
        return value

    def embed(self, images: Tensor) -> Tensor:
        x = layers.prepend(self.cls_token, self.tokens_to_token(images))
        return self.dropout(x + self.pos_embed)

    def attention_blocks(self) -> Iterator[tuple[nn.Module, Size, int]]:
        """Each block that attends, with its grid and the number of tokens in front of the grid's."""
        return ((block, self.tokens_to_token.grid, 1) for block in self.blocks)

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        """Four blocks' outputs as (batch, channels, rows, cols), all at one scale."""
        outputs = layers.at_quarters(
            layers.outputs_of(self.blocks, self.embed(images)), self.blocks
        )
        return [layers.as_map(x, self.tokens_to_token.grid) for x in outputs]

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.norm(self.blocks(self.embed(images)))[:, 0])
