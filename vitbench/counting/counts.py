"""Exact parameters and MACs for one image, without allocating wherever the model allows it."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vitbench.counting.stand_in import stand_in
from vitbench.counting.tracing import Trace, Work
from vitbench.schema.costs import KINDS, Counts, ModuleCounts
from vitbench.schema.errors import is_unsupported
from vitbench.sources import Source, inspection
from vitbench.sources.subject import Subject
from vitbench.torch_access import private
from vitbench.torch_access.tensors import held_tensors, own_tensors, storage_bytes, tensors_in
from vitbench_models import UnsupportedError

_METHODS = {
    "meta": "operators traced on tensors without data",
    "cpu": "operators traced on one random image, since this model needs values to run",
}


class Counted(NamedTuple):
    counts: Counts
    #: Every byte that one image's operators read or write: an upper bound on its activations.
    bytes_moved: int


def count(source: Source, *, executed: bool = True) -> Counted:
    """A given model is left as it was.

    Without `executed`, fast paths are not traced and `executed_macs` repeats `macs`.
    """
    try:
        return _count_on("meta", source, executed)
    except Exception as error:
        if is_unsupported(error):
            raise
    # A real fault will show again here, without the first attempt in its traceback.
    try:
        return _count_on("cpu", source, executed)
    except AssertionError as error:  # how timm and torchvision refuse a size
        if (case := source.case).model.startswith(("timm:", "torchvision:")):
            raise UnsupportedError(
                f"{case.model} cannot run at {case.size_text}. {error}"
            ) from None
        raise


@contextmanager
def disposable(source: Source, device: str) -> Iterator[Subject]:
    """The subject on "meta" or "cpu", in a form that may be changed."""
    subject = source.build_for_shapes() if device == "meta" else source.build()
    if source.given is None and all(t.device.type == device for t in held_tensors(subject.model)):
        yield subject
        return
    with stand_in(subject.model, _without_values if device == "meta" else _real_copy) as model:
        yield replace(subject, model=model)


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
        stack.enter_context(private.without_onednn())
        if private.compiler_is_loaded():
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        yield


def _traced(subject: Subject, device: str) -> Trace:
    model, inputs = subject.model, subject.inputs(1, device)
    trace, training = Trace(model), subject.model.training
    with plain_kernels(), torch.set_grad_enabled(training), trace.watching(inputs.tensors()):
        outputs = [out for out in tensors_in(inputs.feed(model)) if out.requires_grad]
        if training and outputs:
            torch.autograd.backward(outputs, [torch.ones_like(out) for out in outputs])
    return trace


def _count_on(device: str, source: Source, executed: bool) -> Counted:
    with torch.inference_mode(False), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        with disposable(source, device) as subject:
            model = subject.model.train(source.case.mode == "train")
            backend = inspection.describe(model, {}).get("attention")
            inspection.replace_flex(model, "sdpa")
            fast = (
                _traced(subject, device) if executed and inspection.has_shortcuts(model) else None
            )
            inspection.as_published(model)
            trace = _traced(subject, device)
            built = inspection.describe(model, trace.shapes) | subject.built
            built |= {"attention": backend} if backend else {}
            counts = _summed(model, trace, (fast or trace).work, _METHODS[device], built)
    return Counted(counts, sum(work.bytes_moved for work in trace.work))


def lineage(module: str) -> list[str]:
    """`a.b` as ["", "a", "a.b"]."""
    parts = module.split(".") if module else []
    return [".".join(parts[:depth]) for depth in range(len(parts) + 1)]


def _buffer_bytes(module: nn.Module) -> dict[str, int]:
    attributes = {**vars(module), **private.registered(module)[1]}.items()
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
    uncounted: Counter[str] = Counter()
    for work in trace.work:
        if work.kind in KINDS:
            by_kind[work.kind] += work.macs
        elif work.kind == "uncounted":
            uncounted[work.operator] += max(work.touched, 1)
        elif work.kind != "setup":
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
        uncounted=tuple(sorted(uncounted)),
        uncounted_elements=dict(uncounted),
        method=method,
        built=built,
    )
