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


def speed_metric(rows: Sequence[Row]) -> str | None:
    """Choose latency, unless batches differ or only throughput was taken."""
    wanted = ["latency", "throughput"]
    if len({row.batch_size for row in rows}) > 1:
        del wanted[0]
    return next((m for m in wanted if sum(row.decides(m) for row in rows) > 1), None)


def _apart_from(row: Row, axes: Collection[str]) -> Hashable:
    rest = [(axis, word) for axis, word in row.settings.items() if axis not in axes]
    return row.name, row.ran.size, tuple(rest)


def fastest_ways(rows: Sequence[Row]) -> Iterator[FastestWay]:
    for ways in grouped(rows, lambda row: _apart_from(row, _WAYS)).values():
        if metric := speed_metric(ways):
            speed = columns.of_metric(metric)
            best = sorted(speed.best(ways), key=lambda row: not row.ran.in_full_precision)
            timed = list(filter(speed.decides, ways))
            full = speed.best([row for row in timed if row.ran.in_full_precision])
            base = min(timed, key=lambda row: len(row.ran.changed_axes))
            lossless = None if best[0].ran.in_full_precision else next(iter(full), None)
            yield FastestWay(metric, best, base, lossless)


def of_settings(rows: Sequence[Row]) -> Iterator[Effect]:
    """Yield each setting's effect, against the axis's default if that was run, and else its first value."""
    for axis in (axis for axis in varying_axes(rows) if axis in AXES):
        usual = min(rows, key=lambda row: getattr(row.ran, axis) != DEFAULTS[axis])
        ignored = {axis, "hardware"} if axis == "device" else {axis}
        by_value = grouped(rows, lambda row: row.settings.get(axis))  # noqa: B023
        bases = {_apart_from(row, ignored): row for row in by_value.pop(usual.settings.get(axis))}
        for same_value in by_value.values():
            keyed = ((_apart_from(row, ignored), row) for row in same_value)
            if pairs := [(bases[key], row) for key, row in keyed if key in bases]:
                yield Effect(axis, pairs)
