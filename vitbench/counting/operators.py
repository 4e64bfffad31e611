"""What each operator costs: a formula, or a place on the list of those that multiply nothing.

An operator that is on neither is reported as uncounted.
"""

import functools
import math
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vitbench.subject.inside import private
from vitbench.subject.inside.tensors import tensors_in


class Product(NamedTuple):
    """`left` and `right` are the tensors behind each operand; backward pays once for each side."""

    macs: int
    left: tuple[Tensor, ...]
    right: tuple[Tensor, ...]
    kind: str | None = None
    #: Of a weight that is packed, and so is not among the operands.
    dtype: torch.dtype | None = None


Formula = Callable[[tuple[Any, ...], Any], list[Product]]


def _matrix_product(first: int) -> Formula:
    """Return the formula for mm, bmm, mv, dot and their fused adds.

    Every element of `a` meets a row of `b`.
    """

    def formula(args: tuple[Any, ...], out: Any) -> list[Product]:
        a, b = args[first : first + 2]
        return [Product(a.numel() * (b.shape[-1] if b.ndim > 1 else 1), (a,), (b,))]

    return formula


def _packed_linear(args: tuple[Any, ...], out: Tensor) -> list[Product]:
    return [Product(args[0].numel() * out.shape[-1], (args[0],), (args[1],))]


def _quantised_linear(dtype: torch.dtype) -> Formula:
    def formula(args: tuple[Any, ...], out: Tensor) -> list[Product]:
        return [Product(args[0].numel() * out.shape[-1], (args[0],), (), dtype=dtype)]

    return formula


def _quantised_convolution(args: tuple[Any, ...], out: Tensor) -> list[Product]:
    packed: Any = next(arg for arg in args if isinstance(arg, torch.ScriptObject))
    positions = (args[0] if packed.transpose() else out).numel()
    macs = positions * math.prod(packed.weight().shape[1:])
    return [Product(macs, (args[0],), (), "convolution", torch.int8)]


def _broadcast_product(args: tuple[Any, ...], out: Tensor) -> list[Product]:
    return [Product(out.numel() * args[0].shape[-1], (args[0],), (args[1],))]


def _grouped_product(args: tuple[Any, ...], out: Tensor) -> list[Product]:
    """Count a grouped product.

    Each row meets one group's matrix, however the rows are shared out.
    """
    a, b = args[:2]
    macs = a.shape[-2] * a.shape[-1] * b.shape[-1] * (len(a) if a.ndim == b.ndim == 3 else 1)
    return [Product(macs, (a,), (b,))]


def _deformable_backward(args: tuple[Any, ...], out: Any) -> list[Product]:
    gradient, x, weight = args[:3]
    return 2 * _plain_convolution((x, weight), gradient)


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


def _recurrent(args: tuple[Any, ...], out: Any) -> list[Product]:
    """Count a whole stack of layers, in which each step of each sequence meets every matrix once."""
    x, weights = args[:2]
    steps = x.numel() // x.shape[-1]
    return [
        Product(steps * weight.numel(), (x,), (weight,)) for weight in weights if weight.ndim == 2
    ]


def _each(names: str, formula: Formula, namespace: str = "aten") -> dict[str, Formula]:
    return {name if "::" in name else f"{namespace}::{name}": formula for name in names.split()}


