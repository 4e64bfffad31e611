"""Values in the spellings that people use. Suites and flags share them."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    WrapValidator,
)

from vitbench.schema import names
from vitbench.schema.errors import did_you_mean

MOST_SIDE = 16384
MOST_CASES = 100_000
T = TypeVar("T")


def refuse_thousands(value: Any) -> None:
    """Refuse 1.000 in a place that takes whole numbers, where it would pass for 1."""
    if match := re.match(r"([1-9]\d{0,2})[.,](\d{3})(?!\d)", str(value).strip()):
        raise ValueError(
            f"{value!r} can be read in two ways. For thousands, write {match[1]}{match[2]}."
        )


def whole_number(value: Any, what: str, most: int) -> int:
    text = str(value).strip()
    refuse_thousands(text)
    if re.fullmatch(r"0\d\d", text):  # what is left of 1,024 in a list
        raise ValueError(f"{text!r} is not {what}. Write thousands without a comma.")
    if not re.fullmatch(r"[+-]?\d{1,30}(\.0*)?", text):
        raise ValueError(f"{value!r} is not {what}: write a whole number.")
    number = int(text.partition(".")[0])
    if not 1 <= number <= most:
        raise ValueError(f"{what} must be from 1 to {most}, not {number}.")
    return number


def _readings(text: str) -> dict[str, float]:
    """Return the number that `text` is, under each decimal mark that makes it one."""
    plain = re.sub(r"(?<=\d)[\s'\u2019](?=\d{3})", "", text.strip().removesuffix("%").strip())
    plain, readings = plain.replace("−", "-"), {}
    for mark, separator in (".,", ",."):
        whole = rf"\d*|[1-9]\d{{0,2}}([{separator}]\d{{3}})+"
        if re.fullmatch(rf"[+-]?(?=[{mark}]?\d)({whole})([{mark}]\d*)?([eE][+-]?\d\d?)?", plain):
            readings[mark] = float(plain.replace(separator, "").replace(mark, "."))
    return {mark: number for mark, number in readings.items() if math.isfinite(number)}


def is_number(text: str) -> bool:
    return bool(_readings(text))


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """Return the marks that these numbers prove. 81,9 proves the comma, and 1,234 proves nothing."""
    return {mark for readings in map(_readings, texts) if len(readings) == 1 for mark in readings}


def parse_number(text: str, decimal_mark: str | None = None) -> float:
    """Read 81.9, 81,9 or 81.9%. `decimal_mark` settles 1,234, which is otherwise refused."""
    readings = _readings(text)
    if not readings:
        raise ValueError(f"{text!r} is not a number.")
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    if decimal_mark is None:
        small, large = sorted(readings.values(), key=abs)
        raise ValueError(
            f"{text!r} could be {small:g} or {large:g}. Write {small:.4f} or {large:g}."
        )
    return readings[decimal_mark]


def parse_size(value: Any) -> tuple[int, int]:
    """Read 224, "224", "480x640", "480×640" or [480, 640], as (height, width)."""
    sides = (
        list(value)
        if isinstance(value, list | tuple)
        else re.split("(?<![pP])[xX]|[×*]", str(value))
    )
    sides = [str(side).strip().lower().removesuffix("px") for side in sides]
    if len(sides) not in (1, 2) or not all(re.fullmatch(r"[+-]?[\d.]+ *", side) for side in sides):
        hint = " Put several sizes in brackets: [224, 448]." if "," in str(sides[0:1]) else ""
        raise ValueError(f"{value!r} is not a size. Write a side (224) or HxW (480x640).{hint}")
    height, width = (whole_number(side, "a side", MOST_SIDE) for side in (sides[0], sides[-1]))
    return height, width


def _parse_size_or_native(value: Any) -> tuple[int, int]:
    return names.NATIVE if str(value).strip().lower() == "native" else parse_size(value)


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


def choice(*valid: str, **synonyms: str) -> Any:
    """Return the type of one of these words, typed in any case or as a synonym."""

    def normalise(given: Any) -> str:
        word = re.sub("[- ]", "_", str(given).strip().lower().removeprefix("torch."))
        word = synonyms.get(word, word)
        if word not in valid:
            hint = did_you_mean(word, valid) or f" Use one of {', '.join(valid)}."
            raise ValueError(f"{given!r} is not a choice here.{hint}")
        return word

    return Annotated[Literal[valid], BeforeValidator(normalise)]


def parse_device(given: Any) -> str:
    word, kinds = re.sub(r"^gpu", "cuda", str(given).strip().lower()), names.devices()
    if not re.fullmatch(rf"auto|cpu|(?!cpu)({'|'.join(kinds)})(:\d{{1,3}})?", word):
        raise ValueError(f"{given!r} is not a device. Use auto, {', '.join(kinds)} or cuda:N.")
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
    refuse_thousands(given)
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
SizeOrNative = Annotated[
    tuple[int, int],
    PlainValidator(_parse_size_or_native, json_schema_input_type=_TypedSize),
    PlainSerializer(lambda size: "native" if size == names.NATIVE else list(size)),
]
Sizes = Annotated[
    tuple[SizeOrNative, ...],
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
Seconds = Annotated[float, Field(gt=0, le=1e6)]


QUANTISER_OPTIONS = ("wide", "sensitive", "products", "percentile", "per-tensor")
PLAIN_RECIPE = "plain"


def parse_recipe(given: Any) -> str:
    """Return the options in their usual order, so that one recipe has one spelling."""
    parts = {part.strip().replace("_", "-") for part in str(given).lower().split("+")} - {
        PLAIN_RECIPE
    }
    if unknown := sorted(parts - {*QUANTISER_OPTIONS}):
        hint = (
            did_you_mean(unknown[0], QUANTISER_OPTIONS) or f" Use {', '.join(QUANTISER_OPTIONS)}."
        )
        raise ValueError(f"the quantisers have no option {unknown[0]!r}.{hint}")
    return "+".join(option for option in QUANTISER_OPTIONS if option in parts) or PLAIN_RECIPE


Recipe = Annotated[str, PlainValidator(parse_recipe, json_schema_input_type=str)]
