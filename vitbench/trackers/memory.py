"""The first calls of a workload, watched: peak memory, operators and finite outputs."""

from typing import NamedTuple

from vitbench.devices import Fields
from vitbench.schema.costs import Memory
from vitbench.torch_access.holdings import held_tensors
from vitbench.torch_access.tensors import is_plain, storage_bytes, tensors_in
from vitbench.trackers import Session


class Observed(NamedTuple):
    fields: Fields
    peak_bytes: int
    seconds_per_call: float
    operators: set[str]


def observe(session: Session) -> Observed:
    """Call this before the step has run: the first call allocates caches and optimiser state."""
    workload = session.workload
    state = workload.optimizer.state if workload.optimizer else {}
    weights, inputs = (
        storage_bytes(held_tensors(workload.model)),
        storage_bytes(workload.inputs.tensors()),
    )
    resident = weights + inputs + storage_bytes(tensors_in(state))
    seen = session.device.peak_memory(workload.step, workload.eager, resident)
    memory = Memory(
        weight_bytes=weights,
        input_bytes=inputs,
        optimizer_bytes=storage_bytes(tensors_in(state)),
        gradient_bytes=storage_bytes(state),
        **seen.memory,
    )
    fields = {
        "memory": memory if "memory" in session.source.case.metrics else None,
        "outputs_finite": all(
            bool(out.isfinite().all()) for out in tensors_in(seen.outputs) if is_plain(out)
        ),
    }
    return Observed(fields, memory.peak_bytes, seen.seconds_per_call, seen.operators)
