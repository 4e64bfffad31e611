"""MLP-Mixer's variants."""

from vitbench_models.specs import Entry

VARIANTS = {
    f"mixer_{size}{patch}": Entry(
        "MLP-Mixer",
        "mixer.model:Mixer",
        {"width": width, "depth": depth, "patch": patch},
        has_attention=False,
        timm_name=f"mixer_{size}{patch}_{{side}}",
        mean_and_std=(0.5, 0.5),
        plot_style=("#009E73", "^"),
    )
    for size, width, depth in [("s", 512, 8), ("b", 768, 12), ("l", 1024, 24)]
    for patch in (16, 32)
}
