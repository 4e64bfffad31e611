"""A resumed run is one experiment: the same settings, machine and models as when it began."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from vitbench import store
from vitbench.schema.errors import Failure, InputError
from vitbench.schema.identity import Identity, is_fixed_by_versions
from vitbench.schema.record import Record
from vitbench.schema.words import first_few
from vitbench.suite.keys import Suite

_HARNESS = "vitbench"
#: Builds a record's model again, and gives the parts that differ from an identity.
Rebuild = Callable[[Record, Identity], list[str]]
#: Gives today's digest of a file that a record imported.
DigestOf = Callable[[str], str | None]


def _changed_settings(stored: store.RunInfo, now: store.RunInfo) -> list[str]:
    def facts(info: store.RunInfo) -> dict[str, object]:
        # Where and for how long tasks are queued may change; what they measure may not.
        suite = Suite.model_validate(info.suite).model_dump(exclude={"slurm", "gpus", "check"})
        machine = info.machine.model_dump() if info.executor == "local" else {}
        libraries = (key for key in stored.versions if not key.startswith(_HARNESS))
        datasets = {case.dataset.path for case in stored.plan.cases if case.dataset}
        return {
            "the executor": info.executor,
            **{f"the machine's {key}": value for key, value in machine.items()},
            **{f"the suite's `{key}`": value for key, value in suite.items()},
            **{f"the version of {key}": info.versions.get(key) for key in libraries},
            **{path: info.sources.get(path) for path in datasets},
        }

    before, after = facts(stored), facts(now)
    return [key for key in before if before[key] != after.get(key)]


def _changed_files(
    record: Record, stored: store.RunInfo, now: store.RunInfo, digest_of: DigestOf
) -> Iterator[str]:
    case = record.case
    for name in (case.model, case.weights, case.call and case.call.function):
        if name in stored.sources and stored.sources[name] != now.sources.get(name):
            yield f"the code of {name}" if ":" in name else name
    for file, digest in (record.imported or {}).items():
        if digest_of(file) != digest:
            yield file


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
) -> None:
    """Raise InputError if the settings, or the model of any record that was begun, have changed."""
    changed = _changed_settings(stored.info, now) or list(
        dict.fromkeys(_changed_models(records, stored.info, now, digest_of, rebuild))
    )
    if changed:
        raise InputError(
            f"Cannot resume {stored.folder}: {', '.join(changed)} changed since it began. "
            "Undo that, or start a new run."
        )


def is_of_another_release(stored: store.RunInfo, now: store.RunInfo) -> bool:
    return stored.versions.get(_HARNESS) != now.versions.get(_HARNESS)


def reopened(stored: store.Run) -> store.Run:
    """Return the run, marked as unfinished if it has a timed case to run again."""
    timed = (stored.results.get(case.id) for case in stored.info.plan.cases if case.is_timed)
    if any(record is None or record.retry for record in timed):
        return replace(stored, info=stored.info.model_copy(update={"finished": False}))
    return stored


def finished_cases(stored: store.Run, now: store.RunInfo) -> set[str]:
    """Return the ids of the cases that need not run again.

    Releases time in their own ways, and one run's timings must be alike.
    """

    def is_timed_otherwise(record: Record) -> bool:
        is_earlier = record.is_timed_in_another_way or is_of_another_release(stored.info, now)
        return record.case.is_timed and is_earlier and not stored.info.finished

    return {
        case_id
        for case_id, record in stored.results.items()
        if not (record.retry or is_timed_otherwise(record))
    }


def continued(stored: store.RunInfo, now: store.RunInfo) -> store.RunInfo:
    """Return the description that a resumed run stores."""
    update: dict[str, object] = now.model_dump(
        include={"finished", "format_version", "planned_records"}
    )
    if not stored.finished and is_of_another_release(stored, now):
        began = {f"{_HARNESS} at the start": stored.versions.get(_HARNESS, "unknown")}
        update["versions"] = began | stored.versions | {_HARNESS: now.versions[_HARNESS]}
    return stored.model_copy(update=update)
