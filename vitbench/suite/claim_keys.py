"""The five kinds of claim, as they are written in a suite."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from vitbench.schema.axes import MODE
from vitbench.schema.errors import did_you_mean
from vitbench.schema.metrics import COUNTED, MEASURED, METRICS, SCORED, TOP
from vitbench.schema.sections import Section
from vitbench.schema.spellings import Batch, OneOrMore, Several, Share, SizeOrNative, Sizes, choice
from vitbench.suite.model_keys import Model

MODULE_FIGURES = ("macs", "flops", "params", "activations", "shape", "tokens")
# An estimate decides no claim.
_MetricName: Any = choice(
    *COUNTED,
    *MEASURED,
    *SCORED,
    drop="top1_drop",
    parameters="params",
    top1="measured_top1",
    top5="measured_top5",
    accuracy="measured_top1",
)
_Observable: Any = choice(*MODULE_FIGURES)
_Expectation: Any = choice("holds", "refuted", "inconclusive", "any")
_Relation: Any = choice("less", "more", "ratio", "overtakes")
#: A label or name from the suite's `models`, any other model's name, or a whole entry.
ModelReference = str | Model


class Claim(Section):
    id: Annotated[str, Field(min_length=1, max_length=200)]
    kind: str
    statement: str | None = None
    """The claim in words."""
    source: str | None = None
    """Who makes it, and where."""
    note: str | None = None
    expect: _Expectation = "holds"
    """A run exits 1 if the verdict is anything else."""
    mode: MODE = "inference"
    batch_size: Batch | None = None
    """By default the suite's first."""


class _OnAFigure(Claim):
    metric: str
    module: str | None = None
    """Judge this module alone. `*` matches one part of a dotted name, and `**` any number."""

    @model_validator(mode="after")
    def _module_has_the_metric(self) -> Self:
        if self.module is not None and self.metric not in MODULE_FIGURES:
            raise ValueError(f"{self.metric} is known for whole models only, not for a module.")
        return self


class Scaling(_OnAFigure):
    """A metric has a given degree in the pixels, or in one of the model's arguments."""

    kind: Literal["scaling"]
    model: ModelReference
    metric: _MetricName = "macs"
    degree: Annotated[int, Field(ge=0, le=6)]
    resolutions: Sizes | None = None
    tokens: str | None = None
    """Take the degree in the tokens that this module outputs, in place of the pixels."""
    over: str | None = None
    """Take the degree in this argument, which the model's entry sweeps with `over`, at one size."""
    tolerance: Share = 0.2
    """For a measured metric, how far the exponent may be from `degree`. Counts are exact."""
    overhead: bool = True
    """For a measured metric, allow for a fixed part. With false, the exponent is the whole figure's."""

    @model_validator(mode="after")
    def _is_a_cost(self) -> Self:
        if not self.overhead and (self.metric in COUNTED or self.degree == 0):
            raise ValueError("`overhead` is for a measured metric, and a degree of 1 or more.")
        if self.over and self.tokens:
            raise ValueError("the degree is in `over` or in `tokens`, not both.")
        if self.metric in TOP:
            raise ValueError("accuracy follows no power of the pixels. State a `comparison`.")
        if METRICS[self.metric].higher_is_better:
            raise ValueError(f"{self.metric} falls as images grow. State the claim about latency.")
        return self


class Formula(_OnAFigure):
    """A count or a module's output shape equals an expression, over a grid of variables."""

    kind: Literal["formula"]
    model: ModelReference
    metric: _Observable = "macs"
    equals: OneOrMore[str]
    """An expression in H, W and the variables. For a shape, one for each axis after the batch."""
    resolutions: Sizes | None = None
    over: dict[str, Several[int]] = {}
    """Variables and the values that each takes."""
    let: dict[str, str] = {}
    """Further variables, each an expression in those before it."""
    where: Several[str] | None = None
    """Conditions that a point of the grid must meet."""
    set: dict[str, Any] = {}
    """The model's arguments, as expressions or lists of them."""

    @model_validator(mode="after")
    def _fits_the_metric(self) -> Self:
        if self.metric != "shape" and len(self.equals) != 1:
            raise ValueError(f"{self.metric} is one number, so `equals` takes one expression.")
        if self.metric in ("shape", "tokens") and self.module is None:
            raise ValueError(f"name the `module` whose {self.metric} is meant.")
        return self


