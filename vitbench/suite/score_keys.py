"""A model's `scores`: figures that the user supplies, and vitbench never measures."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from vitbench.schema import spellings
from vitbench.schema.metrics import METRICS, SCORED

_LOWER = re.compile(r"↓|\blower is better\b", re.IGNORECASE)
_A_COST = re.compile(r"(?<![a-z])(err(or)?( rate)?|loss|fid)\s*(\(%\)|%)?\s*$", re.IGNORECASE)
_TAKEN = ("size", "batch_size", "published_top1", "model", "group")


def lower_is_better(name: str) -> bool:
    return bool(_LOWER.search(name) or _A_COST.search(name))


def key(name: str) -> str:
    """What spellings of one name have in common: `Top-1 (%)` is `top1`."""
    return re.sub(r"\W|_", "", _LOWER.sub("", name).casefold())


def check_name(name: str) -> None:
    if not key(name) or spellings.is_number(name):
        raise ValueError(f"{name!r} is not a name for a score. Write decimals with a point: 81.9.")
    # Stored runs may have a score called `Top-1 drop`, and it stays theirs.
    if key(name) in map(key, (*METRICS.keys() - SCORED, *_TAKEN)):
        raise ValueError(f"{name!r} is one of vitbench's own columns. Call it 'reported {name}'.")


def _parse(given: Any) -> dict[str, tuple[float | None, ...]]:
    if not isinstance(given, Mapping):
        raise ValueError(f"give each score a name, as in {{top1: 81.9}}, not {given!r:.80}.")
    scores = {}
    for name, typed in given.items():
        check_name(name)
        scores[name] = tuple(
            None if each is None else spellings.parse_number(str(each), _mark(str(each)))
            for each in (typed if isinstance(typed, list | tuple) else [typed])
        )
    if len(set(map(key, scores))) < len(scores):
        raise ValueError(f"two of {', '.join(scores)} are spellings of one name.")
    return scores


def _mark(text: str) -> str | None:
    """In YAML a point is a decimal point. A comma may be either."""
    return "." if "." in text else None


_Typed = float | str | None
Scores = Annotated[
    dict[str, tuple[float | None, ...]],
    PlainValidator(_parse, json_schema_input_type=dict[str, _Typed | list[_Typed]]),
    PlainSerializer(lambda scores: {name: list(values) for name, values in scores.items()}),
]
