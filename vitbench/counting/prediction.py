"""Peak memory predicted from the lifetimes of fake tensors, which have shapes and no data."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from vitbench.counting import known_values
from vitbench.counting.counts import disposable, eager_code
from vitbench.counting.hidden_work import norm_of_one_value
from vitbench.counting.known_values import Following
from vitbench.counting.lifetimes import Lifetimes
from vitbench.counting.stand_in import stand_in
from vitbench.schema import peak
from vitbench.schema.case import Case
from vitbench.schema.costs import Memory
from vitbench.schema.peak import PeakParts
from vitbench.subject import training
from vitbench.subject.inside import holdings, inspection, private
from vitbench.subject.inside.tensors import storage_bytes, tensors_in
from vitbench.subject.source import Source
from vitbench.subject.subject import Step, Subject, computation, weight_dtype

MOST_BATCH = 65536
_MOST_GUESSES = 8
_METHOD = "predicted from tensor lifetimes in eager mode; kernels' scratch space is left out"


class Prediction(NamedTuple):
    memory: Memory
    parts: PeakParts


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
    return explained(source, batch).memory


def explained(source: Source, batch: int) -> Prediction:
    """Predict the peak of one eager step at this batch size, and what it is made of."""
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


def _infer(compute: Step, lifetimes: Lifetimes) -> PeakParts:
    compute()
    first = lifetimes.parts()
    if not lifetimes.has_kept_any:
        return first
    lifetimes.start_again()
    compute()  # what the first call kept for reuse is alive throughout the second
    return max(lifetimes.parts(), first, key=lambda parts: parts.total_bytes)


def _train(compute: Step, lifetimes: Lifetimes, model: nn.Module, case: Case) -> PeakParts:
    for _ in range(min(case.accumulate, 2)):  # each later batch is like the second
        compute()
    for parameter in training.trained(model):
        lifetimes.assign(peak.GRADIENTS, parameter, tensors_in(parameter.grad))
    lifetimes.phase = "the optimiser's step"
    if optimizer := training.optimizer(model, case.model_copy(update={"cuda_graphs": False})):
        with lifetimes.once_only():
            optimizer.step()  # which makes its state
        optimizer.step()
        for parameter, state in optimizer.state.items():
            lifetimes.assign(peak.OPTIMISER, parameter, tensors_in(state))
    return lifetimes.parts()


def _predict(subject: Subject, case: Case, batch: int, following: Following) -> Prediction:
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
            compute = computation(model, inputs, case, "cpu")
            lifetimes = Lifetimes(model, inputs.tensors())
            with _RealKernels(case.on_cuda), lifetimes.watching(), following():
                if subject.training:
                    parts = _train(compute, lifetimes, model, case)
                else:
                    parts = _infer(compute, lifetimes)
        gradient_bytes = storage_bytes(p for p in training.trained(model) if p.grad is not None)
    memory = Memory(
        peak_bytes=parts.total_bytes,
        weight_bytes=parts.by_role[peak.WEIGHTS],
        input_bytes=parts.by_role[peak.INPUT],
        optimizer_bytes=parts.by_role[peak.OPTIMISER],
        gradient_bytes=gradient_bytes,
        method=_METHOD,
    )
    return Prediction(memory, parts)


def largest_batch(
    peak_at: Callable[[int], int], limit_bytes: int, most: int = MOST_BATCH, first_guess: int = 16
) -> int:
    """Return the largest batch whose peak is within the limit; 0 if even one sample is too much."""
    fits, too_big, guess = 0, most + 1, min(first_guess, most)
    tried: list[tuple[int, int]] = []
    while too_big - fits > 1:
        tried.append((guess, peak_bytes := peak_at(guess)))
        fits, too_big = (guess, too_big) if peak_bytes <= limit_bytes else (fits, guess)
        # The peak is nearly a straight line in the batch size, so the last two points lead to it.
        before, peak_before = tried[-2] if len(tried) > 1 else (0, 0)
        slope = (peak_bytes - peak_before) / (guess - before)
        if slope > 0 and len(tried) < _MOST_GUESSES:
            guess += math.floor((limit_bytes - peak_bytes) / slope)
        else:
            guess = (fits + too_big) // 2
        guess = min(max(guess, fits + 1), too_big - 1)
    return fits
