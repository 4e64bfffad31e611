"""A record gains its timings, and whatever was seen beside them."""

from collections.abc import Callable, Mapping, Sequence

from vitbench.schema.record import Record
from vitbench.schema.rounds import Round, Sitting, sittings_of, turns_of
from vitbench.schema.series import Series, Warmup
from vitbench.schema.telemetry import worst_telemetry
from vitbench.schema.turns import FIGURES, Paired, Turn
from vitbench.timing import turn_series
from vitbench.timing.turn_series import GroupTurns


def timed(
    untimed: Mapping[str, Record],
    rounds: Sequence[Round],
    group: str = "",
    select: Callable[[GroupTurns], GroupTurns] = turn_series.calm_turns,
) -> dict[str, Record]:
    """Return the records with their timings. `select` gives the turns that the figures use."""
    sittings = sittings_of(rounds)
    turns = {case: turns_of(sittings[case]) for case in untimed}
    used = select(turns)
    fresh = sorted({played.number for played in rounds if not played.stayed})
    paired = Paired(group=group, fresh_rounds=tuple(fresh))
    by_figure = {figure: turn_series.series(turns, used, figure, paired) for figure in FIGURES}
    timed_records = {}
    for case, record in untimed.items():
        series = {
            figure: series[case].model_copy(update={"method": sittings[case][-1].methods[figure]})
            for figure, series in by_figure.items()
            if case in series
        }
        timed_records[case] = _with_timings(record, series, sittings[case], used[case])
    return timed_records


def _with_timings(
    record: Record, series: Mapping[str, Series], sittings: Sequence[Sitting], used: Sequence[Turn]
) -> Record:
    calls = None if used[0].cycles else series.get("latency")
    return record.but(
        **{figure: series[figure] for figure in record.case.figures_from_turns if figure in series},
        warmup=Warmup(
            calls=min(sitting.warmup.calls for sitting in sittings),
            steady=all(sitting.warmup.steady for sitting in sittings),
        ),
        cpu_contended=turn_series.contended(used) if record.case.on_host else None,
        page_faults=turn_series.page_faults(used),
        telemetry=worst_telemetry([record.telemetry, *(sitting.telemetry for sitting in sittings)]),
        missing=record.missing | {k: v for sitting in sittings for k, v in sitting.missing.items()},
        marks=(*record.marks, *(turn_series.unevenness(calls.samples_s) if calls else ())),
    )
