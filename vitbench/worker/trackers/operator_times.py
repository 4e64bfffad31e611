"""The profiler's view of a step: each operator's time and memory, and the module that it served."""

import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.profiler import ProfilerActivity, record_function

from vitbench.schema.errors import InputError
from vitbench.schema.profile import OUTSIDE
from vitbench.worker.devices import Device, torch_type, wall_seconds
from vitbench.worker.trackers import Tracked

_MODULE = "module: "
_BACKWARD, _OPTIMISER = "autograd::engine::evaluate_function", "Optimizer."
_COMPILED = ("Torch-Compiled Region", "CompiledFunction", "## Call CompiledFxGraph")
_FEWEST_TRIES, _MOST_TRIES, _SECONDS = 2, 9, 0.7
#: Hooks and a range cost a module, and its parent too, about as much as recording this many operators.
_EVENTS_A_RANGE = 10


class Operator(NamedTuple):
    name: str
    module: str
    #: Its part of the whole latency.
    share: float
    allocated_bytes: int = 0
    #: Set where the name does not tell, as for the optimiser.
    kind: str | None = None
    #: Only other runtimes tell these.
    kernel: str | None = None
    precision: str | None = None


class _Span(NamedTuple):
    """An operator, or a module's time outside operators, and how much the profiler recorded in it."""

    operator: Operator
    seconds: float
    events: int


def tries() -> Iterator[int]:
    """Count the profiled calls: a few in any case, and more while there is time."""
    deadline = time.monotonic() + _SECONDS
    for number in range(_MOST_TRIES):
        if number >= _FEWEST_TRIES and time.monotonic() > deadline:
            return
        yield number


@contextmanager
def _named_ranges(model: nn.Module) -> Iterator[None]:
    """Make each module's forward pass a range in the trace."""
    ranges: list[Any] = []
    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if isinstance(module, torch.jit.ScriptModule):  # it takes no hooks
                continue

            def enter(*_: Any, name: str = name) -> None:
                ranges.append(record_function(_MODULE + name).__enter__())

            hooks.enter_context(module.register_forward_pre_hook(enter))
            hooks.enter_context(
                module.register_forward_hook(lambda *_: ranges.pop().__exit__(None, None, None))
            )
        yield


def _ancestors(event: Any) -> Iterator[Any]:
    while event := event.cpu_parent:
        yield event


def _is_operator(event: Any) -> bool:
    return "::" in event.name and not event.name.startswith(("autograd::", "torch::", _MODULE))


def _forward_module(event: Any) -> str | None:
    ranges = (ancestor.name for ancestor in _ancestors(event) if ancestor.name.startswith(_MODULE))
    return next((name.removeprefix(_MODULE) for name in ranges), None)


def _allocated(event: Any, on_gpu: bool) -> int:
    self_bytes = event.self_device_memory_usage if on_gpu else event.self_cpu_memory_usage
    return max(self_bytes, 0) + sum(_allocated(child, on_gpu) for child in event.cpu_children)


def _events_in(event: Any) -> int:
    return 1 + sum(map(_events_in, event.cpu_children))


def _own_code(event: Any) -> _Span:
    ranges = sum(child.name.startswith(_MODULE) for child in event.cpu_children)
    events = _EVENTS_A_RANGE * (1 + ranges) + len(event.cpu_children) - ranges
    operator = Operator("", event.name.removeprefix(_MODULE), 0, kind=OUTSIDE)
    return _Span(operator, event.self_cpu_time_total / 1e6, events)


