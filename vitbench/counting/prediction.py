"""Peak memory predicted from the lifetimes of fake tensors, which have shapes and no data."""

import warnings
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from vitbench.counting import known_values
from vitbench.counting.counts import disposable, eager_code
from vitbench.counting.hidden_work import norm_of_one_value
from vitbench.counting.known_values import Following
from vitbench.counting.stand_in import stand_in
from vitbench.schema.case import Case
from vitbench.schema.costs import Memory
from vitbench.subject.inside import holdings, inspection, private
from vitbench.subject.inside.tensors import storage_bytes, storage_key, tensors_in
from vitbench.subject.source import Source
from vitbench.subject.subject import Subject, computation, weight_dtype

MOST_BATCH = 65536
_ADAM_STEP_BYTES = 4


class _LiveBytes(private.OperatorMode):
    """The most bytes that were alive at once, among those allocated while it was active."""

    def __init__(self, existing: list[Tensor]) -> None:
        super().__init__()
        self.now = self.peak = 0
        self._known = {storage_key(tensor) for tensor in existing}

    def _release(self, key: int, size: int) -> None:
        self._known.discard(key)
        self.now -= size

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        out = func(*args, **kwargs or {})
        for tensor in () if getattr(func, "is_view", False) else tensors_in(out):
            storage, key = tensor.untyped_storage(), storage_key(tensor)
            if key not in self._known:
                self._known.add(key)
                self.now += storage.nbytes()
                weakref.finalize(storage, self._release, key, storage.nbytes())
        self.peak = max(self.peak, self.now)
        return out


class _RealKernels(TorchFunctionMode):
    """Makes the choices that torch makes for real tensors, where it treats fake ones otherwise."""

    def __init__(self, on_cuda: bool) -> None:
        super().__init__()
        self.on_cuda = on_cuda

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (normed := norm_of_one_value(func, args, kwargs)) is not None:
            return normed
        if func is nn.functional.linear and len(args) == 3 and not args[0].is_contiguous():
            out = func(*args[:2])
            return out if args[2] is None else out.add_(args[2])  # in place, not into a copy
        widens = getattr(func, "__name__", None) in ("softmax", "layer_norm")
        if widens and self.on_cuda and torch.is_autocast_enabled("cpu"):
            args = (args[0].float(), *args[1:])  # CUDA's autocast runs these two in fp32
        # CUDA's kernels stay fused with dropout or a learned bias, where the CPU's would not.
        if func is nn.functional.scaled_dot_product_attention and self.on_cuda:
            order = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")
            args, kwargs = (), dict(zip(order, args, strict=False)) | kwargs | {"dropout_p": 0.0}
            if kwargs.get("attn_mask") is not None:
                kwargs["attn_mask"] = kwargs["attn_mask"].detach()
        return func(*args, **kwargs)


def predict(source: Source, batch: int) -> Memory:
    """Predict the peak of one eager step at this batch size."""
    if source.case.runtime != "torch" or source.case.precision == "int8":
        raise ValueError("Memory is predicted for torch's float kernels alone. Measure `memory`.")
    subject = source.build_for_shapes()
    if subject.is_lazy:
        with disposable(source, "cpu") as real:
            real.materialise()
            return known_values.attempt(partial(_predict, real, source.case, batch))
    if holdings.is_opaque(subject.model):
        subject = source.build()  # its real weights take part in the fake step as they are
    return known_values.attempt(partial(_predict, subject, source.case, batch))


def _predict(subject: Subject, case: Case, batch: int, following: Following) -> Memory:
    fake_mode, dtype = private.FakeTensorMode(allow_non_fake_inputs=True), weight_dtype(case)

    def fake(tensor: Tensor) -> Tensor:
        with fake_mode:
            kind = dtype if tensor.is_floating_point() else tensor.dtype
            return torch.empty(tensor.shape, dtype=kind, device="cpu")

    with stand_in(subject.model, fake) as model, warnings.catch_warnings(action="ignore"):
        if any(holdings.held(module).unpacked for module in model.modules()):
            raise ValueError(
                "Quantised and frozen layers cannot run without data. Measure `memory`."
            )
        subject = replace(subject, model=model)
        inspection.replace_flex(model, "sdpa" if case.compile else "math")
        holdings.set_mode(model, subject.training)
        with fake_mode, eager_code():
            inputs = subject.inputs(batch, "cpu", case, values=False)
            weights = holdings.held_tensors(model)
            compute = computation(model, inputs, case, "cpu")
            with (
                _RealKernels(case.on_cuda),
                _LiveBytes(weights + inputs.tensors()) as live,
                following(),
            ):
                compute()
                if live.now and case.mode == "inference":
                    compute()  # what the first call kept for reuse is alive throughout the second
        trained = [parameter for parameter in model.parameters() if parameter.grad is not None]
        weight_bytes, gradient_bytes = storage_bytes(weights), storage_bytes(trained)
        input_bytes = storage_bytes(inputs.tensors())
    optimizer_bytes = 2 * gradient_bytes + _ADAM_STEP_BYTES * len(trained)
    return Memory(
        peak_bytes=weight_bytes + input_bytes + optimizer_bytes + live.peak,
        weight_bytes=weight_bytes,
        input_bytes=input_bytes,
        optimizer_bytes=optimizer_bytes,
        gradient_bytes=gradient_bytes,
        method="predicted from tensor lifetimes in eager mode; kernels' scratch space is left out",
    )


def largest_batch(peak_at: Callable[[int], int], limit_bytes: int, most: int = MOST_BATCH) -> int:
    """Return the largest batch whose peak is within the limit; 0 if even one sample is too much."""
    fits, peak = 1, peak_at(1)
    if peak > limit_bytes:
        return 0
    too_big, too_big_peak = most, peak_at(most)
    if too_big_peak <= limit_bytes:
        return most
    while too_big - fits > 1:
        # The peak is nearly a straight line in the batch size, so interpolation lands at once.
        guess = fits + (limit_bytes - peak) * (too_big - fits) // (too_big_peak - peak)
        guess = min(max(guess, fits + 1), too_big - 1)
        if (guessed := peak_at(guess)) <= limit_bytes:
            fits, peak = guess, guessed
        else:
            too_big, too_big_peak = guess, guessed
    return fits
