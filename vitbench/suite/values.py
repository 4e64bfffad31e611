"""What the sections of a suite have in common, and the entry that names a model."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)
from pydantic.functional_validators import ModelWrapValidatorHandler

from vitbench.schema import names
from vitbench.schema.errors import did_you_mean
from vitbench.schema.spellings import Several, refuse_thousands
from vitbench.suite.input_keys import Inputs
from vitbench.suite.score_keys import Scores


class BadKey(ValueError):
    """A problem with one key of a mapping, so that the message can point at its line."""

    def __init__(self, path: tuple[str | int, ...], message: str) -> None:
        super().__init__(message)
        self.path = path


@contextmanager
def blamed_on(*path: str | int) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise BadKey(path, str(error)) from None


class Section(BaseModel):
    """A mapping in a suite. A key with nothing after it takes its default."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in known:
                hint = did_you_mean(str(key).lower(), known) or f" The keys are {', '.join(known)}."
                raise BadKey((key,), f"unknown key {key!r}.{hint}")
        return {key: value for key, value in given.items() if value is not None}

    @model_validator(mode="wrap")
    @classmethod
    def _no_thousands(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        """pydantic reads 1.000 as the whole number 1."""
        section = validate(given)
        for key, typed in given.items() if isinstance(given, Mapping) else ():
            value = getattr(section, key, None)
            if type(value[0] if isinstance(value, tuple) and value else value) is int:
                with blamed_on(key):
                    for each in typed if isinstance(typed, list) else [typed]:
                        refuse_thousands(each)
        return section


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
