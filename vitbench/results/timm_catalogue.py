"""All of timm on one GPU, as entries: published throughput where there is one, and else an estimate."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vitbench.estimate import profiles
from vitbench.estimate.pricing import Pricer
from vitbench.published import accuracy, catalogue
from vitbench.published.catalogue import Traced
from vitbench.schema.case import Case
from vitbench.schema.caveats import Caveat
from vitbench.schema.record import Record


def _measured(gpu: str) -> dict[tuple[str, int], dict[str, str]]:
    """Our own copy of a table is clean, and reading it as a user's would double pick's time."""
    table = catalogue.TABLES.get(profiles.spelled(gpu))
    rows = csv.DictReader(table[0].read_text(encoding="utf-8").splitlines() if table else ())
    return {(row["model"], int(float(row["infer_img_size"]))): row for row in rows}


def _speed(model: Traced, row: dict[str, str] | None, pricer: Pricer) -> dict[str, Any]:
    """Fields of its record."""
    scalars: dict[str, float] = {"params": model.params, "macs": model.macs}
    if row and row["infer_samples_per_sec"] and model.has_params(1e6 * float(row["param_count"])):
        scalars["throughput"] = float(row["infer_samples_per_sec"])
        return {"batch_size": int(float(row["infer_batch_size"])), "scalars": scalars, "marks": ()}
    runs = [("", kernel, count) for kernel, count in model.kernels]
    found = pricer.estimate(runs)
    doubts = pricer.doubts(runs, model.side**2, found)
    marks = tuple(Caveat.of("outside_profile", text) for text in doubts)
    return {"batch_size": found.batch_size, "scalars": scalars, "estimate": found, "marks": marks}


def entries(gpu: str, folder: Path = Path()) -> Iterator[Record]:
    """One for each set of weights at each size that it was tested at, and for each untested model."""
    pricer, measured = Pricer(profiles.load(gpu, folder)), _measured(gpu)
    for key, model in catalogue.models().items():
        tested = accuracy.of_timm().get(model.name, [])
        tags = [each.weights for each in tested if each.resolution == model.side]
        if tested and not tags and key not in measured:
            continue
        fields = _speed(model, measured.get(key), pricer)
        if unknown := sorted({k.operator for k, _ in model.kernels if k.kind == "unknown"}):
            fields["marks"] += (Caveat.of("uncounted", f"MACs may leave out {', '.join(unknown)}"),)
        for label in [f"{model.name}.{tag}" for tag in tags] or [model.name]:
            case = Case(model=f"timm:{label}", label=label, height=model.side, width=model.side)
            yield Record(case=case).but(stated_settings={}, **fields)
