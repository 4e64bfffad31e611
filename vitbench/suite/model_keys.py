"""The entry that names a model."""

from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
)

from vitbench.schema import names
from vitbench.schema.spellings import Several
from vitbench.suite.data_keys import PreprocessEntry, ScoredAt
from vitbench.suite.input_keys import Inputs
from vitbench.suite.score_keys import Scores
from vitbench.suite.sections import Section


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
    preprocess: PreprocessEntry | None = None
    scored_at: ScoredAt | None = None
    scores: Scores | None = None
    """Your own figures, such as {top1: 81.9}. With `over`, a list with one for each model."""
    group: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """The models of a group share a colour and a line in plots, and stand together in tables."""

    @property
    def title(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in sorted(self.args.items()))
        return self.label or (f"{self.name} ({settings})" if settings else self.name)


ModelEntry = Annotated[
    Model,
    BeforeValidator(
        lambda given: {"name": given} if isinstance(given, str) else given,
        json_schema_input_type=str | Model,
    ),
]
