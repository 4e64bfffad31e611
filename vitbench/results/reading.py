"""A stored run becomes rows."""

from collections.abc import Iterable, Sequence

from vitbench.results import drops
from vitbench.results.row import Environment, Row
from vitbench.results.variants import with_variants
from vitbench.schema.record import Record
from vitbench.store import Run

_NOT_RACED = "`tune` takes only the figures that its race needs, and did not take this one."


def _as_raced(rows: Sequence[Row]) -> list[Row]:
    """Explain a tuning's gaps. No suite says what it takes, so editing one would not fill them."""
    taken = {word for row in rows for word in row.case.metrics} - {"macs", "output_error"}
    return [
        row.but(missing=dict.fromkeys(lacking, _NOT_RACED) | row.missing)
        if (lacking := sorted(taken - {*row.case.metrics})) and row.status == "ok"
        else row
        for row in rows
    ]


def every_row(run: Run, name: str = "") -> dict[str, Row]:
    """Return a row for each case by its id, in the suite's order. `name` tells runs apart."""
    info = run.info
    machine = (info.machine.cpu, info.machine.cores) if info.executor == "local" else None
    environment = Environment(machine, info.versions)
    # Records are stored as they end, which depends on timing.
    places = {case.id: place for place, case in enumerate(info.plan.cases)}
    ids = sorted(run.results, key=lambda case_id: places.get(case_id, len(places)))
    rows = drops.attached([Row.of(run.results[id], name, environment=environment) for id in ids])
    # An unfinished run may not have come to its reference yet.
    if (reference := info.suite.get("reference")) and rows:
        awaited = [Row.of(Record(case=c), name) for c in info.plan.cases if c.id not in run.results]
        rows = drops.from_reference(rows, reference, [*rows, *awaited])
    return dict(zip(ids, _as_raced(rows) if run.tuned else rows, strict=True))


def swept(rows: Iterable[Row]) -> list[Row]:
    """Return the rows that tables show, each with its variant: not those that only a claim needs."""
    kept = [row for row in rows if row.case.kind != "probe"]
    # A case that never reached its device belongs with the others meant for that device.
    hardware = {r.case.device: r.conditions.hardware for r in reversed(kept) if r.conditions}

    def placed(row: Row) -> Row:
        if row.conditions or row.case.device not in hardware:
            return row
        return row.with_settings(hardware=hardware[row.case.device])

    return with_variants(list(map(placed, kept)))


def of_run(run: Run, name: str = "") -> list[Row]:
    """Return the rows of a run that tables show, without the user's scores."""
    return swept(every_row(run, name).values())
