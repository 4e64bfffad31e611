"""A row: a record as it is shown, with what a reader adds to it. It is never stored."""

import enum
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, Self, TypeVar

from vitbench.schema import names
from vitbench.schema.accuracy import Accuracy, Disagreement
from vitbench.schema.metrics import METRICS, Quantity
from vitbench.schema.record import Record
from vitbench.schema.series import Series
from vitbench.schema.turns import FIGURES, Paired

Item = TypeVar("Item")
Shared = TypeVar("Shared", bound=Hashable)


class Gap(enum.Enum):
    """Why a figure is empty."""

    UNAVAILABLE = "unavailable"
    NOT_ASKED = "not asked"
    INAPPLICABLE = "n/a"
    ENDED = "the case ended first"


class RowKey(NamedTuple):
    """Which row this is. It stays the same in every copy, under any label."""

    #: What its run is called, where several are read together.
    run: str
    case: str


class Environment(NamedTuple):
    """What a run says of all its cases."""

    #: None on a cluster, where only a record knows its node.
    machine: Hashable = None
    versions: Mapping[str, str] = {}


class Row(Record):
    """Make one with `Row.of`."""

    key: RowKey
    #: What ran, in words, by axis. An axis that is not known is absent.
    settings: dict[str, str]
    #: The settings in which it differs from the rows that it is shown with.
    variant: str = ""
    environment: Environment = Environment()
    #: Whether its figures are from timm's tables, and not from a run.
    is_published: bool = False
    #: The model from which drops are taken, and ratios by default. Without one, a drop is `own_drop`.
    reference: str | None = None
    #: How it did beside that model in eager fp32, on the images that both had.
    drop: Quantity | None = None
    disagreement: Disagreement | None = None
    reference_accuracy: Accuracy | None = None
    #: What its settings alone cost it, against its own weights in eager fp32, if that may decide.
    own_drop: Quantity | None = None
    #: The user's own figures and group.
    scores: dict[str, float] = {}
    group: str | None = None

    @classmethod
    def of(cls, record: Record, run: str = "", **fields: Any) -> "Row":
        """Return the row for a record of the run that is called `run`."""
        stored = {name: getattr(record, name) for name in Record.model_fields}
        hardware = {"hardware": record.conditions.hardware} if record.conditions else {}
        stored |= {"key": RowKey(run, record.case.id), "settings": record.ran.settings() | hardware}
        return cls.model_construct(**stored | fields)

    def with_settings(self, **more: str) -> Self:
        return self.but(settings=self.settings | more)

    def relabelled(self, **naming: str | None) -> Self:
        """Return a copy with another `label`, `model` or `family`."""
        return self.but(case=self.case.model_copy(update=naming))

    def among_other_runs(self) -> Self:
        """Return a copy that names its run, and is paired within it alone: runs share no turns."""

        def within_its_run(series: Series, paired: Paired) -> Series:
            link = {"group": f"{self.key.run}/{paired.group}", "yardstick_s": None}
            return series.model_copy(update={"paired": paired.model_copy(update=link)})

        timings = {
            figure: within_its_run(series, series.paired)
            for figure in FIGURES
            if (series := getattr(self, figure)) and series.paired
        }
        return self.but(settings={"run": self.key.run, **self.settings}, **timings)

    @property
    def title(self) -> str:
        return f"{self.name}, {self.variant}" if self.variant else self.name

    @property
    def family(self) -> str:
        """Return the model's family. A model of no built-in family is a family of its own."""
        return self.case.family or names.family(self.case.model) or self.case.model

    @property
    def kin(self) -> str:
        """Return what gives it its colour and marker: the user's group, or else its family."""
        return f"the group {self.group}" if self.group else self.family

    def has(self, figure: str) -> bool:
        return figure in self.figures or figure in self.scores

    def marked(self, *figures: str) -> list[str]:
        """Return the doubts about those of these figures that it has."""
        return self.doubts(*filter(self.has, figures))

    def dagger(self, *figures: str) -> str:
        return "†" if self.marked(*figures) else ""

    def is_resident(self, metric: str) -> bool:
        """Return whether this figure is memory as the system saw it, and not counted tensors."""
        return metric == "memory" and self.memory is not None and not self.has_exact_memory

    def method(self, metric: str) -> str:
        """Return how this figure was taken. It is empty for one that is only taken in one way."""
        if metric != "memory" or self.memory is None:
            return ""
        return "resident memory" if self.is_resident(metric) else "the allocator's peak"

    def gap(self, metric: str) -> Gap:
        """Return why it lacks this figure."""
        word = METRICS[metric].tracker.word
        if metric in self.missing or word in self.missing:
            return Gap.UNAVAILABLE
        if word not in (*self.case.metrics, "macs", "output_error"):
            return Gap.NOT_ASKED
        return Gap.INAPPLICABLE if self.status == "ok" else Gap.ENDED

    def why_empty(self, metric: str) -> str:
        """Return the gap in a word or two, for a cell."""
        gap = self.gap(metric)
        return self.outcome if gap is Gap.ENDED else gap.value

    def reason_for_lacking(self, metric: str) -> str | None:
        """Return this case's own reason for the gap, if it has one."""
        gap = self.gap(metric)
        if gap is Gap.UNAVAILABLE:
            return self.missing.get(metric) or self.missing[METRICS[metric].tracker.word]
        return self.reason if gap is Gap.ENDED else None


def grouped(items: Iterable[Item], key: Callable[[Item], Shared]) -> dict[Shared, list[Item]]:
    """Return the items by their key, with groups and items in their first order."""
    groups: dict[Shared, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
