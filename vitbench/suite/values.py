"""The values of a suite, in the spellings that people use. The command line shares them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    WrapValidator,
    model_validator,
)

from vitbench.schema import names, record
from vitbench.schema.errors import did_you_mean

MOST_SIDE = 16384
MOST_CASES = 100_000
T = TypeVar("T")


class BadKey(ValueError):
    """A problem with one key of a mapping, so that the message can point at its line."""

    def __init__(self, path: tuple[str | int, ...], message: str) -> None:
        super().__init__(message)
        self.path = path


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


def whole_number(value: Any, what: str, most: int) -> int:
    text = str(value).strip()
    if not re.fullmatch(r"[+-]?\d{1,30}(\.0*)?", text):
        raise ValueError(f"{value!r} is not {what}: write a whole number.")
    number = int(text.partition(".")[0])
    if not 1 <= number <= most:
        raise ValueError(f"{what} must be from 1 to {most}, not {number}.")
    return number


def parse_size(value: Any) -> tuple[int, int]:
    """224, "224", "480x640", "480×640" or [480, 640], as (height, width)."""
    sides = list(value) if isinstance(value, list | tuple) else re.split("[xX×*]", str(value))
    sides = [str(side).strip().removesuffix("px") for side in sides]
    if len(sides) not in (1, 2) or not all(re.fullmatch(r"[+-]?[\d.]+ *", side) for side in sides):
        hint = " Put several sizes in brackets: [224, 448]." if "," in str(sides[0:1]) else ""
        raise ValueError(f"{value!r} is not a size. Write a side (224) or HxW (480x640).{hint}")
    height, width = (whole_number(side, "a side", MOST_SIDE) for side in (sides[0], sides[-1]))
    return height, width


def _expand_ranges(given: Any) -> Any:
    sizes: list[Any] = []
    for item in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(item, Mapping):
            sizes.append(item)
        elif item.keys() != {"from", "to", "step"}:
            raise ValueError("a range of sizes has the keys from, to and step.")
        else:
            first, last, step = (
                whole_number(item[k], k, MOST_SIDE) for k in ("from", "to", "step")
            )
            if last < first:
                raise ValueError(f"this range ends ({last}) before it starts ({first}).")
            sizes += range(first, last + 1, step)
        if len(sizes) > MOST_CASES:
            raise ValueError(f"more than {MOST_CASES:,} sizes.")
    return sizes


def _as_list(given: Any, validate: Callable[[Any], Any]) -> Any:
    return validate(given if isinstance(given, list | tuple) else [given])


def _without_repeats(items: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple({repr(item): item for item in items}.values())


def choice(options: Any, **synonyms: str) -> BeforeValidator:
    """Accepts the words of a Literal in any case, and their synonyms."""
    valid = get_args(options)

    def normalise(given: Any) -> str:
        word = re.sub("[- ]", "_", str(given).strip().lower().removeprefix("torch."))
        word = synonyms.get(word, word)
        if word not in valid:
            hint = did_you_mean(word, valid) or f" Use one of {', '.join(valid)}."
            raise ValueError(f"{given!r} is not a choice here.{hint}")
        return word

    return BeforeValidator(normalise)


def parse_device(given: Any) -> str:
    word = re.sub(r"^gpu", "cuda", str(given).strip().lower())
    if not re.fullmatch(r"auto|cpu|cuda(:\d{1,3})?", word):
        raise ValueError(f"{given!r} is not a device. Use auto, cpu, cuda or cuda:N.")
    return word


def _parse_batch(given: Any) -> int | str:
    return "max" if str(given).lower() == "max" else whole_number(given, "a batch size", 2**20)


def _parse_share(given: Any) -> float:
    text = str(given).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share < 1:
        raise ValueError(f"{given!r} is not a share below 100%. Write 5% or 0.05.")
    return share


def parse_bytes(given: Any) -> int:
    try:
        size = int(TypeAdapter(ByteSize).validate_python(given))
    except ValueError:
        size = 0
    if size < 1000:
        raise ValueError(f"{given!r} is not an amount of memory. Write it as 500MB or 16GiB.")
    return size


_TypedSize = int | str | list[int]
Size = Annotated[
    tuple[int, int],
    PlainValidator(parse_size, json_schema_input_type=_TypedSize),
    PlainSerializer(list),
]
Sizes = Annotated[
    tuple[Size, ...],
    Field(min_length=1),
    AfterValidator(_without_repeats),
    BeforeValidator(
        _expand_ranges,
        json_schema_input_type=list[_TypedSize | dict[str, int]] | int | str | dict[str, int],
    ),
]
OneOrMore = Annotated[tuple[T, ...], Field(min_length=1), WrapValidator(_as_list)]
Several = Annotated[OneOrMore[T], AfterValidator(_without_repeats)]
Batch = Annotated[
    int | Literal["max"], PlainValidator(_parse_batch, json_schema_input_type=int | Literal["max"])
]
Share = Annotated[
    float, Field(ge=0), BeforeValidator(_parse_share, json_schema_input_type=float | str)
]
Bytes = Annotated[int, PlainValidator(parse_bytes, json_schema_input_type=int | str)]
Device = Annotated[str, BeforeValidator(parse_device)]
ModelName = Annotated[str, AfterValidator(names.canonical)]
Precision = Annotated[
    record.Precision,
    choice(record.Precision, float32="fp32", float16="fp16", half="fp16", bfloat16="bf16"),
]
Cast = Annotated[record.Cast, choice(record.Cast, amp="autocast")]
Mode = Annotated[record.Mode, choice(record.Mode, training="train", eval="inference")]
Backend = Annotated[record.Backend, choice(record.Backend)]
Metric = Annotated[record.Metric, choice(record.Metric, flops="macs", params="macs")]


class Model(Section):
    """A model's name, or a mapping with its arguments and a label."""

    name: ModelName
    args: dict[str, Any] = {}
    """Keywords for the model's constructor."""
    label: Annotated[str, Field(min_length=1, max_length=200)] | None = None
    """Its name in tables and plots."""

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
