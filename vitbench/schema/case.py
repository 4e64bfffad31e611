"""A case: what was asked for. A plan: every case of a suite."""

import hashlib
import json
import math
import re
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from vitbench.schema import names
from vitbench.schema.accuracy import Dataset
from vitbench.schema.axes import AXES, DEFAULTS, Frozen, Settings
from vitbench.schema.estimates import Target
from vitbench.schema.heads import Head
from vitbench.schema.metrics import TRACKERS
from vitbench.schema.turns import FIGURES


class Call(Frozen):
    """A property function and its keywords."""

    function: str
    keywords: dict[str, Any] = {}


class Case(Settings):
    """One model in one configuration at one size. For attention alone, `height` is the length."""

    kind: Literal["model", "attention", "probe"] = "model"
    model: str
    label: str
    #: Whether the user chose the label. By default it is the name, with any arguments and head.
    is_labelled: bool = False
    family: str | None = None
    args: dict[str, Any] = {}
    #: One sample: each input's `shape`, and its `dtype` and keyword `name` if it has them.
    inputs: list[dict[str, Any]] | None = None
    #: A file or "pretrained", and a folder. Paths are relative to the suite.
    weights: str | None = None
    images: str | None = None
    dataset: Dataset | None = None
    #: The fields of a Preprocessing that the user set.
    preprocess: dict[str, Any] | None = None
    #: Which output holds the classes' scores, and above what a single score means class 1.
    scored_output: int | None = None
    positive_above: float | None = None
    head: Head | None = None
    height: int
    width: int
    call: Call | None = None
    metrics: tuple[str, ...] = ("macs",)
    #: Patterns of the modules whose own figures are kept.
    modules: tuple[str, ...] = ()
    estimate_for: Target | None = None
    #: A case that is restated as it really ran keeps its id.
    planned_id: Annotated[str | None, Field(exclude=True)] = None

    @property
    def id(self) -> str:
        """Return an id that is stable across releases: a setting at its default does not enter the hash."""
        if self.planned_id:
            return self.planned_id
        incidental = {"kind", "is_labelled", "family", "metrics", "modules"}
        identity = self.model_dump(exclude={*incidental, "estimate_for"}, exclude_defaults=True)
        if self.estimate_for and self.estimate_for.apart:
            identity["estimate_for"] = self.estimate_for.gpu
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]
        name = re.sub(r"[^A-Za-z0-9_]+", "-", self.label).strip("-")[-40:] or "model"
        return f"{name.lstrip('-')}-{self.height}x{self.width}-{digest}"

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def side(self) -> float:
        """Return the side of a square with as many pixels or, for attention alone, the length."""
        return self.height if self.kind == "attention" else math.sqrt(self.pixels)

    @property
    def size_text(self) -> str:
        return (
            f"{self.height} tokens" if self.kind == "attention" else f"{self.height}x{self.width}"
        )

    @property
    def scored_subject(self) -> str:
        """Return a key for the cases that have one model's weights, at one size, on the same images."""
        apart = {*AXES, "kind", "family", "metrics", "modules", "estimate_for"}
        return self.model_dump_json(exclude=apart)

    @property
    def is_plain_fp32(self) -> bool:
        """Tell whether a drop may be measured from it. An .onnx file has no eager form."""
        as_eager = names.is_onnx(self.model) and self.runtime == names.ONNX_RUNTIME
        return (
            self.model_copy(update={"runtime": DEFAULTS["runtime"]}) if as_eager else self
        ).is_reference

    @property
    def contest(self) -> tuple[bool, tuple[int, int], int | str]:
        """Return a key for the cases that are timed side by side, since a report may find them rivals."""
        return self.kind == "attention", self.size, self.batch_size

    @property
    def series(self) -> str:
        """Return a key for the cases that differ only in their size."""
        return self.model_dump_json(exclude={"height", "width", "kind", "metrics", "modules"})

    @property
    def uses_device(self) -> bool:
        return any(TRACKERS[word].needs != "shapes" for word in self.metrics)

    @property
    def is_timed(self) -> bool:
        return any(TRACKERS[word].needs == "quiet" for word in self.metrics)

    @property
    def figures_from_turns(self) -> list[str]:
        return [figure for figure, word in FIGURES.items() if word in self.metrics]

    def settings(self) -> dict[str, str]:
        target = self.estimate_for
        return super().settings() | (
            {"estimate_for": f"estimated for {target.gpu}"} if target else {}
        )

    @property
    def size_and_settings(self) -> str:
        apart = self.estimate_for and self.estimate_for.apart
        words = self.settings() if apart else super().settings()
        return ", ".join(filter(None, [self.size_text, *words.values()]))

    @property
    def way_of_running(self) -> str:
        """Return the settings that `tune` chooses among, in words."""
        settings = self.settings() | {"runtime": self.runtime, "precision": self.precision}
        shown = (
            "runtime",
            "precision",
            "quantise",
            "fuse",
            "channels_last",
            "compile",
            "cuda_graphs",
            "allocator",
        )
        batch = [settings["batch_size"]] if self.batch_size != 1 else []
        return ", ".join([*filter(None, map(settings.get, shown)), *batch])

    def describe(self) -> str:
        return f"{self.label} at {self.size_and_settings}"


class Point(NamedTuple):
    """A case that a claim needs, by its place in the plan. `side` numbers a comparison's models."""

    case: int
    side: int
    #: A formula's variables, as exact fractions.
    variables: dict[str, str]


class Plan(Frozen):
    """Each case once, in the suite's order, and the points of each claim by its id."""

    cases: tuple[Case, ...]
    points: dict[str, tuple[Point, ...]] = {}
