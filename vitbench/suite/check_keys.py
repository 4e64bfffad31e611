"""The keys under `check`."""

import math
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator

from vitbench.schema.errors import did_you_mean
from vitbench.schema.metrics import METRICS
from vitbench.schema.sections import BadKey, Section
from vitbench.schema.spellings import Seconds, Share

_USUAL_SECONDS, _MOST_SECONDS = 20.0, 150.0


def _parse_limit(given: Any) -> float | Literal["any"]:
    text = str(given).strip()
    if text == "any":
        return "any"
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = -1
    # A bare 12 is more likely to mean 12% than 1200%.
    if not 0 <= share < (math.inf if text.endswith("%") else 1):
        raise ValueError(f"{given!r} is not a limit. Write 12%, 150% or `any`.")
    return share


def _known_metrics(limits: dict[str, Any]) -> dict[str, Any]:
    known = [*METRICS, "weight_memory", "largest_batch", "uncounted_work", "case"]
    for name in limits:
        if name not in known:
            raise BadKey((name,), f"there is no metric {name!r}.{did_you_mean(name, known)}")
    return limits


_Limit = Annotated[
    float | Literal["any"],
    PlainValidator(_parse_limit, json_schema_input_type=float | str),
    PlainSerializer(lambda limit: limit if limit == "any" else f"{100 * limit:.10g}%"),
]


class Accepted(Section):
    """An intended regression. It counts only against a commit whose suite lacks this entry."""

    model: str
    """A model's label."""
    case_id: str | None = None
    """The id of the one case that this is for. By default it is for all the model's cases."""
    up_to: Annotated[dict[str, _Limit], Field(min_length=1), AfterValidator(_known_metrics)]
    """How much worse each metric may be. `case: any` is for a case that vanished."""
    reason: Annotated[str, Field(min_length=1)]


class Check(Section):
    """Tolerances and budgets of `vitbench check`."""

    params: Share = 0.0
    macs: Share = 0.0
    memory: Share = 0.01
    latency: Annotated[Share, Field(gt=0)] = 0.03
    """The slowdown that counts, in latency or in throughput."""
    estimate: Share = 0.01
    """The fall in estimated throughput that counts."""
    top1: Annotated[float, Field(ge=0, le=100)] = 0.5
    """The fall in measured top-1 that counts, in points."""
    seconds: Seconds | None = None
    """The budget for timing one case. By default 20."""
    most_seconds: Seconds | None = None
    """How long to go on while a slowdown is still likely. By default 150, or `seconds` if given."""
    accept: tuple[Accepted, ...] = ()

    @property
    def budget(self) -> tuple[float, float]:
        """Return the usual seconds for a case, and the most."""
        most = self.most_seconds or self.seconds or _MOST_SECONDS
        usual = self.seconds or min(_USUAL_SECONDS, most)
        return usual, max(usual, most)

    @property
    def seconds_before_failing(self) -> float:
        """Return how long a timing goes on that would otherwise fail undecided."""
        return max(self.budget[1], self.most_seconds or _MOST_SECONDS)
