"""A record: what was found of one case."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat

from vitbench.schema.axes import Frozen
from vitbench.schema.case import Case

Status = Literal["ok", "unsupported", "oom", "timeout", "skipped", "error"]
StopReason = Literal["interval", "budget", "sample limit"]
KINDS = ("attention_scores", "attention_mixing", "projection", "mlp", "convolution", "other")


class ModuleCounts(Frozen):
    """One module's share, its children included. `output_shape` has the batch axis in front."""

    params: int = 0
    macs: int = 0
    activations: int = 0
    weight_bytes: int = 0
    output_shape: tuple[int, ...] | None = None
    #: The bytes of its own tensors that are not parameters, by name.
    buffers: dict[str, int] = {}


class Counts(Frozen):
    """Exact counts for one image."""

    params: int
    trainable_params: int
    macs: int
    #: What the chosen backend really multiplies, where a fast path differs from the paper.
    executed_macs: int
    activations: int
    by_kind: dict[str, int]
    by_module: dict[str, ModuleCounts]
    #: Elements written by norms, softmax and other work that MACs leave out.
    other_elements: dict[str, int]
    uncounted: tuple[str, ...]
    method: str
    #: What was really built: window, partition, padding, attention backend.
    built: dict[str, Any] = {}

    @property
    def flops(self) -> int:
        return 2 * self.macs

    def keeping(self, patterns: Sequence[str]) -> Counts:
        """With only the outer modules that cost something, and those that match a pattern."""
        kept = {
            name: module
            for name, module in self.by_module.items()
            if not name
            or (name.count(".") < 2 and (module.macs or module.weight_bytes))
            or any(module_matches(pattern, name) for pattern in patterns)
        }
        return self.model_copy(update={"by_module": kept})


class FvcoreCount(Frozen):
    total: int
    skipped: tuple[str, ...]


class Memory(Frozen):
    """`peak_bytes` is the sum of weights, input, optimiser state, cuBLAS's workspaces and activations.

    In training, activations include whichever gradients are alive at the peak.
    """

    peak_bytes: int
    weight_bytes: int
    input_bytes: int
    optimizer_bytes: int = 0
    gradient_bytes: int = 0
    workspace_bytes: int = 0
    reserved_bytes: int | None = None
    method: str

    @property
    def activation_bytes(self) -> int:
        resident = self.weight_bytes + self.input_bytes + self.optimizer_bytes
        return self.peak_bytes - resident - self.workspace_bytes


class Series(Frozen):
    """Seconds per call in the order taken, with their median and its 95% interval."""

    samples_s: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]
    median_s: PositiveFloat
    low_s: PositiveFloat
    high_s: PositiveFloat
    stopped_by: StopReason
    method: str
    rounds: int = 1


class Warmup(Frozen):
    calls: int
    steady: bool


class Telemetry(Frozen):
    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    temperature_c: int | None = None
    clock_events: tuple[str, ...] | None = None
    throttled: bool | None = None
    other_processes: int | None = None
    power_w: float | None = None
    joules_per_image: float | None = None


class Conditions(Frozen):
    """Where a case ran."""

    node: str
    hardware: str
    gpu_uuid: str | None = None
    threads: int
    torch: str


class Record(Frozen):
    """One round of one case. `missing` says why each figure that was asked for is empty."""

    case: Case
    round: int = 0
    status: Status = "ok"
    reason: str | None = None
    #: True if the scheduler ended it, through no fault of the case. Resuming runs it again.
    retry: bool | None = None
    batch_size: int | None = None
    conditions: Conditions | None = None
    counts: Counts | None = None
    fvcore: FvcoreCount | None = None
    predicted_memory: Memory | None = None
    shapes: dict[str, tuple[int, ...]] | None = None
    property_error: float | None = None
    memory: Memory | None = None
    latency: Series | None = None
    device_time: Series | None = None
    throughput: Series | None = None
    warmup: Warmup | None = None
    compile_s: float | None = None
    attention_kernels: tuple[str, ...] | None = None
    outputs_finite: bool | None = None
    cpu_contended: bool | None = None
    telemetry: Telemetry | None = None
    #: Figures that are one number and need no field of their own, by metric.
    scalars: dict[str, float] = {}
    missing: dict[str, str] = {}

    def disturbances(self) -> list[str]:
        """Reasons to doubt this record's timings."""
        telemetry = self.telemetry or Telemetry()
        doubts = {
            "the GPU was throttled": telemetry.throttled,
            "the GPU was shared with another process": telemetry.other_processes,
            "other processes competed for the CPU": self.cpu_contended,
        }
        return [text for text, applies in doubts.items() if applies]

    def warnings(self) -> list[str]:
        """Reasons to doubt any of this record's figures."""
        found = []
        if self.counts and self.counts.uncounted:
            found.append(f"MACs leave out {', '.join(self.counts.uncounted)}")
        if self.outputs_finite is False:
            found.append("outputs were not finite")
        return found + self.disturbances()


def module_matches(pattern: str, name: str) -> bool:
    """`*` stands for one part of a dotted module name, and `**` for any number of them."""
    expression = re.escape(pattern).replace(r"\*\*", ".*").replace(r"\*", "[^.]*")
    return re.fullmatch(expression, name) is not None
