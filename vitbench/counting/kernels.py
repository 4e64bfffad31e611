"""Lists the kernels that a GPU would run for a model, with no data and no GPU."""

import math
import re
from collections import Counter
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from vitbench.counting import kernel_shapes, known_values, operators
from vitbench.counting.counts import disposable, plain_kernels
from vitbench.counting.known_values import Following
from vitbench.counting.origins import Origin
from vitbench.counting.tracing import Trace
from vitbench.schema.errors import is_unsupported
from vitbench.schema.kernels import Kernel, Kernels
from vitbench.schema.names import is_onnx
from vitbench.subject import seeding
from vitbench.subject.inside import holdings, inspection
from vitbench.subject.inside.tensors import storage_key, tensors_in
from vitbench.subject.source import Source
from vitbench.subject.subject import Subject, channels_last
from vitbench_models import UnsupportedError

# With one image, some copies would pass for views.
_BATCH = 2
_ATTENTION = "aten::scaled_dot_product_attention"
# CUDA's autocast runs these in fp32, and products in half precision.
_IN_FP32 = re.compile(
    r"(layer|group|vector)_norm|softmax|upsample|^(sum|prod|cum.*|exp|expm1|log.*|pow|rsqrt|reciprocal|softplus)$"
)
_NO_KERNEL = re.compile("empty|^(sym|is)_|^(layout|device|local_scalar_dense)$|record_function")
# A GPU has one kernel for each of these, which torch would take apart for tensors without data.
_KEPT_WHOLE = re.compile("rms_norm|upsample")
# Autocast converts their operands first, so their inner copies and sums are in half precision too.
_WHOLE_PRODUCTS = ("aten::linear", "aten::matmul", "aten::einsum")


class Traced(NamedTuple):
    #: How often each module runs each kernel.
    by_module: Counter[tuple[str, Kernel]]
    params: int

    @property
    def kernels(self) -> Kernels:
        totals: Counter[Kernel] = Counter()
        for (_, kernel), count in self.by_module.items():
            totals[kernel] += count
        return tuple(totals.items())


def _has_channels_last(tensor: Tensor) -> bool:
    return (
        tensor.ndim > 3 and tensor.stride(1) == 1 < tensor.shape[1] and not tensor.is_contiguous()
    )