FORMULAS: dict[str, Formula] = {
    **_each("mm bmm mv dot vdot _int_mm _scaled_mm", _matrix_product(0)),
    **_each("addmm baddbmm addbmm addmv _addmm_activation", _matrix_product(1)),
    **_each("addmm_ baddbmm_ addbmm_ addmv_", _matrix_product(1)),
    **_each("_sparse_addmm sspaddmm", _matrix_product(1)),
    **_each("_sparse_sparse_matmul _sparse_mm_reduce_impl hspmm _scaled_mm_v2", _matrix_product(0)),
    **_each("_grouped_mm _scaled_grouped_mm", _grouped_product),
    **_each("_weight_int8pack_mm mkldnn_linear mkldnn::_linear_pointwise", _packed_linear),
    **_each(
        "_weight_int4pack_mm _weight_int4pack_mm_for_cpu _dyn_quant_matmul_4bit", _packed_linear
    ),
    **_each(
        "linear linear_relu linear_leaky_relu linear_tanh linear_dynamic linear_relu_dynamic",
        _quantised_linear(torch.int8),
        "quantized",
    ),
    **_each(
        "linear_dynamic_fp16 linear_relu_dynamic_fp16", _quantised_linear(torch.half), "quantized"
    ),
    **_each(
        " ".join(
            f"conv{n}d conv{n}d_relu conv{n}d_dynamic conv_transpose{n}d conv_transpose{n}d_dynamic"
            for n in (1, 2, 3)
        )
        + " conv2d_add conv2d_add_relu",
        _quantised_convolution,
        "quantized",
    ),
    **_each("quantized::matmul", _broadcast_product),
    **_each("torchvision::_deform_conv2d_backward", _deformable_backward),
    **_each("convolution _convolution", _convolution),
    **_each("mkldnn_convolution torchvision::deform_conv2d", _plain_convolution),
    **_each("conv_tbc", _time_first_convolution),
    **_each("_cudnn_rnn miopen_rnn", _recurrent),
    **_each("_trilinear", _bilinear),
    **_each(
        "_scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_for_cpu "
        "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention "
        "_scaled_dot_product_fused_attention_overrideable higher_order::flex_attention",
        _attention,
    ),
}

# The first pattern that matches the whole name, less leading and trailing underscores, decides.
_FREE = {
    "norm": r"(native_|cudnn_|miopen_|fused_)?(batch|layer|group|rms|instance)_norm.*|weight_norm.*"
    r"|linalg_vector_norm|norm|renorm",
    "softmax": r"(safe_|log_|masked_)?softmax",
    "activation": r"gelu|relu6?|silu|mish|sigmoid|tanh|glu|elu|celu|prelu_kernel|leaky_relu"
    r"|rrelu_with_noise|hard(tanh|swish|sigmoid|shrink)|soft(plus|shrink)|log_sigmoid.*|threshold"
    r"|thnn_fused_(lstm|gru)_cell",
    "pooling": r"(adaptive_|fractional_)?(avg|max)_(un)?pool\dd.*|upsample_.*|grid_sampler_\dd"
    r"|mean|sum|prod|a?(max|min)|arg(max|min)|aminmax|(var|std)(_mean)?|any|all|logsumexp"
    r"|cum(sum|prod|max|min)|(nan)?median|nansum|count_nonzero|(ps_)?roi_(align|pool)"
    r"|cudnn_grid_sampler|nms|histc|histogram|mode|quantile|trace|embedding_bag.*|segment_reduce|logcumsumexp|upsample.*",
    "movement": r"clone|copy|to_copy|cat|stack|roll|flip|rot90|repeat(_interleave)?|gather|take|put"
    r"|(unsafe_)?index(_.*)?|.*scatter.*|masked_(fill|select)|.*_pad(_nd|\dd)|im2col|col2im"
    r"|pixel_(un)?shuffle|(native_)?channel_shuffle|embedding|tri[lu](_indices)?|diag_embed"
    r"|cudnn_rnn_flatten_weight|block_diag|unsafe_(view|split.*)|.*_copy|sort|topk|kthvalue|nonzero|unique.*|bucketize"
    r"|searchsorted|bincount|pack_padded_sequence|resize|set|reshape|contiguous|to|pad|flatten"
    r"|to_(dense|mkldnn|sparse.*)|coalesce|sparse_(coo|csr|compressed)_tensor.*|cat_relu|int_repr"
    r"|mkldnn_(reshape|transpose)|make_per_(tensor|channel)_quantized_tensor|embedding_(byte|4bit)",
    "setup": r"(new_)?(empty|zeros|ones|full)(_like|_strided|_permuted)?|fill|zero|arange|eye"
    r"|(lin|log)space|scalar_tensor|rand(n|int|perm)?(_like)?|bernoulli|normal|uniform|random"
    r"|exponential|multinomial|local_scalar_dense|equal|is_.*|assert_.*|record_function_.*"
    r"|device|layout|sym_.*|fused_sdp_choice|has_same_storage_numel|isin"
    r"|q_(per_channel_)?(scales?|zero_points?|axis)|qscheme|empty_.*quantized|nnz|(sparse|dense)_dim"
    r"|cudnn_init_dropout_state|use_cudnn_rnn_flatten_weight|allclose|(hann|hamming|blackman|kaiser|bartlett)_window|fft_r?fftfreq|cauchy|poisson|linalg_check_errors",
    "elementwise": r"native_dropout|floor_divide|addr|polar|complex|where|rsub|lerp|[gl][te]|eq|ne"
    r"|(cudnn_)?affine_grid_generator|.*_loss(_forward)?|fake_quantize_.*|foreach_.*|fused_(adamw?|sgd)"
    r"|(de)?quantize(_per_.*|_affine.*)?|choose_qparams.*|fused_moving_avg_obs_fq_helper"
    r"|(add|mul)(_scalar)?(_relu)?(_out)?|clamp|dropout|prelu|linalg_cross|amp_.*",
}
_TORCHS_COUNTER = "torch.utils.flop_counter"
_TORCH_NAMESPACES: tuple[str, ...] = ("aten", "prim", "prims", "profiler", "torchvision")
_TORCH_NAMESPACES += ("quantized", "quantized_decomposed", "torchao")


