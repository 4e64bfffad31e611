"""The race: time every quick candidate briefly, and score only the one that would win."""

import time
from collections.abc import Callable, Sequence

from vitbench.launch.workers import OutOfTime
from vitbench.schema import words
from vitbench.schema.axes import DEFAULTS
from vitbench.schema.case import Case
from vitbench.schema.tuning import Offer, Wish
from vitbench.tune import candidates
from vitbench.tune.candidates import Candidate
from vitbench.tune.field import NEAR, Field, require_ok
from vitbench.tune.referee import Referee
from vitbench.tune.rescue import rescue
from vitbench.tune.stages import Stages

_CLOSE_SECONDS, _FINAL_SECONDS = 2.5, 4.0
# Shares of the time: by when each part must end, and what scoring eager fp32 may take.
_SCREENED_BY, _SEARCHED_BY, _CHOSEN_BY, _FOR_EAGERS_SCORE = 0.6, 0.75, 0.88, 0.15
# We take it that neither a compiler, over runtimes that fuse the graph, nor a batch size gains more.
_OUT_OF_REACH = 1.3
_ATTEMPTS_AT_A_CLEAN_TIMING = 3
_NOTHING_LOSSY = (
    "Lower precisions: they change the outputs. Allow that with --dataset and --max-drop, or with "
    "--max-error."
)


def _in_torch(candidate: Candidate) -> bool:
    return candidate.case.runtime == DEFAULTS["runtime"]


