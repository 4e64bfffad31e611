"""T2T-ViT's variants."""

from vitbench_models.specs import Entry, SizeRule

_SIZES = SizeRule((1, 1), (16, 16), "Its soft splits need room for one token")
_WIDTHS = {14: 384, 19: 448, 24: 512}


def _t2t(tokenizer: str, width: int, depth: int, mlp_ratio: int) -> Entry:
    sizes = {"width": width, "depth": depth, "heads": width // 64, "mlp_ratio": mlp_ratio}
    return Entry(
        "T2T-ViT",
        "t2t.model:T2TViT",
        {"tokenizer": tokenizer, **sizes},
        lambda _: _SIZES,
        crop_fraction=0.9,
        plot_style=("#CC79A7", "v"),
    )


VARIANTS = {
    **{f"t2t_vit_{depth}": _t2t("performer", 256, depth, 2) for depth in (7, 10, 12)},
    **{f"t2t_vit_{depth}": _t2t("performer", w, depth, 3) for depth, w in _WIDTHS.items()},
    **{f"t2t_vit_t_{depth}": _t2t("transformer", w, depth, 3) for depth, w in _WIDTHS.items()},
}
