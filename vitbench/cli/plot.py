"""`plot`: a paper's figure."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vitbench.cli import options
from vitbench.cli.read import RelativeTo, ScoresFile, Where, conditions
from vitbench.schema.errors import InputError

_COLUMN = "A metric, one of your scores, size, batch_size, or a model's argument."


def plot(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders.")],
    x: Annotated[str, Option("-x", metavar="COLUMN", help=_COLUMN)],
    y: Annotated[str, Option("-y", metavar="COLUMN", help=_COLUMN)],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="A .pdf, .svg or .png file.")],
    resolution: options.Resolutions = None,
    where: Where = None,
    size_by: Annotated[
        str | None, Option(metavar="COLUMN", help="Give each marker an area by this column.")
    ] = None,
    log: Annotated[str, Option(metavar="x|y|xy", help="The logarithmic axes.")] = "",
    front: Annotated[
        bool | None, Option(help="Draw the Pareto front. By default, if an axis is a score.")
    ] = None,
    labels: Annotated[bool, Option(help="Name the points.")] = True,
    width: Annotated[float, Option(help="1 or 2 columns of a paper. Above 2, inches.")] = 1,
    scores: ScoresFile = None,
    relative_to: RelativeTo = None,
) -> None:
    """Plot one column against another, such as your accuracy against latency."""
    from vitbench.report import plotting, terminal
    from vitbench.report.plots import drawing, paper

    if out.suffix[1:].lower() not in drawing.FORMATS:
        raise InputError(f"--out {out}: the name must end in .pdf, .svg or .png.")
    chosen = paper.Options(log, front, labels, width)
    drawn = plotting.plot(
        runs, (x, y, size_by), conditions(where, resolution), chosen, scores, relative_to
    )
    drawing.write(drawn.figure, out, dpi=300)
    for notice in drawn.notices:
        terminal.warn(notice)
    terminal.say(f"Figure: {out}\nA caption for it: {drawn.caption}")