def _spans(events: Sequence[Any], on_gpu: bool) -> list[_Span]:
    """Return the outermost operators. A backward one belongs to the module of its forward one."""
    by_node = {
        event.sequence_nr: module
        for event in events
        if event.sequence_nr >= 0 and (module := _forward_module(event)) is not None
    }
    spans = []
    for event in events:
        above = list(_ancestors(event))
        if event.device_type.name != "CPU" or any(map(_is_operator, above)):
            continue
        if event.name.startswith(_MODULE):
            spans += [] if on_gpu else [_own_code(event)]  # a GPU works on while Python does
            continue
        if _is_operator(event):
            microseconds = event.device_time_total if on_gpu else event.cpu_time_total
            kind = (
                "optimiser"
                if any(ancestor.name.startswith(_OPTIMISER) for ancestor in above)
                else None
            )
            nodes = (
                ancestor.sequence_nr for ancestor in above if ancestor.name.startswith(_BACKWARD)
            )
            module = _forward_module(event) or by_node.get(next(nodes, None), "")
            allocated = _allocated(event, on_gpu)
        elif any(ancestor.name.startswith(_COMPILED) for ancestor in (event, *above)):
            # Generated kernels are not operators: their time is what the region has left.
            microseconds = event.self_device_time_total if on_gpu else event.self_cpu_time_total
            kind, module, allocated = "compiled kernels", "", 0
        else:
            continue
        operator = Operator(event.name, module, 0, allocated, kind)
        spans.append(_Span(operator, microseconds / 1e6, _events_in(event)))
    return spans


def _cost_of_an_event(profiled: Sequence[list[_Span]], excess_seconds: Sequence[float]) -> float:
    """Return what the profiler adds to each event, from how much longer its calls took than plain ones."""
    spans = [span for one_call in profiled for span in one_call if span.events]
    own_code = [span.seconds / span.events for span in spans if span.operator.kind == OUTSIDE]
    if not own_code:
        return 0
    events = sum(span.events for span in spans) / len(profiled)
    # Drift can pass for any excess, but an ordinary module cannot have taken less than no time.
    return min(max(statistics.median(excess_seconds) / events, 0), statistics.median(own_code))


def _shares(spans: list[_Span], whole_seconds: float, cost_of_an_event: float) -> list[Operator]:
    """Return operators whose shares add up to 1. What no span accounts for is outside them all."""
    rest = max(whole_seconds - sum(span.seconds for span in spans), 0)
    spans = [*spans, _Span(Operator("", "", 0, kind=OUTSIDE), rest, 0)]
    seconds = [max(span.seconds - cost_of_an_event * span.events, 0) for span in spans]
    total = sum(seconds)
    return [
        span.operator._replace(share=own / total) for span, own in zip(spans, seconds, strict=True)
    ]


def _activities(device: Device) -> set[ProfilerActivity]:
    activity = getattr(ProfilerActivity, torch_type(device).upper(), None)
    if activity is None:
        raise InputError(f"torch's profiler cannot see what runs on {device.hardware}.")
    return {ProfilerActivity.CPU, activity}


def of_step(session: Tracked, trace_file: Path) -> list[list[Operator]]:
    """Profile a step's operators, several times.

    On a CPU each profiled call follows a plain one, which shows what the profiler adds. A GPU's
    profiler slows every launch after it, so there the latency from before it stands in.
    """
    workload, device, latency = session.workload, session.device, session.record.latency
    assert latency
    activities, cycle = _activities(device), session.cycle
    step, eager = cycle.through(workload.step), cycle.through(workload.eager)
    with torch.profiler.profile(activities=activities), record_function(_MODULE):
        pass  # the profiler's first range is slow
    plain, walls, runs = [], [], []
    for _ in tries():
        plain.append(wall_seconds(device, step))
        # Hooks would make a compiled model compile again, as another program.
        ranges = nullcontext() if session.record.case.compile else _named_ranges(workload.model)
        with ranges, torch.profiler.profile(activities=activities, profile_memory=True) as run:
            walls.append(wall_seconds(device, eager))  # a graph's replay shows no operators
        runs.append(run)
    trace_file.parent.mkdir(parents=True, exist_ok=True)
    runs[walls.index(statistics.median_low(walls))].export_chrome_trace(str(trace_file))
    profiled = [_spans(run.events(), not device.is_host) for run in runs]
    if not device.is_host:
        return [_shares(spans, latency.centre_s * cycle.calls, 0) for spans in profiled]
    cost = _cost_of_an_event(profiled, [a - b for a, b in zip(walls, plain, strict=True)])
    return [_shares(spans, wall, cost) for spans, wall in zip(profiled, walls, strict=True)]
