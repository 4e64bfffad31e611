"""A record: what was found of one case. It is what a run stores, and `Row` is what is shown."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import ConfigDict

from vitbench.schema import words
from vitbench.schema.accuracy import Accuracy
from vitbench.schema.axes import Frozen
from vitbench.schema.case import Case
from vitbench.schema.caveats import Caveat, shown_by
from vitbench.schema.costs import Counts, FvcoreCount, Memory
from vitbench.schema.estimates import Estimate
from vitbench.schema.identity import Identity
from vitbench.schema.kernels import Kernels
from vitbench.schema.metrics import METRICS, Quantity, field_of
from vitbench.schema.series import Series, Warmup
from vitbench.schema.telemetry import Telemetry
from vitbench.schema.turns import FIGURES, PageFaults, Paired

Status = Literal["ok", "unsupported", "oom", "timeout", "skipped", "error"]
#: Reordered fp32 sums stay a hundred times below this, and bf16 is several times above it.
MOST_FP32_ERROR = 1e-3
_LEAST_BUSY_SHARE = 0.6
_LARGE_SHARE_OF_FAULTS = 0.1
_STATUS_WORDS = {"oom": "out of memory", "timeout": "timed out", "error": "failed"}


class Deployment(Frozen):
    """What it took to get a model into a runtime other than torch, and what that runtime chose."""

    provider: str
    #: Exporting and quantising. None if the model was a file already and was not quantised.
    export_s: float | None = None
    load_s: float
    first_call_s: float
    file_bytes: int
    #: Its place in the run's exports/, if vitbench made it.
    file: str | None = None


class Fidelity(Frozen):
    """How far the outputs are from the reference's."""

    #: ‖outputs − reference‖ / ‖reference‖, of the output in which that is largest.
    error: float
    #: That is of the worst batch. This is the mean over them, which moves less by chance.
    mean_error: float | None = None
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


class InputCycle(Frozen):
    """How inputs change between timed calls, for a model that one input cannot stand for."""

    #: Each batch's images, by their positions. With none, two made-up inputs take turns.
    batches: tuple[tuple[int, ...], ...] = ()
    #: Whether a few values are drawn afresh for each call, since the model remembers its answers.
    always_new: bool = False


class Fate(Frozen):
    """A case, and how it ended."""

    case: Case
    status: Status = "ok"
    reason: str | None = None
    #: True if the scheduler ended it, through no fault of the case. Resuming runs it again.
    retry: bool | None = None


class Measured(Frozen):
    """What was found of a case. A tracker gives one of these, with only its own fields set."""

    model_config = ConfigDict(extra="forbid")

    batch_size: int | None = None
    conditions: Conditions | None = None
    #: None if the model could not be built, or the run does not say.
    identity: Identity | None = None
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
    input_cycle: InputCycle | None = None
    #: For how much of one call the GPU's kernels were running.
    busy_s: float | None = None
    compile_s: float | None = None
    estimate: Estimate | None = None
    #: What `calibrate` needs of the model, so that it needs no torch.
    kernels: Kernels | None = None
    deployment: Deployment | None = None
    fidelity: Fidelity | None = None
    accuracy: Accuracy | None = None
    #: How real images were prepared, if it had any.
    preprocessing: str | None = None
    #: The share of the MACs that really ran in int8, if that precision was asked for.
    int8_share: float | None = None
    #: What a reader should know beside the measured figures, though they are right.
    notes: tuple[str, ...] = ()
    attention_kernels: tuple[str, ...] | None = None
    outputs_finite: bool | None = None
    #: Each way in which they are not, such as "output 0 has NaN".
    not_finite: tuple[str, ...] = ()
    cpu_contended: bool | None = None
    page_faults: PageFaults | None = None
    telemetry: Telemetry | None = None
    #: Figures that are one number and need no field of their own, by metric.
    scalars: dict[str, float] = {}
    #: The settings of the case that turned out otherwise when they were read back.
    observed: dict[str, Any] = {}
    marks: tuple[Caveat, ...] = ()
    #: Why each figure that was asked for is empty.
    missing: dict[str, str] = {}
    #: A digest of each file of the user's that the case imported, by its path from the suite.
    imported: dict[str, str] | None = None

    def __or__(self, measured: Measured) -> Self:
        """Return a copy with the fields that `measured` sets. Marks, notes and reasons add up."""
        fields = {name: getattr(measured, name) for name in measured.model_fields_set}
        fields |= {
            "missing": self.missing | measured.missing,
            "scalars": self.scalars | measured.scalars,
            "marks": tuple(dict.fromkeys(self.marks + measured.marks)),
            "notes": tuple(dict.fromkeys(self.notes + measured.notes)),
        }
        return self.model_copy(update=fields)


