"""Why a case is not worth starting, or not safe to."""

from contextlib import suppress
from functools import cache

from vitbench.counting import prediction
from vitbench.counting.counts import Counted
from vitbench.host.resources import available_bytes
from vitbench.schema import peak
from vitbench.schema.case import Case
from vitbench.schema.costs import Counts
from vitbench.schema.errors import Failure, summary
from vitbench.subject.source import Source
from vitbench.worker.devices import Device
from vitbench.worker.requests import Job


def _host_limit(job: Job) -> int:
    return job.memory_limit or int(0.9 * available_bytes())


def for_a_prediction(job: Job) -> int:
    """Return the bytes that a predicted peak may take. On a GPU, `memory_limit` is the card's size."""
    if job.case.on_host:
        return _host_limit(job)
    if not job.memory_limit:
        raise Failure("skipped", "Predicting the largest batch for a GPU needs `memory_limit`.")
    return peak.usable_bytes(job.memory_limit)


def largest_predicted_batch(source: Source, job: Job) -> int:
    limit = for_a_prediction(job)

    @cache
    def peak_at(batch: int) -> int:
        try:
            return prediction.predict(source, batch).peak_bytes
        except Exception as error:
            reason = f"Its largest batch cannot be predicted, so give a number. {summary(error)}"
            raise Failure("unsupported", reason) from None

    if batch := prediction.largest_batch(peak_at, limit):
        return batch
    raise Failure(
        "skipped",
        f"One image is predicted to need {peak_at(1) / 2**20:,.0f} MiB, over the "
        f"{limit / 2**20:,.0f} MiB available.",
    )


def check_peak(job: Job, peak_bytes: int) -> None:
    if job.memory_limit and peak_bytes > job.memory_limit:
        raise Failure(
            "oom",
            f"Its measured peak of {peak_bytes / 2**20:,.1f} MiB is over the `memory_limit` of "
            f"{job.memory_limit / 2**20:,.1f} MiB.",
        )


def check_backend(case: Case, counts: Counts) -> None:
    attends = counts.by_kind["attention_scores"] or counts.by_kind["attention_mixing"]
    if case.attention and attends and "attention" not in counts.built:
        reason = f"{case.model} has its own attention, which cannot be set to {case.attention}."
        raise Failure("unsupported", reason)


def check_affordable(
    source: Source, job: Job, device: Device, counted: Counted, batch: int
) -> None:
    # Time comes first, since predicting memory takes a pass of its own.
    macs = batch * job.case.accumulate * counted.counts.executed_macs
    # The CPU's rate is from a brief probe, which a busy moment can halve, so the model's own wins.
    if device.is_host and job.own_macs_per_second:
        check_time(job, macs / job.own_macs_per_second, "at its best rate on smaller images")
    # The probe is in fp32, which int8 can beat several times over.
    elif device.is_host and job.cpu_macs_per_second and job.case.precision != "int8":
        check_time(job, macs / job.cpu_macs_per_second, "even at this CPU's best rate")
    need, limit = counted.counts.by_module[""].weight_bytes, available_bytes()
    if device.is_host:
        limit = min(_host_limit(job), limit)
        if 4 * need + batch * counted.bytes_moved > limit:  # else it surely fits
            with suppress(Exception):  # a model that needs values cannot be predicted
                need = prediction.predict(source, batch).peak_bytes
    if need > limit:
        raise Failure(
            "skipped",
            f"Not started: it is predicted to need {need / 2**20:,.0f} MiB of host memory, "
            f"and {limit / 2**20:,.0f} MiB is available.",
        )


def check_time(job: Job, seconds_per_call: float, basis: str) -> None:
    budget, calls = job.timing, job.timing.fewest_calls(job.case)
    if budget.skips(job.case, seconds_per_call):
        raise Failure(
            "skipped",
            f"Not timed: {calls} calls would take {calls * seconds_per_call:.3g} s {basis}, over "
            f"the budget of {budget.skip_over_seconds:g} s (timing.skip_over_seconds).",
        )
