"""One attention layer, described by replaceable parts and run on `math`, `sdpa` or `flex`."""

from vitbench_models.attention import masks
from vitbench_models.attention.indexing import Extent
from vitbench_models.attention.layer import Attention, attend, set_backend
from vitbench_models.attention.layouts import Global, Grid, Layout, Windows
from vitbench_models.attention.masks import Mask
from vitbench_models.attention.mixing import Linear, WeightedSum
from vitbench_models.attention.positions import (
    ALiBi,
    Bias,
    QuadraticPosition,
    RelativeBias2D,
    Rotary,
    T5Bias,
    sinusoid_table,
)
from vitbench_models.attention.scores import (
    DotProduct,
    FeatureMap,
    Gated,
    RandomFeatures,
    Score,
    Softmax,
)

__all__ = [
    "ALiBi",
    "Attention",
    "Bias",
    "DotProduct",
    "Extent",
    "FeatureMap",
    "Gated",
    "Global",
    "Grid",
    "Layout",
    "Linear",
    "Mask",
    "QuadraticPosition",
    "RandomFeatures",
    "RelativeBias2D",
    "Rotary",
    "Score",
    "Softmax",
    "T5Bias",
    "WeightedSum",
    "Windows",
    "attend",
    "masks",
    "set_backend",
    "sinusoid_table",
]
