"""`count`: exact figures in this process, with nothing run on a device."""

from __future__ import annotations

import gc
import json
import sys
from contextlib import redirect_stdout
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from vitbench.cli import options
from vitbench.schema.axes import FOR_TRAINING
from vitbench.schema.errors import InputError

if TYPE_CHECKING:
    from vitbench.schema.peak import PeakParts
    from vitbench.schema.record import Record
    from vitbench.suite.loading import LoadedSuite

_MOST_PLOTTED = 12


def counted(
    loaded: LoadedSuite, every_module: bool
) -> tuple[LoadedSuite, list[Record], list[PeakParts | None]]:
    """Return the suite with its wildcards and sizes settled, its records, and their peaks' parts."""
    # Importing torch makes a million objects that live for ever. Collecting them is wasted time.
    gc.set_threshold(1_000_000)
    fresh_process = "torch" not in sys.modules
    from vitbench.subject import completion
    from vitbench.worker import in_process

    loaded = completion.complete(loaded)
    found = in_process.records(loaded, every_module, fork=fresh_process)
    gc.freeze()
    return loaded, [record for record, _ in found], [parts for _, parts in found]


@options.with_axes("mode", *FOR_TRAINING, "attention", "fuse", "batch_size", "precision", "cast")
def count(
    models: options.Models,
    resolution: options.Resolutions = None,
    arg: options.ModelArgs = None,
    by_kind: Annotated[
        bool, Option("--by-kind", help="Split the MACs by kind of operation.")
    ] = False,
    by_module: Annotated[int, Option(metavar="DEPTH", min=0, help="List modules this deep.")] = 0,
    fvcore: Annotated[
        bool, Option("--fvcore", help="Add fvcore's figure, as papers quote.")
    ] = False,
    law: Annotated[
        bool, Option("--law", help="Find each cost law, and where costs cross.")
    ] = False,
    between: Annotated[tuple[int, int], Option(help="The sides that --law scans.")] = (128, 1024),
    memory: Annotated[bool, Option("--memory", help="Predict the peak memory.")] = False,
    fit: Annotated[str | None, Option(help="Predict the largest batch within, say, 16GiB.")] = None,
    device: Annotated[str, Option(help="Whose kernels to predict for: cpu or cuda.")] = "cpu",
    out: Annotated[
        Path | None, Option("--out", "-o", help="A folder for a plot of memory over the step.")
    ] = None,
    as_json: options.Json = False,
    **axes: Any,
) -> None:
    """Count parameters and MACs exactly, find cost laws and predict memory, without allocating."""
    of_memory = ("batch_sizes", "precision", "optimizer", "accumulate")
    predicts = bool(memory or fit or out or any(axes[key] for key in of_memory))
    if fit and axes["batch_sizes"]:
        raise InputError("--fit finds the batch size, so leave --batch-size out.")
    if fit:
        axes["batch_sizes"] = ["max"]
    extras = {"fvcore": fvcore, "predicted_memory": predicts}
    loaded = options.suite_of_flags(
        "count",
        models,
        arg,
        resolutions=resolution,
        device=device,
        memory_limit=fit and options.amount_of_memory(fit, "--fit"),
        metrics=["macs", *(word for word, asked in extras.items() if asked)],
        **axes,
    )
    from vitbench import store
    from vitbench.report import terminal
    from vitbench.report.tables import count_tables
    from vitbench.results import flat

    if out:
        store.check_unused(out)
        if len(loaded.plan.cases) > _MOST_PLOTTED:
            raise InputError(f"--out plots at most {_MOST_PLOTTED} cases.")
    with redirect_stdout(sys.stderr):  # a model's own printing must not spoil the JSON
        loaded, records, peaks = counted(loaded, every_module=by_module > 0)
        from vitbench.cli import count_memory
        from vitbench.worker import in_process

        laws = in_process.laws(loaded, between) if law else None
    if all(record.status == "unsupported" for record in records) and not law:
        raise InputError(records[0].reason)
    if as_json:
        table = [flat.row(record) for record in records]
        for row, record, parts in zip(table, records, peaks, strict=True):
            row |= count_tables.json_extras(record, by_module, laws)
            row |= {"at_peak": count_memory.as_json(parts, by_module)} if parts else {}
        print(json.dumps(table, indent=1))
    else:
        terminal.show(count_tables.totals(records, by_kind))
        for record in records if by_module else ():
            terminal.show(count_tables.modules(record, by_module), record.case.describe())
        for sentence in count_tables.law_sentences(laws) if laws else ():
            terminal.say(sentence)
        count_memory.show(loaded, records, peaks, by_module)
    if out:
        count_memory.write(records, peaks, by_module, out)
    for record in records:
        for reason in filter(None, [record.reason, *record.missing.values()]):
            terminal.warn(f"{record.case.label} at {record.case.size_text}: {reason}")
    if any(record.status == "error" for record in records):
        if not resolution:
            terminal.warn("If the model is built for one image size, give that with -r.")
        raise Exit(1)
    if not (as_json or predicts or law or any(axes.values())):
        flags = [("-r", size) for size in resolution or ()] + [("--arg", a) for a in arg or ()]
        terminal.next_steps({"To measure time and memory": ["bench", *models, *chain(*flags)]})
