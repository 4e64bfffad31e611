"""A suite becomes its plan: the sweep, and the points that its claims need."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from vitbench.schema import names, words
from vitbench.schema.accuracy import OUTPUT_KEYS
from vitbench.schema.axes import CHANGE_OUTPUTS, DEFAULTS, FOR_TRAINING
from vitbench.schema.case import Call, Case, Plan, Point
from vitbench.schema.errors import InputError, did_you_mean
from vitbench.schema.estimates import Target
from vitbench.schema.metrics import METRICS
from vitbench.schema.sections import BadKey, blamed_on
from vitbench.schema.spellings import MOST_CASES, PLAIN_RECIPE
from vitbench.suite import ablations, claim_keys, expressions
from vitbench.suite.keys import Suite
from vitbench.suite.model_keys import Model
from vitbench_models import registry

#: By label.
NativeSizes = dict[str, tuple[int, int]]
#: The axes that a model's entry may set for itself.
_OF_A_MODEL = ("attention", "fuse")


class _Wanted(NamedTuple):
    """A case that the sweep wants, or a claim."""

    case: Case
    claim: str | None = None
    side: int = 0
    variables: dict[str, str] = {}


def _case(model: Model, size: tuple[int, int], **settings: Any) -> Case:
    if settings["precision"] not in ("fp16", "bf16"):
        settings["cast"] = None
    if settings["precision"] != "int8" or settings["quantise"] == PLAIN_RECIPE:
        settings["quantise"] = None
    if settings["mode"] != "train":
        settings |= {axis: DEFAULTS[axis] for axis in FOR_TRAINING}
    if model.name in registry.ENTRIES and not registry.ENTRIES[model.name].has_attention:
        settings["attention"] = None
    elif names.split(model.name)[0] in ("builtin", "attention"):
        settings["attention"] = settings["attention"] or "sdpa"
    if _is_operation(model):
        settings["images"] = None
    is_scorable = settings["mode"] == "inference" and not _is_operation(model)
    settings["dataset"] = (
        settings["dataset"].for_a_case() if settings["dataset"] and is_scorable else None
    )
    fixed = model.model_dump(include={"inputs", "weights", *OUTPUT_KEYS})
    fixed["preprocess"] = (model.preprocess and model.preprocess.for_a_case()) or None
    fixed["head"] = model.head and model.head.for_a_case()
    fixed |= {"model": model.name, "label": model.title, "args": model.args}
    fixed["is_labelled"] = model.label is not None
    return Case(height=size[0], width=size[1], family=names.family(model.name), **fixed | settings)


def _is_operation(model: Model) -> bool:
    return names.split(model.name)[0] == "attention"


def _sizes(suite: Suite, model: Model) -> tuple[tuple[int, int], ...]:
    if _is_operation(model):
        return tuple((length, 1) for length in suite.lengths)
    return model.resolutions or suite.resolutions or (names.native_size(model.name),)


def _settled(size: tuple[int, int], model: Model, native: NativeSizes) -> tuple[int, int]:
    if size != names.NATIVE:
        return size
    return (
        names.native_size(model.name) if names.family(model.name) else native.get(model.title, size)
    )


def _axes(suite: Suite, model: Model) -> dict[str, tuple[Any, ...]]:
    """Return a model's axes.

    torch cannot run an .onnx file, so there the default runtime is another.
    """
    own = model.model_dump(include=set(_OF_A_MODEL), exclude_none=True)
    axes = suite.axes() | {axis: (value,) for axis, value in own.items()}
    if names.is_onnx(model.name):
        axes["runtime"] = tuple(r for r in axes["runtime"] if r != "torch") or (names.ONNX_RUNTIME,)
    return axes


def _with_estimates(suite: Suite, case: Case) -> Iterator[Case]:
    if not suite.estimate_for:
        yield case
    for number, gpu in enumerate(suite.estimate_for or ()):
        target = Target(
            gpu=gpu,
            batch_is_given="batch_sizes" in suite.model_fields_set and case.batch_size != "max",
            precision_is_given="precision" in suite.model_fields_set,
            apart=number > 0,
        )
        wanted = dict.fromkeys([*(("macs",) if number else case.metrics), "estimate"])
        yield case.model_copy(update={"estimate_for": target, "metrics": tuple(wanted)})


def _sweep(suite: Suite, native: NativeSizes) -> Iterator[Case]:
    for model in suite.models:
        kind, axes = "attention" if _is_operation(model) else "model", _axes(suite, model)
        for *values, size in itertools.product(*axes.values(), _sizes(suite, model)):
            settings = dict(zip(axes, values, strict=True))
            settings |= {
                "kind": kind,
                "metrics": suite.metrics,
                "images": suite.images,
                "dataset": suite.dataset,
            }
            yield from _with_estimates(
                suite, _case(model, _settled(size, model, native), **settings)
            )


def resolve(suite: Suite, reference: claim_keys.ModelReference) -> Model:
    if isinstance(reference, Model):
        return reference
    if labelled := [model for model in suite.models if model.title == reference]:
        return labelled[0]
    name = names.spelled(reference)
    named = [model for model in suite.models if model.name == name]
    named = [model for model in named if not (model.args or model.head or model.fuse)][:1] or named
    if len(named) > 1:
        raise ValueError(
            f"{name} could be {' or '.join(repr(m.title) for m in named)}. Use a label."
        )
    return named[0] if named else Model(name=name)


def _substituted(template: Any, variables: dict[str, Fraction]) -> Any:
    if isinstance(template, list):
        return [_substituted(item, variables) for item in template]
    return expressions.plain(expressions.evaluate(str(template), variables))


def _grid(
    claim: claim_keys.Formula, size: tuple[int, int], swept: dict[str, Fraction]
) -> Iterator[dict[str, Fraction]]:
    if taken := {"H", "W"} & {*claim.over, *claim.let}:
        raise ValueError(f"{taken.pop()} is a side of the image, and cannot be set.")
    for values in itertools.product(*claim.over.values()):
        named = zip(("H", "W", *claim.over), (*size, *values), strict=True)
        variables = swept | {name: Fraction(value) for name, value in named}
        for name, text in claim.let.items():
            variables[name] = expressions.evaluate(text, variables)
        if all(expressions.evaluate(condition, variables) for condition in claim.where or ()):
            yield variables


def _references(claim: claim_keys.AnyClaim) -> list[claim_keys.ModelReference]:
    if isinstance(claim, claim_keys.Comparison):
        return [
            reference
            for reference in claim.order or (claim.model, claim.than)
            if reference is not None
        ]
    return [claim.model]


def _claim_sizes(suite: Suite, claim: claim_keys.AnyClaim) -> tuple[tuple[int, int], ...]:
    model = resolve(suite, _references(claim)[0])
    if isinstance(claim, claim_keys.Value):
        return (claim.resolution or names.native_size(model.name),)
    sizes = (
        _sizes(suite, model) if _is_operation(model) else claim.resolutions or _sizes(suite, model)
    )
    if isinstance(claim, claim_keys.Scaling) and claim.over:
        if len(claim.resolutions or ()) > 1:
            raise ValueError(f"a degree in {claim.over} is taken at one size. Give one.")
        return sizes[:1]
    return sizes


def _sides(
    suite: Suite, claim: claim_keys.AnyClaim
) -> Iterator[tuple[int, Model, dict[str, Fraction]]]:
    """Yield each model that a claim is about, with its side and the numbers that `over` gave it."""
    for side, reference in enumerate(_references(claim)):
        entry = resolve(suite, reference)
        for model in ablations.combinations(entry):
            values = {key: model.args[key] for key in entry.over}
            yield (
                side,
                model,
                {k: Fraction(str(v)) for k, v in values.items() if type(v) in (int, float)},
            )


def _check_sweep(claim: claim_keys.AnyClaim, model: Model) -> None:
    swept = [key for key, values in model.over.items() if len(values) > 1]
    if isinstance(claim, claim_keys.Value) and swept:
        raise ValueError("a value is of one model, so it takes no entry with `over`.")
    if not isinstance(claim, claim_keys.Scaling) or not (swept or claim.over):
        return
    if claim.over is None:
        raise ValueError(
            f"{model.title} is swept over {swept[0]}. For a degree in that, add `over: {swept[0]}`. "
            "For one in the pixels, name a single model."
        )
    if swept != [claim.over]:
        raise ValueError(
            f"`over: {claim.over}` needs a model whose entry sweeps {claim.over}, and nothing else."
        )
    if not all(type(value) in (int, float) and value > 0 for value in model.over[claim.over]):
        raise ValueError(f"a degree in {claim.over} needs its values to be numbers above 0.")


def _points(suite: Suite, claim: claim_keys.AnyClaim, native: NativeSizes) -> Iterator[_Wanted]:
    """Yield the cases that a claim needs. It takes the first value of each of the suite's axes."""
    settings: dict[str, Any] = {key: values[0] for key, values in suite.axes().items()}
    settings |= {
        "images": suite.images,
        "dataset": suite.dataset,
        "mode": claim.mode,
        "batch_size": claim.batch_size or settings["batch_size"],
    }
    if isinstance(claim, claim_keys.Property):
        settings["call"] = Call(function=claim.function, keywords=claim.keywords)
    else:
        watched = (getattr(claim, key, None) for key in ("module", "tokens", "without"))
        settings["modules"] = tuple(pattern for pattern in watched if pattern is not None)
        metric = METRICS.get(claim.metric)
        settings["metrics"] = (metric.tracker.word if metric else "shapes",)
    for side, model, swept in _sides(suite, claim):
        settings["kind"] = "attention" if _is_operation(model) else "probe"
        settings |= {axis: _axes(suite, model)[axis][0] for axis in ("runtime", *_OF_A_MODEL)}
        for asked in _claim_sizes(suite, claim):
            size = _settled(asked, model, native)
            if size == names.NATIVE or not isinstance(claim, claim_keys.Formula):
                yield _Wanted(_case(model, size, **settings), claim.id, side)
                continue
            for variables in _grid(claim, size, swept):
                args = {key: _substituted(value, variables) for key, value in claim.set.items()}
                _substituted(list(claim.equals), variables)  # fail now, not after the run
                case = _case(model, size, **settings, args=model.args | args)
                yield _Wanted(case, claim.id, side, {k: str(v) for k, v in variables.items()})


