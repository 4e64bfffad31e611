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
    from torch import nn

    from vitbench.schema.costs import Counts

__all__ = ["InputError", "count", "load", "run"]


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

    from vitbench.runs import rows, store

    stored = store.read(Path(folder))
    for notice in stored.notices():
        warnings.warn(f"{folder}: {notice}", stacklevel=2)
    return rows.frame(stored.results.values())
