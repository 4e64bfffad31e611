"""A resumed run is one experiment: the same machine, data and models as when it began."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from vitbench import store
from vitbench.launch.growing import unlabelled_id
from vitbench.schema.accuracy import OUTPUT_KEYS
from vitbench.schema.case import Case
from vitbench.schema.errors import Failure, InputError
from vitbench.schema.identity import Identity, is_fixed_by_versions
from vitbench.schema.record import Record
from vitbench.schema.words import first_few
from vitbench.suite.keys import Suite

_HARNESS = "vitbench"
#: The keys of a suite that may not change as it grows.
_HOLD_FOR_EVERY_CASE = {"dataset", "images", "timing", "memory_limit"}
_DEFINES_A_MODEL = {"name", "args", "inputs", "weights", "head", "preprocess", *OUTPUT_KEYS}
#: Builds a record's model again, and gives the parts that differ from an identity.
Rebuild = Callable[[Record, Identity], list[str]]
#: Gives today's digest of a file that a record imported.
DigestOf = Callable[[str], str | None]


def _definitions(suite: Suite) -> dict[str, dict[str, object]]:
    return {model.title: model.model_dump(include=_DEFINES_A_MODEL) for model in suite.models}


def _redefined_models(before: Suite, after: Suite) -> list[str]:
    """Return the labels that now stand for another model, unless the earlier one was renamed."""
    today = _definitions(after)
    return [
        f"the {' and '.join(f'`{key}`' for key in was if was[key] != today[label][key])} of {label}"
        for label, was in _definitions(before).items()
        if label in today and was not in today.values()
    ]


def check_scores_keep_their_models(stored: store.Run, now: store.RunInfo) -> None:
    """Raise InputError if a label has passed to another model, which would get its scores."""
    then, today = (_definitions(Suite.model_validate(info.suite)) for info in (stored.info, now))

    def models_called(label: str, cases: Iterable[Case]) -> set[str]:
        swept = (case for case in cases if case.label == label and case.kind != "probe")
        return {case.model_dump_json(include={*_DEFINES_A_MODEL, "model"}) for case in swept}

    ever = [*stored.info.plan.cases, *(record.case for record in stored.every_result.values())]
    passed_on = [
        label
        for label, model in today.items()
        if then.get(label) != model
        and models_called(label, ever) - models_called(label, now.plan.cases)
    ]
    if passed_on and (file := stored.folder / store.SCORES_FILE).exists():
        raise InputError(
            f"Cannot resume {stored.folder}: another model now has the label "
            f"{first_few(passed_on, ', ')}, and {file} goes by labels. Move that file away, "
            "resume, and put it back with today's labels."
        )


def _changed_settings(stored: store.RunInfo, now: store.RunInfo, may_grow: bool) -> list[str]:
    suites = [Suite.model_validate(info.suite) for info in (stored, now)]
    libraries = [key for key in stored.versions if key in now.versions and key != _HARNESS]
    datasets = {case.dataset.path for case in stored.plan.cases if case.dataset}

    def facts(info: store.RunInfo, suite: Suite) -> dict[str, object]:
        # Where and for how long tasks are queued may change; what they measure may not.
        keys = suite.model_dump(
            include=_HOLD_FOR_EVERY_CASE if may_grow else None, exclude={"slurm", "gpus", "check"}
        )
        machine = info.machine.model_dump() if info.executor == "local" else {}
        return {
            "the executor": info.executor,
            **{f"the machine's {key}": value for key, value in machine.items()},
            **{f"the suite's `{key}`": value for key, value in keys.items()},
            **{f"the version of {key}": info.versions[key] for key in libraries},
            **{path: info.sources.get(path) for path in datasets if path in now.sources},
        }

    before, after = facts(stored, suites[0]), facts(now, suites[1])
    changed = [key for key in before if before[key] != after.get(key)]
    return changed or _redefined_models(*suites)


def _sources_of(record: Record, stored: store.RunInfo) -> dict[str, str]:
    """Return the digests that a record's code and weights had when it was last found unchanged."""
    case = record.case
    sources = stored.sources | stored.earlier_sources.get(unlabelled_id(case), {})
    names = (case.model, case.weights, case.call and case.call.function)
    return {name: sources[name] for name in names if name and name in sources}


def _changed_files(
    record: Record, stored: store.RunInfo, now: store.RunInfo, digest_of: DigestOf
) -> Iterator[str]:
    for name, then in _sources_of(record, stored).items():
        if then != now.sources.get(name):
            yield f"the code of {name}" if ":" in name else name
    for file, digest in (record.imported or {}).items():
        if digest_of(file) != digest:
            yield file


