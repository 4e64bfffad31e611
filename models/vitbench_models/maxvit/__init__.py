"""MaxViT's variants."""

from vitbench_models.specs import Config, Entry, SizeRule, pair


def _size_rule(config: Config) -> SizeRule:
    reduction = 2 ** (len(config["depths"]) + 1)
    rows, cols = pair(config.get("partition") or 1)
    step = (reduction * rows, reduction * cols)
    why = f"Its last stage is 1/{reduction} of the image"
    if config.get("partition"):
        why += f", and {rows}x{cols} partitions must tile it"
    return SizeRule(step, step, why)


def _maxvit(size: str, stem_width: int, width: int, depths: tuple[int, ...]) -> Entry:
    widths = tuple(width * 2**stage for stage in range(4))
    config = {"stem_width": stem_width, "widths": widths, "depths": depths}
    return Entry(
        "MaxViT",
        "maxvit.model:MaxViT",
        config,
        _size_rule,
        timm_name=f"maxvit_{size}_tf_{{side}}",
        crop_fraction=0.95,
        plot_style=("#332288", "X"),
    )


VARIANTS = {
    "maxvit_tiny": _maxvit("tiny", 64, 64, (2, 2, 5, 2)),
    "maxvit_small": _maxvit("small", 64, 96, (2, 2, 5, 2)),
    "maxvit_base": _maxvit("base", 64, 96, (2, 6, 14, 2)),
    "maxvit_large": _maxvit("large", 128, 128, (2, 6, 14, 2)),
}
