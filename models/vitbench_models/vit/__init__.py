"""ViT's variants."""

from vitbench_models.specs import Entry

#: The width, depth and heads of each size.
_SIZES = {
    "tiny": (192, 12, 3),
    "small": (384, 12, 6),
    "base": (768, 12, 12),
    "large": (1024, 24, 16),
    "huge": (1280, 32, 16),
}


def _vit(size: str, patch: int) -> Entry:
    width, depth, heads = _SIZES[size]
    return Entry(
        "ViT",
        "vit.model:ViT",
        {"width": width, "depth": depth, "heads": heads, "patch": patch},
        timm_name=f"vit_{size}_patch{patch}_{{side}}",
        crop_fraction=0.9,
        mean_and_std=(0.5, 0.5),
        plot_style=("#0072B2", "o"),
    )


VARIANTS = {
    "vit_tiny_patch16": _vit("tiny", 16),
    "vit_small_patch16": _vit("small", 16),
    "vit_base_patch16": _vit("base", 16),
    "vit_large_patch16": _vit("large", 16),
    "vit_base_patch32": _vit("base", 32),
    "vit_huge_patch14": _vit("huge", 14),
}
