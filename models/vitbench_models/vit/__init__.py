"""ViT's variants."""

from vitbench_models.specs import Entry


def _vit(width: int, depth: int, heads: int, patch: int) -> Entry:
    config = {"width": width, "depth": depth, "heads": heads, "patch": patch}
    return Entry("ViT", "vit.model:ViT", config)


VARIANTS = {
    "vit_tiny_patch16": _vit(192, 12, 3, 16),
    "vit_small_patch16": _vit(384, 12, 6, 16),
    "vit_base_patch16": _vit(768, 12, 12, 16),
    "vit_large_patch16": _vit(1024, 24, 16, 16),
    "vit_base_patch32": _vit(768, 12, 12, 32),
    "vit_huge_patch14": _vit(1280, 32, 16, 14),
}
