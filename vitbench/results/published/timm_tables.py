"""The format of timm's benchmark tables."""

from pathlib import Path

from vitbench.results.published.timm_figures import Speed
from vitbench.results.row import Row, RowKey
from vitbench.schema.case import Case
from vitbench.schema.errors import InputError
from vitbench.schema.record import Record
from vitbench.store import spreadsheets

PREFIXES: dict[str, str] = {"inference": "infer", "train": "train"}
# Our figure, timm's column after its prefix, and our units in one of timm's.
COLUMNS = (("throughput", "samples_per_sec", 1.0), ("latency", "step_time", 1.0))
COUNT_COLUMNS = (("macs", "gmacs", 1e9), ("activations", "macts", 1e6))


def _positive(row: spreadsheets.Line, column: str) -> float | None:
    number = row.number(column)
    return number if number and number > 0 else None


def read(path: Path, name: str = "") -> list[Row]:
    """Return a table's rows. Like the file, they say nothing of device, precision or intervals."""
    headings, table = spreadsheets.read(path, lambda heading: heading.lower().replace(" ", "_"))
    modes = [mode for mode, prefix in PREFIXES.items() if f"{prefix}_img_size" in headings]
    if not modes:
        raise InputError(
            f"{path} is not a timm benchmark table: it has no column infer_img_size or "
            "train_img_size."
        )
    published = []
    for row in table:
        for mode in modes:
            prefix, label = PREFIXES[mode], row.model
            side, batch = (_positive(row, f"{prefix}_{key}") for key in ("img_size", "batch_size"))
            if not (side and batch):
                continue
            if not (side.is_integer() and batch.is_integer()):
                raise InputError(f"{row.place}: a size and a batch size must be whole numbers.")
            columns = [
                (m, f"{prefix}_{key}", scale) for m, key, scale in (*COLUMNS, *COUNT_COLUMNS)
            ]
            figures = {
                metric: value * scale
                for metric, column, scale in [*columns, ("params", "param_count", 1e6)]
                if (value := _positive(row, column))
            }
            size = {"height": int(side), "width": int(side), "batch_size": int(batch)}
            case = Case.model_validate(
                {"model": f"timm:{label}", "label": label, "mode": mode, **size}
            )
            settings = {"batch_size": f"batch {int(batch)}", "mode": mode}
            record = Record(case=case, batch_size=int(batch), scalars=figures)
            key = RowKey(name, f"{row.place} {mode}")  # a table may have one model twice
            published.append(Row.of(record, key=key, settings=settings, is_published=True))
    return published


def speed_of(row: Row) -> Speed | None:
    """Return the speed of a row that `read` gave, if it has throughput in inference."""
    if row.case.mode != "inference" or "throughput" not in row.scalars:
        return None
    params = row.scalars.get("params")
    return Speed(row.scalars["throughput"], row.batch_size or 1, params and round(params / 1e6, 6))
