"""Counting in the caller's own process: `vitbench.count` and the `count` command."""

from __future__ import annotations

import itertools
import math
import multiprocessing
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter
from torch import nn

from vitbench.analysis.laws import Laws, crossings, find_law
from vitbench.counting import counts
from vitbench.host import resources
from vitbench.launch.jobs import Job
from vitbench.schema import names
from vitbench.schema.errors import InputError
from vitbench.schema.record import Counts, Mode, Record
from vitbench.sources import Source
from vitbench.suite import planning, values
from vitbench.suite.loading import LoadedSuite
from vitbench.worker.session import Measurement
from vitbench_models import registry

_FINEST_SCAN = 8
_CASES_WORTH_A_PROCESS = 6


def count(model: nn.Module | str, resolution: Any, mode: str, args: Mapping[str, Any]) -> Counts:
    try:
        size = None if resolution is None else values.parse_size(resolution)
    except ValueError as error:
        raise InputError(f"resolution: {error}") from None
    try:
        known_mode = TypeAdapter(values.Mode).validate_python(mode)
    except ValueError:
        raise InputError(f"mode is {mode!r}; use 'inference' or 'train'.") from None
    if isinstance(model, str):
        keywords = dict(args)
        attention = keywords.pop("attention", None)
        source = Source(names.canonical(model), keywords, attention)
        source.check()
        return counts.count(source, size or names.native_size(source.name), known_mode).counts
    if not isinstance(model, nn.Module):
        raise InputError(f"Expected an nn.Module or a model's name, not a {type(model).__name__}.")
    if args:
        raise InputError(f"The model is already built, so it cannot take {', '.join(args)}.")
    return counts.count(model, size or names.native_size(""), known_mode).counts


def records(loaded: LoadedSuite, every_module: bool, fork: bool) -> list[Record]:
    """A record for each case of a suite that uses no device."""
    suite = loaded.suite
    for model in suite.models:
        Source(model.name, model.args).check()
    kept = {"modules": ("**",) * every_module}
    jobs = [
        Job(
            case.model_copy(update=kept),
            suite.timing,
            loaded.folder,
            memory_limit=suite.memory_limit,
        )
        for case in planning.plan(suite)
    ]
    lanes = min(resources.cores(), len(jobs) // _CASES_WORTH_A_PROCESS)
    # A fork is safe only while no real operator has run, which others' code cannot promise.
    if lanes < 2 or not fork or any(model.name not in registry.ENTRIES for model in suite.models):
        return list(map(_measured, jobs))
    first = _measured(jobs[0])  # so that torch's late imports happen once
    with multiprocessing.get_context("fork").Pool(lanes) as pool:
        return [first, *pool.map(_measured, jobs[1:], chunksize=1)]


def _measured(job: Job) -> Record:
    return Measurement(job).run()


class _Costs:
    """One model's MACs at any size, each counted once."""

    def __init__(self, model: values.Model, mode: Mode) -> None:
        self.label, self._mode, self._source = model.title, mode, Source(model.name, model.args)
        self.uncounted: set[str] = set()
        self._known: dict[tuple[int, int], int | None] = {}
        builtin = model.name in registry.ENTRIES
        self.multiple = (
            math.lcm(*registry.size_rule(model.name, **model.args).multiple) if builtin else 1
        )
        self.law = find_law(self.counted)

    def counted(self, size: tuple[int, int]) -> int | None:
        if size not in self._known:
            self._known[size] = None
            with suppress(Exception):  # models refuse a size in many ways
                found = counts.count(self._source, size, self._mode, executed=False).counts
                self._known[size] = found.macs
                self.uncounted.update(found.uncounted)
        return self._known[size]

    def at_side(self, side: int) -> int | None:
        if self.law and self.law.covers(side):
            return int(self.law.polynomial(side * side))
        return self.counted((side, side))


def _crossing_sentences(first: _Costs, second: _Costs, between: tuple[int, int]) -> list[str]:
    shared = math.lcm(first.multiple, second.multiple)
    step = shared * math.ceil(_FINEST_SCAN / shared)
    sides = range(step * math.ceil(between[0] / step), between[1] + 1, step)
    costs = {side: (first.at_side(side), second.at_side(side)) for side in sides}
    signs = [(side, (a > b) - (a < b)) for side, (a, b) in costs.items() if a and b]
    sentences = [
        f"  {(second if sign > 0 else first).label} becomes the cheaper between {before} and {after} px"
        for before, after, sign in crossings(signs)
    ]
    heading = (
        f"{first.label} and {second.label}: {len(sentences)} crossings among the {len(signs)} square "
        f"sizes that both take from {between[0]} to {between[1]} px, in steps of {step}"
    )
    if first.law and second.law:
        start = max(first.law.smallest, second.law.smallest)
        roots = map(math.sqrt, first.law.polynomial.meets(second.law.polynomial))
        meetings = [f"  their laws meet at {side:.0f} px" for side in roots if side >= start]
        sentences += meetings or [f"  their laws do not meet from {start} px up"]
    return [heading, *sentences]


def laws(loaded: LoadedSuite, between: tuple[int, int]) -> Laws:
    suite = loaded.suite
    if len(suite.mode) > 1:
        raise InputError("--law takes one --mode at a time.")
    if not 1 <= between[0] < between[1] <= values.MOST_SIDE:
        raise InputError(f"--between needs a smaller and a larger side, up to {values.MOST_SIDE}.")
    models = [_Costs(model, suite.mode[0]) for model in suite.models]
    pairs = itertools.combinations(models, 2)
    crossed = [sentence for pair in pairs for sentence in _crossing_sentences(*pair, between)]
    uncounted = {model.label: tuple(sorted(model.uncounted)) for model in models}
    return Laws({model.label: model.law for model in models}, uncounted, crossed)
