"""A family of the tests' own."""

from vitbench_models.specs import Entry

VARIANTS = {
    f"pooler_{width}": Entry("Pooler", "pooler.model:Pooler", {"width": width, "patch": 4})
    for width in (8, 16)
}
