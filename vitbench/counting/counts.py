"""Exact parameters and MACs for one image, without allocating wherever the model allows it."""

from __future__ import annotations

import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vitbench.counting.stand_in import stand_in
from vitbench.counting.tracing import Trace, Work
from vitbench.schema.errors import is_unsupported
from vitbench.schema.record import KINDS, Counts, Mode, ModuleCounts
from vitbench.sources import Source, input_shape, inspection
from vitbench.torch_access.tensors import own_tensors, storage_bytes, tensors_in
from vitbench_models import UnsupportedError

Size = tuple[int, int]
_METHODS = {
    "meta": "operators traced on tensors without data",
    "cpu": "operators traced on one random image, since this model needs values to run",
}


class Counted(NamedTuple):
    counts: Counts
    #: Every byte that one image's operators read or write: an upper bound on its activations.
    bytes_moved: int


def count(
    model: nn.Module | Source, size: Size, mode: Mode = "inference", *, executed: bool = True
) -> Counted:
    """Count a model, or build one and count it. A given model is left as it was.

    Without `executed`, fast paths are not traced and `executed_macs` repeats `macs`.
    """
    try:
        return _count_on("meta", model, size, mode, executed)
    except Exception as error:
        if is_unsupported(error):
            raise
    # A real fault will show again here, without the first attempt in its traceback.
    try:
        return _count_on("cpu", model, size, mode, executed)
    except AssertionError as error:  # how timm and torchvision refuse a size
        if isinstance(model, Source) and model.name.startswith(("timm:", "torchvision:")):
            message = f"{model.name} cannot run at {size[0]}x{size[1]}. {error}"
            raise UnsupportedError(message) from None
        raise


@contextmanager
def _disposable(model: nn.Module | Source, size: Size, device: str) -> Iterator[nn.Module]:
    if isinstance(model, Source):
        model = model.build_for_shapes(size) if device == "meta" else model.build(size).cpu()
        if device == "cpu" or all(parameter.is_meta for parameter in model.parameters()):
            yield model
            return
    with stand_in(model, _without_values if device == "meta" else _real_copy) as ready:
        yield ready


def _without_values(tensor: Tensor) -> Tensor:
    # Small integer tensors often decide shapes, and cost nothing to keep.
    decides_shapes = not tensor.is_floating_point() and tensor.numel() <= 16 and not tensor.is_meta
    return (
        tensor.to("cpu", copy=True) if decides_shapes else torch.empty_like(tensor, device="meta")
    )


def _real_copy(tensor: Tensor) -> Tensor:
    return tensor.to("cpu", copy=True)


@contextmanager
def plain_kernels() -> Iterator[None]:
    """Turn off what would hide products: whole-layer fused kernels and compiled code."""
    with ExitStack() as stack:
        stack.callback(
            torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled()
        )
        torch.backends.mha.set_fastpath_enabled(False)
        stack.callback(torch._C._set_mkldnn_enabled, torch._C._get_mkldnn_enabled())
        torch._C._set_mkldnn_enabled(False)
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        yield


def example_input(model: nn.Module, size: Size, device: str, batch: int = 1) -> Tensor:
    floats = (p.dtype for p in model.parameters() if p.is_floating_point())
    make: Callable[..., Tensor] = torch.empty if device == "meta" else torch.randn
    return make(batch, *input_shape(model, size), dtype=next(floats, torch.float32), device=device)


def _traced(model: nn.Module, size: Size, mode: Mode, device: str) -> Trace:
    trace, inputs = Trace(model), example_input(model, size, device)
    training = mode == "train"
    if training and not any(True for _ in model.parameters()):
        inputs.requires_grad_(inputs.ndim != 4)  # attention alone differentiates q, k and v
    with plain_kernels(), torch.set_grad_enabled(training), trace.watching(inputs):
        outputs = [out for out in tensors_in(model(inputs)) if out.requires_grad]
        if training and outputs:
            torch.autograd.backward(outputs, [torch.ones_like(out) for out in outputs])
    return trace


def _count_on(
    device: str, given: nn.Module | Source, size: Size, mode: Mode, executed: bool
) -> Counted:
    with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        with _disposable(given, size, device) as model:
            model.train(mode == "train")
            backend = inspection.describe(model, {}).get("attention")
            inspection.replace_flex(model, "sdpa")
            differs = executed and inspection.has_shortcuts(model)
            fast = _traced(model, size, mode, device) if differs else None
            inspection.as_published(model)
            trace = _traced(model, size, mode, device)
            built = inspection.describe(model, trace.shapes)
            built |= {"attention": backend} if backend else {}
            counts = _summed(model, trace, (fast or trace).work, _METHODS[device], built)
    return Counted(counts, sum(work.bytes_moved for work in trace.work))


def lineage(module: str) -> list[str]:
    """`a.b` as ["", "a", "a.b"]."""
    parts = module.split(".") if module else []
    return [".".join(parts[:depth]) for depth in range(len(parts) + 1)]


def _buffer_bytes(module: nn.Module) -> dict[str, int]:
    attributes = {**vars(module), **module._buffers}.items()
    return {name: storage_bytes([value]) for name, value in attributes if isinstance(value, Tensor)}


def _by_module(model: nn.Module, trace: Trace) -> dict[str, ModuleCounts]:
    macs: Counter[str] = Counter()
    activations: Counter[str] = Counter()
    for work in trace.work:
        for name in lineage(work.module) if work.macs else ():
            macs[name] += work.macs
            activations[name] += work.elements
    modules = dict(model.named_modules())
    held: dict[str, dict[int, Tensor]] = {name: {} for name in modules}
    for name, module in model.named_modules(remove_duplicate=False):
        if tensors := {id(t): t for t in own_tensors(module) if not nn.parameter.is_lazy(t)}:
            for ancestor in lineage(name):
                held.get(ancestor, {}).update(tensors)
    parameters = {id(parameter) for parameter in model.parameters()}
    return {
        name: ModuleCounts(
            params=sum(tensor.numel() for key, tensor in tensors.items() if key in parameters),
            macs=macs[name],
            activations=activations[name],
            weight_bytes=storage_bytes(tensors.values()),
            output_shape=trace.shapes.get(name),
            buffers=_buffer_bytes(modules[name]),
        )
        for name, tensors in held.items()
    }


def _summed(
    model: nn.Module, trace: Trace, executed: list[Work], method: str, built: dict[str, str]
) -> Counts:
    by_kind: Counter[str] = Counter()
    other_elements: Counter[str] = Counter()
    for work in trace.work:
        if work.kind in KINDS:
            by_kind[work.kind] += work.macs
        elif work.kind not in ("uncounted", "setup"):
            other_elements[work.kind] += work.elements
    by_module = _by_module(model, trace)
    trainable = (p for p in model.parameters() if p.requires_grad and not nn.parameter.is_lazy(p))
    return Counts(
        params=by_module[""].params,
        trainable_params=sum(parameter.numel() for parameter in trainable),
        macs=by_kind.total(),
        executed_macs=sum(work.macs for work in executed),
        activations=by_module[""].activations,
        by_kind={kind: by_kind[kind] for kind in KINDS},
        by_module=by_module,
        other_elements=dict(other_elements),
        uncounted=tuple(sorted({w.operator for w in trace.work if w.kind == "uncounted"})),
        method=method,
        built=built,
    )
