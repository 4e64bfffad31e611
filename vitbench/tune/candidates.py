"""The ways of running a model that are worth a try, and what is known of each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from vitbench.results import ranking
from vitbench.schema import names
from vitbench.schema.axes import DEFAULTS
from vitbench.schema.case import Case
from vitbench.schema.costs import Counts
from vitbench.schema.metrics import Quantity
from vitbench.schema.record import Record
from vitbench.schema.tuning import Goal, Offer

# With less of its work in convolutions, their layout cannot matter.
_LEAST_CONVOLUTIONS = 0.1


@dataclass(eq=False)
class Candidate:
    case: Case
    offer: Offer
    #: From the latest stage that ran it, and from the one that scored it.
    record: Record | None = None
    scored: Record | None = None
    passed: bool = False
    why_not: str | None = None
    #: Whether it is out for what it loses, which other options of its quantiser may mend.
    loses_too_much: bool = False
    batch_is_settled: bool = False

    @property
    def is_lossy(self) -> bool:
        return self.case.precision != DEFAULTS["precision"]

    @property
    def error(self) -> float | None:
        fidelity = self.record and self.record.fidelity
        return (fidelity.mean_error or fidelity.error) if fidelity else None

    @property
    def complexity(self) -> tuple[object, ...]:
        """Return a key whose lowest is the least trouble to ship, among those that tie."""
        own_runtime = self.case.runtime != DEFAULTS["runtime"]
        return self.is_lossy, self.offer.is_slow_to_build, own_runtime, len(self.case.changed_axes)

    @property
    def title(self) -> str:
        return self.case.way_of_running

    def is_timed(self, goal: Goal) -> bool:
        return bool(self.record and goal in self.record.figures)

    def speedup(self, other: "Candidate", goal: Goal) -> Quantity:
        assert self.record and other.record
        return ranking.speedup(self.record, other.record, goal)

    def but(self, **settings: Any) -> "Candidate":
        case = self.case.model_copy(update=settings)
        return Candidate(case, self.offer, batch_is_settled=self.batch_is_settled)

    def merged(self) -> Record | None:
        """Return all that is known of it, as one record."""
        if not (self.record and self.scored):
            return self.record
        timed, scored = self.record, self.scored
        case = timed.case.model_copy(update={"metrics": (*timed.case.metrics, "accuracy")})
        return timed.but(
            case=case,
            accuracy=scored.accuracy,
            marks=tuple(dict.fromkeys((*timed.marks, *scored.marks))),
            notes=tuple(dict.fromkeys((*timed.notes, *scored.notes))),
        )


def _with_layouts(
    offer: Offer, convolves: bool, folds: bool, merges: bool
) -> Iterator[Mapping[str, Any]]:
    """Yield an offer's settings with each layout.

    Other runtimes fold norms and choose layouts themselves, but cannot merge a block's branches.
    """
    if offer.settings["runtime"] != DEFAULTS["runtime"]:
        yield {**offer.settings, "fuse": merges}
        return
    yield {**offer.settings, "fuse": folds}
    if convolves:
        yield {**offer.settings, "fuse": folds, "channels_last": True}


def of_offers(
    eager: Case, offers: Sequence[Offer], plain: Counts, fused: Counts | None
) -> list[Candidate]:
    """Turn offers into candidates.

    `fused` are the counts of the model once it is fused, if it can be.
    """
    folds = fused is not None and (fused.params, fused.macs) != (plain.params, plain.macs)
    merges = fused is not None and fused.macs != plain.macs
    convolves = plain.by_kind["convolution"] > _LEAST_CONVOLUTIONS * plain.macs
    by_id = {}
    for offer in offers:
        needs_torch = offer.settings["runtime"] == DEFAULTS["runtime"] or offer.inherits
        if not (needs_torch and names.is_onnx(eager.model)):
            for settings in _with_layouts(offer, convolves and not offer.inherits, folds, merges):
                case = eager.model_copy(update=dict(settings))
                by_id[case.id] = Candidate(case, offer)
    by_id.pop(eager.id, None)
    return list(by_id.values())
