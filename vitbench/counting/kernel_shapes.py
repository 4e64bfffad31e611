"""What decides a kernel's speed besides its size: its kind, its lengths and its operands' layout."""

import math
import re
from collections.abc import Sequence
from typing import Any

from torch import Tensor

_KINDS = {
    "batch_norm": "batch_norm",
    "layer_norm|rms_norm": "layer_norm",
    "group_norm|instance_norm": "group_norm",
    "softmax": "softmax",
    "adaptive_avg_pool|_mean|norm$|^(mean|sum|prod|var|std|a?max|a?min|cum.*|arg.*|any|all)$": "reduction",
    "upsample": "resize",
    "pool|grid_sampler": "pooling",
}
_OF_CATEGORY = {"movement": "copy", "activation": "elementwise", "elementwise": "elementwise"}


def kind_of(name: str, category: str | None) -> str:
    """Return the kind of an operator that has no MACs."""
    if category in _OF_CATEGORY:
        return _OF_CATEGORY[category]
    if category == "setup":
        return "copy"
    named = (kind for pattern, kind in _KINDS.items() if re.search(pattern, name))
    return next(named, "reduction") if category else "unknown"


def _order(tensor: Tensor) -> list[int]:
    """Return its axes from the outermost in memory to the innermost."""
    return sorted(range(tensor.ndim), key=lambda axis: -tensor.stride()[axis])


def layout_of(given: Sequence[Tensor], out: Tensor) -> str:
    """Name the operands' layout.

    Only those that lie alike, with no gaps, read as one flat array.
    """
    large = [tensor for tensor in given if tensor.numel() > 1]
    whole = [tensor for tensor in large if tensor.shape == out.shape]
    if not all(tensor.permute(_order(out)).is_contiguous() for tensor in (out, *whole)):
        return "strided"
    if len(whole) < len(large):
        return "broadcast"
    return "contiguous" if out.is_contiguous() else "permuted"


def own_layout(tensor: Tensor) -> str:
    if tensor.is_contiguous():
        return "contiguous"
    return "permuted" if tensor.permute(_order(tensor)).is_contiguous() else "strided"


def convolution(args: Sequence[Any], out: Tensor) -> tuple[int, ...]:
    """Return a convolution's lengths.

    They are a group's channels in and out, groups, kernel area, stride, output area, and whether it
    has a bias.
    """
    weight, bias, stride, groups = args[1], args[2], args[3], args[8]
    channels = weight.shape[1], weight.shape[0] // groups
    areas = math.prod(weight.shape[2:]), max(stride), math.prod(out.shape[2:])
    return *channels, groups, *areas, int(bias is not None)


def matrix_product(left: Tensor, right: Tensor) -> tuple[int, ...]:
    """Return the rows, the length that is summed over, and columns."""
    return math.prod(left.shape[-2:-1]), left.shape[-1], right.shape[-1] if right.ndim > 1 else 1


def attention(query: Tensor, key: Tensor, mask: Tensor | None) -> tuple[int, ...]:
    """Return attention's lengths.

    They are queries, keys, a head's width, whether it has a mask, and the query's axes, of which
    fused kernels need four.
    """
    return query.shape[-2], key.shape[-2], query.shape[-1], int(mask is not None), query.ndim


def without_macs(
    kind: str, args: Sequence[Any], given: Sequence[Tensor], out: Tensor
) -> tuple[int, ...]:
    """Return the elements behind one result or in one row, and the longest run that is contiguous."""
    source = max(given, key=Tensor.numel, default=out)
    if kind == "layer_norm":
        span = math.prod(args[1])
    elif kind == "softmax":
        span = source.shape[args[1]] if source.ndim else 1
    elif kind == "pooling" and isinstance(args[1], list) and out.numel() <= source.numel():
        span = math.prod(args[1])
    elif kind in ("batch_norm", "group_norm", "resize"):
        span = math.prod(out.shape[2:])
    else:
        span = max(source.numel() // max(out.numel(), 1), 1)
    run = 1
    for axis in reversed(_order(out) if source.shape == out.shape else range(source.ndim)):
        if source.shape[axis] > 1 and source.stride(axis) != run:
            break
        run *= source.shape[axis]
    return span, min(run, 1024)