def outdated_failures(stored: store.Run, now: store.RunInfo, digest_of: DigestOf) -> set[str]:
    """Return the ids of cases that ended before any figure, and whose code may since have been mended."""
    return {
        case_id
        for case_id, record in stored.every_result.items()
        if record.status != "ok"
        and record.counts is None
        and any(_changed_files(record, stored.info, now, digest_of))
    }


def _identity_is_complete(record: Record) -> bool:
    """Tell whether its identity covers all that it measured, with no unseen work or untaken branch."""
    counts = record.counts
    return bool(record.identity and record.identity.graph and counts and not counts.every_mark)


def _changed_models(
    records: Sequence[Record],
    stored: store.RunInfo,
    now: store.RunInfo,
    digest_of: DigestOf,
    rebuild: Rebuild,
) -> Iterator[str]:
    alike = {
        (r.case.label, r.identity, _identity_is_complete(r), r.case.call is None or r.case.id): r
        for r in records
    }
    for record in alike.values():
        case, identity = record.case, record.identity
        files = list(_changed_files(record, stored, now, digest_of))
        if files and not _identity_is_complete(record):
            yield from files
            continue
        if identity is None or is_fixed_by_versions(case):
            continue
        if stored.executor != "local":  # another CPU may draw other initial weights
            identity = identity.without_drawn_weights(case)
        try:
            parts = rebuild(record, identity)
        except (Failure, InputError) as error:
            if stored.executor == "local":
                yield f"{record.name}, which now fails ({str(error).rstrip('.')}),"
            else:  # it may need its node's GPU
                yield from files
            continue
        if parts:
            cause = f" (see {first_few(files, ', ')})" if files else ""
            yield f"the {' and '.join(parts)} of {record.name}{cause}"


def check(
    stored: store.Run,
    records: Sequence[Record],
    now: store.RunInfo,
    digest_of: DigestOf,
    rebuild: Rebuild,
    may_grow: bool,
) -> None:
    """Raise InputError if the settings, or the model of any record that was begun, have changed."""
    changed = _changed_settings(stored.info, now, may_grow) or list(
        dict.fromkeys(_changed_models(records, stored.info, now, digest_of, rebuild))
    )
    if changed:
        raise InputError(
            f"Cannot resume {stored.folder}: {', '.join(changed)} changed since it began. "
            "Undo that, or start a new run."
        )


def is_of_another_release(stored: store.RunInfo, now: store.RunInfo) -> bool:
    return stored.versions.get(_HARNESS) != now.versions.get(_HARNESS)


def reopened(stored: store.Run, now: store.RunInfo, kept: Mapping[str, Record]) -> store.Run:
    """Return the run, marked as unfinished if it has a case to time."""
    timed = ((case, kept.get(case.id)) for case in now.plan.cases if case.is_timed)
    if any(
        record is None
        or record.retry
        or {*case.figures_from_turns} - {*record.case.figures_from_turns}
        for case, record in timed
    ):
        return replace(stored, info=stored.info.model_copy(update={"finished": False}))
    return stored


def finished_cases(
    stored: store.RunInfo, now: store.RunInfo, kept: Mapping[str, Record]
) -> set[str]:
    """Return the ids of the cases whose records still stand.

    Releases time in their own ways, and one run's timings must be alike.
    """

    def is_timed_otherwise(record: Record) -> bool:
        is_earlier = record.is_timed_in_another_way or is_of_another_release(stored, now)
        return record.case.is_timed and is_earlier and not stored.finished

    return {
        case_id
        for case_id, record in kept.items()
        if not (record.retry or is_timed_otherwise(record))
    }


def continued(stored: store.Run, now: store.RunInfo) -> store.RunInfo:
    """Return the description that a resumed run stores."""
    info, planned = stored.info, {case.id for case in now.plan.cases}
    versions = now.versions | info.versions
    sources = info.sources | now.sources
    removed = {case: r for case, r in stored.every_result.items() if case not in planned}
    # Today's cases were just checked against today's files. One that has left must be when it is back.
    checked = set(map(unlabelled_id, now.plan.cases))
    earlier = {
        unlabelled_id(record.case): then
        for record in removed.values()
        if unlabelled_id(record.case) not in checked
        and not (then := _sources_of(record, info)).items() <= sources.items()
    }
    if not info.finished and is_of_another_release(info, now):
        began = {f"{_HARNESS} at the start": info.versions.get(_HARNESS, "unknown")}
        versions = began | versions | {_HARNESS: now.versions[_HARNESS]}
    return now.model_copy(
        update={
            **{key: getattr(info, key) for key in ("machine", "git_commit", "started")},
            "versions": versions,
            "sources": sources,
            "earlier_sources": earlier,
            "removed": tuple(removed),
        }
    )
