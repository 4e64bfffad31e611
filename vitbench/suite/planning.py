"""The cases of a suite: its sweep, and the points that its claims need."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from vitbench.schema import names
from vitbench.schema.errors import did_you_mean
from vitbench.schema.record import Call, Case, Metric
from vitbench.suite import claim_keys, expressions
from vitbench.suite.keys import Suite
from vitbench.suite.values import MOST_CASES, BadKey, Model

_WITHOUT_ATTENTION = ("MLP-Mixer", "ConvMixer")
_METRIC_OF: dict[str, Metric] = {
    "fvcore": "fvcore",
    "predicted_memory": "predicted_memory",
    "memory": "memory",
    "activation_memory": "memory",
    "latency": "latency",
    "throughput": "throughput",
    "shape": "shapes",
    "tokens": "shapes",
}


class Point(NamedTuple):
    """A case that a claim needs. `side` numbers the models of a comparison."""

    case: Case
    side: int = 0
    variables: dict[str, Fraction] | None = None


def _axes(suite: Suite) -> dict[str, tuple[Any, ...]]:
    keys = ("device", "mode", "precision", "cast", "attention", "channels_last", "compile")
    axes = {key: getattr(suite, key) or (None,) for key in (*keys, "cuda_graphs", "threads")}
    return axes | {"batch_size": suite.batch_sizes}


def _case(model: Model, size: tuple[int, int], **settings: Any) -> Case:
    if settings["precision"] in ("fp32", "tf32"):
        settings["cast"] = None
    if names.family(model.name) in _WITHOUT_ATTENTION:
        settings["attention"] = None
    elif names.split(model.name)[0] in ("builtin", "attention"):
        settings["attention"] = settings["attention"] or "sdpa"
    fixed = {"model": model.name, "label": model.title, "args": model.args}
    return Case(height=size[0], width=size[1], **fixed | settings)


def _is_operation(model: Model) -> bool:
    return names.split(model.name)[0] == "attention"


def _sizes(suite: Suite, model: Model) -> tuple[tuple[int, int], ...]:
    if _is_operation(model):
        return tuple((length, 1) for length in suite.lengths)
    return suite.resolutions or (names.native_size(model.name),)


def _sweep(suite: Suite) -> Iterator[Case]:
    axes = _axes(suite)
    for model in suite.models:
        kind = "attention" if _is_operation(model) else "model"
        for *values, size in itertools.product(*axes.values(), _sizes(suite, model)):
            settings = dict(zip(axes, values, strict=True))
            yield _case(model, size, kind=kind, metrics=suite.metrics, **settings)


def resolve(suite: Suite, reference: claim_keys.ModelReference) -> Model:
    if isinstance(reference, Model):
        return reference
    if labelled := [model for model in suite.models if model.title == reference]:
        return labelled[0]
    try:
        name = names.canonical(reference)
    except ValueError as error:
        hint = did_you_mean(reference, (model.title for model in suite.models))
        raise ValueError(f"no model is called {reference!r}.{hint}" if hint else error) from None
    named = [model for model in suite.models if model.name == name]
    named = [model for model in named if not model.args][:1] or named
    if len(named) > 1:
        raise ValueError(
            f"{name} could be {' or '.join(repr(m.title) for m in named)}. Use a label."
        )
    return named[0] if named else Model(name=name)


def _substituted(template: Any, variables: dict[str, Fraction]) -> Any:
    if isinstance(template, list):
        return [_substituted(item, variables) for item in template]
    return expressions.plain(expressions.evaluate(str(template), variables))


def _grid(claim: claim_keys.Formula, size: tuple[int, int]) -> Iterator[dict[str, Fraction]]:
    if taken := {"H", "W"} & {*claim.over, *claim.let}:
        raise ValueError(f"{taken.pop()} is a side of the image, and cannot be set.")
    for values in itertools.product(*claim.over.values()):
        named = zip(("H", "W", *claim.over), (*size, *values), strict=True)
        variables = {name: Fraction(value) for name, value in named}
        for name, text in claim.let.items():
            variables[name] = expressions.evaluate(text, variables)
        if all(expressions.evaluate(condition, variables) for condition in claim.where or ()):
            yield variables


def _references(claim: claim_keys.AnyClaim) -> list[claim_keys.ModelReference]:
    if isinstance(claim, claim_keys.Comparison):
        return [each for each in claim.order or (claim.model, claim.than) if each is not None]
    return [claim.model]


def _claim_sizes(suite: Suite, claim: claim_keys.AnyClaim) -> tuple[tuple[int, int], ...]:
    model = resolve(suite, _references(claim)[0])
    if isinstance(claim, claim_keys.Value):
        return (claim.resolution or names.native_size(model.name),)
    return (
        _sizes(suite, model) if _is_operation(model) else claim.resolutions or _sizes(suite, model)
    )


def points(suite: Suite, claim: claim_keys.AnyClaim) -> Iterator[Point]:
    """A claim takes the first value of each of the suite's axes."""
    settings: dict[str, Any] = {key: values[0] for key, values in _axes(suite).items()}
    settings |= {"mode": claim.mode, "batch_size": claim.batch_size or settings["batch_size"]}
    if isinstance(claim, claim_keys.Property):
        settings["call"] = Call(function=claim.function, keywords=claim.keywords)
    else:
        watched = (getattr(claim, key, None) for key in ("module", "tokens", "without"))
        settings["modules"] = tuple(pattern for pattern in watched if pattern is not None)
        settings["metrics"] = (_METRIC_OF.get(claim.metric, "macs"),)
    for side, reference in enumerate(_references(claim)):
        model = resolve(suite, reference)
        settings["kind"] = "attention" if _is_operation(model) else "probe"
        for size in _claim_sizes(suite, claim):
            if not isinstance(claim, claim_keys.Formula):
                yield Point(_case(model, size, **settings), side)
                continue
            for variables in _grid(claim, size):
                args = {key: _substituted(value, variables) for key, value in claim.set.items()}
                yield Point(_case(model, size, **settings, args=model.args | args), side, variables)


