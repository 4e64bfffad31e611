"""Exact parameters and MACs for one image, without allocating wherever the model allows it."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn

from vitbench.counting import known_values, onnx_graph, output_tokens, steady_state
from vitbench.counting.known_values import Following
from vitbench.counting.stand_in import copier, stand_in
from vitbench.counting.steady_state import Steady
from vitbench.counting.tally import Tally, precisions
from vitbench.counting.tracing import Trace
from vitbench.schema.caveats import Caveat
from vitbench.schema.costs import Counts
from vitbench.schema.errors import InputError, is_out_of_memory, is_unsupported, summary
from vitbench.schema.names import USUAL_SIZE, is_onnx
from vitbench.subject import seeding
from vitbench.subject.inside import holdings, inspection, private
from vitbench.subject.inside.tensors import tensors_in
from vitbench.subject.source import Source
from vitbench.subject.subject import Inputs, Subject
from vitbench.subject.training import backward
from vitbench_models import UnsupportedError

_AUXILIARY = re.compile(r"aux(iliary)?(\d|_?(head|classifier|logits))?", re.IGNORECASE)
_MAY_RECUR = (nn.RNNBase, torch.jit.ScriptModule, torch.fx.GraphModule)


class Counted(NamedTuple):
    counts: Counts
    #: Every byte that one image's operators read or write: an upper bound on its activations.
    bytes_moved: int
    #: The executed MACs that each further image of a batch adds.
    macs_on_input: int
    depends_on_values: bool
    #: Whether it has real images, and looks at values that could make another cost otherwise.
    may_vary_by_image: bool = False


def count(source: Source, *, executed: bool = True) -> Counted:
    """Count a source's model, and leave a given model as it was.

    Without `executed`, fast paths and later calls are not traced, and `executed_macs` repeats `macs`.
    """
    with torch.inference_mode(False), seeding.restored():
        try:
            return _count_somehow(source, executed)
        except Exception as error:
            if _is_a_refused_size(source, error):
                name, size = source.case.model, source.case.size_text
                raise UnsupportedError(f"{name} cannot run at {size}. {summary(error)}") from None
            raise


def _count_graph(source: Source) -> Counted:
    subject = source.build()
    model: Any = subject.model
    graph = onnx_graph.Graph(model.file, subject.inputs(1, "cpu").feed(model.feed))
    graph_counts = onnx_graph.count(graph)
    described = {
        "inputs": subject.describe(),
        "notes": (*_size_notes(source, subject), *graph_counts.notes),
        "observed": _observed(source, subject, []) | graph_counts.observed,
    }
    return Counted(
        graph_counts.model_copy(update=described), 0, graph_counts.macs, graph.depends_on_values()
    )


def _count_somehow(source: Source, executed: bool) -> Counted:
    if is_onnx(source.case.model):
        return _count_graph(source)

    def on(device: str, following: Following = nullcontext) -> Counted:
        with disposable(source, device) as subject:
            return _count(source, subject, device, executed, following)

    try:
        return known_values.attempt(partial(on, "meta"))
    except Exception as error:
        if is_unsupported(error):
            raise
    # A real fault will show again here, without the first attempt in its traceback.
    return on("cpu")


def _is_a_refused_size(source: Source, error: Exception) -> bool:
    """Tell whether a library refused the size. That is so if the model runs at its own."""
    if not source.is_from_a_library or is_unsupported(error) or is_out_of_memory(error):
        return False
    if not isinstance(error, InputError) and (native := source.native_size()) not in (
        None,
        source.case.size,
    ):
        with suppress(Exception):
            return bool(native and _count_somehow(source.at(native), executed=False))
    return isinstance(error, AssertionError)


@contextmanager
def disposable(source: Source, device: str) -> Iterator[Subject]:
    """Yield the subject on "meta" or "cpu", in a form that may be changed."""
    subject = source.build_for_shapes() if device == "meta" else source.build()
    if source.is_plainly_ours:  # so it was built in that form, and looking would take as long again
        yield subject
        return
    if device == "meta" and holdings.is_opaque(subject.model):
        raise RuntimeError("Its weights have no form without data.")
    tensors = holdings.held_tensors(subject.model)
    if source.given is None and all(tensor.device.type == device for tensor in tensors):
        yield subject
        return
    with stand_in(subject.model, copier(device)) as model:
        yield replace(subject, model=model)


@contextmanager
def eager_code() -> Iterator[None]:
    """Keep TorchScript and torch.compile from fusing operators within the block."""
    loaded = private.compiler_is_loaded()
    with (
        torch.jit.optimized_execution(False),  # type: ignore[attr-defined]
        torch.compiler.set_stance("force_eager") if loaded else nullcontext(),
    ):
        yield


@contextmanager
def plain_kernels(model: nn.Module) -> Iterator[None]:
    """Turn off what would hide products: whole-layer fused kernels and compiled code."""
    with ExitStack() as stack:
        stack.callback(
            torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled()
        )
        torch.backends.mha.set_fastpath_enabled(False)
        # oneDNN runs a recurrent layer as one operator. Without it, convolutions are many times slower.
        if any(isinstance(module, _MAY_RECUR) for module in holdings.named_modules(model).values()):
            stack.enter_context(private.without_onednn())
        stack.enter_context(eager_code())
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        yield


def _traced(subject: Subject, following: Following, inputs: Inputs) -> Trace:
    model, training = subject.model, subject.training
    trace = Trace(model, may_repeat_attention=True)
    with plain_kernels(model), torch.set_grad_enabled(training), trace.watching(inputs.tensors()):
        with following():
            outputs = [out for out in tensors_in(inputs.feed(model)) if out.requires_grad]
        if training and outputs:
            backward(outputs)
    return trace


def _steady(
    source: Source, subject: Subject, device: str, following: Following, is_brief: bool = False
) -> Steady:
    seeding.seed()  # so that a model that drops layers at random counts the same each time
    # Training is meant to draw and to keep state. Our own models' calls are alike, as tests show.
    if subject.training or source.case.family:
        return Steady(_traced(subject, following, subject.inputs(1, device)))
    return steady_state.traced(partial(_traced, subject, following), subject, device, is_brief)


def _count(
    source: Source, subject: Subject, device: str, executed: bool, following: Following
) -> Counted:
    model = subject.model
    holdings.set_mode(model, subject.training)
    backend = inspection.describe(model, {}).get("attention")
    inspection.replace_flex(model, "sdpa")
    has_a_fast_path = executed and inspection.has_shortcuts(model)
    fast = _steady(source, subject, device, following).trace if has_a_fast_path else None
    inspection.set_backend(model, "math")
    trace, unsteady, done_once = _steady(source, subject, device, following, not executed)
    if source.case.checkpointing and not trace.recomputed:
        frozen = " Its blocks may all be frozen." if source.case.train_only else ""
        raise UnsupportedError(
            f"Its switch for checkpointing is on, and it recomputes nothing.{frozen}"
        )
    tally, ran = Tally(model, trace), (fast or trace).work
    method = "on tensors without data"
    if device == "cpu":
        method = f"on {subject.data}, since this model needs values to run"
    is_training_form = not source.case.fuse and inspection.has_a_deployed_form(model)
    counts = tally.counts(ran, f"operators traced {method}")
    counts = counts.model_copy(update={"is_training_form": is_training_form})
    # A value that was read last of all may have been an early exit.
    depends = trace.steered or (trace.read_values and tally.leaves_weights_unused())
    marks = [*counts.marks, *unsteady]
    if depends and (made_up := subject.made_up):
        text = f"its cost depends on the data, and this is for {made_up}"
        marks.append(Caveat.of("data_dependent", text))
    built = inspection.describe(model, trace.shapes) | subject.built
    described = {
        "built": built | ({"attention": backend} if backend else {}),
        "inputs": subject.describe(),
        "marks": tuple(marks),
        "notes": (*_notes(source, subject, trace, counts), *done_once),
        "output_tokens": None if source.case.head else output_tokens.of(trace, subject.size),
        "observed": _observed(source, subject, precisions(trace.work)),
    }
    return Counted(
        counts.model_copy(update=described),
        sum(work.bytes_moved for work in trace.work),
        sum(work.macs for work in ran if work.on_input),
        depends,
        may_vary_by_image=bool(subject.images) and (trace.steered or trace.read_values),
    )


def _observed(source: Source, subject: Subject, ran_in: list[str]) -> dict[str, Any]:
    observed: dict[str, Any] = {}
    if subject.size not in (None, source.case.size):
        observed |= dict(zip(("height", "width"), subject.size or (), strict=True))
    if {"int8", "fp8"} & {*ran_in}:
        observed |= {"precision": "+".join(ran_in), "cast": None}
    return observed


def _size_notes(source: Source, subject: Subject) -> Iterator[str]:
    asked = source.case.size
    if subject.size != asked and subject.patcher:
        yield f"its processor brings {source.case.size_text} to {'x'.join(map(str, subject.patcher.size))}"
    elif subject.size != asked and source.case.kind != "attention":
        yield f"its input is {subject.describe()} at any size"
    elif asked == USUAL_SIZE and (native := subject.native_size) and native != asked:
        yield f"its own size is {native[0]}x{native[1]}, which the size `native` gives"


def _auxiliary_notes(counts: Counts) -> Iterator[str]:
    """Note any auxiliary heads, since libraries differ in whether they build and run them."""
    named = {
        name: m for name, m in counts.by_module.items() if _AUXILIARY.fullmatch(name) and m.params
    }
    if named:
        params, macs = (sum(getattr(m, key) for m in named.values()) for key in ("params", "macs"))
        work = f"{macs:,} MACs" if macs else "no MACs, since they do not run"
        yield f"auxiliary layers add {params:,} parameters and {work}"


def _notes(source: Source, subject: Subject, trace: Trace, counts: Counts) -> Iterator[str]:
    yield from _size_notes(source, subject)
    yield from subject.notes
    yield from _auxiliary_notes(counts)
    if trace.resized_to:
        yield f"it resizes its input inside, to {'x'.join(map(str, trace.resized_to))}"
    elif trace.covered:
        yield f"its patches cover only {'x'.join(map(str, trace.covered))} of the image"
    if counts.is_training_form:
        yield "this is its training form, and `fuse` gives the one that is deployed"
