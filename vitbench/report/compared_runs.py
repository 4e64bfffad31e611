"""The runs, and tables of timm's, that a comparison reads."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from vitbench import claims, store
from vitbench.results import reading, scores
from vitbench.results.published import timm_tables
from vitbench.results.row import Row
from vitbench.results.variants import with_variants
from vitbench.schema.case import Case
from vitbench.store.privacy import Privacy

_TIMM_LIMITS = (
    "timm's table has no intervals, device or precision, and its MACs may leave attention out."
)
_TIMED_ONCE = "some cases were timed in one process only, so their intervals leave out drift."


class ComparedRun(NamedTuple):
    name: str
    rows: list[Row]
    conditions: dict[str, str]
    notices: list[str]
    #: Each claim's verdict, and the reason for it, by its id.
    verdicts: Mapping[str, str] = {}
    evidence: Mapping[str, str] = {}
    is_timm: bool = False
    #: That it lacks some of its cases.
    warnings: Sequence[str] = ()
    awaited: Sequence[Case] = ()


def names(paths: Sequence[Path]) -> list[str]:
    short = [path.resolve().name for path in paths]
    if len(set(short)) == len(short):
        return short
    shown = Privacy(Path.cwd(), list(map(str, paths)))
    return [f"{number}: {shown.text(str(path))}" for number, path in enumerate(paths, 1)]


def _with_sources(row: Row, sources: Mapping[str, str]) -> Row:
    """Return the row with the run's digests of its model's file and weights."""
    case, imported = row.case, row.imported or {}
    file = case.model.rpartition(":")[0] or case.model
    named = {file: case.model, str(case.weights): case.weights}
    sources_by_name = {name: sources[key] for name, key in named.items() if key and key in sources}
    return row.but(imported=sources_by_name | imported) if sources_by_name else row


def _of_run(run: store.Run, name: str) -> ComparedRun:
    every = reading.every_row(run, name)
    rows, notices = scores.attached(reading.swept(every.values()), run)
    threads = {row.conditions.threads for row in run.results.values() if row.conditions}
    commit = run.info.git_commit or ""
    facts = {
        "measured by": "vitbench",
        **run.info.machine.model_dump(include={"cpu", "cores", "system"}),
        "threads used": ", ".join(map(str, sorted(threads))),
        **run.info.versions,
        "commit": commit[:10] + ("-dirty" if "dirty" in commit else ""),
        **{
            f"code of {file}" if ":" in file else file: digest[:8]
            for file, digest in run.info.sources.items()
        },
    }
    if any(row.timed_once() for row in run.results.values()):
        notices.append(_TIMED_ONCE)
    judged = claims.judge(run.suite, run.info.plan, every)
    verdicts = {claim.id: claim.verdict for claim in judged}
    evidence = {claim.id: claim.evidence["summary"] for claim in judged}
    return ComparedRun(
        name,
        [_with_sources(row, run.info.sources) for row in rows],
        facts,
        notices,
        verdicts,
        evidence,
        warnings=[f"{name}: {notice}" for notice in run.notices()],
        awaited=[case for case in run.info.plan.cases if case.id not in every and not run.tuned],
    )


def read(path: Path, name: str) -> ComparedRun:
    if path.is_file():
        side = ComparedRun(
            name,
            with_variants(timm_tables.read(path, name)),
            {"measured by": "timm"},
            [_TIMM_LIMITS],
            is_timm=True,
        )
    else:
        side = _of_run(store.read(path), name)
    for key in ("weights", "images"):
        if given := sorted({getattr(row.case, key) or "" for row in side.rows} - {""}):
            side.conditions[key] = ", ".join(given)
    for axis in dict.fromkeys(axis for row in side.rows for axis in row.settings):
        values = dict.fromkeys(filter(None, (row.settings.get(axis) for row in side.rows)))
        side.conditions[axis.replace("_", " ")] = ", ".join(values) or "default"
    return side._replace(notices=[f"{name}: {notice}" for notice in side.notices])
