"""Distilled DeiT (Touvron et al., arXiv 2012.12877): ViT with one more token and one more head."""

from torch import Tensor, nn

from vitbench_models import layers
from vitbench_models.vit.model import ViT


class DistilledDeiT(ViT):
    """Takes ViT's arguments. Training gives both heads' logits; evaluation gives their mean."""

    prefix_tokens = 2

    def add_parts(self) -> None:
        self.dist_token = layers.learned_tokens(1, self.head.in_features)
        self.head_dist = nn.Linear(self.head.in_features, self.head.out_features)
        layers.init_linear_layers(self.head_dist)

    def tokens(self, images: Tensor) -> Tensor:
        return layers.prepend(self.dist_token, self.patch_embed(images))

    def forward(self, images: Tensor) -> Tensor | tuple[Tensor, Tensor]:  # type: ignore[override]
        x = self.encode(self.tokens(images))
        by_label, by_teacher = self.head(x[:, 0]), self.head_dist(x[:, 1])
        return (by_label, by_teacher) if self.training else (by_label + by_teacher) / 2
