"""timm's benchmark tables, read and written."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vitbench.results.entries import with_variants
from vitbench.runs import rows, spreadsheets
from vitbench.schema.case import Case
from vitbench.schema.errors import InputError
from vitbench.schema.record import Record
from vitbench_models import registry

_PREFIXES: dict[str, str] = {"inference": "infer", "train": "train"}
# Our figure, timm's column after its prefix, and our units in one of timm's.
_COLUMNS = (("throughput", "samples_per_sec", 1.0), ("latency", "step_time", 1.0))
_COUNT_COLUMNS = (("macs", "gmacs", 1e9), ("activations", "macts", 1e6))


def timm_name(model: str, side: int = 224) -> str:
    """What timm calls a model of ours, or one that we built with it."""
    if model not in registry.ENTRIES:
        return model.removeprefix("timm:")
    family, size, *rest = model.split("_")
    window = registry.ENTRIES[model].config.get("window")
    known = {
        "vit": f"{model}_{side}",
        "deit": f"{model}_patch16_{side}",
        "mixer": f"{model}_{side}",
        "swin": f"swin_{size}_patch4_window{window}_{side}",
        "maxvit": f"{model}_tf_{side}",
        "convmixer": model + "_ks9_p14" * (rest == ["20"] and size == "1024"),
    }
    return known.get(family, model)


def _positive(row: spreadsheets.Row, column: str) -> float | None:
    number = row.number(column)
    return number if number and number > 0 else None


def read(path: Path) -> list[Record]:
    """The file says nothing of device, precision or intervals, so the entries do not either."""
    headings, table = spreadsheets.read(path, lambda heading: heading.lower().replace(" ", "_"))
    modes = [mode for mode, prefix in _PREFIXES.items() if f"{prefix}_img_size" in headings]
    if not modes:
        raise InputError(
            f"{path} is not a timm benchmark table: it has no column infer_img_size or "
            "train_img_size."
        )
    found = []
    for row in table:
        for mode in modes:
            prefix, label = _PREFIXES[mode], row.model
            side, batch = (_positive(row, f"{prefix}_{key}") for key in ("img_size", "batch_size"))
            if not (side and batch):
                continue
            if not (side.is_integer() and batch.is_integer()):
                raise InputError(f"{row.place}: a size and a batch size must be whole numbers.")
            columns = [
                (m, f"{prefix}_{key}", scale) for m, key, scale in (*_COLUMNS, *_COUNT_COLUMNS)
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
            found.append(
                Record(case=case, batch_size=int(batch), scalars=figures, stated_settings=settings)
            )
    return with_variants(found)


def write(entries: Sequence[Record]) -> str:
    """timm's format has no column for other settings, so those that vary join the model's name."""
    timed = [
        e
        for e in entries
        if e.case.kind == "model" and e.figures.keys() & {"latency", "throughput"}
    ]
    table: dict[tuple[Any, ...], dict[str, Any]] = {}
    for entry in with_variants(timed, ["batch_size", "mode"]):
        case, prefix = entry.ran, _PREFIXES[entry.case.mode]
        name = entry.title + entry.dagger(*entry.figures)
        name += f" ({case.size_text})" * (case.height != case.width)
        row = table.setdefault((name, case.size, entry.batch_size), {"model": name})

        def scaled(metric: str, scale: float, entry: Record = entry) -> float | None:
            return (
                round(entry.figures[metric].value / scale, 3) if metric in entry.figures else None
            )

        row |= {f"{prefix}_{key}": scaled(metric, scale) for metric, key, scale in _COLUMNS}
        row |= {f"{prefix}_batch_size": entry.batch_size, f"{prefix}_img_size": case.width}
        if case.mode == "inference":
            row |= {
                f"{prefix}_{key}": scaled(metric, scale) for metric, key, scale in _COUNT_COLUMNS
            }
        row["param_count"] = scaled("params", 1e6)
    if not table:
        raise InputError("This run has no timed model, so there is nothing for a timm table.")
    header = sorted(
        dict.fromkeys(key for row in table.values() for key in row), key="param_count".__eq__
    )
    return rows.as_csv(header, ([row.get(key) for key in header] for row in table.values()))