def _planned_count(suite: Suite) -> int:
    sizes = sum(len(_sizes(suite, model)) for model in suite.models)
    total = sizes * math.prod(map(len, suite.axes().values())) * len(suite.estimate_for or [None])
    for index, claim in enumerate(suite.claims):
        with blamed_on("claims", index):
            grid = math.prod(map(len, claim.over.values())) if claim.kind == "formula" else 1
            entries = (resolve(suite, reference) for reference in _references(claim))
            models = sum(math.prod(map(len, entry.over.values())) for entry in entries)
            total += grid * models * len(_claim_sizes(suite, claim))
    return total


def check_names(suite: Suite) -> None:
    """Raise BadKey for an entry that this release cannot build. A stored run may have one."""
    for index, model in enumerate(suite.models):
        with blamed_on("models", index, "name"):
            if not names.is_wildcard(model.name):
                names.canonical(model.name)
        with blamed_on("models", index, "preprocess"):
            if model.preprocess:
                model.preprocess.check_scale()


def check_references(suite: Suite) -> None:
    for index, claim in enumerate(suite.claims):
        for reference in _references(claim):
            with blamed_on("claims", index):
                name = (model := resolve(suite, reference)).name
                if names.is_wildcard(name):
                    raise ValueError("a claim names its models, without wildcards.")
                try:
                    names.canonical(name)
                except ValueError as error:
                    hint = did_you_mean(str(reference), (model.title for model in suite.models))
                    message = f"no model is called {reference!r}.{hint}" if hint else error
                    raise ValueError(message) from None
                _check_sweep(claim, model)


