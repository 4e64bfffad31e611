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
from vitbench.worker.devices import Device, torch_type, wall_seconds
from vitbench.worker.trackers import Tracked

_MODULE = "module: "
_BACKWARD, _OPTIMISER = "autograd::engine::evaluate_function", "Optimizer."
_COMPILED = ("Torch-Compiled Region", "CompiledFunction", "## Call CompiledFxGraph")
_FEWEST_TRIES, _MOST_TRIES, _SECONDS = 3, 9, 2.0


class Operator(NamedTuple):
    name: str
    module: str
    #: Its part of the whole latency.
    share: float
    allocated_bytes: int
    #: Set where the name does not tell: "optimiser" or "compiled kernels".
    kind: str | None = None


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


def _operators(events: Sequence[Any], on_gpu: bool, latency_s: float) -> list[Operator]:
    """Return the outermost operators. A backward one belongs to the module of its forward one."""
    by_node = {
        event.sequence_nr: module
        for event in events
        if event.sequence_nr >= 0 and (module := _forward_module(event)) is not None
    }
    operators = []
    for event in events:
        above = list(_ancestors(event))
        if event.device_type.name != "CPU" or any(map(_is_operator, above)):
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
        operators.append(
            Operator(event.name, module, microseconds / 1e6 / latency_s, allocated, kind)
        )
    return operators


def _activities(device: Device) -> set[ProfilerActivity]:
    activity = getattr(ProfilerActivity, torch_type(device).upper(), None)
    if activity is None:
        raise InputError(f"torch's profiler cannot see what runs on {device.hardware}.")
    return {ProfilerActivity.CPU, activity}


def of_step(session: Tracked, trace_file: Path) -> list[Operator]:
    """Profile a step's operators.

    Each profiled call is set between two plain ones, so that drift does not pass for a gap. A GPU's
    profiler slows every launch after it, so there the latency from before it stands in.
    """
    workload, device, latency = session.workload, session.device, session.record.latency
    assert latency
    activities, cycle = _activities(device), session.cycle
    step, eager = cycle.through(workload.step), cycle.through(workload.eager)
    tries: list[tuple[float, list[Operator], Any]] = []
    deadline = time.monotonic() + _SECONDS
    while len(tries) < _FEWEST_TRIES or (len(tries) < _MOST_TRIES and time.monotonic() < deadline):
        before = min(wall_seconds(device, step) for _ in range(2))
        # Hooks would make a compiled model compile again, as another program.
        ranges = nullcontext() if session.record.case.compile else _named_ranges(workload.model)
        with ranges, torch.profiler.profile(activities=activities, profile_memory=True) as run:
            wall_seconds(device, eager)  # a graph's replay shows no operators
        plain = statistics.fmean([before, wall_seconds(device, step)])
        whole = plain if device.is_host else latency.centre_s * cycle.calls
        operators = _operators(run.events(), not device.is_host, whole)
        tries.append((sum(operator.share for operator in operators), operators, run))
    total, operators, run = sorted(tries, key=lambda attempt: attempt[0])[len(tries) // 2]
    trace_file.parent.mkdir(parents=True, exist_ok=True)
    run.export_chrome_trace(str(trace_file))
    # The profiler slows operators a little, and they cannot take more than the whole.
    return [operator._replace(share=operator.share / max(total, 1)) for operator in operators]