class Value(_OnAFigure):
    """A metric equals a published figure: a count, bytes, milliseconds, images a second or per cent."""

    kind: Literal["value"]
    model: ModelReference
    metric: _MetricName = "macs"
    resolution: SizeOrNative | None = None
    equals: Annotated[float, Field(gt=0)]
    tolerance: Share = 0.0
    """Relative to `equals`."""
    rounded_to: Annotated[float, Field(ge=0)] = 0
    """The unit of the last digit printed. A figure that rounds to `equals` holds."""
    without: str | None = None
    """A module that the published figure leaves out."""
    hardware: str | None = None
    """For a timing, the device that it was published for."""

    @model_validator(mode="after")
    def _can_subtract(self) -> Self:
        if self.without is not None and self.metric not in MODULE_FIGURES:
            raise ValueError(f"a module cannot be left out of {self.metric}.")
        return self


class Comparison(_OnAFigure):
    """One model against another, or several in an order."""

    kind: Literal["comparison"]
    metric: _MetricName = "macs"
    model: ModelReference | None = None
    relation: _Relation = "less"
    """`overtakes`: worse at the first size and better at the last."""
    than: ModelReference | None = None
    factor: Annotated[float, Field(gt=0)] = 1.0
    """Compare with `than` times this."""
    tolerance: Share = 0.02
    """For `ratio`, relative to `factor`."""
    order: Annotated[tuple[ModelReference, ...], Field(min_length=2)] | None = None
    """Models from the least to the most."""
    by: Literal["macs", "params"] | None = None
    """Put `order` in the order of this count first, at each size."""
    resolutions: Sizes | None = None

    @model_validator(mode="after")
    def _has_two_sides(self) -> Self:
        if [self.model is None, self.than is None] != [self.order is not None] * 2:
            raise ValueError("a comparison needs either `model` and `than`, or `order`.")
        if self.order is None and self.by is not None:
            raise ValueError("`by` goes with `order`.")
        if self.order is not None and (self.relation, self.factor) != ("less", 1):
            raise ValueError("`order` takes neither `relation` nor `factor`.")
        return self


class Property(Claim):
    """A Python function examines the model and returns an error."""

    kind: Literal["property"]
    model: ModelReference
    function: Annotated[str, Field(pattern=r"^.+:\w+$")]
    """`file.py:name` or `package.module:name`. It is given the model, in eval mode on the CPU."""
    keywords: dict[str, Any] = {}
    tolerance: Annotated[float, Field(ge=0)] = 0.0
    """The largest error that counts as holding."""
    resolutions: Sizes | None = None


_KINDS = ("scaling", "formula", "value", "comparison", "property")


def _with_known_kind(given: Any) -> Any:
    if not isinstance(given, Mapping):
        return given
    kind = str(given.get("kind") or "").strip().lower()
    if kind not in _KINDS:
        hint = did_you_mean(kind, _KINDS) or f" Use one of {', '.join(_KINDS)}."
        raise ValueError((f"unknown kind {kind!r}." if kind else "a claim needs a `kind`.") + hint)
    return {**given, "kind": kind}


AnyClaim = Annotated[
    Annotated[Scaling | Formula | Value | Comparison | Property, Field(discriminator="kind")],
    BeforeValidator(_with_known_kind),
]


class SuiteToJudge(BaseModel):
    """What a reader needs of a run's suite. It leaves out the names that a release may lack."""

    name: str
    description: str | None = None
    claims: tuple[AnyClaim, ...] = ()
