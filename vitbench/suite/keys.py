"""The keys of a suite."""

from typing import Annotated, Any, Self, cast

from pydantic import BeforeValidator, Field, create_model, model_validator

from vitbench.schema.axes import AXES, DEFAULTS, SUITE_KEYS
from vitbench.schema.metrics import TRACKERS
from vitbench.schema.sections import BadKey, Section
from vitbench.schema.spellings import Bytes, Several, Sizes, choice
from vitbench.suite.check_keys import Check
from vitbench.suite.claim_keys import AnyClaim
from vitbench.suite.data_keys import DatasetEntry
from vitbench.suite.model_keys import ModelEntry
from vitbench.timing.keys import Timing

_MetricWord: Any = choice(*TRACKERS, flops="macs", params="macs", top1="accuracy", top5="accuracy")
_USUAL_METRICS = ("macs", "memory", "latency", "throughput")


class Slurm(Section):
    partition: str | None = None
    gpus: Annotated[int, Field(ge=0, le=64)] = 0
    """For each task. With one or more, `device: auto` is CUDA."""
    cpus: Annotated[int, Field(ge=1)] = 1
    minutes: Annotated[int, Field(ge=1)] = 30
    """The time limit of each task."""
    parallel: Annotated[int, Field(ge=1)] = 32
    """The most tasks that run at once."""
    queued: Annotated[int, Field(ge=1, le=1000)] = 100
    """The most tasks that are submitted at once. Many sites limit that."""
    memory: Bytes | None = None
    """For each task, such as 32GiB."""
    qos: str | None = None
    account: str | None = None
    constraint: str | None = None


def _axis_key(name: str) -> Any:
    axis, several = AXES[name], cast(Any, Several)
    unset = axis.unset or DEFAULTS[name]
    default = None if unset is None else (unset,)
    return several[axis.typed] | None, Field(default, description=axis.help)


_Axes: Any = create_model(
    "_Axes", __base__=Section, **{key: _axis_key(name) for name, key in SUITE_KEYS.items()}
)


class Suite(_Axes):
    """Every combination of the lists is a case. One value may stand for a list of one."""

    name: str = "suite"
    description: str | None = None
    models: Several[ModelEntry]
    reference: str | None = None
    """The label of the model from which drops are taken, and ratios by default."""
    resolutions: Sizes | None = None
    """A side, HxW, `native`, or {from, to, step}. By default a built-in model's own, else 224."""
    images: str | None = None
    """A folder of real images, in place of noise."""
    dataset: DatasetEntry | None = None
    """Labelled images. With them, the usual `metrics` include `accuracy`."""
    lengths: Several[Annotated[int, Field(ge=1, le=2**20)]] = (1024,)
    """Sequence lengths, for `attention:` models."""
    metrics: Several[_MetricWord] = _USUAL_METRICS
    estimate_for: Several[str] | None = None
    """GPUs to estimate throughput for, such as rtx4090, or files from `vitbench calibrate`."""
    gpus: Several[Annotated[int, Field(ge=0)]] | None = None
    """GPU numbers that share the `cuda` cases, each running one at a time."""
    memory_limit: Bytes | None = None
    """Treat the device as having this much, such as 16GiB."""
    timing: Timing = Timing()
    check: Check = Check()
    slurm: Slurm = Slurm()
    claims: Annotated[
        tuple[AnyClaim, ...], BeforeValidator(lambda c: [c] if isinstance(c, dict) else c)
    ] = ()

    @model_validator(mode="before")
    @classmethod
    def _a_dataset_is_scored(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("dataset") and not given.get("metrics"):
            return given | {"metrics": (*_USUAL_METRICS, "accuracy")}
        return given

    @model_validator(mode="after")
    def _names_are_unique(self) -> Self:
        labels = [model.title + str(model.over or "") for model in self.models]
        for key, texts in (("models", labels), ("claims", [claim.id for claim in self.claims])):
            seen: set[str] = set()
            for index, text in enumerate(texts):
                if text in seen:
                    raise BadKey((key, index), f"two {key} are called {text!r}. Rename one.")
                seen.add(text)
        return self

    def axes(self) -> dict[str, tuple[Any, ...]]:
        """Return the values on each axis, by the name of the case's field."""
        return {name: getattr(self, key) or (None,) for name, key in SUITE_KEYS.items()}

    def stored(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)


def json_schema() -> dict[str, Any]:
    """Return the schema for editors, in which any list may also be a single value."""
    schema = Suite.model_json_schema()
    for section in (schema, *schema["$defs"].values()):
        for key, field in section.get("properties", {}).items():
            for option in field.get("anyOf", [field]).copy():
                if option.get("type") == "array" and key not in ("order", "resolution"):
                    listed = {
                        k: option.pop(k) for k in ("type", "items", "minItems") if k in option
                    }
                    option["anyOf"] = [listed, listed["items"]]
    schema["patternProperties"] = {"^(x-|_)": {"description": "A place to keep anchors."}}
    equals = schema["$defs"]["Formula"]["properties"]
    expression = {"type": ["string", "number"]}
    equals["equals"]["anyOf"] = [{"type": "array", "items": expression}, expression]
    equals["let"]["additionalProperties"] = expression
    for kind, key in (("Value", "equals"), ("Value", "rounded_to"), ("Property", "tolerance")):
        schema["$defs"][kind]["properties"][key] |= expression  # YAML 1.1 reads 4.5e9 as text
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
