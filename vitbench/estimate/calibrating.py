"""timm's tables and our own runs become the steps that a profile is fitted on."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from vitbench import store
from vitbench.estimate import calibration, catalogue
from vitbench.estimate.catalogue import TracedModel
from vitbench.estimate.fitting import MeasuredStep
from vitbench.estimate.profiles import DeviceProfile, ProfileSettings
from vitbench.results.published import timm_figures, timm_tables
from vitbench.results.published.timm_figures import Speed
from vitbench.schema import names
from vitbench.schema.errors import InputError
from vitbench.schema.record import Record

# How timm's file names say the precision.
_PRECISIONS = {
    "amp_bf16": ("bf16", "autocast"),
    "amp": ("fp16", "autocast"),
    "bf16": ("bf16", "weights"),
}
_PRECISIONS |= {"fp16": ("fp16", "weights"), "fp32": ("fp32", ""), "float32": ("fp32", "")}
#: A step with its settings, or why a row cannot be used.
Row = tuple[MeasuredStep, ProfileSettings] | str


class Calibrated(NamedTuple):
    profile: DeviceProfile
    #: How many rows were left out, by reason.
    left_out: Counter[str]
    #: Whether a table's name did not say its precision, so that timm's usual one was taken.
    assumed: bool
    #: Of runs that are unfinished or damaged.
    notices: list[str]


def trace_timm(name: str, side: int) -> TracedModel:
    import timm

    from vitbench.counting import kernels
    from vitbench.subject.given import source_of

    traced = kernels.trace(source_of(f"timm:{name}", side, {}))
    family = timm.models.model_entrypoint(name).__module__.rpartition(".")[2]
    return TracedModel(name, side, family, traced.params, traced.kernels)


def _timm_model(name: str, side: int) -> TracedModel | None:
    if known := catalogue.models().get((name, side)):
        return known
    try:
        return trace_timm(name, side)
    except Exception:  # timm may be missing, or lack this model, or refuse this size
        return None


def _stated_precision(file: Path) -> tuple[str, str] | None:
    return next(
        (
            settings
            for word, settings in _PRECISIONS.items()
            if re.search(rf"\b{word}\b", file.stem)
        ),
        None,
    )


def _timm_settings(file: Path, hardware: str | None) -> ProfileSettings:
    words = file.stem.lower().split("-")
    precision, cast = _stated_precision(file) or _PRECISIONS["amp"]
    return ProfileSettings(
        hardware=hardware or file.stem.removesuffix("-dynamo").rpartition("-")[2],
        precision=precision,
        cast=cast or None,
        compile="dynamo" in words,
        channels_last="nhwc" in words,
    )


def _of_speed(name: str, side: int, speed: Speed, settings: ProfileSettings) -> Row:
    if (model := _timm_model(name.partition(".")[0], side)) is None:
        return "timm does not have that model, or cannot build it at that size"
    if not model.has_params(speed.params):
        return "timm's model has other parameters than the one that was measured"
    seconds = speed.batch_size / speed.images_a_second
    return MeasuredStep(
        model.kernels, speed.batch_size, seconds, model.name, model.family, side**2
    ), settings


def _of_table(file: Path, hardware: str | None) -> Iterator[Row]:
    settings = _timm_settings(file, hardware)
    for record in timm_tables.read(file):
        if speed := timm_tables.speed_of(record):
            yield _of_speed(record.case.label, record.case.width, speed, settings)
        else:
            yield "they have no throughput in inference"


@cache
def _timm_families() -> dict[str, str]:
    return {model.name: model.family for model in catalogue.models().values()}


def _family(record: Record) -> str:
    scheme, target = names.split(record.case.model)
    if scheme != "timm":
        return record.case.family or record.case.model
    stem = target.partition(".")[0]
    return _timm_families().get(stem, stem)


def _of_record(record: Record, hardware: str | None) -> Row:
    case, figures = record.ran, record.figures
    if (
        record.status != "ok"
        or "throughput" not in figures
        or not (record.batch_size and record.conditions)
    ):
        return "they have no throughput"
    if (
        case.mode == "train"
        or case.runtime != "torch"
        or case.precision == "int8"
        or case.cuda_graphs
    ):
        return "they are not torch's inference in floats, launched as usual"
    if not record.decides("throughput"):
        return "their throughput is marked"
    if not record.kernels:
        return "they have no list of kernels: add `kernels` to the suite's `metrics`"
    settings = case.model_dump(include={"precision", "cast", "compile", "channels_last"})
    threads = f", {record.conditions.threads} threads" if case.on_host else ""
    seconds = record.batch_size / figures["throughput"].value
    step = MeasuredStep(
        record.kernels, record.batch_size, seconds, case.label, _family(record), case.pixels
    )
    return step, ProfileSettings(
        hardware=hardware or record.conditions.hardware + threads, **settings
    )


def _source(path: Path) -> str:
    if not path.is_dir():
        ours = any(path.name == gpu.source for gpu in timm_figures.GPUS.values())
        return f"{path.name} in {timm_figures.CREDIT}" if ours else f"the table {path.name}"
    info = store.read(path).info
    return f"the run {info.suite.get('name')} of {info.started[:10]}, with torch {info.versions.get('torch')}"


def _fitted(rows: Sequence[Row], source: str) -> tuple[DeviceProfile, Counter[str]]:
    left_out = Counter(row for row in rows if isinstance(row, str))
    known = [row for row in rows if not isinstance(row, str)]
    usable = [row for row in known if all(kernel.kind != "unknown" for kernel, _ in row[0].kernels)]
    left_out += Counter({"they run an operator that has no cost here": len(known) - len(usable)})
    if len(settings := {step_settings for _, step_settings in usable}) > 1:
        mixed = "; ".join(sorted(setting.describe() for setting in settings))
        raise InputError(
            f"A profile is for one device and one set of settings, and these have: {mixed}."
        )
    steps = [step for step, _ in usable]
    calibration.check_enough(
        steps, "".join(f" {n:,} were left out: {why}." for why, n in left_out.items())
    )
    return calibration.calibrate(steps, settings.pop(), source), left_out


def shipped_profile(name: str) -> DeviceProfile:
    """Fit a shipped profile afresh, on our table of timm's figures."""
    hardware, source = timm_figures.GPUS[name]
    settings, speeds = _timm_settings(Path(source), hardware), timm_figures.speeds(name)
    rows = [_of_speed(*key, speed, settings) for key, speed in speeds.items()]
    return _fitted(rows, _source(Path(source)))[0]


def calibrate(paths: Sequence[Path], hardware: str | None = None) -> Calibrated:
    rows: list[Row] = []
    notices: list[str] = []
    for path in dict.fromkeys(paths):
        if path.is_dir():
            run = store.read(path)
            rows += (_of_record(record, hardware) for record in run.results.values())
            notices += (f"{path}: {notice}" for notice in run.notices())
        elif path.is_file():
            rows += _of_table(path, hardware)
        else:
            raise InputError(f"There is no table or run folder {path}.")
    profile, left_out = _fitted(rows, " and ".join(dict.fromkeys(map(_source, paths))))
    assumed = any(path.is_file() and not _stated_precision(path) for path in paths)
    return Calibrated(profile, left_out, assumed, notices)
