"""What the sections of a suite have in common."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic.functional_validators import ModelWrapValidatorHandler
from pydantic_core import PydanticSerializationError

from vitbench.schema.errors import did_you_mean
from vitbench.schema.spellings import refuse_thousands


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
        """Refuse 1.000 for a whole number, which pydantic would read as 1."""
        section = validate(given)
        for key, typed in given.items() if isinstance(given, Mapping) else ():
            value = getattr(section, key, None)
            if type(value[0] if isinstance(value, tuple) and value else value) is int:
                with blamed_on(key):
                    for item in typed if isinstance(typed, list) else [typed]:
                        refuse_thousands(item)
        return section

    def model_dump(self, **options: Any) -> dict[str, Any]:
        try:
            return super().model_dump(**options)
        except PydanticSerializationError as error:
            # pydantic takes a signal that lands in one of our serializers for a fault of theirs.
            if isinstance(error.__cause__, KeyboardInterrupt | SystemExit):
                raise error.__cause__ from None
            raise
