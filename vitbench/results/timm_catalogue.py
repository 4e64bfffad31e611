"""All of timm on one GPU, as entries: published throughput where there is one, and else an estimate."""

import csv
from collections.abc import Iterator
from pathlib import Path

from vitbench.estimate import profiles
from vitbench.estimate.pricing import Pricer
from vitbench.published import accuracy, catalogue
from vitbench.published.catalogue import Traced
from vitbench.results.entries import Entry
from vitbench.schema.case import Case
from vitbench.schema.costs import Mark
from vitbench.schema.metrics import Quantity


def _measured(gpu: str) -> dict[tuple[str, int], dict[str, str]]:
    """Our own copy of a table is clean, and reading it as a user's would double pick's time."""
    table = catalogue.TABLES.get(profiles.spelled(gpu))
    rows = csv.DictReader(table[0].read_text(encoding="utf-8").splitlines() if table else ())
    return {(row["model"], int(float(row["infer_img_size"]))): row for row in rows}


def _speed(
    model: Traced, row: dict[str, str] | None, pricer: Pricer
) -> tuple[int | None, dict[str, Quantity], list[str]]:
    """The batch size, the figure by its metric, and any doubts."""
    if row and row["infer_samples_per_sec"] and model.has_params(1e6 * float(row["param_count"])):
        figure = Quantity(*[float(row["infer_samples_per_sec"])] * 3)
        return int(float(row["infer_batch_size"])), {"throughput": figure}, []
    runs = [("", kernel, count) for kernel, count in model.kernels]
    found = pricer.estimate(runs)
    figure = Quantity(found.throughput_ips, found.low_ips, found.high_ips)
    return (
        found.batch_size,
        {"estimated_throughput": figure},
        list(pricer.doubts(runs, model.side**2, found)),
    )


def entries(gpu: str, folder: Path = Path()) -> Iterator[Entry]:
    """One for each set of weights at each size that it was tested at, and for each untested model."""
    pricer, measured = Pricer(profiles.load(gpu, folder)), _measured(gpu)
    for key, model in catalogue.models().items():
        tested = accuracy.of_timm().get(model.name, [])
        tags = [each.weights for each in tested if each.resolution == model.side]
        if tested and not tags and key not in measured:
            continue
        batch, figures, doubts = _speed(model, measured.get(key), pricer)
        figures |= {"params": Quantity(*[model.params] * 3), "macs": Quantity(*[model.macs] * 3)}
        marks = [Mark(text=text, metrics=("estimated_throughput",)) for text in doubts]
        if unknown := sorted(
            {kernel.operator for kernel, _ in model.kernels if kernel.kind == "unknown"}
        ):
            marks.append(Mark(text=f"MACs may leave out {', '.join(unknown)}", metrics=("macs",)))
        for label in [f"{model.name}.{tag}" for tag in tags] or [model.name]:
            case = Case(model=f"timm:{label}", label=label, height=model.side, width=model.side)
            yield Entry(case, batch, {}, figures, warnings=doubts, marks=marks)
