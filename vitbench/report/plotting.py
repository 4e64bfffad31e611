"""From run folders, or a frame of their rows, to a paper's figure."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vitbench import store
from vitbench.report import gathering
from vitbench.report.plots import drawing, paper
from vitbench.results import arguments, columns, flat, reading, selection
from vitbench.results.row import Row
from vitbench.results.variants import without_prefixes
from vitbench.schema.errors import InputError
from vitbench.schema.metrics import METRICS

if TYPE_CHECKING:
    import pandas as pd

Place = str | PathLike[str]
#: By run folder, the rows to plot by their case ids. None stands for all of a folder's.
_Chosen = dict[Path, dict[str, dict[str, Any]] | None]


def _of_a_frame(frame: pd.DataFrame) -> _Chosen:
    """Return a frame's cases by run folder, since only their records have the intervals and doubts."""
    chosen: dict[Path, Any] = {}
    for row in frame.to_dict("records"):
        folder = row.get("run_folder", frame.attrs.get("run_folder"))
        if not isinstance(folder, str) or "case_id" not in row:
            raise InputError(
                "`plot` takes rows from vitbench.bench or vitbench.load, with their columns "
                "`case_id` and `run_folder`. For rows of several runs from `load`, give the folders."
            )
        chosen.setdefault(Path(folder), {})[row["case_id"]] = row
    return chosen


def _as_in_the_frame(row: Row, line: dict[str, Any], ours: set[str]) -> Row:
    """Return the row with the label, group and scores that it was given in the frame."""
    replaced = {
        str(name).removeprefix("score_"): value
        for name, value in line.items()
        if name not in ours and type(value) in (int, float) and math.isfinite(value)
    }
    group = line["group"] if isinstance(line.get("group"), str) else row.group
    renamed = row.relabelled(label=str(line.get("label", row.case.label)))
    return renamed.but(scores=row.scores | replaced, group=group)


def _as_chosen(chosen: _Chosen, run: store.Run, rows: list[Row]) -> list[Row]:
    if (wanted := chosen[run.folder]) is None:
        return rows
    _check_unreplaced(run.folder, run, wanted)
    ours = {*flat.columns(), *arguments.by_column(rows)}
    return [
        _as_in_the_frame(row, wanted[row.case.id], ours) for row in rows if row.case.id in wanted
    ]


def _check_unreplaced(folder: Path, run: store.Run, wanted: dict[str, dict[str, Any]]) -> None:
    """Raise InputError unless the run still has the figures that the frame shows."""
    every = reading.every_row(run)
    for case_id, row in wanted.items():
        stored = flat.row(every[case_id]) if case_id in every else {}
        for name in (metric.column for metric in METRICS.values()):
            value = row.get(name)
            if (
                isinstance(value, int | float)
                and math.isfinite(value)
                and value != stored.get(name)
            ):
                raise InputError(
                    f"The frame's `{name}` is not what {folder} holds. Either another run has taken "
                    "its place, or the column was changed. Put your own figures in a new column."
                )


def plot(
    runs: Place | Sequence[Place] | pd.DataFrame,
    axes: tuple[str, str, str | None],
    where: Sequence[str],
    options: paper.Options,
    scores_file: Path | None = None,
    relative_to: str | None = None,
) -> drawing.Drawn:
    """Draw a paper's figure from runs. `axes` names the columns for x, y and the markers' size."""
    given: Any = [runs] if isinstance(runs, str | PathLike) else runs
    wanted = _of_a_frame(given) if hasattr(given, "columns") else dict.fromkeys(map(Path, given))
    every, notices = gathering.rows_of(
        list(wanted), scores_file, relative_to, partial(_as_chosen, wanted)
    )
    chosen = without_prefixes(selection.where(every, where))
    x, y = (columns.named(word, every) for word in axes[:2])
    size_by = columns.named(axes[2], every) if axes[2] else None
    if x.source == "setting" and (key := arguments.by_column(every).get(x.name)):
        chosen = [arguments.as_one_model(row, key) for row in chosen]
    if relative_to and "top1_drop" not in (x.name, y.name):
        notices.append(
            f"Only drops are taken from {relative_to}. To plot those, use the column `drop`."
        )
    drawn = drawing.draw(paper.chart(chosen, x, y, options, size_by))
    return drawn._replace(notices=[*notices, *drawn.notices])
