"""Quicker ways to the same values in inference. A hooked or replaced layer is simply called."""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import forward_ad
from torch.nn import functional
from torch.nn.modules import module as all_modules
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

_GELU_SLOPE = math.sqrt(8 / math.pi)
_ELEMENTS_IN_CACHE = 2**19
_LARGE_MATRIX = 2**19  # elements; below it, oneDNN's set-up costs more than it saves
_FEW_PATCHES = 512
_WEIGHT_AND_BIAS = {"weight", "bias"}
_gelu_in_place = torch.ops.aten.gelu_.default
_HAS_MKL_AND_ONEDNN = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()


def _unobserved_weights(layer: nn.Module, stock: type[nn.Module]) -> dict[str, Any] | None:
    """A stock layer's weight and bias, if this is inference and nothing would miss its call."""
    if (
        type(layer) is not stock
        or torch.is_grad_enabled()
        or torch.compiler.is_compiling()
        or layer._forward_hooks
        or layer._forward_pre_hooks
        or all_modules._global_forward_hooks
        or all_modules._global_forward_pre_hooks
        or "forward" in layer.__dict__
    ):
        return None
    # Replicas and sharded layers keep their weights elsewhere.
    return layer._parameters if layer._parameters.keys() == _WEIGHT_AND_BIAS else None


def _is_real_cpu_float32(x: Tensor) -> bool:
    if type(x) is not Tensor or torch.compiler.is_compiling() or torch.jit.is_tracing():  # type: ignore[attr-defined]
        return False
    return x.is_cpu and x.dtype == torch.float32


def linear(layer: nn.Linear, x: Tensor) -> Tensor:
    """`layer(x)`."""
    if not (own := _unobserved_weights(layer, nn.Linear)):
        return layer(x)
    weight, bias = own["weight"], own["bias"]
    if layer.in_features * layer.out_features >= _LARGE_MATRIX and _suits_onednn(x, weight):
        return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")
    return functional.linear(x, weight, bias)


def _suits_onednn(x: Tensor, weight: Tensor) -> bool:
    """On several threads, oneDNN takes a few tokens through a large matrix quicker than MKL."""
    return (
        _HAS_MKL_AND_ONEDNN
        and _is_real_cpu_float32(x)
        and 0 < 6 * math.prod(x.shape[:-1]) <= weight.shape[0]
        and type(weight) is nn.Parameter
        and (weight.device, weight.dtype) == (x.device, x.dtype)
        and torch.get_num_threads() > 1
        and bool(torch.backends.mkldnn.enabled)
        # Autocast, counters of operators and forward-mode derivatives do not know that operator.
        and not (torch.is_autocast_enabled("cpu") or is_in_torch_dispatch_mode())
        and forward_ad._current_level < 0
    )


def patchwise(layer: nn.Conv2d, x: Tensor) -> Tensor:
    """`layer(x)`. Over a few separate patches, a CPU does a product quicker than a convolution."""
    own = _unobserved_weights(layer, nn.Conv2d)
    if not (own and _is_real_cpu_float32(x) and _has_few_patches(layer, x)):
        return layer(x)
    (batch, channels, rows, cols), (i, j) = x.shape, layer.kernel_size
    map_bcyixj = x.reshape(batch, channels, rows // i, i, cols // j, j)
    patches_byxe = map_bcyixj.permute(0, 2, 4, 1, 3, 5).flatten(3)
    out_byxc = functional.linear(patches_byxe, own["weight"].flatten(1), own["bias"])
    return out_byxc.permute(0, 3, 1, 2)


def _has_few_patches(layer: nn.Conv2d, x: Tensor) -> bool:
    i, j = layer.kernel_size
    separate = layer.stride == (i, j) and layer.padding == (0, 0) and layer.dilation == (1, 1)
    whole = x.ndim == 4 and x.shape[2] % i == x.shape[3] % j == 0
    few = x.numel() <= _FEW_PATCHES * layer.in_channels * i * j
    return separate and whole and few and layer.groups == 1


def layer_norm(layer: nn.LayerNorm, x: Tensor) -> Tensor:
    """`layer(x)`."""
    if not (own := _unobserved_weights(layer, nn.LayerNorm)):
        return layer(x)
    return torch.layer_norm(x, layer.normalized_shape, own["weight"], own["bias"], layer.eps)


def dropped(layer: nn.Module, x: Tensor) -> Tensor:
    """`layer(x)` for a kind of dropout, which has nothing to do in evaluation."""
    return layer(x) if layer.training else x


def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    """GELU. Without gradients it overwrites `x`, the widest tensor in most blocks."""
    if torch.is_grad_enabled():
        return functional.gelu(x, approximate=approximate)
    if approximate == "tanh" and _is_real_cpu_float32(x):
        return _tanh_gelu_by_sigmoid(x)
    return _gelu_in_place(x, approximate=approximate)


def _tanh_gelu_by_sigmoid(x: Tensor) -> Tensor:
    """(1 + tanh u) / 2 is sigmoid(2u), which a CPU computes in half the time."""
    in_memory_order = x
    if not x.is_contiguous():
        in_memory_order = x.permute(sorted(range(x.ndim), key=x.stride, reverse=True))
    if not in_memory_order.is_contiguous():
        return _gelu_in_place(x, approximate="tanh")
    slope = x.new_full((), _GELU_SLOPE)
    for piece in in_memory_order.view(-1).split(_ELEMENTS_IN_CACHE):
        piece *= (
            torch.addcmul(slope, piece, piece, value=0.044715 * _GELU_SLOPE).mul_(piece).sigmoid_()
        )
    return x
