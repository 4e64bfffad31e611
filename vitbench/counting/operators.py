"""What each operator costs: a formula, or a place on the list of those that multiply nothing.

An operator that is on neither is reported as uncounted.
"""

import functools
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vitbench.torch_access import private


class Product(NamedTuple):
    """`left` and `right` are the tensors behind each operand; backward pays once for each side."""

    macs: int
    left: tuple[Tensor, ...]
    right: tuple[Tensor, ...]
    kind: str | None = None


Formula = Callable[[tuple[Any, ...], Any], list[Product]]


def _matrix_product(first: int) -> Formula:
    """mm, bmm, mv, dot and their fused adds: every element of `a` meets a row of `b`."""

    def formula(args: tuple[Any, ...], out: Any) -> list[Product]:
        a, b = args[first : first + 2]
        return [Product(a.numel() * (b.shape[-1] if b.ndim > 1 else 1), (a,), (b,))]

    return formula


def _packed_linear(args: tuple[Any, ...], out: Tensor) -> list[Product]:
    return [Product(args[0].numel() * out.shape[-1], (args[0],), (args[1],))]


def _convolution(args: tuple[Any, ...], out: Tensor) -> list[Product]:
    x, weight, transposed = args[0], args[1], args[6]
    positions = (x if transposed else out).numel()
    return [Product(positions * math.prod(weight.shape[1:]), (x,), (weight,), "convolution")]


def _plain_convolution(args: tuple[Any, ...], out: Tensor) -> list[Product]:
    x, weight = args[:2]
    return [Product(out.numel() * math.prod(weight.shape[1:]), (x,), (weight,), "convolution")]


def _time_first_convolution(args: tuple[Any, ...], out: Tensor) -> list[Product]:
    x, weight = args[:2]
    return [Product(out.numel() * math.prod(weight.shape[:2]), (x,), (weight,), "convolution")]


def _attention(args: tuple[Any, ...], out: Any) -> list[Product]:
    q, k, v = args[:3]
    pairs = math.prod(q.shape[:-1]) * k.shape[-2]
    return [
        Product(pairs * q.shape[-1], (q,), (k,), "attention_scores"),
        Product(pairs * v.shape[-1], (q, k), (v,), "attention_mixing"),
    ]


def _bilinear(args: tuple[Any, ...], out: Tensor) -> list[Product]:
    first, weight, second = args[:3]
    _, first_width, second_width = weight.shape
    return [
        Product(out.numel() * first_width * second_width, (first,), (weight,)),
        Product(out.numel() * second_width, (first, weight), (second,)),
    ]


def _each(names: str, formula: Formula) -> dict[str, Formula]:
    return {name if "::" in name else f"aten::{name}": formula for name in names.split()}


FORMULAS: dict[str, Formula] = {
    **_each("mm bmm mv dot vdot _int_mm _scaled_mm", _matrix_product(0)),
    **_each("addmm baddbmm addbmm addmv _addmm_activation", _matrix_product(1)),
    **_each("addmm_ baddbmm_ addbmm_ addmv_", _matrix_product(1)),
    **_each("_weight_int8pack_mm mkldnn_linear", _packed_linear),
    **_each("convolution _convolution", _convolution),
    **_each("mkldnn_convolution torchvision::deform_conv2d", _plain_convolution),
    **_each("conv_tbc", _time_first_convolution),
    **_each("_trilinear", _bilinear),
    **_each(
        "_scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_for_cpu "
        "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention "
        "higher_order::flex_attention",
        _attention,
    ),
}

# The first pattern that matches the whole name, less leading and trailing underscores, decides.
_FREE = {
    "norm": r"(native_|cudnn_|fused_)?(batch|layer|group|rms|instance)_norm.*|weight_norm.*"
    r"|linalg_vector_norm|norm|renorm",
    "softmax": r"(safe_|log_|masked_)?softmax",
    "activation": r"gelu|relu6?|silu|mish|sigmoid|tanh|glu|elu|celu|prelu_kernel|leaky_relu"
    r"|rrelu_with_noise|hard(tanh|swish|sigmoid|shrink)|soft(plus|shrink)|log_sigmoid.*|threshold",
    "pooling": r"(adaptive_|fractional_)?(avg|max)_(un)?pool\dd.*|upsample_.*|grid_sampler_\dd"
    r"|mean|sum|prod|a?(max|min)|arg(max|min)|aminmax|(var|std)(_mean)?|any|all|logsumexp"
    r"|cum(sum|prod|max|min)|(nan)?median|nansum|count_nonzero|roi_(align|pool)",
    "movement": r"clone|copy|to_copy|cat|stack|roll|flip|rot90|repeat(_interleave)?|gather|take|put"
    r"|(unsafe_)?index(_.*)?|.*scatter.*|masked_(fill|select)|.*_pad(_nd|\dd)|im2col|col2im"
    r"|pixel_(un)?shuffle|(native_)?channel_shuffle|embedding|tri[lu](_indices)?|diag_embed"
    r"|block_diag|unsafe_(view|split.*)|.*_copy|sort|topk|kthvalue|nonzero|unique.*|bucketize"
    r"|searchsorted|bincount|pack_padded_sequence|resize|set|reshape|contiguous|to|pad|flatten",
    "setup": r"(new_)?(empty|zeros|ones|full)(_like|_strided|_permuted)?|fill|zero|arange|eye"
    r"|(lin|log)space|scalar_tensor|rand(n|int|perm)?(_like)?|bernoulli|normal|uniform|random"
    r"|exponential|multinomial|local_scalar_dense|equal|is_.*|assert_.*|record_function_.*"
    r"|device|layout|sym_.*|fused_sdp_choice|has_same_storage_numel|isin",
    "elementwise": r"native_dropout|floor_divide|addr|polar|complex|where|rsub|lerp|[gl][te]|eq|ne"
    r"|affine_grid_generator|.*_loss(_forward)?|fake_quantize_.*|foreach_.*|fused_adamw?",
}
_TORCH_NAMESPACES = ("aten", "prim", "prims", "profiler", "torchvision")


@functools.cache
def name_of(operator: Any) -> str:
    if isinstance(operator, private.HigherOrderOperator):
        return f"higher_order::{operator.name()}"
    return private.schema(operator).name


def category_of_name(name: str) -> str | None:
    stem = re.sub(r"_backward.*", "", name.strip("_"))
    return next((kind for kind, pattern in _FREE.items() if re.fullmatch(pattern, stem)), None)


@functools.cache
def free_category(operator: Any) -> str | None:
    """What sort of MAC-free work `operator` does, or None if it is not known to be free."""
    namespace, _, name = name_of(operator).partition("::")
    if namespace not in _TORCH_NAMESPACES:
        return None
    if operator.is_view or torch.Tag.inplace_view in operator.tags or name == "_unsafe_view":
        return "view"
    if category := category_of_name(name):
        return category
    # In-place variants do not always carry the tag of their functional twin.
    twin = getattr(torch.ops.aten, name.rstrip("_"), None) if namespace == "aten" else None
    variants = [operator, *(getattr(twin, each) for each in (twin.overloads() if twin else ()))]
    return "elementwise" if any(torch.Tag.pointwise in each.tags for each in variants) else None
