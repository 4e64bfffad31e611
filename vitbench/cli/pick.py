"""`pick`: which backbones fit a budget."""

import re
from typing import Annotated

from typer import Exit, Option

from vitbench.cli import options
from vitbench.cli.read import open_run
from vitbench.schema.errors import InputError


def _milliseconds(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+\.?\d*|\.\d+) *(ms|s)?", text.strip().lower())):
        raise InputError(f"--max-latency: {text!r} is not a time. Write it as 30ms or 0.5s.")
    return float(match[1]) * (1e3 if match[2] == "s" else 1)


def pick(
    folder: options.RunFolder,
    resolution: options.Resolution = None,
    batch_size: Annotated[int | None, Option("--batch-size", "-b", min=1)] = None,
    max_latency: Annotated[str | None, Option(help="Such as 30ms.")] = None,
    max_memory: Annotated[str | None, Option(help="Such as 500MB or 2GiB.")] = None,
    min_throughput: Annotated[float | None, Option(min=0, help="Images a second.")] = None,
    max_gmacs: Annotated[float | None, Option(min=0)] = None,
) -> None:
    """Rank the backbones of a run that fit a budget. Exits 1 if none does."""
    from vitbench.report import entries, terminal
    from vitbench.report import pick as picking

    limits = options.given(
        latency=max_latency and _milliseconds(max_latency),
        memory=max_memory and options.amount_of_memory(max_memory, "--max-memory"),
        throughput=min_throughput,
        macs=max_gmacs and 1e9 * max_gmacs,
    )
    size = options.size(resolution) if resolution else None
    choice = picking.pick(entries.of_run(open_run(folder)), size, batch_size, limits)
    terminal.say(f"{choice.heading}\n")
    for title, ranking in choice.ranked.items():
        terminal.show(ranking, title)
    terminal.show(choice.rejected, "Out of the running")
    if not choice.ranked:
        terminal.say("No model of this run fits.")
        raise Exit(1)
