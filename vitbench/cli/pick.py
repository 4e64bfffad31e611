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
from vitbench.cli.read import ScoresFile, scored_entries
from vitbench.schema.errors import InputError

if TYPE_CHECKING:
    from vitbench.render.pick import Choice

_USUAL_TOP = 5


def _milliseconds(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+\.?\d*|\.\d+) *(ms|s)?", text.strip().lower())):
        raise InputError(f"--max-latency: {text!r} is not a time. Write it as 30ms or 0.5s.")
    return float(match[1]) * (1e3 if match[2] == "s" else 1)


def _among_timm(
    gpu: str, size: tuple[int, int] | None, limits: dict[str, float], price: float | None, most: int
) -> Choice:
    from vitbench.estimate import profiles
    from vitbench.published import catalogue
    from vitbench.render import pick as picking
    from vitbench.results import timm_catalogue

    if limits.keys() & {"latency", "memory"}:
        raise InputError(
            "--gpu knows throughput at large batches, and no latency or memory. Shortlist with "
            "--min-throughput, measure those models with `vitbench bench`, and pick from that run."
        )
    gc.set_threshold(1_000_000)  # the catalogue is many small objects, and none is garbage
    candidates = [entry for entry in timm_catalogue.entries(gpu) if size in (None, entry.case.size)]
    if not candidates:
        raise InputError(
            "timm has no model at that size, and pick does not extrapolate. Leave -r out."
        )
    heading = (
        f"All of timm on {profiles.load(gpu).settings.describe()}, at large batches. Nothing was measured "
        f"here: throughput and top-1 are {catalogue.CREDIT}. Where those lack a model or size, its "
        "throughput is estimated, and the low end of its 90% interval must fit."
    )
    shown = ["throughput", "estimated_throughput", *limits.keys() & {"macs"}]
    choice = picking.choose(candidates, heading, shown, limits, price, most)
    for row in choice.rows:
        row["throughput_source"] = catalogue.CREDIT if row["throughput_ips"] else "estimate"
    return choice


def pick(
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="A run folder.")] = None,
    gpu: Annotated[str | None, Option(help="In place of a run: all of timm, on this GPU.")] = None,
    resolution: options.Resolution = None,
    batch_size: Annotated[int | None, Option("--batch-size", "-b", min=1)] = None,
    max_latency: Annotated[str | None, Option(help="Such as 30ms.")] = None,
    max_memory: Annotated[str | None, Option(help="Such as 500MB or 2GiB.")] = None,
    min_throughput: Annotated[float | None, Option(min=0, help="Images a second.")] = None,
    max_gmacs: Annotated[float | None, Option(min=0)] = None,
    price: Annotated[float | None, Option(min=0, help="Of the device for an hour.")] = None,
    top: Annotated[int | None, Option(min=1, help="Rows in each table. With --gpu, 5.")] = None,
    by: Annotated[
        str | None, Option(metavar="SCORE", help="By default your first score, or else top1.")
    ] = None,
    scores: ScoresFile = None,
    as_json: options.Json = False,
) -> None:
    """Rank the backbones that fit a budget, from a run or from all of timm. Exits 1 if none does."""
    from vitbench.render import pick as picking
    from vitbench.render import terminal

    limits = options.given(
        latency=max_latency and _milliseconds(max_latency),
        memory=max_memory and options.amount_of_memory(max_memory, "--max-memory"),
        throughput=min_throughput,
        macs=max_gmacs and 1e9 * max_gmacs,
    )
    if not all(map(math.isfinite, [*limits.values(), price or 0])):
        raise InputError("A limit or a price must be a finite number.")
    size = options.size(resolution) if resolution else None
    if folder and not gpu:
        choice = picking.pick(
            scored_entries(folder, scores), size, batch_size, limits, price, top, by
        )
    elif gpu and not (folder or batch_size or by or scores):
        choice = _among_timm(gpu, size, limits, price, top or _USUAL_TOP)
    else:
        raise InputError(
            "Give either a run folder, or --gpu without --batch-size, --by and --scores, such as "
            "--gpu rtx4090."
        )
    if as_json:
        print(json.dumps(choice.rows, indent=1))
    else:
        terminal.say(f"{choice.heading}\n")
        for title, ranking in choice.ranked.items():
            terminal.show(ranking, title)
        if gpu:
            terminal.say(f"{len(choice.rejected.body):,} are out of the running. --json says why.")
        else:
            terminal.show(choice.rejected, "Out of the running")
        if not choice.ranked:
            terminal.say("No model fits." if gpu else "No model of this run fits.")
        elif gpu:
            best = choice.rows[0]
            bench = ["bench", best["model"], "-r", f"{best['height']}x{best['width']}"]
            bench += ["-b", "max", "--precision", "fp16", "--device", "cuda"]
            terminal.next_steps({"To measure the first on your own GPU": bench})
    raise Exit(0 if choice.ranked else 1)
