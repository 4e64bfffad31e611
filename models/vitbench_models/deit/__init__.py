"""DeiT's variants."""

from vitbench_models.specs import Entry

VARIANTS = {
    f"deit_{size}{suffix}": Entry(
        "DeiT",
        target,
        {"width": 64 * heads, "depth": 12, "heads": heads, "patch": 16},
        timm_name=f"deit_{size}{suffix}_patch16_{{side}}",
        crop_fraction=0.9,
        plot_style=("#56B4E9", "s"),
    )
    for suffix, target in [("", "vit.model:ViT"), ("_distilled", "deit.model:DistilledDeiT")]
    for size, heads in [("tiny", 3), ("small", 6), ("base", 12)]
}
