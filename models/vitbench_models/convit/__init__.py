"""ConViT's variants."""

from vitbench_models.specs import Entry

VARIANTS = {
    f"convit_{size}": Entry(
        "ConViT", "convit.model:ConViT", {"width": 48 * h, "depth": 12, "heads": h, "patch": 16}
    )
    for size, h in [("tiny", 4), ("small", 9), ("base", 16)]
}
