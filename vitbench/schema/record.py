"""A record: what was found of one case."""

from __future__ import annotations

import statistics
from collections.abc import Iterable
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat

from vitbench.schema.axes import Frozen
from vitbench.schema.case import Case
from vitbench.schema.costs import Counts, FvcoreCount, Mark, Memory
from vitbench.schema.estimates import Estimate
from vitbench.schema.kernels import Kernels
from vitbench.schema.metrics import TIMED
from vitbench.schema.turns import Paired, TurnSummary

Status = Literal["ok", "unsupported", "oom", "timeout", "skipped", "error"]
StopReason = Literal["interval", "budget", "sample limit"]
#: Reordered fp32 sums stay a hundred times below this, and bf16 is several times above it.
MOST_FP32_ERROR = 1e-3
_LEAST_BUSY_SHARE = 0.6


class Series(Frozen):
    """Seconds per call in the order taken, with their centre and its absolute 95% interval."""

    samples_s: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]
    median_s: PositiveFloat
    #: Throughput has one, and it is then the centre. The first release used the median.
    mean_s: PositiveFloat | None = None
    low_s: PositiveFloat
    high_s: PositiveFloat
    stopped_by: StopReason
    method: str
    rounds: int = 1
    #: These three are for a case that was timed in turns.
    paired: Paired | None = None
    turns: tuple[TurnSummary, ...] | None = None
    #: The calls of turns in which another process held a core. No figure uses them.
    set_aside_s: tuple[PositiveFloat, ...] | None = None

    @property
    def centre_s(self) -> float:
        return self.mean_s or self.median_s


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


def worst_telemetry(readings: Iterable[Telemetry | None]) -> Telemetry | None:
    """Several processes' as one: median clocks, and the worst of everything else."""
    known = [each.model_dump(exclude_none=True) for each in readings if each]
    merged: dict[str, Any] = {}
    for name in {name for each in known for name in each}:
        values = [each[name] for each in known if name in each]
        if name == "clock_events":
            merged[name] = tuple(dict.fromkeys(event for events in values for event in events))
        else:
            merged[name] = statistics.median_low(values) if "clock" in name else max(values)
    return Telemetry(**merged) if known else None


class Deployment(Frozen):
    """What it took to get a model into a runtime other than torch, and what that runtime chose."""

    provider: str
    #: Exporting and quantising. None if the model was a file already and was not quantised.
    export_s: float | None = None
    load_s: float
    first_call_s: float
    file_bytes: int


class Fidelity(Frozen):
    """How far the outputs are from the reference's."""

    #: ‖outputs − reference‖ / ‖reference‖, of the output in which that is largest.
    error: float
    #: The share of the `images` whose top class is the reference's.
    top_class_agreement: float | None = None
    method: str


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
    #: For how much of one call the GPU's kernels were running.
    busy_s: float | None = None
    compile_s: float | None = None
    estimate: Estimate | None = None
    #: What `calibrate` needs of the model, so that it needs no torch.
    kernels: Kernels | None = None
    deployment: Deployment | None = None
    fidelity: Fidelity | None = None
    #: Whether it ran in fp32 and still did not give the reference's outputs.
    outputs_wrong: bool | None = None
    #: The share of the MACs that really ran in int8, if that precision was asked for.
    int8_share: float | None = None
    #: What a reader should know beside the measured figures, though they are right.
    notes: tuple[str, ...] = ()
    attention_kernels: tuple[str, ...] | None = None
    outputs_finite: bool | None = None
    cpu_contended: bool | None = None
    telemetry: Telemetry | None = None
    #: Figures that are one number and need no field of their own, by metric.
    scalars: dict[str, float] = {}
    #: The settings of the case that turned out otherwise when they were read back.
    observed: dict[str, Any] = {}
    marks: tuple[Mark, ...] = ()
    missing: dict[str, str] = {}
    #: A digest of each file of the user's that the case imported, by its path from the suite.
    imported: dict[str, str] | None = None

    def paired(self, metric: str) -> Paired | None:
        series = getattr(self, metric, None)
        return series.paired if isinstance(series, Series) else None

    def timed_once(self) -> bool:
        """In one process and not in turns, so that its intervals know nothing of drift."""
        series = self.latency or self.throughput
        return series is not None and series.rounds == 1 and series.turns is None

    @property
    def ran(self) -> Case:
        """The case as it really ran, which is what a row or a report states."""
        observed = (self.counts.observed if self.counts else {}) | self.observed
        return (
            self.case.model_copy(update=observed | {"planned_id": self.case.id})
            if observed
            else self.case
        )

    def disturbances(self) -> list[str]:
        """Reasons to doubt this record's timings."""
        telemetry = self.telemetry or Telemetry()
        doubts = {
            "the GPU was throttled": telemetry.throttled,
            "the GPU was shared with another process": telemetry.other_processes,
            "other processes competed for the CPU": self.cpu_contended,
        }
        return [text for text, applies in doubts.items() if applies]

    @property
    def launch_bound(self) -> bool | None:
        """Whether the GPU mostly waited for the host, so that the latency is the host's."""
        if self.busy_s is None or self.latency is None:
            return None
        return self.busy_s < _LEAST_BUSY_SHARE * self.latency.median_s

    @property
    def every_mark(self) -> list[Mark]:
        marks = [*(self.counts.every_mark if self.counts else ()), *self.marks]
        marks += (Mark(text=text, metrics=TIMED) for text in self.disturbances())
        if self.launch_bound:  # the latency is true, so it still decides
            remedy = (
                "a larger batch" if self.case.cuda_graphs else "`cuda_graphs` or a larger batch"
            )
            text = f"launch-bound: the GPU mostly waits for the host, and {remedy} would help"
            marks.append(Mark(text=text, metrics=()))
        return marks

    @property
    def every_note(self) -> tuple[str, ...]:
        return (*(self.counts.notes if self.counts else ()), *self.notes)

    def doubts(self, metric: str) -> list[str]:
        """Why this figure must decide nothing; empty if it may."""
        return [mark.text for mark in self.every_mark if metric in mark.metrics]

    def warnings(self) -> list[str]:
        """Reasons to doubt any of this record's figures."""
        found = [mark.text for mark in self.every_mark]
        if self.outputs_finite is False:
            found.append("outputs were not finite")
        return found
