"""What a vision model really costs, and whether a paper's efficiency claim is true.

Importing this package needs no torch; `count` imports it when called.
"""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vitbench.schema.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure
    from torch import nn

    from vitbench.schema.costs import Counts

__all__ = ["InputError", "count", "load", "plot", "run"]


def count(
    model: nn.Module | str,
    resolution: int | str | Sequence[int] | None = None,
    mode: str = "inference",
    **args: Any,
) -> Counts:
    """Exact counts for one image, of a model or of any name that a suite accepts.

    `resolution` is a side or (height, width); by default a built-in model's own, else 224.
    "native" is the size in the model's config. With `mode="train"`, MACs cover the forward and
    backward passes. `inputs=` takes example tensors for a batch of one, as a tuple or a dict of
    keywords. Other `args` go to a named model's constructor. A model that is passed in is left as it was.
    """
    from vitbench.api import counting

    return counting.count(model, resolution, mode, args)


def run(
    suite: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    device: str | None = None,
    resume: bool = False,
) -> Path:
    """Run a suite file or a built-in suite, write its report, and return the run folder."""
    from vitbench.api import running
    from vitbench.suite import loading

    loaded = loading.load(Path(suite), {"device": device} if device else None)
    return running.run(loaded, None if out is None else Path(out), resume=resume).run.folder


def load(folder: str | PathLike[str]) -> pd.DataFrame:
    """A row for each case of a run, with the columns of results.csv. Needs no torch."""
    import warnings

    from vitbench.results import scores
    from vitbench.runs import rows, store

    stored = store.read(Path(folder))
    scored = scores.of(stored)
    for notice in (*stored.notices(), *scored.notices):
        warnings.warn(f"{folder}: {notice}", stacklevel=2)
    own = scores.extra_columns(scored.entries, list(stored.results))
    return rows.frame(stored.results.values()).assign(**own)


def plot(
    runs: str | PathLike[str] | Sequence[str | PathLike[str]],
    x: str,
    y: str,
    *,
    where: str | Sequence[str] = (),
    size_by: str | None = None,
    log: str = "",
    front: bool | None = None,
    labels: bool = True,
    width: float = 1,
    scores: str | PathLike[str] | None = None,
) -> Figure:
    """The figure of `vitbench plot`, whose `savefig` embeds fonts as conferences ask.

    `x`, `y` and `size_by` are metrics, scores, "size" or "batch_size". `where` takes tests such as
    "size=224". `log` is "x", "y" or "xy". `width` is 1 or 2 columns, or else inches. The Pareto
    front is drawn by default if an axis is a score. What is left out is given as a warning.
    """
    import warnings

    from vitbench.api import plotting
    from vitbench.plots.paper import Options

    drawn = plotting.plot(
        [Path(run) for run in ([runs] if isinstance(runs, str | PathLike) else runs)],
        (x, y, size_by),
        [where] if isinstance(where, str) else where,
        Options(log, front, labels, width),
        None if scores is None else Path(scores),
    )
    for notice in drawn.notices:
        warnings.warn(notice, stacklevel=2)
    return drawn.figure
