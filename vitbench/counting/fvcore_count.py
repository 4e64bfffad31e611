"""The figure that papers quote: stock fvcore, run on unfused attention."""

import math
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from vitbench.counting.counts import disposable, plain_kernels
from vitbench.schema.costs import FvcoreCount
from vitbench.subject import seeding
from vitbench.subject.inside import holdings, inspection, private
from vitbench.subject.source import Source
from vitbench.subject.subject import Flattened, Inputs


def _explicit_attention(
    query: Tensor, key: Tensor, value: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    """Attend by two products and a softmax. Masks and scaling would not change fvcore's figure."""
    if kwargs.get("enable_gqa"):
        repeats = int(query.shape[-3]) // int(key.shape[-3])
        key, value = (x.repeat_interleave(repeats, dim=-3) for x in (key, value))
    return (query @ key.transpose(-2, -1)).softmax(-1) @ value


class _Unfused(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is nn.functional.scaled_dot_product_attention:
            func = _explicit_attention
        elif func is nn.functional.multi_head_attention_forward:
            kwargs = {**(kwargs or {}), "need_weights": True}  # this takes its explicit path
        return func(*args, **kwargs or {})


class _UnfusedModel(Flattened):
    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        with _Unfused():
            return super().forward(*tensors)


def analyse(
    model: nn.Module,
    inputs: Inputs,
    handlers: Mapping[str, Callable[..., Any] | None] | None = None,
) -> FvcoreCount:
    """Return fvcore's total for a model that may be changed.

    `handlers` replace or add to its own.
    """
    with warnings.catch_warnings(action="ignore"):  # it scripts functions, which torch deprecates
        from fvcore.nn import FlopCountAnalysis

    holdings.set_mode(model, training=False)
    inspection.set_backend(model, "math")
    for module in model.modules():
        if inner := private.uncompiled(module):  # the tracer refuses compiled code
            module.forward = inner.forward
    analysis = FlopCountAnalysis(
        _UnfusedModel(model, inputs), tuple(inputs.tensors())
    ).set_op_handle(**handlers or {})
    analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False)
    with plain_kernels(model), torch.enable_grad():
        total = math.floor(analysis.total())
    return FvcoreCount(total=total, skipped=tuple(sorted(analysis.unsupported_ops())))


def count(source: Source) -> FvcoreCount:
    """Return fvcore's count for one image, in inference."""

    def count_on(device: str) -> FvcoreCount:
        with seeding.restored(), disposable(source, device) as subject:
            if any(holdings.held(m).unpacked for m in subject.model.modules()):
                raise ValueError("fvcore cannot see inside quantised or frozen layers.")
            return analyse(subject.model, subject.inputs(1, device))

    try:
        return count_on("meta")
    except (RuntimeError, TypeError):  # the model needs values
        return count_on("cpu")
