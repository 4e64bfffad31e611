"""`run` and `bench`."""

from __future__ import annotations

import enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from vitbench.cli import options
from vitbench.cli.read import show_report
from vitbench.schema import words
from vitbench.schema.errors import InputError
from vitbench.schema.words import printable

if TYPE_CHECKING:
    from vitbench.suite.loading import LoadedSuite


class Executor(enum.StrEnum):
    local = "local"
    slurm = "slurm"


def _execute(
    loaded: LoadedSuite,
    out: Path | None,
    resume: bool,
    dry_run: bool,
    where: Executor,
    keep_files: bool,
) -> None:
    from vitbench import running
    from vitbench.launch import sweeps
    from vitbench.report import terminal

    executor: sweeps.Executor = "slurm" if where is Executor.slurm else "local"
    if not dry_run:
        show_report(
            running.run(loaded, out, resume=resume, executor=executor, keep_files=keep_files)
        )
        return
    with sweeps.opened(loaded, executor) as sweep:
        for case in sweep.plan.cases:
            wanted = case.call.function if case.call else ", ".join(case.metrics)
            print(f"{case.id}  {printable(case.describe())}: {wanted}")
        terminal.warn(f"{words.counted(len(sweep.plan.cases), 'case')}. Nothing was measured.")


def run(
    suite: options.SuiteName,
    out: options.Out = None,
    device: options.Devices = None,
    resume: options.Resume = False,
    dry_run: options.DryRun = False,
    dataset: options.DatasetPath = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    limit: options.Limit = None,
    keep_files: options.KeepFiles = False,
    gpus: Annotated[
        options.Words, Option(help="GPU numbers that share the cases, as 0,1,2.")
    ] = None,
    executor: Annotated[Executor, Option(help="Where the cases run.")] = Executor.local,
    partition: Annotated[str | None, Option(help="Slurm: the partition.")] = None,
    gpus_per_task: Annotated[int | None, Option(help="Slurm: GPUs for each case.")] = None,
    time_limit: Annotated[int | None, Option(help="Slurm: minutes for each case.")] = None,
) -> None:
    """Measure a suite's cases, judge its claims and write a report."""
    from vitbench.suite import loading

    slurm = options.given(partition=partition, gpus=gpus_per_task, minutes=time_limit)
    if slurm and executor is not Executor.slurm:
        raise InputError("--partition, --gpus-per-task and --time-limit need --executor slurm.")
    data = options.dataset_keys(dataset, labels, classes, limit, suite)
    loaded = loading.load(suite, options.given(device=device, gpus=gpus, slurm=slurm, dataset=data))
    _execute(loaded, out, resume, dry_run, executor, keep_files)


@options.with_axes()
def bench(
    models: options.Models,
    resolution: options.Resolutions = None,
    metric: Annotated[options.Words, Option(help="As `metrics` in a suite.")] = None,
    seconds: Annotated[
        float | None, Option(help="The seconds of timed calls for each case.")
    ] = None,
    rounds: Annotated[
        int | None, Option(help="Fresh processes for each case, each for that long.")
    ] = None,
    arg: options.ModelArgs = None,
    out: options.Out = None,
    resume: options.Resume = False,
    dry_run: options.DryRun = False,
    dataset: options.DatasetPath = None,
    labels: options.Labels = None,
    classes: options.Classes = None,
    limit: options.Limit = None,
    keep_files: options.KeepFiles = False,
    **axes: Any,
) -> None:
    """Measure models as `run` does, with flags in place of a suite. Repeat a flag to sweep it."""
    timing = options.given(seconds=seconds, rounds=rounds)
    data = options.dataset_keys(dataset, labels, classes, limit)
    if data and metric and "accuracy" not in options.split(metric):
        metric = [*metric, "accuracy"]
    loaded = options.suite_of_flags(
        "bench",
        models,
        arg,
        resolutions=resolution,
        metrics=metric,
        timing=timing,
        dataset=data,
        **axes,
    )
    _execute(loaded, out, resume, dry_run, Executor.local, keep_files)
