"""`estimate` and `calibrate`: speed on a GPU that is not here."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from vitbench.cli import options
from vitbench.cli.count import counted
from vitbench.schema import words
from vitbench.schema.errors import InputError

_GPU_HELP = "rtx3090, rtx4090, rtx5090, pro6000maxq, or a file from `calibrate`. May be repeated."


@options.with_axes("attention", "fuse", "compile", "batch_size", "precision", "cast")
def estimate(
    models: options.Models,
    gpu: Annotated[list[str], Option(metavar="NAME_OR_FILE", help=_GPU_HELP)],
    resolution: options.Resolutions = None,
    arg: options.ModelArgs = None,
    depth: Annotated[int, Option(min=1, help="How deep a module may be and still be listed.")] = 2,
    as_json: options.Json = False,
    **axes: Any,
) -> None:
    """Estimate throughput on a GPU that you do not have, and what takes the time.

    Nothing is measured.
    """
    from vitbench.estimate import estimate_tables, profiles
    from vitbench.report import terminal
    from vitbench.results import flat

    for name in options.split(gpu):
        profiles.load(name)
    if "max" in options.split(axes["batch_sizes"]):
        raise InputError("estimate takes a number as batch size. `count --fit` finds the largest.")
    keys = {"resolutions": resolution, "device": "cpu", "metrics": ["macs"], "estimate_for": gpu}
    with redirect_stdout(sys.stderr):  # a model's own printing must not spoil the JSON
        _, records, _ = counted(
            options.suite_of_flags("estimate", models, arg, **keys, **axes), every_module=True
        )
    gaps = [(r, r.reason or r.missing["estimate"]) for r in records if not r.estimate]
    if len(gaps) == len(records) and all(record.status != "error" for record in records):
        raise InputError(gaps[0][1])
    if as_json:
        table = [flat.row(record) for record in records]
        for row, estimated in zip(table, (record.estimate for record in records), strict=True):
            row["estimated_seconds_by_kind"] = estimated and estimated.by_kind
            row["estimated_seconds_by_module"] = estimated and estimated.down_to(depth)
        print(json.dumps(table, indent=1))
    else:
        for record, estimated in ((record, record.estimate) for record in records):
            if estimated:
                title = f"{record.case.label} at {record.ran.size_text} on {estimated.settings}"
                terminal.show(estimate_tables.breakdown(estimated, depth), title)
        for title, totals in estimate_tables.totals(records).items():
            terminal.show(totals, title)
    for record, reason in gaps:
        terminal.warn(f"{record.case.label} at {record.case.size_text}: {reason}")
    raise Exit(int(any(record.status == "error" for record in records)))


def calibrate(
    sources: Annotated[
        list[Path], Argument(metavar="TABLE_OR_RUN...", help="timm's CSV files, or run folders.")
    ],
    out: Annotated[Path, Option("--out", "-o", dir_okay=False, help="The profile to write.")],
    hardware: Annotated[
        str | None, Option(help="The device's name, which a table does not hold.")
    ] = None,
) -> None:
    """Fit a profile for `estimate` to measurements, and show its error on held-out families."""
    from vitbench.estimate import calibrating, estimate_tables
    from vitbench.report import terminal
    from vitbench.store import files, folders

    folders.check_may_replace(out, *sources)
    profile, left_out, assumed, notices = calibrating.calibrate(sources, hardware)
    files.write(out, profile.text())
    terminal.show(estimate_tables.errors(profile.held_out), profile.settings.describe())
    for notice in notices:
        terminal.warn(notice)
    for reason, count in left_out.items():
        terminal.warn(f"Left out {words.counted(count, 'row')}: {reason}.")
    if assumed:
        terminal.warn(
            "The table's name has none of amp, bf16, fp16 and fp32, so it was taken for amp."
        )
    terminal.say(f"Next: vitbench estimate MODEL --gpu {out}")
