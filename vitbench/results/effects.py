"""What the settings that a run varied do to each model: its fastest way, and each setting's effect."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from vitbench.results import columns
from vitbench.results.row import Row, grouped
from vitbench.results.variants import varying_axes
from vitbench.schema.axes import AXES, DEFAULTS

#: These choose how the same work gets done, so the fastest choice is an answer.
_WAYS = (
    *("device", "hardware", "runtime", "precision", "quantise", "attention"),
    *("fuse", "channels_last", "compile", "cuda_graphs", "threads", "allocator"),
)


class FastestWay(NamedTuple):
    metric: str
    #: Those that cannot be told from the fastest, with any in full precision first.
    best: list[Row]
    #: The plainest way, which is eager fp32 if that was timed.
    base: Row
    #: The fastest in full precision, if the fastest of all is not.
    in_full_precision: Row | None


class Effect(NamedTuple):
    """Pairs of cases, without and with one value of an axis, that differ in nothing else."""

    axis: str
    pairs: list[tuple[Row, Row]]


def speed_metric(entries: Sequence[Row]) -> str | None:
    """Latency, unless batches differ or only throughput was taken."""
    wanted = ["latency", "throughput"]
    if len({entry.batch_size for entry in entries}) > 1:
        del wanted[0]
    return next((m for m in wanted if sum(e.decides(m) for e in entries) > 1), None)


def _apart_from(entry: Row, axes: Collection[str]) -> Hashable:
    rest = [(axis, word) for axis, word in entry.settings.items() if axis not in axes]
    return entry.name, entry.ran.size, tuple(rest)


def fastest_ways(entries: Sequence[Row]) -> Iterator[FastestWay]:
    for own in grouped(entries, lambda entry: _apart_from(entry, _WAYS)).values():
        if metric := speed_metric(own):
            speed = columns.of_metric(metric)
            best = sorted(speed.best(own), key=lambda entry: not entry.ran.in_full_precision)
            timed = list(filter(speed.decides, own))
            full = speed.best([entry for entry in timed if entry.ran.in_full_precision])
            base = min(timed, key=lambda entry: len(entry.ran.changed_axes))
            lossless = None if best[0].ran.in_full_precision else next(iter(full), None)
            yield FastestWay(metric, best, base, lossless)


def of_settings(entries: Sequence[Row]) -> Iterator[Effect]:
    """Each value is set against the axis's default if that was run, and else against its first."""
    for axis in (axis for axis in varying_axes(entries) if axis in AXES):
        usual = min(entries, key=lambda entry: getattr(entry.ran, axis) != DEFAULTS[axis])
        ignored = {axis, "hardware"} if axis == "device" else {axis}
        by_value = grouped(entries, lambda entry: entry.settings.get(axis))  # noqa: B023
        bases = {_apart_from(e, ignored): e for e in by_value.pop(usual.settings.get(axis))}
        for own in by_value.values():
            keyed = ((_apart_from(entry, ignored), entry) for entry in own)
            if pairs := [(bases[key], entry) for key, entry in keyed if key in bases]:
                yield Effect(axis, pairs)
