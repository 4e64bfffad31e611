"""All of timm on one GPU, as rows: published throughput where there is one, and else an estimate."""

from collections.abc import Iterator
from pathlib import Path

from vitbench.estimate import catalogue, profiles
from vitbench.estimate.catalogue import TracedModel
from vitbench.estimate.pricing import Pricer
from vitbench.results.published import accuracy, timm_figures
from vitbench.results.published.timm_figures import Speed
from vitbench.results.row import Row
from vitbench.schema.case import Case
from vitbench.schema.caveats import Caveat
from vitbench.schema.record import Measured, Record


def _speed(model: TracedModel, published: Speed | None, pricer: Pricer) -> Measured:
    scalars: dict[str, float] = {"params": model.params, "macs": model.macs}
    if published and model.has_params(published.params):
        scalars["throughput"] = published.images_a_second
        return Measured(batch_size=published.batch_size, scalars=scalars)
    runs = [("", kernel, count) for kernel, count in model.kernels]
    estimate = pricer.estimate(runs)
    doubts = pricer.doubts(runs, model.side**2, estimate)
    marks = tuple(Caveat.of("outside_profile", text) for text in doubts)
    return Measured(batch_size=estimate.batch_size, scalars=scalars, estimate=estimate, marks=marks)


def rows(gpu: str, folder: Path = Path()) -> Iterator[Row]:
    """Yield a row for each set of weights at each size that it was tested at, and each untested model."""
    pricer, measured = (
        Pricer(profiles.load(gpu, folder)),
        timm_figures.speeds(profiles.spelled(gpu)),
    )
    for key, model in catalogue.models().items():
        tested = accuracy.of_timm().get(model.name, [])
        tags = [tested_at.weights for tested_at in tested if tested_at.resolution == model.side]
        if tested and not tags and key not in measured:
            continue
        speed = _speed(model, measured.get(key), pricer)
        if unknown := sorted({k.operator for k, _ in model.kernels if k.kind == "unknown"}):
            speed |= Measured(
                marks=(Caveat.of("uncounted", f"MACs may leave out {', '.join(unknown)}"),)
            )
        for label in [f"{model.name}.{tag}" for tag in tags] or [model.name]:
            case = Case(model=f"timm:{label}", label=label, height=model.side, width=model.side)
            yield Row.of(Record(case=case) | speed, settings={}, is_published=True)