class Race:
    """After `run`, or wherever that was stopped, `leader` is the best answer so far."""

    def __init__(
        self,
        eager: Case,
        offers: Sequence[Offer],
        wish: Wish,
        stages: Stages,
        images: int,
        seconds: float,
    ) -> None:
        self.field = Field(eager, wish, stages)
        self._referee = Referee(self.field, images, _FOR_EAGERS_SCORE * seconds)
        self._offers, self._start, self._seconds = offers, time.monotonic(), seconds
        self._waiting: list[Candidate] = []
        self._confirmed: Candidate | None = None
        self.notices: list[str] = []
        self.ran_out_of_time = False

    def run(self) -> None:
        field, settle = self.field, self._referee.settle
        self._by(_SCREENED_BY, self._enter, self._screen)
        if field.timed():
            self._by(_SEARCHED_BY, self._batch_eager)
            self._by(_CHOSEN_BY, settle)
            self._by(_SEARCHED_BY, lambda: rescue(field, self._referee), self._build_the_slow_ones)
            self._by(_CHOSEN_BY, self._time_the_close_ones, settle)
            self._by(1, self._confirm)
        left = (candidate for candidate in self._waiting if candidate not in field.members)
        field.untried += [f"{candidate.title}: no time was left." for candidate in left]

    def _by(self, share: float, *parts: Callable[[], object]) -> None:
        self.field.until = self._start + share * self._seconds
        try:
            for part in parts:
                part()
        except OutOfTime:
            self.ran_out_of_time = True

    def _enter(self) -> None:
        field, eager = self.field, self.field.eager
        plain, fused = field.measure("Counting", [eager.case, eager.but(fuse=True).case], "macs")
        require_ok(plain)
        assert plain.counts
        eager.record = plain
        self._waiting = candidates.of_offers(eager.case, self._offers, plain.counts, fused.counts)
        has_no_budget = field.wish.max_drop is None and field.wish.max_error is None
        if has_no_budget and any(candidate.is_lossy for candidate in self._waiting):
            self._waiting = [candidate for candidate in self._waiting if not candidate.is_lossy]
            field.untried.append(_NOTHING_LOSSY)

    def _screen(self) -> None:
        """Time the candidates briefly.

        There are two waves, so that an export that hangs cannot take the time of those that need
        none.
        """
        quick = [candidate for candidate in self._waiting if not candidate.offer.is_slow_to_build]
        same_runtime = [
            candidate
            for candidate in quick
            if candidate.case.runtime == self.field.eager.case.runtime
        ]
        for wave in filter(
            None,
            (same_runtime, [candidate for candidate in quick if candidate not in same_runtime]),
        ):
            self.field.time(f"Timing {words.counted(len(wave), 'candidate')} briefly", wave)
        if not quick:
            self.field.time("Timing it as it is", [])

    def _batch_eager(self) -> None:
        self.field.eager = self.field.at_its_best_batch(self.field.eager)

    def _why_not_to_build(self, slow: Candidate) -> str | None:
        field, leader, precision = self.field, self._referee.settle(), slow.case.precision
        fusing = [c for c in field.timed() if not _in_torch(c) and c.case.precision == precision]
        if fusing and field.speedup(leader, field.first_of(fusing)).low > _OUT_OF_REACH:
            return f"{leader.title} is far faster than any runtime in {precision}"
        for compiled in (candidate for candidate in field.timed() if candidate.offer.inherits):
            if slow.offer.inherits and field.speedup(leader, compiled).low > NEAR:
                return f"{compiled.title}, which has the same compiler, was clearly slower"
        return None

    def _build_the_slow_ones(self) -> None:
        field = self.field
        for slow in sorted((c for c in self._waiting if c.offer.is_slow_to_build), key=_in_torch):
            model = field.first_of(list(filter(_in_torch, field.running()))).case
            slow.case = slow.but(
                **{axis: getattr(model, axis) for axis in slow.offer.inherits}
            ).case
            if why_not := self._why_not_to_build(slow):
                self._waiting.remove(slow)
                field.untried.append(f"{slow.title}: {why_not}.")
            else:
                field.time(f"Building {slow.title}", [slow])

    def _time_the_close_ones(self) -> None:
        field, leader = self.field, self._referee.settle()
        for candidate in filter(field.has_batches_to_try, field.running()):
            if field.speedup(leader, candidate).value < _OUT_OF_REACH:
                field.at_its_best_batch(candidate)
            else:
                field.untried.append(f"{candidate.title} at other batch sizes: it was far behind.")
        close = [c for c in field.running() if c is leader or field.speedup(c, leader).high > 1]
        if len(close) > 1:
            field.time("Timing the closest again", close, _CLOSE_SECONDS)

    def _doubts(self, candidate: Candidate) -> list[str]:
        records = filter(None, (candidate.record, self.field.eager.record))
        return [doubt for record in records for doubt in record.doubts(self.field.wish.goal)]

    def _best_that_passed(self) -> Candidate:
        return self.field.first_of(
            [candidate for candidate in self.field.running() if candidate.passed]
        )

    def _unless_within_noise(self, first: Candidate) -> Candidate:
        is_sure = first.is_timed(self.field.wish.goal) and not self._doubts(first)
        return first if is_sure and self.field.speedup(first).low > 1 else self.field.eager

    def _confirm(self) -> None:
        """Time the leader afresh, since the fastest of many was also the luckiest."""
        while (first := self._best_that_passed()) is not self.field.eager:
            for attempt in range(_ATTEMPTS_AT_A_CLEAN_TIMING):
                what = f"Timing {first.title} afresh" + (f", try {attempt + 1}" if attempt else "")
                self.field.time(what, [self.field.eager, first], _FINAL_SECONDS)
                if first.why_not or not self._doubts(first):
                    break
            if not first.why_not:  # else it has failed, and the next takes its place
                break
        if first is not self.field.eager and (doubts := self._doubts(first)):
            first.why_not = (
                f"Its timing beside eager fp32 is marked, and decides nothing: {doubts[0]}."
            )
            self.notices.append(f"{first.title} seemed fastest. {first.why_not}")
        self._confirmed = self._unless_within_noise(first)

    @property
    def timed_afresh(self) -> bool:
        return self._confirmed is not None

    @property
    def leader(self) -> Candidate:
        return self._confirmed or self._unless_within_noise(self._best_that_passed())

    def fate(self, candidate: Candidate) -> str:
        """Say why a candidate is not the leader."""
        if candidate.why_not or candidate not in self.field.timed():
            return candidate.why_not or "The race ended before it was timed."
        leader = self.leader
        value, low, high = self.field.speedup(leader, candidate)
        if low > 1:
            return f"It is slower: the winner is {value:.2f}× as fast ({low:.2f} to {high:.2f})."
        if not candidate.passed and value < 1 / NEAR:
            return "It may be faster, but the race ended before it was judged."
        if leader is self.field.eager:
            return "It was not shown to beat eager fp32 beyond noise."
        merit = (
            "is no more trouble" if leader.complexity <= candidate.complexity else "seems faster"
        )
        return f"It is not told apart from the winner, which {merit}."
