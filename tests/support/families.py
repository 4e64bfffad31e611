"""A small model of each family."""

SMALL = {
    "vit_tiny_patch16": {"depth": 4},
    "deit_tiny_distilled": {"depth": 4},
    "mixer_s16": {"depth": 4, "width": 64},
    "swin_tiny": {"depths": [2, 2, 2, 2], "width": 24},
    "t2t_vit_7": {"depth": 4},
    "convit_tiny": {"depth": 4},
    "convmixer_1024_20": {"depth": 4, "width": 64},
    "maxvit_tiny": {"depths": [1, 1, 1, 1], "widths": [32, 32, 64, 64], "stem_width": 16},
}
WITH_ATTENTION = [name for name in SMALL if "mixer" not in name]
