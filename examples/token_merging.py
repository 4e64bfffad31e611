"""DeiT-Ti with its most similar tokens merged in each block, after Bolya and others (2023)."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import vitbench_models


class MergingBlocks(nn.Module):
    """Runs a ViT's blocks, and merges tokens between each one's attention and its MLP.

    A block merges `rate` pairs. With a `threshold`, it merges as many as are at least that
    similar in the batch's average image, so the cost depends on the image.
    """

    def __init__(self, blocks: nn.Sequential, rate: int, threshold: float | None) -> None:
        super().__init__()
        self.blocks, self.rate, self.threshold = blocks, rate, threshold

    def forward(self, x_bnc: Tensor) -> Tensor:
        patches_bn1 = torch.ones_like(x_bnc[..., :1])  # how many each token stands for
        for block in self.blocks:
            q, k, v = block.attn.project(block.norm1(x_bnc))
            # A merged token draws as much attention as its patches would have.
            mixed = F.scaled_dot_product_attention(q, k, v, patches_bn1.log().mT[:, None])
            x_bnc = x_bnc + block.attn.proj(mixed.transpose(1, 2).flatten(2))
            x_bnc, patches_bn1 = self.merge(x_bnc, patches_bn1, keys_bnd=k.mean(1))
            x_bnc = x_bnc + block.mlp(block.norm2(x_bnc))
        return x_bnc

    def merge(self, x_bnc: Tensor, patches_bn1: Tensor, keys_bnd: Tensor) -> tuple[Tensor, Tensor]:
        """Let each odd token choose the even one most like it, and merge the closest pairs."""
        if x_bnc.shape[1] < 3:
            return x_bnc, patches_bn1
        unit = F.normalize(keys_bnd, dim=-1)
        similarity, partner = (unit[:, 1::2] @ unit[:, 2::2].mT).max(-1)  # token 0 is the class's
        count = min(self.rate, similarity.shape[1])
        if self.threshold is not None:
            count = int((similarity > self.threshold).sum()) // len(x_bnc)
        order = similarity.argsort(-1, descending=True)[..., None]
        merged, kept = order[:, :count], order[:, count:]
        sums = torch.cat([x_bnc * patches_bn1, patches_bn1], -1)
        odd, even = sums[:, 1::2], sums[:, 2::2]
        target = partner[..., None].take_along_dim(merged, 1).expand(-1, -1, sums.shape[-1])
        even = even.scatter_add(1, target, odd.take_along_dim(merged, 1))
        sums = torch.cat([sums[:, :1], odd.take_along_dim(kept, 1), even], 1)
        return sums[..., :-1] / sums[..., -1:], sums[..., -1:]


def deit(rate: int = 0, threshold: float | None = None) -> nn.Module:
    model = vitbench_models.create("deit_tiny", 224)
    published = timm.create_model("deit_tiny_patch16_224", pretrained=True)
    vitbench_models.load_weights(model, published.state_dict())
    if rate or threshold is not None:
        model.blocks = MergingBlocks(model.blocks, rate, threshold)
    return model