class _KernelTrace(Trace):
    def __init__(self, subject: Subject) -> None:
        super().__init__(subject.model)
        self.calls: Counter[tuple[str, Kernel]] = Counter()
        self._half: set[int] = set()
        self._makers: dict[int, str] = {}
        self._in_a_product = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = operators.name_of(func), kwargs or {}
        if name == _ATTENTION:
            return self._attend(func, args, kwargs)
        if name == "aten::dropout" and not args[2]:
            return args[0]  # as the real operator does. torch 2.11 would take it apart into a copy
        if not _KEPT_WHOLE.search(name):
            outer = self._in_a_product
            self._in_a_product |= name in _WHOLE_PRODUCTS
            with self:
                out = func.decompose(*args, **kwargs)
            self._in_a_product = outer
            if out is not NotImplemented:
                return out
        out = super().__torch_dispatch__(func, types, args, kwargs)
        if name == "aten::convolution" and out.is_meta and _has_channels_last(args[0]):
            # Real kernels keep that layout, and those without data do not.
            out.as_strided_(out.shape, channels_last(torch.empty_like(out)).stride())
        return out

    def _attend(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tensor:
        query, key, value = args[:3]
        # The fused kernels write tokens first, so that joining the heads needs no copy.
        shape = (*query.shape[:-1], value.shape[-1])
        out = query.new_empty(shape)
        if query.ndim == 4:
            out = query.new_empty(shape[0], shape[2], shape[1], shape[3]).transpose(1, 2)
        if not query.is_meta:
            out.copy_(func(*args, **kwargs))
        mask = args[3] if len(args) > 3 else kwargs.get("attn_mask")
        macs = math.prod(query.shape[:-1]) * key.shape[-2] * (query.shape[-1] + value.shape[-1])
        given = [query, key, value, *tensors_in(mask)]
        self._add(
            "attention", "attention", given, out, macs, kernel_shapes.attention(query, key, mask)
        )
        self.origins.set(
            [out], Origin(from_input=any(self.origins.of(t).from_input for t in given))
        )
        return out

    def _record(
        self,
        operator: Any,
        products: list[operators.Product],
        category: str | None,
        given: list[Tensor],
        out: Any,
    ) -> None:
        full, made = operators.name_of(operator), list(tensors_in(out))
        name, macs = full.partition("::")[2].strip("_"), sum(product.macs for product in products)
        if made and not _NO_KERNEL.search(name):
            if not products:
                kind = kernel_shapes.kind_of(name, category)
                lengths = kernel_shapes.without_macs(kind, self._args, given, made[0])
            elif name == "convolution":
                kind, lengths = name, kernel_shapes.convolution(self._args, made[0])
            elif re.fullmatch("(add|badd|b)?b?m[mv]|dot", name):
                left, right = products[0].left[0], products[0].right[0]
                kind = "bmm" if left.ndim > 2 else "linear"
                lengths = kernel_shapes.matrix_product(left, right)
            else:
                kind, lengths = "unknown", ()
            self._add(kind, name, given, made[0], macs, lengths)
        self.origins.set(made, Origin(from_input=any(self.origins.of(t).from_input for t in given)))

    def _is_wide(self, tensor: Tensor) -> bool:
        return tensor.is_floating_point() and storage_key(tensor) not in self._half

    def _add(
        self,
        kind: str,
        name: str,
        given: list[Tensor],
        out: Tensor,
        macs: int,
        lengths: tuple[int, ...],
    ) -> None:
        flowing = [tensor for tensor in given if self.origins.of(tensor).from_input]
        images = _BATCH if flowing else 1
        floats = [tensor for tensor in given if tensor.ndim and tensor.is_floating_point()]
        if narrowed := macs or self._in_a_product:
            wide, cast = False, list(filter(self._is_wide, floats))
        elif _IN_FP32.search(name):
            wide, cast = True, [tensor for tensor in floats if not self._is_wide(tensor)]
        else:
            follows_first = kind == "batch_norm" or (given and out is given[0])
            wide, cast = (
                any(map(self._is_wide, floats[:1] if follows_first else floats)) or not floats,
                [],
            )
        moved = [*(flowing or given), out]
        (self._half.discard if wide else self._half.add)(storage_key(out))
        in_fp32 = (
            [] if narrowed else moved if _IN_FP32.search(name) else filter(self._is_wide, moved)
        )
        first = (flowing or given or [out])[0]
        is_flat = kind in ("elementwise", "copy") and name not in (
            "cat",
            "stack",
            "constant_pad_nd",
        )
        if kind == "linear":
            lengths = (max(lengths[0] // images, 1), *lengths[1:])
        kernel = Kernel(
            kind,
            name,
            per_image=bool(flowing),
            macs=macs // images,
            elements=sum(map(Tensor.numel, moved)) // images,
            wide_elements=sum(map(Tensor.numel, in_fp32)) // images,
            cast_elements=sum(t.numel() for t in cast if self.origins.of(t).from_input) // images,
            cast_weights=sum(t.numel() for t in cast if not self.origins.of(t).from_input),
            layout=kernel_shapes.layout_of(given, out)
            if is_flat
            else kernel_shapes.own_layout(first),
            after=self._makers.get(storage_key(first), ""),
            lengths=lengths,
        )
        self._makers[storage_key(out)] = kind
        self.calls[self.module, kernel] += 1


def _traced(source: Source, device: str, following: Following = nullcontext) -> Traced:
    with disposable(source, device) as subject:
        if any(holdings.held(m).unpacked for m in subject.model.modules()):
            raise UnsupportedError("The speed of a quantised or frozen model is not estimated.")
        holdings.set_mode(subject.model, training=False)
        inspection.replace_flex(subject.model, "sdpa")
        trace, inputs = _KernelTrace(subject), subject.inputs(_BATCH, device)
        if subject.is_lazy:
            inputs.feed(subject.model)
        seeding.seed()
        # In inference mode attention arrives as one operator, as it would run.
        with (
            plain_kernels(subject.model),
            torch.inference_mode(),
            trace.watching(inputs.tensors()),
            following(),
        ):
            inputs.feed(subject.model)
        return Traced(
            trace.calls, sum(parameter.numel() for parameter in subject.model.parameters())
        )


def trace(source: Source) -> Traced:
    if is_onnx(source.case.model):
        raise UnsupportedError(
            "Estimates are of torch's kernels, which an .onnx file does not run."
        )
    with seeding.restored():
        try:
            return known_values.attempt(partial(_traced, source, "meta"))
        except Exception as error:
            if is_unsupported(error):
                raise
        return _traced(source, "cpu")
