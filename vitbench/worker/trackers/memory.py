"""The first calls of a workload, watched: peak memory, operators and finite outputs."""

from typing import Any, NamedTuple

from torch import Tensor

from vitbench.schema.costs import Memory
from vitbench.schema.record import Measured
from vitbench.subject import training
from vitbench.subject.inside.holdings import held_tensors
from vitbench.subject.inside.tensors import outputs_in, storage_bytes, tensors_in
from vitbench.subject.subject import Step
from vitbench.worker.cycling import Cycle
from vitbench.worker.devices import wall_seconds
from vitbench.worker.runtimes import Served
from vitbench.worker.trackers import Tracked
from vitbench.worker.trackers.repeats import copied

_NOT_ALIKE = (
    "outside torch, memory is all that the runtime added to its process, and not tensors alone"
)


class Observed(NamedTuple):
    measured: Measured
    peak_bytes: int
    seconds_per_call: float
    operators: set[str]
    #: A copy of the outputs for the first input, once it had been seen before.
    answer: list[Tensor]


def observe(session: Tracked, cycle: Cycle | None = None) -> Observed:
    """Watch the step, or a whole pass through a cycle of inputs.

    Call this before the step has run: the first call allocates caches and optimiser state.
    """
    workload, cycle = session.workload, cycle or Cycle(session.workload)
    step = cycle.through(workload.step)
    if workload.served:
        return _observe_served(session, workload.served, step, cycle.calls)
    eager = step if workload.eager is workload.step else cycle.through(workload.eager)
    state = workload.optimizer.state if workload.optimizer else {}
    trains = session.source.case.mode == "train"
    weights, inputs = (
        storage_bytes(held_tensors(workload.model)),
        storage_bytes(workload.inputs.tensors()),
    )
    resident = weights + inputs + storage_bytes(tensors_in(state))
    seen = session.device.peak_memory(step, eager, resident)
    memory = Memory(
        weight_bytes=weights,
        input_bytes=inputs,
        optimizer_bytes=storage_bytes(tensors_in(state)),
        gradient_bytes=storage_bytes(state or training.trained(workload.model)) if trains else 0,
        peak_bytes=seen.memory.peak_bytes,
        method=seen.memory.method,
        reserved_bytes=seen.memory.reserved_bytes,
        workspace_bytes=seen.memory.workspace_bytes,
    )
    measured = _measured(session, memory, seen.outputs)
    seconds = seen.seconds_per_call / cycle.calls
    return Observed(measured, memory.peak_bytes, seconds, seen.operators, copied(seen.outputs))


def _observe_served(session: Tracked, served: Served, step: Step, calls: int) -> Observed:
    inputs = storage_bytes(session.workload.inputs.tensors())
    peak = served.peak_memory(step)
    memory = Memory(peak_bytes=peak.peak_bytes + inputs, input_bytes=inputs, method=peak.method)
    measured = _measured(session, memory, outputs := step())
    if measured.memory and peak.unknown:
        measured = measured | Measured(memory=None, missing={"memory": peak.unknown})
    elif measured.memory:
        measured = measured | Measured(notes=(_NOT_ALIKE,))
    answer, seconds = copied(outputs), wall_seconds(session.device, step) / calls
    return Observed(measured, memory.peak_bytes, seconds, set(), answer)


def _measured(session: Tracked, memory: Memory, outputs: Any) -> Measured:
    tensors = outputs_in(outputs) or outputs_in(getattr(outputs, "__dict__", None))
    faults = tuple(
        f"output {number} has {kind}"
        for number, out in enumerate(tensors)
        for kind, is_so in (("NaN", out.isnan), ("an infinity", out.isinf))
        if is_so().any()
    )
    return Measured(
        memory=memory if "memory" in session.source.case.metrics else None,
        outputs_finite=not faults if tensors else None,
        not_finite=faults,
    )
