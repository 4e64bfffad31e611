"""A record gains its timings, and whatever was seen beside them."""

from collections.abc import Mapping, Sequence

from vitbench.analysis import turn_series
from vitbench.schema.record import Record
from vitbench.schema.rounds import Sitting
from vitbench.schema.series import Series, Warmup
from vitbench.schema.telemetry import worst_telemetry


def with_timings(
    record: Record, series: Mapping[str, Series], sittings: Sequence[Sitting]
) -> Record:
    turns, calls = [turn for sitting in sittings for turn in sitting.turns], series.get("latency")
    aside = {(t.round, t.lap) for each in series.values() for t in each.turns or () if t.set_aside}
    used = [turn for turn in turns if (turn.round, turn.lap) not in aside]
    return record.but(
        **{
            figure: each
            for figure, each in series.items()
            if figure in record.case.figures_from_turns
        },
        warmup=Warmup(
            calls=min(sitting.warmup.calls for sitting in sittings),
            steady=all(sitting.warmup.steady for sitting in sittings),
        ),
        cpu_contended=turn_series.contended(used) if record.case.on_host else None,
        telemetry=worst_telemetry([record.telemetry, *(each.telemetry for each in sittings)]),
        missing=record.missing | {k: v for each in sittings for k, v in each.missing.items()},
        marks=(*record.marks, *(turn_series.unevenness(calls.samples_s) if calls else ())),
    )
