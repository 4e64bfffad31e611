"""The parts that several families share."""

from collections.abc import Iterable, Iterator, Sized

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from vitbench_models.specs import Size, UnsupportedError, quarters


class Mlp(nn.Module):
    def __init__(
        self, width: int, hidden: int, dropout: float = 0.0, approximate: str = "none"
    ) -> None:
        super().__init__()
        self.fc1 = nn.Linear(width, hidden)
        self.act = nn.GELU(approximate)
        self.fc2 = nn.Linear(hidden, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.dropout(self.act(self.fc1(x)))
        return self.dropout(self.fc2(hidden))


class DropPath(nn.Module):
    """Stochastic depth: in training, drop a residual branch for a random share of the samples."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        if not 0 <= rate < 1:
            raise ValueError(f"drop_path is {rate}; it must be at least 0 and below 1.")
        self.rate = rate

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.rate):
            return x
        return x * functional.dropout(x.new_ones(x.shape[0], *[1] * (x.ndim - 1)), self.rate)


def drop_path_rates(last: float, depth: int) -> Iterator[float]:
    """Rates that rise evenly from 0 in the first block to `last` in the last."""
    return (last * block / max(depth - 1, 1) for block in range(depth))


class Block(nn.Module):
    """The pre-norm transformer block, on (batch, ..., channels)."""

    def __init__(self, width: int, attn: nn.Module, mlp: Mlp, drop_path: float, eps: float) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(width, eps)
        self.attn = attn
        self.norm2 = nn.LayerNorm(width, eps)
        self.mlp = mlp
        self.drop_path = DropPath(drop_path)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.drop_path(self.attn(self.norm1(x)))
        return x + self.drop_path(self.mlp(self.norm2(x)))


def require_size(images: Tensor, size: Size) -> None:
    height, width = (int(side) for side in images.shape[-2:])
    if (height, width) != size:
        raise UnsupportedError(
            f"This model was built for {size[0]}x{size[1]} images, not {height}x{width}. "
            f"Create it with resolution=({height}, {width})."
        )


class PatchEmbed(nn.Module):
    """Images of one size to (batch, tokens, width), a token a patch."""

    def __init__(self, resolution: Size, patch: int, in_channels: int, width: int) -> None:
        super().__init__()
        self.resolution = resolution
        self.grid = (resolution[0] // patch, resolution[1] // patch)
        self.tokens = self.grid[0] * self.grid[1]
        self.proj = nn.Conv2d(in_channels, width, patch, stride=patch)

    def forward(self, images: Tensor) -> Tensor:
        require_size(images, self.resolution)
        return rearrange(self.proj(images), "b c y x -> b (y x) c").contiguous()


def learned_tokens(count: int, width: int) -> nn.Parameter:
    return nn.Parameter(nn.init.normal_(torch.empty(1, count, width), std=0.02))


def prepend(token_1nc: Tensor, x_bnc: Tensor) -> Tensor:
    return torch.cat([token_1nc.expand(x_bnc.shape[0], -1, -1), x_bnc], dim=1)


def as_map(x_bnc: Tensor, grid: Size) -> Tensor:
    """The patches' tokens, which come last, as (batch, channels, rows, cols)."""
    return rearrange(x_bnc[:, -grid[0] * grid[1] :], "b (y x) c -> b c y x", y=grid[0])


def outputs_of(blocks: Iterable[nn.Module], x: Tensor) -> Iterator[Tensor]:
    for block in blocks:
        x = block(x)
        yield x


def at_quarters(outputs: Iterable[Tensor], blocks: Sized) -> list[Tensor]:
    """Of each block's output, the four that a backbone with one scale gives to a head."""
    places = quarters(len(blocks))
    kept = {index: x for index, x in enumerate(outputs) if index in places}
    return [kept[index] for index in places]


def init_linear_layers(model: nn.Module) -> None:
    """Weights with standard deviation 0.02 and zero biases, as in DeiT and its successors."""
    for module in model.modules():
        if isinstance(module, nn.Linear):
            # The references truncate at 100 standard deviations, which is no truncation at all.
            nn.init.normal_(module.weight, std=0.02)
            if module.bias is not None:
                nn.init.zeros_(module.bias)
