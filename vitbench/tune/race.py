"""The race: time every quick candidate briefly, and score only the one that would win."""

import math
import time
from collections.abc import Callable, Sequence

from vitbench.analysis import proportions
from vitbench.launch.workers import OutOfTime
from vitbench.schema import metrics, words
from vitbench.schema.axes import DEFAULTS
from vitbench.schema.case import Case
from vitbench.schema.errors import Failure
from vitbench.schema.spellings import parse_recipe
from vitbench.schema.tuning import Offer, Wish
from vitbench.tune import budget, candidates
from vitbench.tune.candidates import Candidate
from vitbench.tune.stages import Stages, linked, with_limit

_BRIEF_SECONDS, _CLOSE_SECONDS, _FINAL_SECONDS = 1.0, 2.5, 4.0
# Candidates that are not told apart tie only if they are also this near.
_NEAR = 1.05
# Shares of the time: by when each part must end, and what scoring eager fp32 may take.
_SCREENED_BY, _SEARCHED_BY, _CHOSEN_BY, _FOR_EAGERS_SCORE = 0.6, 0.75, 0.88, 0.15
_FEWEST_AT_A_LOOK, _FIRST_LOOK = 100, 0.25
# An option is kept if it lowers the output error to this share, and scored again at the next.
_LOWER, _MUCH_LOWER = 0.9, 0.7
# A compiler does not beat runtimes that already fuse the graph by this much.
_BEYOND_A_COMPILER = 1.3
_MOST_MISSES = 3
_BEYOND_A_BATCH = 1.3
_NO_TIME = "There was no time left for it."
_ATTEMPTS_AT_A_CLEAN_TIMING = 3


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
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.wish, self._offers, self._stages, self._images = wish, offers, stages, images
        self._start, self._seconds, self._until = clock(), seconds, math.inf
        #: Every timing stage has it, which links them.
        self._anchor = Candidate(eager, Offer({}), passed=True)
        #: For throughput, at its own best batch size.
        self.eager = self._anchor
        self.field = [self.eager]
        self.notices: list[str] = []
        self.untried: list[str] = []
        self.timed_afresh, self.ran_out_of_time = False, False
        self._lossy_ones_scored = 0
        self._confirmed: Candidate | None = None
        self._batches_tried: set[Candidate] = set()

    # What is known

    def _running(self) -> list[Candidate]:
        return [c for c in self.field if c.is_timed(self.wish.goal) and not c.why_not]

    def speedup(self, candidate: Candidate, other: Candidate | None = None) -> metrics.Quantity:
        return candidate.speedup(other or self.eager, self.wish.goal)

    def _first_of(self, some: Sequence[Candidate]) -> Candidate:
        """The simplest of those that tie with the fastest."""
        fastest = max(some, key=lambda each: self.speedup(each).value, default=self.eager)
        leads = ((each, self.speedup(fastest, each)) for each in some)
        tied = [each for each, lead in leads if lead.low <= 1 and lead.value <= _NEAR]
        return min(tied, key=lambda each: each.complexity, default=fastest)

    @property
    def leader(self) -> Candidate:
        if self._confirmed:
            return self._confirmed
        first = self._first_of([each for each in self._running() if each.passed])
        return first if self._beats_eager(first) else self.eager

    def _beats_eager(self, candidate: Candidate) -> bool:
        records = candidate.record, self.eager.record
        is_clean = all(record and record.decides(self.wish.goal) for record in records)
        return is_clean and self.speedup(candidate).low > 1

    # Stages

    def _run(self, what: str, some: Sequence[Candidate], seconds: float = 0) -> None:
        """Timed beside the anchor, if `seconds` are given."""
        entered = list(dict.fromkeys([self._anchor, *some] if seconds else some))
        self.field += [each for each in entered if each not in self.field]
        asked = {"metrics": ("macs", self.wish.goal if seconds else "output_error")}
        cases = [each.case.model_copy(update=asked) for each in entered]
        records = self._stages.measure(what, cases, seconds or _BRIEF_SECONDS, self._until)
        if seconds and records[0].status != "ok":
            raise Failure(records[0].status, f"It does not run in eager fp32. {records[0].reason}")
        for each, record in zip(entered, records, strict=True):
            each.record = linked(record, records[0]) if seconds else record
            if each is self._anchor:
                continue
            if fault := budget.fault(record):
                each.why_not = fault
            elif objection := budget.error_objection(record, self.wish):
                each.why_not, each.loses_too_much = objection, True

    def _score(self, candidate: Candidate, images: int) -> None:
        case = with_limit(candidate.case, images).model_copy(update={"metrics": ("accuracy",)})
        what = f"Scoring {candidate.title} on {images:,} images"
        (candidate.scored,) = self._stages.measure(what, [case], _BRIEF_SECONDS, self._until)

    # The parts of the race

    def _entrants(self) -> list[Candidate]:
        cases = [
            self.eager.case.model_copy(update={"metrics": ("macs",), "fuse": f})
            for f in (False, True)
        ]
        plain, fused = self._stages.measure("Counting", cases, _BRIEF_SECONDS, self._until)
        self.eager.record = plain
        if not plain.counts or plain.status != "ok":
            raise Failure(plain.status, f"It does not run in eager fp32. {plain.reason}")
        found = candidates.of_offers(self.eager.case, self._offers, plain.counts, fused.counts)
        if self.wish.max_drop is not None or self.wish.max_error is not None:
            return found
        if any(each.is_lossy for each in found):
            self.untried.append(
                "Lower precisions: they change the outputs. Allow that with --dataset and "
                "--max-drop, or with --max-error."
            )
        return [each for each in found if not each.is_lossy]

    def _at_its_best_batch(self, candidate: Candidate) -> Candidate:
        if candidate in self._batches_tried or len(self.wish.batch_sizes) < 2:
            return candidate
        others = [candidate.but(batch_size=size) for size in self.wish.batch_sizes[1:]]
        for each in others:
            each.passed = candidate is self._anchor
        self._batches_tried |= {candidate, *others}
        self._run(
            f"Trying {candidate.title} at other batch sizes", [candidate, *others], _BRIEF_SECONDS
        )
        running = [each for each in self._running() if each in (candidate, *others)]
        best = self._first_of(running) if running else candidate
        for each in running:
            if each is not best:
                each.why_not = f"It is no faster than at batch {best.case.batch_size}."
        return best

    def _score_eager(self) -> None:
        """On as many images as the time allows."""
        assert self.eager.record
        figure = self.eager.record.figures[self.wish.goal].value
        a_second = (
            figure
            if self.wish.goal == "throughput"
            else 1e3 * (self.eager.record.batch_size or 1) / figure
        )
        affordable = max(int(_FOR_EAGERS_SCORE * self._seconds * a_second), _FEWEST_AT_A_LOOK)
        if affordable < self._images:
            self._images = (
                int(float(f"{affordable:.1g}")) if affordable < self._images / 1.5 else self._images
            )
        self._score(self.eager, self._images)

    def _judge(self, candidate: Candidate) -> None:
        points = self.wish.max_drop
        if points is None:
            candidate.passed = True
            return
        level = budget.confidence(self._lossy_ones_scored if candidate.is_lossy else 0)
        if not self.eager.scored and not budget.too_few(self._images, points, level):
            self._score_eager()
        if why_not := budget.too_few(self._images, points, level):
            lossless = (
                "" if candidate.is_lossy else " Without --dataset, its output error would admit it."
            )
            candidate.why_not = why_not + lossless
            return
        reference = self.eager.scored
        assert reference
        if not (reference.accuracy and reference.decides("measured_top1")):
            doubts = "; ".join(reference.doubts("measured_top1")) or reference.reason
            candidate.why_not = f"No drop can be judged, since in eager fp32 {doubts}."
            return
        self._lossy_ones_scored += candidate.is_lossy
        part = int(_FIRST_LOOK * self._images)
        for images in ([part] if candidate.is_lossy and part >= _FEWEST_AT_A_LOOK else []) + [
            self._images
        ]:
            self._score(candidate, images)
            assert candidate.scored
            answers = candidate.scored.accuracy
            if not (
                answers and (differing := proportions.disagreement(reference.accuracy, answers))
            ):
                candidate.why_not = budget.fault(candidate.scored) or "No image was left to score."
                return
            if images < self._images and not budget.is_hopeless(
                differing, self._images, points, level
            ):
                continue
            candidate.why_not = budget.drop_objection(differing, points, level)
            candidate.passed = not candidate.why_not
            candidate.loses_too_much = not candidate.passed
            return

    def _settle(self) -> Candidate:
        """Judges the first in speed, until one passes."""
        while not (first := self._first_of(self._running())).passed:
            if self._at_its_best_batch(first) is first and not first.why_not:
                self._judge(first)
        return first

    def _rescue(self, failed: Candidate) -> None:
        """Keeps each of its quantiser's options that lowers the output error."""
        best, judged, misses = failed, failed, 0
        for option in failed.offer.rescues:
            if misses == _MOST_MISSES:
                self.untried.append(
                    f"{best.title} with {option}: the options before it did not help."
                )
                continue
            trial = best.but(
                quantise=parse_recipe("+".join([*best.case.quantiser_options, option]))
            )
            self._run(f"Trying {trial.title}", [trial])
            self._batches_tried.add(trial)
            if not (
                trial.error and best.error and judged.error and trial.error < _LOWER * best.error
            ):
                trial.why_not = trial.why_not or "That option did not lower the output error."
                misses += 1
                continue
            best, misses = trial, 0
            if trial.why_not:
                continue
            if self.wish.max_drop is not None and trial.error > _MUCH_LOWER * judged.error:
                trial.why_not = (
                    f"Its output error is too near that of {judged.title}, which lost too much."
                )
                continue
            self._run(f"Timing {trial.title}", [trial], _BRIEF_SECONDS)
            if self._settle() is trial or not trial.loses_too_much:
                return
            judged = trial

    def _rescue_what_would_win(self) -> None:
        failed = [
            c
            for c in self.field
            if c.loses_too_much and c.offer.rescues and c.is_timed(self.wish.goal)
        ]
        for each in sorted(failed, key=lambda each: -self.speedup(each).value)[:1]:
            if self.speedup(each, self._settle()).value > _NEAR:
                self._rescue(each)

    def _compile(self, waiting: Sequence[Candidate]) -> None:
        """They all use one compiler or are as slow, so once one has clearly lost, the rest are spared."""
        for number, each in enumerate(waiting):
            leader, timed = self._settle(), [c for c in self.field if c.is_timed(self.wish.goal)]
            in_torch = [c for c in self._running() if c.case.runtime == DEFAULTS["runtime"]]
            model = self._first_of(in_torch).case
            each.case = each.case.model_copy(
                update={axis: getattr(model, axis) for axis in each.offer.inherits}
            )
            fusing = [
                c
                for c in timed
                if c.case.runtime != DEFAULTS["runtime"] and c.case.precision == each.case.precision
            ]
            if fusing and self.speedup(leader, self._first_of(fusing)).low > _BEYOND_A_COMPILER:
                why = f"{leader.title} is far faster than any runtime in {each.case.precision}"
            elif lost := next(
                (
                    c
                    for c in waiting[:number]
                    if c in timed and c.offer.inherits and self.speedup(leader, c).low > _NEAR
                ),
                None,
            ):
                why = f"{lost.title}, which has the same compiler, was clearly slower"
            else:
                self._run(f"Building {each.title}", [each], _BRIEF_SECONDS)
                continue
            self.untried.append(f"{each.title}: {why}.")

    def _time_the_close_ones(self) -> None:
        leader = self._settle()
        for each in self._running():
            if self.speedup(leader, each).value < _BEYOND_A_BATCH:
                self._at_its_best_batch(each)
            elif len(self.wish.batch_sizes) > 1 and each not in self._batches_tried:
                self.untried.append(f"{each.title} at other batch sizes: it was far behind.")
        close = [
            each
            for each in self._running()
            if self.speedup(each, leader).high > 1 or each is leader
        ]
        if len(close) > 1:
            self._run("Timing the closest again", close, _CLOSE_SECONDS)

    def _confirm(self) -> None:
        """The fastest of many was also the luckiest, so its speed-up is taken from a new timing."""
        first = self._first_of([each for each in self._running() if each.passed])
        for attempt in range(_ATTEMPTS_AT_A_CLEAN_TIMING if first is not self.eager else 0):
            self._run(
                f"Timing {first.title} afresh{' again' * attempt}",
                [self.eager, first],
                _FINAL_SECONDS,
            )
            records = filter(None, (first.record, self.eager.record))
            doubts = [doubt for record in records for doubt in record.doubts(self.wish.goal)]
            if first.why_not:
                return self._confirm()
            if not doubts:
                break
        else:
            if first is not self.eager:
                first.why_not = (
                    f"Its timing beside eager fp32 is marked, and decides nothing: {doubts[0]}."
                )
                self.notices.append(f"{first.title} seemed fastest. {first.why_not}")
        self._confirmed = first if not first.why_not and self._beats_eager(first) else self.eager
        self.timed_afresh = True
        return None

    def _by(self, share: float, *parts: Callable[[], object]) -> None:
        self._until = self._start + share * self._seconds
        try:
            for part in parts:
                part()
        except OutOfTime:
            self.ran_out_of_time = True

    def run(self) -> None:
        entrants: list[Candidate] = []

        def screen() -> None:
            entrants.extend(self._entrants())
            quick = [each for each in entrants if not each.offer.is_slow_to_build]
            # Apart, so that an export that hangs cannot take the time of those that need none.
            own = [each for each in quick if each.case.runtime == self.eager.case.runtime]
            for wave in filter(None, (own, [each for each in quick if each not in own])):
                self._run(
                    f"Timing {words.counted(len(wave), 'candidate')} briefly", wave, _BRIEF_SECONDS
                )
            if not quick:
                self._run("Timing it as it is", [], _BRIEF_SECONDS)

        def batch_eager() -> None:
            self.eager = self._at_its_best_batch(self.eager)

        def compile_late() -> None:
            slow = [each for each in entrants if each.offer.is_slow_to_build]
            self._compile(sorted(slow, key=lambda each: each.case.runtime == DEFAULTS["runtime"]))

        self._by(_SCREENED_BY, screen)
        if self.eager.is_timed(self.wish.goal):
            self._by(_SEARCHED_BY, batch_eager)
            self._by(_CHOSEN_BY, self._settle)
            self._by(_SEARCHED_BY, self._rescue_what_would_win, compile_late)
            self._by(_CHOSEN_BY, self._time_the_close_ones, self._settle)
            self._by(1, self._confirm)
        if self.ran_out_of_time:
            said = " ".join(self.untried)
            self.untried += [
                f"{c.title}: no time was left."
                for c in entrants
                if c not in self.field and c.title not in said
            ]

    def fate(self, candidate: Candidate) -> str:
        """Why it is not the leader."""
        leader = self.leader
        if candidate.why_not or not candidate.is_timed(self.wish.goal):
            return candidate.why_not or _NO_TIME
        lead = self.speedup(leader, candidate)
        if lead.low > 1:
            return f"It is slower: the winner is {lead.value:.2f}× as fast ({lead.low:.2f} to {lead.high:.2f})."
        if not candidate.passed and lead.value < 1 / _NEAR:
            return "It may be faster, but the race ended before it was judged."
        if leader is self.eager:
            return "It does not beat eager fp32 beyond noise."
        simpler = leader.complexity <= candidate.complexity
        return f"It is not told apart from the winner, which {'is no more trouble' if simpler else 'seems faster'}."
