"""The entry that names a model."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
)

from vitbench.schema import names
from vitbench.schema.axes import Backend
from vitbench.schema.heads import ADE20K_CLASSES, Head
from vitbench.schema.sections import Section
from vitbench.schema.spellings import Several, Sizes, choice
from vitbench.suite.data_keys import PreprocessEntry, ScoredAt
from vitbench.suite.input_keys import Inputs
from vitbench.suite.score_keys import Scores
from vitbench_models.specs import HEADS

_HeadName: Any = choice(*HEADS, semantic_fpn="fpn")


class HeadKeys(Section):
    """A segmentation head in place of the classifier."""

    name: _HeadName
    classes: Annotated[int, Field(ge=1, le=100_000)] = ADE20K_CLASSES
    channels: Annotated[int, Field(ge=2, le=8192)] | None = None
    """Its width. By default 512 for upernet and 256 for fpn."""
    auxiliary: bool | None = None
    """A small second head that runs in training. By default upernet has one."""

    def for_a_case(self) -> Head:
        return Head(**HEADS[self.name]._asdict() | self.model_dump(exclude_none=True))


def _named(given: Any) -> Any:
    return {"name": given} if isinstance(given, str) else given


HeadEntry = Annotated[HeadKeys, BeforeValidator(_named, json_schema_input_type=str | HeadKeys)]


class Model(Section):
    """A model's name, or a mapping with its arguments and a label."""

    name: Annotated[str, AfterValidator(names.spelled)]
    args: dict[str, Any] = {}
    """Keywords for the model's constructor."""
    label: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """Its name in tables and plots."""
    over: dict[str, Several[Any]] = {}
    """Arguments to sweep: a model for each combination of their values."""
    inputs: Inputs | None = None
    """One sample's shapes, in H and W. A list is positional and a mapping is keywords."""
    weights: str | None = None
    """A checkpoint file, or `pretrained`."""
    attention: Backend | None = None
    """In place of the suite's `attention`, for this model alone."""
    fuse: bool | None = None
    """In place of the suite's `fuse`, for this model alone."""
    resolutions: Sizes | None = None
    """In place of the suite's `resolutions`, for this model alone."""
    head: HeadEntry | None = None
    preprocess: PreprocessEntry | None = None
    scored_output: int | None = None
    """Which of several outputs holds the classes' scores: 0 is the first, and -1 the last."""
    positive_above: float | None = None
    """For one score in place of two: above this it means class 1. 0 for a logit, 0.5 for a probability."""
    scored_at: ScoredAt | None = None
    scores: Scores | None = None
    """Your own figures, such as {top1: 81.9}. With `over`, a list with one for each model."""
    group: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The models of a group share a colour and a line in plots, and stand together in tables."""

    @property
    def title(self) -> str:
        stated = self.args | ({"attention": self.attention} if self.attention else {})
        settings = ", ".join(f"{key}={value}" for key, value in sorted(stated.items()))
        built = f"{self.name} ({settings})" if settings else self.name
        return self.label or (
            f"{built} + {self.head.for_a_case().describe()}" if self.head else built
        )


ModelEntry = Annotated[Model, BeforeValidator(_named, json_schema_input_type=str | Model)]
