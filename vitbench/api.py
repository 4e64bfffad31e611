"""The functions of `import vitbench`. Each imports what it needs when it is called."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vitbench.schema.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure
    from torch import nn

    from vitbench.schema.costs import Counts


def count(
    model: nn.Module | str,
    resolution: int | str | Sequence[int] | None = None,
    mode: str = "inference",
    **args: Any,
) -> Counts:
    """Count one image's costs exactly, for a model or for any name that a suite accepts.

    `resolution` is a side or (height, width); by default a built-in model's own, else 224. "native"
    is the size in the model's config. With `mode="train"`, MACs cover the forward and backward
    passes. `inputs=` takes example tensors for a batch of one, as a tuple or a dict of keywords.
    `head=`, `checkpointing=` and `train_only=` are as in a suite. Other `args` go to a named model's constructor.
    A model that is passed in is left as it was.
    """
    from vitbench.counting import counts
    from vitbench.subject import given

    return counts.count(given.source_to_count(model, resolution, mode, args)).counts


def run(
    suite: str | PathLike[str] | Mapping[str, Any],
    out: str | PathLike[str] | None = None,
    *,
    device: str | None = None,
    resume: bool = False,
) -> Path:
    """Run a suite, write its report, and return the run folder.

    `suite` is a file, a built-in suite's name, or a dict of its keys, whose `models` are as `bench` takes them.
    """
    from vitbench import running
    from vitbench.suite import loading

    overrides, folder = {"device": device} if device else {}, None if out is None else Path(out)
    if isinstance(suite, Mapping):
        return running.run_keys({**suite, **overrides}, folder, resume)
    if not isinstance(suite, str | PathLike):
        raise InputError(
            f"`run` takes a suite, as a file or a dict, not a {type(suite).__name__}. "
            "To measure a model, call vitbench.bench(model)."
        )
    return running.run(loading.load(Path(suite), overrides), folder, resume=resume).run.folder


def bench(models: Any, out: str | PathLike[str] | None = None, **keys: Any) -> pd.DataFrame:
    """Measure models in worker processes, and return the rows of `load` with their `run_folder`.

    A model is a name, an nn.Module, a function or class that builds one, or a suite's entry whose
    `name` is any of those. `models` is one, a list, or a dict of label to model. A module is copied,
    and left as it was. `keys` are a suite's; `head`, `args`, `over`, `inputs`, `weights` and
    `preprocess` apply to every model. A run that is already in `out` is moved aside.
    """
    folder = run({"name": "bench", **keys, "models": models}, out)
    return load(folder).assign(run_folder=str(folder.resolve()))


def load(folder: str | PathLike[str]) -> pd.DataFrame:
    """Return a row for each case of a run, with the columns of results.csv. It needs no torch."""
    import warnings

    from vitbench import store
    from vitbench.results import flat, reading, scores

    stored = store.read(Path(folder))
    every = reading.every_row(stored)
    scored = scores.attached(reading.swept(every.values()), stored)
    for notice in (*stored.notices(), *scored.notices):
        warnings.warn(f"{folder}: {notice}", stacklevel=2)
    frame = flat.frame(every.values()).assign(**scores.extra_columns(scored.rows, list(every)))
    frame.attrs["run_folder"] = str(Path(folder).resolve())
    return frame


def plot(
    runs: str | PathLike[str] | Sequence[str | PathLike[str]] | pd.DataFrame,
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
    relative_to: str | None = None,
) -> Figure:
    """Draw the figure of `vitbench plot`. Its `savefig` embeds fonts as conferences ask.

    `runs` are run folders, or rows from `bench` or `load`. Their labels may be changed, and a
    column of numbers that is added to them is a score. `x`, `y` and `size_by` are metrics, scores,
    "size", "batch_size" or a model's argument. `where` takes tests such as "size=224". `log` is
    "x", "y" or "xy". `width` is 1 or 2 columns, or else inches. The Pareto front is drawn by
    default if an axis is a score. Drops are taken from the model `relative_to`.
    What is left out is given as a warning.
    """
    import warnings

    from vitbench.report import plotting
    from vitbench.report.plots.paper import Options

    drawn = plotting.plot(
        runs,
        (x, y, size_by),
        [where] if isinstance(where, str) else where,
        Options(log, front, labels, width),
        None if scores is None else Path(scores),
        relative_to,
    )
    for notice in drawn.notices:
        warnings.warn(notice, stacklevel=2)
    return drawn.figure
