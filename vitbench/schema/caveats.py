"""The table of reasons to doubt a figure. `Record.decides` is the one rule that reads them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from vitbench.schema.axes import Frozen
from vitbench.schema.metrics import (
    MEASURED,
    METRICS,
    OPERATOR_METRICS,
    PER_BATCH,
    SCORED,
    TIMED,
    TOP,
    field_of,
)

#: Every figure, the user's scores included.
_ALL = ("*",)
GUESSED_SCORE = "guessed_score"


class CaveatKind(NamedTuple):
    #: The figures that it keeps from deciding. With none, it is only shown.
    metrics: tuple[str, ...]
    #: The dotted field of a record that shows it. Without one, whoever sees it stores a Caveat.
    when: str | None = None
    #: A format over that field's value.
    words: str = "{}"
    #: Whether it is how the case ended, which a row gives as its status and not as a warning.
    is_status: bool = False


CAVEATS = {
    "uncounted": CaveatKind(OPERATOR_METRICS),
    "unconfirmed_count": CaveatKind(OPERATOR_METRICS),
    "doubtful_parameters": CaveatKind(("params",)),
    "outside_weights": CaveatKind(("params", "memory", "predicted_memory")),
    "data_dependent": CaveatKind(tuple(name for name in METRICS if name != "params")),
    "of_one_image": CaveatKind(("fvcore", "predicted_memory", "estimated_throughput")),
    "untypical_batches": CaveatKind(TIMED),
    "cached_answers": CaveatKind(MEASURED),
    "unsteady_work": CaveatKind((*OPERATOR_METRICS, "fvcore", "latency", "device_time")),
    "unsteady_answers": CaveatKind((*SCORED, "output_error", "top_class_agreement")),
    "other_settings": CaveatKind((*MEASURED, *SCORED)),
    "wrong_outputs": CaveatKind((*MEASURED, *SCORED)),
    "near_chance": CaveatKind(SCORED),
    # The same guess on both sides leaves a drop valid.
    GUESSED_SCORE: CaveatKind(tuple(TOP)),
    "doubtful_reference": CaveatKind(("top1_drop",)),
    "overwrites_input": CaveatKind(()),
    "outside_profile": CaveatKind(("estimated_throughput",)),
    "cpu_quota": CaveatKind(TIMED),
    "stalls": CaveatKind(("latency",)),
    "throttled": CaveatKind(TIMED, "telemetry.throttled", "the GPU was throttled"),
    "shared_gpu": CaveatKind(
        TIMED, "telemetry.other_processes", "the GPU was shared with another process"
    ),
    "spilled": CaveatKind(
        TIMED,
        "telemetry.memory_full",
        "the GPU's memory was full, so Windows may have run it from system memory",
    ),
    "shared_cpu": CaveatKind(TIMED, "cpu_contended", "other processes competed for the CPU"),
    # That latency is true, so it still decides.
    "launch_bound": CaveatKind(
        (), "launch_remedy", "launch-bound: the GPU mostly waits for the host, and {} would help"
    ),
    "not_finite": CaveatKind((), "has_infinite_outputs", "outputs were not finite"),
    "crashed": CaveatKind(_ALL, "crashed", "the case then failed", is_status=True),
    # Running out of memory or time leaves counts as they are.
    "cut_short": CaveatKind(TIMED, "cut_short", "the case then ended as {}", is_status=True),
    "todays_definition": CaveatKind(()),
    # The rest are doubts about a comparison, and not about either case.
    "unlike_batches": CaveatKind(PER_BATCH),
    "unlike_methods": CaveatKind(("memory",)),
    "other_images": CaveatKind(SCORED),
    "one_side_lacks": CaveatKind(_ALL),
    "no_control": CaveatKind(TIMED),
    "one_control": CaveatKind(TIMED),
}


class Caveat(Frozen):
    """Why some figures cannot be trusted in full. They are shown with a mark, and decide nothing."""

    #: A key of CAVEATS. A stored run may have none, or one that this release does not know.
    kind: str = "unnamed"
    text: str
    metrics: tuple[str, ...]

    @classmethod
    def of(cls, kind: str, text: str) -> Caveat:
        return cls(kind=kind, text=text, metrics=CAVEATS[kind].metrics)

    def touches(self, *figures: str) -> bool:
        return any(self.metrics == _ALL or figure in self.metrics for figure in figures)

    @property
    def is_status(self) -> bool:
        return self.kind in CAVEATS and CAVEATS[self.kind].is_status


def shown_by(record: object) -> Iterator[Caveat]:
    """Yield the caveats that follow from a record's fields, and so are found in old runs too."""
    for name, kind in CAVEATS.items():
        if kind.when and (value := field_of(record, kind.when)):
            yield Caveat.of(name, kind.words.format(value))
