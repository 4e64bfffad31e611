"""`audit`: check a paper's table of parameters and operations."""

from __future__ import annotations

import functools
import json
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from vitbench.cli import options
from vitbench.schema import names
from vitbench.schema.errors import InputError

if TYPE_CHECKING:
    from vitbench.claims.audit.fitting import Checked
    from vitbench.claims.audit.model_names import Catalogue
    from vitbench.claims.audit.printed import PrintedTable, Size
    from vitbench.schema.record import Record

_PART = "audit"


def _catalogue() -> Catalogue:
    from vitbench.claims.audit.model_names import Catalogue
    from vitbench.report import terminal
    from vitbench.subject.sources import libraries

    try:
        timm: Any = libraries.named("timm")
    except InputError as error:
        terminal.warn(f"Only the built-in models can be found: {error}")
        return Catalogue({})
    return Catalogue(timm.sides_by_name())


@functools.cache
def _own_size(model: str) -> Size:
    from vitbench.subject import completion
    from vitbench.suite import loading

    if names.split(model)[0] != "code":
        with suppress(InputError):  # it has none, or the run will say what is wrong
            native = loading.of_keys({"models": model, "resolutions": "native"})
            return completion.complete(native).plan.cases[0].size
    return names.USUAL_SIZE


def _count_at(cell: Checked, sizes: list[Size]) -> list[Record]:
    from vitbench.suite import loading
    from vitbench.worker import in_process

    keys = {"models": cell.model, "resolutions": sizes, "metrics": "macs", "device": "cpu"}
    return [record for record, _ in in_process.records(loading.of_keys(keys), False, fork=False)]


def _counted(keys: dict[str, Any], folder: Path) -> dict[tuple[str, Size], Record]:
    """Run the suite, and return each record by its model's name and size."""
    from vitbench import running
    from vitbench.suite import loading

    loaded = loading.of_keys(keys)
    run = running.run(loaded, folder).run
    stored = zip(loaded.plan.cases, run.info.plan.cases, strict=True)
    return {(case.model, case.size): run.results[as_stored.id] for case, as_stored in stored}


def _write(table: PrintedTable, cells: Sequence[Checked], keys: dict[str, Any], out: Path) -> None:
    import yaml

    from vitbench.report import audit_pages
    from vitbench.store import files, folders, privacy

    models = [m | {"name": privacy.moved_model(m["name"], Path.cwd(), out)} for m in keys["models"]]
    suite = yaml.safe_dump(keys | {"models": models}, sort_keys=False, allow_unicode=True)
    with folders.replacing(out, _PART) as draft:
        files.write(draft / "suite.yaml", suite)
        audit_pages.write(table, cells, keys["name"], draft)


def _audited(
    path: Path, flags: Sequence[str], size: Size | None, out: Path | None
) -> tuple[list[Checked], Path | None]:
    """Return each cell's verdict, and the folder, if there was anything to count."""
    from vitbench import store
    from vitbench.claims.audit import choosing, fitting, printed
    from vitbench.launch import sweeps

    table = printed.read(path)
    given = choosing.given_models(flags, table.cells)
    if out:
        store.check_unused(out)
    catalogue = _catalogue()
    chosen = [choosing.choose(cell, catalogue, given, size, _own_size) for cell in table.cells]
    models, records = choosing.entries(table.cells, chosen), {}
    keys = {"name": path.stem, "models": models, "metrics": ["macs", "fvcore"], "device": "cpu"}
    if folder := (out or sweeps.new_folder("audit")) if models else None:
        records = _counted(keys, folder)
    cells = [
        fitting.unchecked(cell, choice)
        if isinstance(choice, str)
        else fitting.checked(cell, choice.model, records[choice[:2]], choice.is_size_assumed)
        for cell, choice in zip(table.cells, chosen, strict=True)
    ]
    cells = fitting.with_causes(cells, _count_at)
    if folder:
        _write(table, cells, keys, folder)
    return cells, folder


def audit(
    table: Annotated[Path, Argument(metavar="TABLE", help="A CSV or tab-separated file.")],
    model: Annotated[
        options.Words, Option(metavar="LABEL=NAME", help="The model of a row. May be repeated.")
    ] = None,
    resolution: Annotated[
        str | None,
        Option("--resolution", "-r", help="For rows that state no size. By default a model's own."),
    ] = None,
    out: options.Out = None,
    as_json: options.Json = False,
) -> None:
    """Check a paper's table of parameters and FLOPs, and correct it."""
    from vitbench.claims.audit import fitting
    from vitbench.report import audit_pages, terminal

    size = options.size(resolution) if resolution else None
    with redirect_stdout(sys.stderr):  # a model's own printing must not spoil the JSON
        cells, folder = _audited(table, model or (), size, out)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        terminal.say("\n".join([*audit_pages.findings(cells), ""]))
        terminal.show(audit_pages.table(cells))
        if folder:
            terminal.say(f"Corrected table: {folder / 'corrected.md'} (also .tex and .csv)")
    if as_json:
        print(json.dumps(audit_pages.as_json(cells), indent=1))
    if all(cell.unchecked for cell in cells):
        raise InputError(f"No cell of {table} could be checked.")
    if fitting.is_faulty(cells):
        raise Exit(1)