def _planned_count(suite: Suite) -> int:
    sizes = sum(len(_sizes(suite, model)) for model in suite.models)
    total = sizes * math.prod(map(len, _axes(suite).values()))
    for index, claim in enumerate(suite.claims):
        try:
            models = [resolve(suite, reference) for reference in _references(claim)]
        except ValueError as error:
            raise BadKey(("claims", index), str(error)) from None
        grid = math.prod(map(len, getattr(claim, "over", {}).values()))
        total += grid * len(models) * len(_claim_sizes(suite, claim))
    return total * suite.timing.rounds


def _claim_cases(suite: Suite) -> Iterator[Case]:
    for index, claim in enumerate(suite.claims):
        try:
            for point in points(suite, claim):
                if isinstance(claim, claim_keys.Formula) and point.variables is not None:
                    _substituted(list(claim.equals), point.variables)  # fail now, not after the run
                yield point.case
        except ValueError as error:
            raise BadKey(("claims", index), str(error)) from None


def plan(suite: Suite) -> list[Case]:
    """Each case once, with all that the sweep and the claims want of it."""
    if (count := _planned_count(suite)) > MOST_CASES:
        raise BadKey((), f"this makes {count:,} cases, and the limit is {MOST_CASES:,}. Split it.")
    cases: dict[str, Case] = {}
    for case in itertools.chain(_sweep(suite), _claim_cases(suite)):
        known = cases.setdefault(case_id := case.id, case)
        if known is not case:
            metrics = tuple(dict.fromkeys(known.metrics + case.metrics))
            modules = tuple(dict.fromkeys(known.modules + case.modules))
            cases[case_id] = known.model_copy(update={"metrics": metrics, "modules": modules})
    return list(cases.values())
