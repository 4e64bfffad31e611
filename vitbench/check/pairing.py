"""Times two versions of a case in turns, and says where a slowdown lies."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from vitbench.check.sides import Side
from vitbench.check.slowdown_rule import NEW, OLD, SIDES, Judgement, UntilDecided
from vitbench.host import systems
from vitbench.launch.seats import WorkerSeats
from vitbench.launch.sweeps import Sweep
from vitbench.launch.workers import Launcher
from vitbench.results.changes import Change
from vitbench.schema.errors import Failure
from vitbench.schema.rounds import Round, TurnResult
from vitbench.suite.check_keys import Check
from vitbench.worker.imports import Reads
from vitbench.worker.requests import Job, ListReads, TimeModules

_MOST_NAMED = 3
_TURNS_BEFORE_ASKING = (1, 4, 8, 16, 32)


class _Seats(WorkerSeats):
    """An import can be lazy, so each side is asked what it has read as its turns go on."""

    def __init__(self, launcher: Launcher, jobs: dict[str, Job]) -> None:
        super().__init__(launcher, jobs)
        self.reads: dict[str, Reads] = {}
        self._turns: Counter[str] = Counter()

    def take(self, case: str, seconds: float, fewest_calls: int) -> TurnResult:
        taken = super().take(case, seconds, fewest_calls)
        self._turns[case] += 1
        if self._turns[case] in _TURNS_BEFORE_ASKING:
            reads = self.ask(case, ListReads())
            self.reads[case] = self.reads.get(case, reads).joined(reads)
        return taken


def _slower_modules(seats: WorkerSeats) -> str:
    if seats.jobs[NEW].case.compile:  # hooks would force a recompile
        return ""
    try:
        repeats = range(1 if seats.by_process else 3)
        rounds = [[seats.ask(side, TimeModules()) for side in SIDES] for _ in repeats]
    except Failure:  # not every model takes hooks, and the verdict stands without names
        return ""
    old, new = (
        {name: min(played[side].get(name, 0.0) for played in rounds) for name in rounds[0][side]}
        for side in range(2)
    )
    growth = sorted(
        ((seconds - old.get(name, 0.0), name) for name, seconds in new.items()), reverse=True
    )
    named = [
        f"{name or 'the model itself'} {1e3 * seconds:+.2f} ms"
        for seconds, name in growth[:_MOST_NAMED]
        if seconds > growth[0][0] / 4 > 0
    ]
    return f"Forward time grew most in: {'; '.join(named)}. " if named else ""


def _explained(
    change: Change, rounds: Sequence[Round], judgement: Judgement, modules: str
) -> Change:
    seconds = sum(played.seconds for played in rounds)
    kept = (
        ", with freed memory kept on both sides" if judgement.records[NEW].ran.keeps_memory else ""
    )
    detail = f"{len(rounds)} pairs of processes, in {seconds:.0f} s{kept}."
    if change.metric == "latency" and judgement.crowded:
        detail += " The cores were busy, so these are each process's fastest call."
    if change.metric == "throughput":
        timed = judgement.records.values()
        old, new = (max(record.throughput.samples_s) for record in timed if record.throughput)
        detail += f" The slowest call took {1e3 * new:,.1f} ms, and before {1e3 * old:,.1f} ms."
    if change.verdict == "regressed":
        detail = modules + detail
    elif change.verdict == "inconclusive" and change.gates and change.past_tolerance:
        detail += " A quieter machine would decide it, or a larger check.most_seconds."
    elif change.verdict == "inconclusive" and change.gates and not change.doubt:
        detail += " To time it for longer, raise check.seconds."
    return replace(change, detail=detail)


def _to_time(side: Side, named: Sequence[str], batch: int, keep_memory: bool) -> Side:
    """Return a side that is ready to be timed. Latency stands in for any other timed metric."""
    timed = [word for word in ("latency", "throughput") if word in named] or ["latency"]
    asked = {"batch_size": batch, "metrics": (*side.job.case.metrics, *timed)}
    allocator = {"allocator": "keep"} if keep_memory else {}
    record = side.record.but(
        case=side.record.case.model_copy(update=asked),
        batch_size=batch,
        observed=side.record.observed | allocator,
    )
    case = side.job.case.model_copy(update=asked | allocator)
    return Side(replace(side.job, case=case, input_cycle=record.input_cycle), record, side.reads)


def _have_the_same_images(old: Side, new: Side) -> bool:
    return len({side.record.identity and side.record.identity.inputs for side in (old, new)}) == 1


def compare(
    sweep: Sweep, old: Side, new: Side, named: Sequence[str], settings: Check, cases: int
) -> tuple[list[Change], Side, Side]:
    """Time two sides in turns.

    Return the changes in the `named` metrics, and the sides with their timings. A side that fails
    raises SideFailed.
    """
    # Whether a process pays for page faults is partly luck, which would hide a small slowdown.
    is_free_to_choose = "allocator" not in sweep.suite.model_fields_set
    keep_memory = is_free_to_choose and new.job.case.on_host and systems.this.can_keep_memory
    # With `max` the two may differ, and only the smaller fits both.
    batch = min(side.record.batch_size or 1 for side in (old, new))
    cycles = [side.record.input_cycle for side in (old, new)]
    if all(cycle and cycle.batches for cycle in cycles) and _have_the_same_images(old, new):
        # Each side chose batches of its own, and the difference between those is no slowdown.
        old = old._replace(record=old.record.but(input_cycle=cycles[1]))
    sides = {
        OLD: _to_time(old, named, batch, keep_memory),
        NEW: _to_time(new, named, batch, keep_memory),
    }
    rule = UntilDecided({name: side.record for name, side in sides.items()}, settings, cases)
    with _Seats(sweep.launcher, {name: side.job for name, side in sides.items()}) as seats:
        judgement, rounds = rule.run(seats, seats.clock)
        slower = any(change.verdict == "regressed" for change in judgement.changes)
        modules = _slower_modules(seats) if slower else ""

    def gained(side: Side, name: str) -> Side:
        record = judgement.records[name] if batch == side.record.batch_size else side.record
        return Side(side.job, record, side.reads.joined(seats.reads[name]))

    changes = [_explained(change, rounds, judgement, modules) for change in judgement.changes]
    return changes, gained(old, OLD), gained(new, NEW)
