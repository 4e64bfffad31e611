"""`tune`: the fastest way to run a model, and the file to ship."""

from __future__ import annotations

import enum
import json
import math
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from vitbench.cli import options
from vitbench.schema.errors import InputError
from vitbench.schema.words import printable

if TYPE_CHECKING:
    from vitbench.store import Run

_USUAL_DROP = 1.0


class Goal(enum.StrEnum):
    latency = "latency"
    throughput = "throughput"


def _show(run: Run, as_json: bool) -> None:
    from vitbench.report import terminal
    from vitbench.results import reading
    from vitbench.tune import answer_words

    tuned, rows = run.tuned, reading.every_row(run)
    assert tuned
    if as_json:
        print(json.dumps(answer_words.row(tuned, rows, run.folder), indent=1))
        return
    first, *rest = answer_words.answer(tuned, rows, run.folder)
    terminal.say(first, "bold")
    terminal.say("\n".join([*rest, *answer_words.notices(tuned), ""]))
    if tuned.shipment.code:
        terminal.say(f"To run it without vitbench, as {run.folder / 'ship/run.py'} does:\n")
        print(printable(tuned.shipment.code_for(run.folder)))
    lost = answer_words.losers(tuned, rows)
    terminal.show(lost)
    for note in () if lost.body else lost.notes:
        terminal.say(note)
    terminal.say(f"Report: {run.folder / 'report.html'}")


@options.with_axes("device", "threads", "batch_size", "runtime", without=["head"])
def tune(
    model: options.Model,
    dataset: options.DatasetPath = None,
    max_drop: Annotated[
        float | None,
        Option(
            min=0,
            metavar="POINTS",
            help="Of top-1, against eager fp32. With --dataset, by default 1.",
        ),
    ] = None,
    max_error: Annotated[
        float | None,
        Option(min=0, help="Of the outputs, relative. By default nothing lossy is admitted."),
    ] = None,
    goal: Annotated[Goal, Option(help="For throughput, batch sizes are tried too.")] = Goal.latency,
    minutes: Annotated[float, Option(min=0.1, max=1e4, help="The most that it may take.")] = 15,
    resolution: options.Resolution = None,
    arg: options.ModelArgs = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    limit: options.Limit = None,
    out: options.Out = None,
    resume: options.Resume = False,
    keep_files: options.KeepFiles = False,
    as_json: options.Json = False,
    **axes: Any,
) -> None:
    """Find the fastest way to run a model within a budget of accuracy, and the file to ship.

    Exits 1 if the time ran out before there was an answer.
    """
    from vitbench.schema.tuning import Wish
    from vitbench.tune import tuning

    if max_drop is not None and not dataset:
        raise InputError(
            "--max-drop needs labelled images, as --dataset. Without them, use --max-error."
        )
    if not all(math.isfinite(number or 0) for number in (max_drop, max_error, minutes)):
        raise InputError("A budget must be a finite number.")
    if resume and not out:
        raise InputError("--resume needs --out: the folder of the tuning to finish.")
    tried = {key: axes.pop(key) for key in ("batch_sizes", "runtime")}
    data = options.dataset_keys(dataset, labels, classes, limit)
    keys = {
        "resolutions": resolution,
        "dataset": data,
        "metrics": [goal.value, *(["accuracy"] if data else [])],
        **axes,
    }
    loaded = options.suite_of_flags("tune", [model], arg, **keys)
    swept = options.suite_of_flags("tune", [model], arg, **keys, **tried).suite.axes()
    batches = swept["batch_size"] if tried["batch_sizes"] else ()
    if len(loaded.plan.cases) > 1 or "*" in model or loaded.plan.cases[0].kind != "model":
        raise InputError(
            "tune takes one model, and one value for each of -r, --arg, --device and --threads."
        )
    if "max" in batches or (len(batches) > 1 and goal is Goal.latency):
        raise InputError(
            "--batch-size takes numbers here, and several only with --goal throughput."
        )
    wish = Wish(
        goal=goal.value,
        max_drop=_USUAL_DROP if dataset and max_drop is None else max_drop,
        max_error=max_error,
        batch_sizes=batches,
        runtimes=swept["runtime"] if tried["runtime"] else (),
    )
    report, stopped = tuning.tune(loaded, wish, out, minutes, resume, keep_files)
    _show(report.run, as_json)
    assert report.run.tuned
    raise Exit(stopped or int(report.run.tuned.has_no_answer))
