"""ViT (Dosovitskiy et al., arXiv 2010.11929). Plain DeiT is the same network."""

from collections.abc import Iterator

from torch import Tensor, nn

from vitbench_models import layers
from vitbench_models.attention import Attention, Softmax
from vitbench_models.specs import Size


class ViT(nn.Module):
    prefix_tokens = 1

    foreign_keys = {
        r"^vit\.": "",
        r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
        r"^embeddings\.position_embeddings": "pos_embed",
        r"^embeddings\.": "",
        r"^(encoder\.layer|layers)\.": "blocks.",
        r"attention\.attention\.(q|k|v)(uery|ey|alue)": r"attn.\1",
        r"attention\.(q|k|v)_proj": r"attn.\1",
        r"attention\.(output\.dense|o_proj)": "attn.proj",
        r"intermediate\.dense": "mlp.fc1",
        r"output\.dense": "mlp.fc2",
        r"layernorm_before": "norm1",
        r"layernorm_after": "norm2",
        r"^layernorm": "norm",
        r"^classifier": "head",
    }

    def __init__(
        self,
        resolution: Size,
        width: int,
        depth: int,
        heads: int,
        patch: int,
        mlp_ratio: float = 4,
        num_classes: int = 1000,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        drop_path: float = 0.0,
        norm_eps: float = 1e-6,
        in_channels: int = 3,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.patch_embed = layers.PatchEmbed(resolution, patch, in_channels, width)
        self.grid = self.patch_embed.grid
        self.cls_token = layers.learned_tokens(1, width)
        self.pos_embed = layers.learned_tokens(self.prefix_tokens + self.patch_embed.tokens, width)
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.Sequential()
        for rate in layers.drop_path_rates(drop_path, depth):
            attention = Attention(width, heads, Softmax(dropout=attention_dropout), dropout=dropout)
            mlp = layers.Mlp(width, int(mlp_ratio * width), dropout)
            self.blocks.append(layers.Block(width, attention, mlp, rate, norm_eps))
        self.norm = nn.LayerNorm(width, norm_eps)
        self.head = nn.Linear(width, num_classes)
        layers.init_linear_layers(self)
        self.add_parts()

    def add_parts(self) -> None:
        """A subclass adds its own parts here, and so keeps ViT's signature."""

    def tokens(self, images: Tensor) -> Tensor:
        """Those that follow the class token."""
        return self.patch_embed(images)

    def embed(self, tokens_bnc: Tensor) -> Tensor:
        """Put the class token in front, and add positions."""
        return self.dropout(layers.prepend(self.cls_token, tokens_bnc) + self.pos_embed)

    def encode(self, tokens_bnc: Tensor) -> Tensor:
        return self.norm(self.blocks(self.embed(tokens_bnc)))

    def attention_blocks(self) -> Iterator[tuple[nn.Module, Size, int]]:
        """Each block that attends, with its grid and the number of tokens in front of the grid's."""
        return ((block, self.grid, self.prefix_tokens) for block in self.blocks)

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        """Four blocks' outputs as (batch, channels, rows, cols), all at one scale."""
        outputs = layers.outputs_of(self.blocks, self.embed(self.tokens(images)))
        return [layers.as_map(x, self.grid) for x in layers.at_quarters(outputs, self.blocks)]

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.encode(self.tokens(images))[:, 0])