def _references_for(cases: Sequence[Case]) -> Iterator[Case]:
    """Yield eager fp32 for each scored model that lacks it, since a drop is taken from that."""
    scored = [case for case in cases if case.dataset and "accuracy" in case.metrics]
    covered = {case.scored_subject for case in scored if case.is_plain_fp32}
    for case in scored:
        if case.kind == "model" and case.scored_subject not in covered:
            covered.add(case.scored_subject)
            plain = {
                name: DEFAULTS[name]
                for name in (*CHANGE_OUTPUTS, "cast", "quantise", "cuda_graphs")
            }
            if names.is_onnx(case.model):
                plain["runtime"] = names.ONNX_RUNTIME
            yield case.model_copy(
                update=plain | {"kind": "probe", "metrics": ("accuracy",), "estimate_for": None}
            )


def _merged(wanted: Iterable[_Wanted]) -> Plan:
    """Plan each case once, with all that the sweep and the claims want of it."""
    cases: list[Case] = []
    places: dict[str, int] = {}
    points: dict[str, list[Point]] = {}
    for case, claim, side, variables in wanted:
        place = places.setdefault(case.id, len(cases))
        if place == len(cases):
            cases.append(case)
        else:
            known = cases[place]
            metrics = tuple(dict.fromkeys(known.metrics + case.metrics))
            modules = tuple(dict.fromkeys(known.modules + case.modules))
            cases[place] = known.model_copy(update={"metrics": metrics, "modules": modules})
        if claim is not None:
            points.setdefault(claim, []).append(Point(place, side, variables))
    return Plan(
        cases=tuple(cases),
        points={claim: tuple(claim_points) for claim, claim_points in points.items()},
    )


