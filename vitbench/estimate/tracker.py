"""A case's kernels, and its estimated throughput on a device that need not be here."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from vitbench.counting import kernels as kernel_tracing
from vitbench.counting import prediction
from vitbench.estimate import profiles
from vitbench.estimate.pricing import Pricer
from vitbench.estimate.profiles import ProfileSettings
from vitbench.schema import peak
from vitbench.schema.case import Case
from vitbench.schema.caveats import Caveat
from vitbench.schema.device_names import GPU
from vitbench.schema.record import Measured
from vitbench.subject.source import Source
from vitbench.worker.trackers import Tracked

_OUTER_PARTS = 2
# Inference is taken to hold no more than eight of its largest tensor, in fp32.
_BYTES_AN_ELEMENT = 32


def check(source: Source) -> None:
    """Raise InputError if the case names a profile that cannot be read."""
    if source.case.estimate_for:
        profiles.load(source.case.estimate_for.gpu, source.folder)


def kernels(session: Tracked) -> Iterator[Measured]:
    yield Measured(kernels=kernel_tracing.trace(session.source).kernels)


def _unlike(case: Case, settings: ProfileSettings) -> Iterator[str]:
    """Yield the settings that the case states and the profile does not have."""
    stated = case.estimate_for and case.estimate_for.precision_is_given
    if stated and (case.precision, case.cast) != (settings.precision, settings.cast):
        yield case.settings()["precision"]
    for axis in ("compile", "channels_last", "cuda_graphs"):
        if getattr(case, axis) and not getattr(settings, axis, False):
            yield case.settings()[axis]


def _most_that_fit(session: Tracked, settings: ProfileSettings, wanted: int) -> int:
    """Return `wanted`, or the largest batch that `count --fit` allows on that GPU."""
    counts, source = session.record.counts, session.source
    limit = peak.usable_bytes(settings.memory_bytes or 0)
    if not (limit and counts):
        return wanted
    whole = counts.by_module[""]
    if whole.weight_bytes + wanted * whole.largest_tensor * _BYTES_AN_ELEMENT < limit:
        return wanted
    as_estimated = {"device": GPU, "precision": settings.precision, "cast": settings.cast}
    there = replace(source, case=source.case.model_copy(update=as_estimated))
    with suppress(Exception):  # a model that needs values cannot be predicted
        return prediction.largest_batch(
            lambda n: prediction.predict(there, n).peak_bytes, limit, wanted
        )
    return wanted


def estimate(session: Tracked) -> Iterator[Measured]:
    case, target = session.source.case, session.source.case.estimate_for
    if (
        target is None
        or case.mode == "train"
        or case.runtime != "torch"
        or case.precision == "int8"
    ):
        reason = (
            "Only torch's inference in floats is estimated."
            if target
            else "Name a GPU in `estimate_for`."
        )
        yield Measured(missing={"estimate": reason})
        return
    compiled = f"{profiles.spelled(target.gpu)}-compiled"
    gpu = compiled if case.compile and compiled in profiles.shipped() else target.gpu
    profile = profiles.load(gpu, session.source.folder)
    batch = session.batch if target.batch_is_given else profile.seen.usual_batch_size
    most = _most_that_fit(session, profile.settings, batch)
    while not target.batch_is_given and batch > max(most, 1):
        batch //= 2
    pricer = Pricer(profile, batch)
    traced = kernel_tracing.trace(session.source).by_module
    runs = [(module, kernel, count) for (module, kernel), count in traced.items()]
    estimated = pricer.estimate(runs)
    doubts = list(pricer.doubts(runs, session.record.ran.pixels, estimated))
    doubts += [
        f"the estimate is for {estimated.settings}, and not {words}"
        for words in _unlike(case, profile.settings)
    ]
    if batch > most:
        doubts.append(
            f"a batch of {batch} is not predicted to fit in that GPU's memory, which holds {most}"
        )
    if session.record.counts and session.record.counts.uncounted and not doubts:
        doubts.append(f"the estimate leaves out {', '.join(session.record.counts.uncounted)}")
    if "**" not in case.modules:
        estimated = estimated.model_copy(update={"by_module": estimated.down_to(_OUTER_PARTS)})
    yield Measured(
        estimate=estimated,
        marks=tuple(Caveat.of("outside_profile", text) for text in doubts),
        notes=(
            f"estimated, with a 90% interval, for {estimated.settings}, batch {estimated.batch_size}, from {estimated.source}",
        ),
    )
