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
    from vitbench.claims.audit.choosing import Chosen
    from vitbench.claims.audit.fitting import Checked
    from vitbench.claims.audit.model_names import Catalogue
    from vitbench.claims.audit.printed import Printed, PrintedTable, Size
    from vitbench.schema.record import Record

_PART = "audit"


@functools.cache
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
    loaded = loading.of_keys(keys | {"fuse": cell.is_fused})
    return [record for record, _ in in_process.records(loaded, False, fork=False)]


class _AuditRun:
    """The run behind an audit. It grows if rows must be read in other ways."""

    def __init__(self, name: str, out: Path | None) -> None:
        self._name, self._out = name, out
        self._choices: list[tuple[Printed, Chosen]] = []
        self.folder: Path | None = None

    @property
    def keys(self) -> dict[str, Any]:
        from vitbench.claims.audit import choosing

        models = choosing.entries(self._choices)
        return {
            "name": self._name,
            "models": models,
            "metrics": ["macs", "fvcore"],
            "device": "cpu",
        }

    def count(self, choices: Sequence[tuple[Printed, Chosen]]) -> list[Record]:
        from vitbench import running
        from vitbench.launch import sweeps
        from vitbench.suite import loading

        self._choices += choices
        loaded, grows = loading.of_keys(self.keys), self.folder is not None
        self.folder = self.folder or self._out or sweeps.new_folder("audit")
        run = running.run(loaded, self.folder, resume=grows).run
        stored = zip(loaded.plan.cases, run.info.plan.cases, strict=True)
        records = {(c.model, c.size, c.fuse): run.results[as_stored.id] for c, as_stored in stored}
        return [records[choice.model, choice.size, choice.fuse] for _, choice in choices]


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
    from vitbench.claims.audit import choosing, fitting, printed, readings

    table = printed.read(path, lambda label: _catalogue().knows(label))
    given = choosing.given_models(flags, table.cells)
    if out:
        store.check_unused(out)
    catalogue, run = _catalogue(), _AuditRun(path.stem, out)
    chosen = [choosing.choose(cell, catalogue, given, size, _own_size) for cell in table.cells]
    cells = readings.settled(table.cells, chosen, run.count, catalogue.likely_sizes)
    cells = fitting.with_causes(cells, _count_at)
    if run.folder:
        _write(table, cells, run.keys, run.folder)
    return cells, run.folder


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
