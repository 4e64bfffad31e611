"""Swin's variants."""

from vitbench_models.specs import Entry, SizeRule

_SIZES = SizeRule((1, 1), (32, 32), "Its last stage is 1/32 of the image")


def _swin(width: int, third_depth: int, window: int = 7) -> Entry:
    heads = tuple(width // 32 * 2**stage for stage in range(4))
    config = {"width": width, "depths": (2, 2, third_depth, 2), "heads": heads, "window": window}
    return Entry("Swin", "swin.model:Swin", config, lambda _: _SIZES, native_side=32 * window)


VARIANTS = {
    "swin_tiny": _swin(96, 6),
    "swin_small": _swin(96, 18),
    "swin_base": _swin(128, 18),
    "swin_large": _swin(192, 18),
    "swin_base_window12": _swin(128, 18, window=12),
    "swin_large_window12": _swin(192, 18, window=12),
}
