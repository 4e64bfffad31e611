"""ConViT (d'Ascoli et al., arXiv 2103.10697): ViT whose first blocks start as convolutions."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from vitbench_models import layers
from vitbench_models.attention import Attention, Gated, QuadraticPosition, Score, Softmax
from vitbench_models.specs import Size


class ConViT(nn.Module):
    """All but the last `plain_depth` blocks use position; the class token joins after them.

    With `gated=False` the positional score is added before one softmax instead.
    """

    foreign_keys = {
        r"gating_param": "score.gate_logit",
        r"pos_proj\.weight": "score.position.weight",
        r"pos_proj\.bias": "score.position.offset",
    }

    def __init__(
        self,
        resolution: Size,
        width: int,
        depth: int,
        heads: int,
        patch: int,
        plain_depth: int = 2,
        gated: bool = True,
        locality: float = 1.0,
        mlp_ratio: float = 4,
        num_classes: int = 1000,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        drop_path: float = 0.0,
        in_channels: int = 3,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        if not 1 <= plain_depth <= depth:
            raise ValueError(f"plain_depth is {plain_depth}; it must be from 1 to depth ({depth}).")
        self.local_depth = depth - plain_depth
        self.patch_embed = layers.PatchEmbed(resolution, patch, in_channels, width)
        self.grid = self.patch_embed.grid
        self.cls_token = layers.learned_tokens(1, width)
        self.pos_embed = layers.learned_tokens(self.patch_embed.tokens, width)
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.ModuleList()
        self.norm = nn.LayerNorm(width, 1e-6)
        self.head = nn.Linear(width, num_classes)
        layers.init_linear_layers(self)
        for index, rate in enumerate(layers.drop_path_rates(drop_path, depth)):
            local = index < self.local_depth
            position = QuadraticPosition(self.grid, heads, locality) if local else None
            score: Score = Softmax(bias=position, dropout=attention_dropout)
            if position is not None and gated:
                score = Gated(Softmax(), position, attention_dropout)
            attention = Attention(width, heads, score, qkv_bias=False, dropout=dropout)
            mlp = layers.Mlp(width, int(mlp_ratio * width), dropout)
            block = layers.Block(width, attention, mlp, rate, 1e-6)
            layers.init_linear_layers(block)
            if local:
                nn.init.eye_(attention.qkv.weight[2 * width :])
            self.blocks.append(block)

    def gates(self) -> Tensor:
        """(gated blocks, heads): the share of attention that position decides."""
        return torch.stack([part.gate for part in self.modules() if isinstance(part, Gated)])

    def attention_maps(self, images: Tensor) -> list[Tensor]:
        """Each block's (batch, heads, queries, keys) weights, whichever backend is in use."""
        maps: list[Tensor] = []

        def keep(attention: Attention, inputs: tuple[Tensor, ...]) -> None:
            q, k, _ = attention.project(inputs[0])
            maps.append(attention.score(q, k))

        attentions = [part for part in self.modules() if isinstance(part, Attention)]
        hooks = [layer.register_forward_pre_hook(keep) for layer in attentions]
        try:
            self(images)
        finally:
            for hook in hooks:
                hook.remove()
        return maps

    def attention_blocks(self) -> Iterator[tuple[nn.Module, Size, int]]:
        """Each block that attends, with its grid and the number of tokens in front of the grid's."""
        for index, block in enumerate(self.blocks):
            yield block, self.grid, int(index >= self.local_depth)

    def block_outputs(self, images: Tensor) -> Iterator[Tensor]:
        x = self.dropout(self.patch_embed(images) + self.pos_embed)
        for index, block in enumerate(self.blocks):
            x = block(layers.prepend(self.cls_token, x) if index == self.local_depth else x)
            yield x

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        """Four blocks' outputs as (batch, channels, rows, cols), all at one scale."""
        outputs = layers.at_quarters(self.block_outputs(images), self.blocks)
        return [layers.as_map(x, self.grid) for x in outputs]

    def forward(self, images: Tensor) -> Tensor:
        for x in self.block_outputs(images):
            last = x
        return self.head(self.norm(last)[:, 0])