def _check_the_reference(suite: Suite) -> None:
    titles = [model.title for model in suite.models]
    is_complete = not any(names.is_wildcard(model.name) for model in suite.models)
    if suite.reference not in (None, *titles) and is_complete:
        hint = did_you_mean(str(suite.reference), titles) or f" They are {words.listed(titles, 6)}."
        raise BadKey(("reference",), f"no model has the label {suite.reference!r}.{hint}")


def plan(suite: Suite, native: NativeSizes | None = None) -> Plan:
    """Turn a suite into cases.

    A model whose own size is not in `native` keeps NATIVE in its place.
    """
    if (count := _planned_count(suite)) > MOST_CASES:
        raise BadKey((), f"this makes {count:,} cases, and the limit is {MOST_CASES:,}. Split it.")
    _check_the_reference(suite)
    wanted = list(map(_Wanted, _sweep(suite, native or {})))
    for index, claim in enumerate(suite.claims):
        with blamed_on("claims", index):
            wanted += _points(suite, claim, native or {})
    if not suite.dataset and any("accuracy" in request.case.metrics for request in wanted):
        raise BadKey(
            ("metrics",), "`accuracy` needs labelled images. Give them as `dataset`, or --dataset."
        )
    for axis in FOR_TRAINING if all(request.case.mode != "train" for request in wanted) else ():
        if {*suite.axes()[axis]} != {DEFAULTS[axis]}:
            raise BadKey((axis,), "this is for training. Add `mode: train`, or --mode train.")
    return _merged([*wanted, *map(_Wanted, _references_for([request.case for request in wanted]))])


def check_memory_limit(suite: Suite, placed: Plan) -> None:
    """Refuse one limit on a CPU for both torch's tensors and another runtime's resident memory."""
    measured = (c for c in placed.cases if c.kind == "model" and c.on_host and c.uses_device)
    if suite.memory_limit and len({case.runtime == DEFAULTS["runtime"] for case in measured}) > 1:
        raise InputError(
            "memory_limit: one limit cannot hold for both torch, of which tensors are counted, and "
            "another runtime, of which all resident memory is. Give each a suite of its own."
        )


def placed(draft: Plan, automatic: Callable[[Case], str]) -> Plan:
    """Return the plan with the device `auto` settled, which takes torch and so comes later."""
    cases = [
        case.model_copy(update={"device": automatic(case)}) if case.device == "auto" else case
        for case in draft.cases
    ]
    claimed = (
        _Wanted(cases[place], claim, side, variables)
        for claim, points in draft.points.items()
        for place, side, variables in points
    )
    return _merged([*map(_Wanted, cases), *claimed])
