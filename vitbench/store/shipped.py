"""The tables that ship in vitbench/data, whose README describes them."""

import csv
import functools
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

from vitbench.schema import names

DATA = Path(str(resources.files("vitbench") / "data"))


def table(file: str | Path) -> Iterable[dict[str, str]]:
    """Return the lines of one table, each by its headings."""
    return csv.DictReader((DATA / file).read_text(encoding="utf-8").splitlines())


@functools.cache
def default_weights() -> dict[str, dict[str, str]]:
    """Return each library's default weights, by the model's name with its prefix."""
    return {line["model"]: line for line in table("default_weights.csv")}


def timm_weights(builtin: str) -> str | None:
    """Return what `weights: pretrained` gives one of our models: timm's default for it."""
    name = f"timm:{names.timm_name(builtin, names.native_size(builtin)[0])}"
    tag = default_weights().get(name, {}).get("weights", "")
    return f"{name}.{tag}" if "in1k" in tag else None
