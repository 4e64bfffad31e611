"""Heads for semantic segmentation, on any backbone that has `feature_maps`."""

from vitbench_models.heads.segmenter import Segmenter, attach

__all__ = ["Segmenter", "attach"]