class Record(Measured, Fate):
    """A line of records.jsonl."""

    model_config = ConfigDict(extra="ignore")  # a later release may have stored more

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Copy the record without what was cached from its old fields, which pydantic would keep."""
        copy = super().model_copy(update=update and dict(update), deep=deep)
        for name in copy.__dict__.keys() - type(self).model_fields.keys():
            del copy.__dict__[name]
        return copy

    def but(self, **fields: Any) -> Self:
        """Return a copy with these fields replaced."""
        if unknown := fields.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(unknown)}.")
        return self.model_copy(update=fields)

    def joined_by(self, later: Record) -> Self:
        """Return a copy with what a later measurement of its case found, and how that ended."""
        fields = {
            name: getattr(later, name)
            for name, field in Measured.model_fields.items()
            if getattr(later, name) != field.default
        }
        if not later.case.uses_device:  # which builds no weights
            fields.pop("identity", None)
        return (self | Measured(**fields)).but(status=later.status, reason=later.reason)

    def without_timings(self) -> Self:
        """Return a copy without all that its turns gave. Energy is taken apart from them."""
        return self.but(
            **dict.fromkeys([*FIGURES, "cpu_contended", "page_faults"]),
            telemetry=self.telemetry if self.has("energy") else None,
            marks=tuple(mark for mark in self.marks if mark.kind != "stalls"),
        )

    @cached_property
    def ran(self) -> Case:
        """Return the case as it really ran, which is what a row or a report states."""
        observed = (self.counts.observed if self.counts else {}) | self.observed
        if not observed:
            return self.case
        return self.case.model_copy(update=observed | {"planned_id": self.case.id})

    @cached_property
    def name(self) -> str:
        """Return the label on one line."""
        return words.one_line(self.case.label)

    @property
    def outcome(self) -> str:
        return _STATUS_WORDS.get(self.status, self.status)

    @cached_property
    def figures(self) -> dict[str, Quantity]:
        """Return the figures that it has, by metric, in their raw units."""
        figures = {}
        for name, metric in METRICS.items():
            value = field_of(self, metric.field) if metric.field else None
            value = self.scalars.get(name) if value is None else value
            if value is not None:
                figures[name] = value if isinstance(value, Quantity) else Quantity.exactly(value)
        return figures

    @cached_property
    def caveats(self) -> tuple[Caveat, ...]:
        return (*(self.counts.every_mark if self.counts else ()), *self.marks, *shown_by(self))

    def has(self, figure: str) -> bool:
        return figure in self.figures

    def decides(self, figure: str) -> bool:
        """Return whether it has this figure, and may be ranked, judged or passed by it."""
        return self.has(figure) and not self.doubts(figure)

    def doubts(self, *figures: str) -> list[str]:
        """Say why these figures must decide nothing, whether or not it has them."""
        return [caveat.text for caveat in self.caveats if caveat.touches(*figures)]

    def warnings(self) -> list[str]:
        return [caveat.text for caveat in self.caveats if not caveat.is_status]

    def paired(self, metric: str) -> Paired | None:
        series = getattr(self, metric, None)
        return series.paired if isinstance(series, Series) else None

    @property
    def timing_group(self) -> str | None:
        """Return what it has in common with the cases that were timed in the same rounds."""
        paired = self.paired("latency") or self.paired("throughput")
        return paired.group if paired else None

    @property
    def is_timed_in_another_way(self) -> bool:
        """Tell whether its timing is of a kind that today's cannot be compared with."""
        series = self.latency or self.throughput
        return series is not None and not series.allows_for_other_runs

    def timed_once(self) -> bool:
        """Return whether it was timed in one stretch, so that its intervals leave out drift."""
        series = self.latency or self.throughput
        return series is not None and series.rounds == 1 and series.turns is None

    @property
    def every_note(self) -> tuple[str, ...]:
        return (*self.untimed_notes, *filter(None, [self.page_fault_note]))

    @property
    def untimed_notes(self) -> tuple[str, ...]:
        return (*(self.counts.notes if self.counts else ()), *self.notes)

    @property
    def page_fault_note(self) -> str | None:
        if self.page_faults is None or self.page_faults.share < _LARGE_SHARE_OF_FAULTS:
            return None
        remedy = "" if self.ran.keeps_memory else ", which `allocator: keep` may avoid"
        return f"page faults take over {_LARGE_SHARE_OF_FAULTS:.0%} of the time{remedy}"

    @property
    def has_exact_memory(self) -> bool:
        """Tell whether memory was counted allocation by allocation, and not sampled from the system."""
        return self.memory is not None and self.memory.weight_bytes is not None

    @property
    def launch_bound(self) -> bool | None:
        """Tell whether the GPU mostly waited for the host, so that the latency is the host's."""
        if self.busy_s is None or self.latency is None:
            return None
        return self.busy_s < _LEAST_BUSY_SHARE * self.latency.centre_s

    # The tables of metrics and of caveats name the rest.

    @property
    def images_a_call(self) -> int | None:
        return self.batch_size and self.batch_size * self.case.accumulate

    @property
    def images_a_second(self) -> Quantity | None:
        if (series := self.throughput) and (images := self.images_a_call):
            return Quantity(images / series.centre_s, images / series.high_s, images / series.low_s)
        return None

    @property
    def busy_ms(self) -> float | None:
        return 1e3 * self.busy_s if self.busy_s else None

    @property
    def launch_remedy(self) -> str | None:
        if not self.launch_bound:
            return None
        return "a larger batch" if self.case.cuda_graphs else "`cuda_graphs` or a larger batch"

    @property
    def has_infinite_outputs(self) -> bool:
        return self.outputs_finite is False

    @property
    def crashed(self) -> bool:
        return self.status == "error"

    @property
    def cut_short(self) -> str | None:
        return None if self.status in ("ok", "error") else self.outcome
