"""Models' arguments as columns, so that one swept with `over` can be an axis of a plot."""

import json
import re
from collections.abc import Sequence
from typing import Any

from vitbench.results import flat
from vitbench.results.row import Row
from vitbench.schema.metrics import METRICS

_PREFIX = "arg_"


def by_column(rows: Sequence[Row]) -> dict[str, str]:
    """Return each argument by its column's name, which is its own unless a column of ours has that."""
    taken = {*flat.columns(), *METRICS, "size", "resolution", "group", "run_folder"}
    keys = dict.fromkeys(key for row in rows for key in row.case.args)
    return {_PREFIX + key if key in taken or key.startswith("score_") else key: key for key in keys}


def number(row: Row, key: str) -> float | None:
    value = row.case.args.get(key)
    return value if type(value) in (int, float) else None


def cell(row: Row | None, key: str) -> Any:
    value = row and row.case.args.get(key)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def as_one_model(row: Row, key: str) -> Row:
    """Take an argument out of the row's label, so that the models of one sweep make one line."""
    if key not in row.case.args:
        return row
    setting = re.escape(f"{key}={row.case.args[key]}")
    patterns = (rf" \({setting}\)", rf"(?<=\(){setting}, ", rf", {setting}(?=[,)])")
    return row.relabelled(label=re.sub("|".join(patterns), "", row.case.label, count=1))
