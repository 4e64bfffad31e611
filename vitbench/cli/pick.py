"""`pick`: which backbones fit a budget."""

from __future__ import annotations

import gc
import json
import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from vitbench.cli import options
from vitbench.cli.read import RelativeTo, ScoresFile, Where, scored_rows
from vitbench.schema.device_names import GPU
from vitbench.schema.errors import InputError

if TYPE_CHECKING:
    from vitbench.results.choice import Choice
    from vitbench.results.row import Row

_USUAL_TOP = 5
_MULTIPLES = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9}


def _milliseconds(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+\.?\d*|\.\d+) *(ms|s)?", text.strip().lower())):
        raise InputError(f"--max-latency: {text!r} is not a time. Write it as 30ms or 0.5s.")
    return float(match[1]) * (1e3 if match[2] == "s" else 1)


def _parameters(text: str) -> float:
    """Read a number of parameters. One under a thousand is in millions, as in tables."""
    if not (match := re.fullmatch(r"(\d+\.?\d*(?:e\d+)?|\.\d+) *([kmbg]?)", text.strip().lower())):
        raise InputError(f"--max-params: {text!r} is not a count. Write it as 25M or 25000000.")
    number = float(match[1])
    return number * _MULTIPLES[match[2] or ("m" if number < 1000 else "")]


def _all_of_timm(
    gpu: str, size: tuple[int, int] | None, limits: dict[str, float], where: options.Words
) -> list[Row]:
    from vitbench.estimate import timm_catalogue
    from vitbench.results import selection

    if "top1_drop" in limits:
        raise InputError(
            "--max-drop needs a run that was scored: vitbench bench MODEL --dataset DIR"
        )
    if limits.keys() & {"latency", "memory"}:
        raise InputError(
            "--gpu knows throughput at large batches, and no latency or memory. Shortlist with "
            "--min-throughput, measure those models with `vitbench bench`, and pick from that run."
        )
    gc.set_threshold(1_000_000)  # the catalogue is many small objects, and none is garbage
    candidates = [row for row in timm_catalogue.rows(gpu) if size in (None, row.case.size)]
    if not candidates:
        raise InputError(
            "timm has no model at that size, and pick does not extrapolate. Leave -r out."
        )
    return selection.where(candidates, where) if where else candidates


def _show_timm(choice: Choice, gpu: str, shown: list[str], price: float | None, most: int) -> None:
    from vitbench.estimate import profiles
    from vitbench.report import pick as rendering
    from vitbench.report import terminal
    from vitbench.results.published import timm_figures

    terminal.say(
        f"All of timm on {profiles.load(gpu).settings.describe()}, at large batches. Nothing was measured "
        f"here: throughput and top-1 are {timm_figures.CREDIT}. Where those lack a model or size, its "
        "throughput is estimated, and the low end of its 90% interval must fit.\n"
    )
    for title, table in rendering.ranked(choice, shown, price, most).items():
        terminal.show(table, title)
    terminal.say(f"{len(choice.rejected):,} are out of the running. --json says why.")
    if not choice.rankings:
        terminal.say("No model fits.")
        return
    best = choice.rankings[0].placed[0].row.case
    bench = ["bench", best.model, "-r", best.size_text, "-b", "max", "--precision", "fp16"]
    terminal.next_steps({"To measure the first on your own GPU": [*bench, "--device", GPU]})


def _show_run(
    choice: Choice, limits: dict[str, float], price: float | None, most: int | None
) -> None:
    from vitbench.report import pick as rendering
    from vitbench.report import terminal

    terminal.say(f"{rendering.heading(choice)}\n")
    shown = rendering.usual_figures(choice, limits, price)
    for title, table in rendering.ranked(choice, shown, price, most).items():
        terminal.show(table, title)
    terminal.show(rendering.rejected(choice), "Out of the running")
    if not choice.rankings:
        terminal.say("No model of this run fits.")


def pick(
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="A run folder.")] = None,
    gpu: Annotated[str | None, Option(help="In place of a run: all of timm, on this GPU.")] = None,
    resolution: options.Resolution = None,
    batch_size: Annotated[int | None, Option("--batch-size", "-b", min=1)] = None,
    max_latency: Annotated[str | None, Option(help="Such as 30ms.")] = None,
    max_memory: Annotated[str | None, Option(help="Such as 500MB or 2GiB.")] = None,
    min_throughput: Annotated[float | None, Option(min=0, help="Images a second.")] = None,
    max_gmacs: Annotated[float | None, Option(min=0)] = None,
    max_params: Annotated[str | None, Option(help="Such as 25M.")] = None,
    max_drop: Annotated[
        float | None, Option(min=0, metavar="POINTS", help="Of measured top-1, from the reference.")
    ] = None,
    relative_to: RelativeTo = None,
    where: Where = None,
    price: Annotated[float | None, Option(min=0, help="Of the device for an hour.")] = None,
    top: Annotated[int | None, Option(min=1, help="Rows in each table. With --gpu, 5.")] = None,
    by: Annotated[
        str | None,
        Option(
            metavar="SCORE",
            help="By default measured top-1, or your first score, or published top-1.",
        ),
    ] = None,
    scores: ScoresFile = None,
    as_json: options.Json = False,
) -> None:
    """Rank the backbones that fit a budget, from a run or from all of timm. Exits 1 if none does."""
    from vitbench import store
    from vitbench.report import pick as rendering
    from vitbench.results import selection
    from vitbench.results.choice import choose, of_a_run, own_score, with_one_reference
    from vitbench.results.published import timm_figures

    limits = options.given(
        latency=max_latency and _milliseconds(max_latency),
        memory=max_memory and options.amount_of_memory(max_memory, "--max-memory"),
        throughput=min_throughput,
        macs=max_gmacs and 1e9 * max_gmacs,
        params=max_params and _parameters(max_params),
        top1_drop=max_drop,
    )
    if not all(map(math.isfinite, [*limits.values(), price or 0])):
        raise InputError("A limit or a price must be a finite number.")
    size = options.size(resolution) if resolution else None
    if folder and not gpu:
        rows = scored_rows([folder], scores, relative_to)
        candidates = of_a_run(selection.where(rows, where) if where else rows, size, batch_size)
        if max_drop is not None:
            candidates = with_one_reference(candidates, store.read(folder))
        choice = choose(candidates, limits, own_score(rows, by))
    elif gpu and not (folder or batch_size or by or scores or relative_to):
        choice = choose(_all_of_timm(gpu, size, limits, where), limits)
    else:
        raise InputError(
            "Give either a run folder, or --gpu without --batch-size, --by, --scores and --relative-to, such as "
            "--gpu rtx4090."
        )
    if as_json:
        table_rows = rendering.rows(choice, price)
        for row in table_rows if gpu else ():
            row["throughput_source"] = timm_figures.CREDIT if row["throughput_ips"] else "estimate"
        print(json.dumps(table_rows, indent=1))
    elif gpu:
        shown = ["throughput", "estimated_throughput", *limits.keys() & {"macs", "params"}]
        _show_timm(choice, gpu, shown, price, top or _USUAL_TOP)
    else:
        _show_run(choice, limits, price, top)
    raise Exit(0 if choice.rankings else 1)