@functools.cache
def name_of(operator: Any) -> str:
    if isinstance(operator, private.HigherOrderOperator):
        return f"higher_order::{operator.name()}"
    return private.schema(operator).name


def registered_formula(operator: Any, kwargs: dict[str, Any]) -> Formula | None:
    """Return a formula that a user gave to torch's `register_flop_formula`, with its FLOPs halved."""
    counter = sys.modules.get(_TORCHS_COUNTER)  # which is slow to import, and empty until then
    flops = counter and counter.flop_registry.get(getattr(operator, "overloadpacket", operator))
    if not flops or flops.__module__ == _TORCHS_COUNTER:
        return None

    def formula(args: tuple[Any, ...], out: Any) -> list[Product]:
        first, *rest = list(tensors_in([*args, *kwargs.values()])) or tensors_in(out)
        macs = int(flops(*args, **kwargs, out_val=out)) // 2
        return [Product(macs, (first,), tuple(rest))]

    return formula


def category_of_name(name: str) -> str | None:
    stem = re.sub(r"_backward.*|^(quantized|mkldnn)_(?=.*(pool|norm))", "", name.strip("_"))
    return next((kind for kind, pattern in _FREE.items() if re.fullmatch(pattern, stem)), None)


@functools.cache
def free_category(operator: Any) -> str | None:
    """Return what sort of MAC-free work `operator` does, or None if it is not known to be free."""
    namespace, _, name = name_of(operator).partition("::")
    if namespace not in _TORCH_NAMESPACES:
        return None
    if operator.is_view or torch.Tag.inplace_view in operator.tags or name == "_unsafe_view":
        return "view"
    if category := category_of_name(name):
        return category
    # In-place variants do not always carry the tag of their functional twin.
    twin = getattr(torch.ops.aten, name.rstrip("_"), None) if namespace == "aten" else None
    variants = [
        operator,
        *(getattr(twin, overload) for overload in (twin.overloads() if twin else ())),
    ]
    return (
        "elementwise" if any(torch.Tag.pointwise in variant.tags for variant in variants) else None
    )
