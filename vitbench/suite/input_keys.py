"""`inputs`, in the ways that a suite or `--input` may write it."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Annotated, Any

from pydantic import PlainValidator, TypeAdapter, ValidationError

from vitbench.schema.spellings import choice, whole_number
from vitbench.suite import expressions

_MOST_AXES, _MOST_INPUTS, _MOST_LENGTH = 8, 64, 2**31
_KEYS = {"shape", "dtype", "name"}
_DTYPE: Any = choice(
    *("float32", "int64", "int32", "uint8", "bool"),
    float="float32",
    fp32="float32",
    long="int64",
    int="int64",
)
_SOME_SIZE = {"H": Fraction(224), "W": Fraction(224)}


def _length(given: Any) -> int | str:
    text = re.sub(r"\b[hw]\b", lambda side: side[0].upper(), str(given).strip())
    if re.fullmatch(r"[+-]?[\d.]+", text):
        return whole_number(text, "a length", _MOST_LENGTH)
    if re.fullmatch("(?i)b|n|batch", text):
        raise ValueError("a shape is that of one sample, so leave the batch axis out.")
    expressions.evaluate(text, _SOME_SIZE)
    return text


def _dtype(given: Any) -> str:
    try:
        return TypeAdapter(_DTYPE).validate_python(given)
    except ValidationError as error:
        raise ValueError(f"dtype: {error.errors()[0]['ctx']['error']}") from None


def _one(given: Any, name: str | None = None) -> dict[str, Any]:
    if isinstance(given, str):
        match = re.fullmatch(r"\s*(?:(\w+)\s*=)?\s*[\[(]?([^:]*?)[\])]?\s*(?::(.+))?", given)
        if not match:
            raise ValueError(f"{given!r} is not an input. Write 3,H,W or ids=77:int64.")
        given = {
            "name": match[1],
            "shape": re.split("[,×]|x(?=[\\dHWhw])", match[2]),
            "dtype": match[3],
        }
    elif not isinstance(given, Mapping):
        given = {"shape": given}
    if "shape" not in given or given.keys() - _KEYS:
        raise ValueError("an input is a shape, such as [3, H, W], or {shape: [77], dtype: int64}.")
    shape = given["shape"] if isinstance(given["shape"], list | tuple) else [given["shape"]]
    if len(shape) > _MOST_AXES:
        raise ValueError(f"an input may have at most {_MOST_AXES} axes.")
    spec: dict[str, Any] = {"shape": [_length(length) for length in shape]}
    if (dtype := _dtype(given.get("dtype") or "float32")) != "float32":
        spec["dtype"] = dtype
    return spec | ({"name": name} if (name := name or given.get("name")) else {})


def parse(given: Any) -> list[dict[str, Any]]:
    """Read `inputs`.

    A list is positional inputs, a mapping is keywords, and one shape is one input.
    """
    if isinstance(given, Mapping) and not ("shape" in given and given.keys() <= _KEYS):
        specs = [_one(value, name) for name, value in given.items()]
    elif isinstance(given, list | tuple) and any(
        isinstance(x, list | tuple | Mapping) for x in given
    ):
        specs = [_one(value) for value in given]
    else:
        specs = [_one(given)] if given != [] else []
    if not 1 <= len(specs) <= _MOST_INPUTS:
        raise ValueError(f"give from 1 to {_MOST_INPUTS} inputs.")
    names = [spec["name"] for spec in specs if "name" in spec]
    if len(set(names)) < len(names):
        raise ValueError("two inputs have the same name.")
    return specs


def of_flags(words: list[str]) -> list[dict[str, Any]]:
    return [_one(word) for word in words]


Inputs = Annotated[
    list[dict[str, Any]],
    PlainValidator(parse, json_schema_input_type=list[Any] | dict[str, Any] | str),
]
