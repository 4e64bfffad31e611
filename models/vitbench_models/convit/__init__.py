"""ConViT's variants."""

from vitbench_models.specs import Entry

VARIANTS = {
    f"convit_{size}": Entry(
        "ConViT",
        "convit.model:ConViT",
        {"width": 48 * heads, "depth": 12, "heads": heads, "patch": 16},
        plot_style=("#E69F00", "P"),
    )
    for size, heads in [("tiny", 4), ("small", 9), ("base", 16)]
}
