"""What a kernel costs time for: amounts of work, each with the traits that change its rate.

Its seconds are the sum over its terms of amount × rate × the product of factor ** trait.
"""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from vitbench.schema.kernels import Kernel

Traits = dict[str, float]
_PRODUCTS = ("linear", "bmm", "convolution", "attention")
_GATHERS = re.compile("index|gather|scatter|roll|flip|embedding|repeat")


class Term(NamedTuple):
    #: Ends in its unit: MACs, bytes, rows or calls.
    name: str
    amount: float
    traits: Traits
    per_image: bool


def _below(length: float, enough: float) -> float:
    """Return how many halvings `length` is short of `enough`."""
    return max(math.log2(enough / max(length, 1)), 0)


def _above(length: float, usual: float) -> float:
    return _below(usual, length)


def _padding(length: int, tile: int) -> float:
    """Return the doublings of the work, when it is done in whole tiles."""
    return math.log2(math.ceil(max(length, 1) / tile) * tile / max(length, 1))


def _widths(summed: int, columns: int) -> Traits:
    return {
        "short_sum": _below(summed, 512),
        "few_columns": _below(columns, 256),
        "odd_width": bool(summed % 8 or columns % 8),
        "part_tiles": _padding(columns, 128) if columns > 64 else 0,
    }


def _convolution(kernel: Kernel, traffic: float) -> Iterator[tuple[str, float, Traits]]:
    inward, outward, groups, area, stride, positions, has_bias = kernel.lengths
    traits: Traits = {
        "channels_last": kernel.layout == "permuted",
        "stride": math.log2(stride),
        "small_map": _below(positions, 784) / 2,
        "large_map": _above(positions, 784) / 2,
    }
    if groups > 1 and inward == 1:
        family = "depthwise_last" if traits.pop("channels_last") else "depthwise"
        traits |= {"over_3x3": area > 9, "over_5x5": area > 25, "over_7x7": area > 49}
        traits |= {"odd_width": bool(groups % 8), "multiplier": outward > 1}
    elif groups > 1:
        family = "grouped"
        traits |= {
            "narrow_groups": _below(inward, 64),
            "odd_width": bool(inward % 8 or outward % 8),
        }
        traits |= {"one_by_one": area == 1, "many_groups": _above(groups, 2) / 2}
        traits["uneven_groups"] = bool(inward & (inward - 1))
    elif inward <= 4:
        family = "stem"
        traits["few_columns"] = _below(outward, 64)
    else:
        family = "pointwise" if area == 1 else "dense"
        traits |= _widths(inward * area, outward) | {"odd_width": bool(inward % 8 or outward % 8)}
        traits["over_3x3"] = area > 9
    yield f"{family} MACs", kernel.macs, traits
    yield f"{family} bytes", traffic, traits
    if has_bias:  # it is added by a kernel of its own
        yield (
            "bias bytes",
            4 * outward * groups * positions,
            {"channels_last": kernel.layout == "permuted"},
        )


def _unfused(kernel: Kernel, traffic: float) -> Iterator[tuple[str, float, Traits]]:
    """Yield the terms of attention's fallback, which works in fp32 and stores its scores."""
    _, keys, width, has_mask, _ = kernel.lengths
    scores = 4 * kernel.macs / (2 * width)
    yield "bmm MACs", 2 * kernel.macs, _widths(width, keys)
    yield "bmm bytes", 2 * traffic + 2 * scores, {}
    yield "softmax bytes", 2 * scores, {"fp32": 1, "short_rows": _below(keys, 256) / 2}
    yield "elementwise bytes", 6 * traffic + 2 * (2 + has_mask) * scores, {"fp32": 1}


def _product(kernel: Kernel, traffic: float) -> Iterator[tuple[str, float, Traits]]:
    if kernel.kind == "convolution":
        yield from _convolution(kernel, traffic)
        return
    if kernel.kind == "attention":
        queries, keys, width, has_mask, axes = kernel.lengths
        if axes != 4:
            yield from _unfused(kernel, traffic)
            return
        traits: Traits = {
            "mask": has_mask,
            "part_tiles": _padding(queries, 128) + _padding(keys, 64),
            "narrow_heads": _below(width, 64),
            "part_heads": _padding(width, 32),
            "long": _above(keys, 256),
        }
    else:
        rows, summed, columns = kernel.lengths
        traits = _widths(summed, columns)
        if kernel.kind == "bmm":
            traits["few_rows"] = _below(rows, 128)
        else:
            traits |= {"no_bias": kernel.operator == "mm", "long_sum": _above(summed, 1024)}
    yield f"{kernel.kind} MACs", kernel.macs, traits
    yield f"{kernel.kind} bytes", traffic, traits


def _without_macs(kernel: Kernel, traffic: float) -> Iterator[tuple[str, float, Traits]]:
    kind, (span, run) = kernel.kind, kernel.lengths
    traits: Traits = {
        "strided": kernel.layout == "strided",
        "permuted": kernel.layout == "permuted",
        "fp32": kernel.wide_elements / max(kernel.elements, 1),
        # A compiler fuses it into the kernel before, unless that is a library's.
        "after_product": kernel.after in _PRODUCTS,
        "small_tensor": _below(kernel.elements, 2**17) / 2,
    }
    if kind in ("elementwise", "copy"):
        traits |= {"broadcast": kernel.layout == "broadcast", "short_runs": _below(run, 32) / 5}
    if kind == "elementwise":
        traits["sum"] = kernel.operator == "add"
    elif kind == "copy":
        traits |= {
            "gather": bool(_GATHERS.search(kernel.operator)),
            "pad": "pad" in kernel.operator,
        }
        traits |= {"join": kernel.operator in ("cat", "stack"), "unfold": "col" in kernel.operator}
    elif kind == "pooling":
        traits |= {"window": _above(span, 4), "average": "avg" in kernel.operator}
    elif kind == "resize":
        # Interpolating kernels have a thread for each output pixel, which loops over the batch.
        traits["few_pixels"] = 0 if "nearest" in kernel.operator else _below(span, 2**14)
    else:
        traits["short_rows"] = _below(span, 256) / 2
    yield f"{kind} bytes", traffic, traits
    if kind in ("layer_norm", "softmax"):
        yield f"{kind} rows", kernel.elements / 2 / max(span, 1), {}


def of(kernel: Kernel, autocast: bool) -> list[Term]:
    """Return a kernel's terms.

    With `autocast`, some tensors stay in fp32 and are converted for each product.
    """
    traffic = 2 * (kernel.elements + (kernel.wide_elements if autocast else 0))
    parts = _product if kernel.kind in _PRODUCTS else _without_macs
    priced = [] if kernel.kind == "unknown" else parts(kernel, traffic)
    terms = [Term(name, amount, traits, kernel.per_image) for name, amount, traits in priced]
    casts = bool(kernel.cast_elements) + bool(kernel.cast_weights) if autocast else 0
    terms.append(Term("kernel calls", 1 + casts, {"product": kernel.kind in _PRODUCTS}, False))
    terms.append(Term("weight bytes", 2 * kernel.cast_weights, {}, False))
    if autocast:
        traits: Traits = {"after_product": kernel.after in _PRODUCTS}
        terms.append(Term("cast bytes", 6 * kernel.cast_elements, traits, True))
    return [term for term in terms if term.amount]
