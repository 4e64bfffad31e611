"""Swin's variants."""

from vitbench_models.specs import Entry, SizeRule

_SIZES = SizeRule((1, 1), (32, 32), "Its last stage is 1/32 of the image")


def _swin(size: str, width: int, third_depth: int, window: int = 7) -> Entry:
    heads = tuple(width // 32 * 2**stage for stage in range(4))
    config = {"width": width, "depths": (2, 2, third_depth, 2), "heads": heads, "window": window}
    return Entry(
        "Swin",
        "swin.model:Swin",
        config,
        lambda _: _SIZES,
        native_side=32 * window,
        timm_name=f"swin_{size}_patch4_window{window}_{{side}}",
        crop_fraction=0.9 if window == 7 else 1,
        plot_style=("#D55E00", "D"),
    )


VARIANTS = {
    "swin_tiny": _swin("tiny", 96, 6),
    "swin_small": _swin("small", 96, 18),
    "swin_base": _swin("base", 128, 18),
    "swin_large": _swin("large", 192, 18),
    "swin_base_window12": _swin("base", 128, 18, window=12),
    "swin_large_window12": _swin("large", 192, 18, window=12),
}
