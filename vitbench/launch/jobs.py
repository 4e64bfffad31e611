"""A job is one case. Whatever happens to its worker, it gives a record."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace

from vitbench.launch.workers import FOR_COUNTING, Launcher, Worker
from vitbench.schema import names
from vitbench.schema.case import Case
from vitbench.schema.errors import Failure, InputError
from vitbench.schema.record import Record
from vitbench.schema.turns import Footprint
from vitbench.worker.requests import Export, Finish, Job, Measure

_LIBRARIES = {"timm": "timm", "torchvision": "torchvision", "hf": "transformers.modeling_utils"}


def modules_to_preload(cases: Iterable[Case]) -> set[str]:
    """Return the imports that would otherwise cost every worker a second or more."""
    modules = {
        *FOR_COUNTING,
        "vitbench.worker.devices.cpu",
        "einops",
        "vitbench_models.layers",
        "vitbench_models.attention",
    }
    for case in cases:
        modules.add(f"vitbench.worker.runtimes.{case.runtime}")
        if library := _LIBRARIES.get(names.split(case.model)[0]):
            modules.add(library)
        if case.family and case.weights == "pretrained":
            modules.add("timm")
        if "fvcore" in case.metrics:
            modules.add("fvcore.nn")
    return modules


def _can_reuse_worker(job: Job) -> bool:
    """Tell whether this is a built-in model, whose counting leaves nothing behind in a process."""
    case = job.case
    changes_its_process = case.threads or case.keeps_memory or not case.on_host
    plain = not (case.call or job.fresh_models or (case.uses_device and changes_its_process))
    return bool(case.family) and plain


def _was_only_counted(record: Record) -> bool:
    never_ran = record.status == "skipped" and record.outputs_finite is None
    counted = record.status == "ok" and not record.case.uses_device
    return (never_ran or counted) and not record.imported


def worker_for(job: Job, launcher: Launcher) -> Worker:
    """Return a worker for the job.

    Any export is made by another worker first, so that it leaves no memory or threads in this one.
    """
    worker = launcher.start_or_reuse(job.log) if _can_reuse_worker(job) else launcher.start(job.log)
    if not (job.exports and job.case.uses_device):
        return worker
    with ExitStack() as unless_unused:
        unless_unused.push(worker)
        try:
            if not worker.ask(Export(job), job.timing.timeout_seconds):
                unless_unused.pop_all()
                return worker
        except InputError:
            pass  # the next worker meets it too, and has the counts by then
        except Failure as failure:
            if failure.status == "timeout":
                raise
    return launcher.start(job.log)


def measure(job: Job, launcher: Launcher) -> tuple[Record, Footprint | None]:
    """Measure all that turns do not give. A crash keeps whatever came before it.

    Only a case that is fit to time has a footprint.
    """
    if job.kept:
        added, footprint = measure(replace(job, kept=None), launcher)
        return job.kept.joined_by(added), footprint
    worker, record, seconds = None, None, job.timing.timeout_seconds
    try:
        with ExitStack() as at_the_end:
            worker = at_the_end.enter_context(worker_for(job, launcher))
            record = worker.ask(Measure(job), seconds)
            if worker.spoiled_by:
                at_the_end.close()
                return measure(replace(job, spoiling_batch=worker.spoiled_by), launcher)
            if _can_reuse_worker(job) and _was_only_counted(record):
                at_the_end.pop_all()
                launcher.set_aside(worker)
            if record.status != "ok" or not job.case.is_timed:
                return record, None
            return worker.ask(Finish(record), seconds)
    except Failure as failure:
        return job.failed(failure, record or (worker.so_far if worker else None)), None


def run(job: Job, launcher: Launcher) -> Record:
    return measure(job, launcher)[0]
