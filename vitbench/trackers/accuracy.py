"""Top-1 and top-5 on labelled images, through the very step that is timed."""

import time
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from vitbench import datasets
from vitbench.analysis import chance, proportions
from vitbench.datasets import streaming
from vitbench.datasets.classes import ClassMap
from vitbench.datasets.listing import Listing
from vitbench.datasets.pixels import Damaged, Pixels
from vitbench.devices import Fields
from vitbench.runs import files
from vitbench.schema import words
from vitbench.schema.accuracy import NOT_SCORED, RIGHT, WRONG, Accuracy, Prediction
from vitbench.schema.case import Case
from vitbench.schema.caveats import Caveat
from vitbench.schema.errors import encodable
from vitbench.sources import labels, seeding
from vitbench.sources.subject import Subject
from vitbench.trackers import Tracked

_SAVING_SECONDS = 1.0


def _ranked(scores: Tensor, wanted: Sequence[int], among: list[int] | None) -> list[list[int]]:
    """For each image: its top class, its label's place, and whether any score was not a number."""
    scores = scores.to("cpu", torch.float64)
    broken = scores.isnan().any(1)
    if among:
        scores = torch.full_like(scores, -torch.inf).index_copy(
            1, torch.tensor(among), scores[:, among]
        )
    label = torch.tensor(wanted)[:, None]
    own, earlier = scores.gather(1, label), torch.arange(scores.shape[1]) < label
    # Half precision has ties, and then the lower class wins, as in argmax.
    rank = ((scores > own) | ((scores == own) & earlier)).sum(1) + 1
    return torch.stack([scores.argmax(1), rank, broken], 1).tolist()


class _Scorer:
    def __init__(self, session: Tracked, listing: Listing) -> None:
        self._session, self._listing, self._workload = session, listing, session.workload
        assert session.subject.images
        self._images = session.subject.images
        views = (self._images.by_channel(t.detach()) for t in self._workload.inputs.tensors())
        self._rows = [view for view in views if view is not None]
        self._matched: tuple[int, ClassMap] | None = None

    def _scores(self) -> Tensor:
        case = self._session.source.case
        return labels.class_scores(self._workload.step(), self._session.batch, case.label)

    def classes(self, scores: Tensor | None = None) -> tuple[int, ClassMap]:
        """How many outputs there are, and which each label means. The first batch shows that."""
        if self._matched is None:
            count = (self._scores() if scores is None else scores).shape[1]
            self._matched = (
                count,
                labels.matched(self._session.source, self._session.subject, count),
            )
        return self._matched

    def _prepare(self, content: bytes) -> Pixels | None:
        """None for an image that a quantiser was calibrated on."""
        case = self._session.source.case
        if case.precision == "int8" and case.images and content in self._images.contents:
            return None
        return self._images.prepare(content, self._rows[0].shape[-3])

    def _name(self, position: int) -> str:
        return encodable(self._listing.items[position].name)

    def _batch(self, ready: Sequence[tuple[int, Pixels]]) -> Iterator[Prediction]:
        """A short last batch leaves earlier images in its other rows, which are not read."""
        positions, prepared = zip(*ready, strict=True)
        for rows in self._rows:
            rows[: len(ready)] = self._images.values(prepared, rows)
        self._workload.inputs_changed()
        _, class_map = self.classes(scores := self._scores())
        wanted = [class_map.outputs[str(self._listing.items[p].label)] for p in positions]
        found = _ranked(scores[: len(ready)], wanted, class_map.among)
        for position, label, (top, rank, broken) in zip(positions, wanted, found, strict=True):
            answer = {} if broken else {"predicted": top, "rank": rank}
            yield Prediction.model_validate(
                {"position": position, "image": self._name(position), "label": label, **answer}
            )

    def predictions(self, positions: Sequence[int]) -> Iterator[Prediction]:
        ahead, ready = not self._session.device.is_host, []
        found = streaming.stream(self._listing, positions, self._prepare, ahead)
        seeding.seed()
        for position, pixels in zip(positions, found, strict=True):
            if isinstance(pixels, Damaged):
                yield Prediction(position=position, image=self._name(position), damage=str(pixels))
            elif pixels is not None:
                ready.append((position, pixels))
            if ready and (len(ready) == self._session.batch or position == positions[-1]):
                yield from self._batch(ready)
                ready = []


class _Tally:
    """What is kept in memory of the predictions."""

    def __init__(self, images: int) -> None:
        self.ranks = [NOT_SCORED] * images
        self.answers: dict[int, tuple[int, int | None]] = {}
        self.damaged: dict[int, str] = {}

    def add(self, each: Prediction) -> None:
        if each.label is None:
            self.damaged[each.position] = each.image
            return
        self.answers[each.position] = each.label, each.predicted
        self.ranks[each.position] = (
            str(each.rank) if each.rank in range(1, len(RIGHT) + 1) else WRONG
        )


def _scored(session: Tracked, scorer: _Scorer, listing: Listing, positions: list[int]) -> _Tally:
    """Goes on from what an earlier attempt left in the case's file."""
    tally, file = _Tally(len(listing.items)), session.predictions_file
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        files.mend_log(file)
        wanted = set(positions)
        for each in files.read_log(file, Prediction)[0]:
            if each.position in wanted:
                tally.add(each)
    todo = [p for p in positions if p not in tally.answers and p not in tally.damaged]
    for some in _in_spells(scorer.predictions(todo)):
        if file:
            files.append(file, *some)
        for each in some:
            tally.add(each)
        session.scored(len(tally.answers) + len(tally.damaged), len(positions))
    return tally


def _in_spells(predictions: Iterator[Prediction]) -> Iterator[list[Prediction]]:
    spell, start = [], time.monotonic()
    for each in predictions:
        spell.append(each)
        if time.monotonic() - start > _SAVING_SECONDS:
            yield spell
            spell, start = [], time.monotonic()
    yield spell


def _likely_cause(case: Case, subject: Subject) -> str:
    if subject.random_weights:
        return "its weights are random: give `weights`"
    if not case.is_plain_fp32:
        return "if eager fp32 does well, these settings broke it"
    return "its weights may be untrained, or its labels or preprocessing wrong"


def _marks(answers: chance.Answers, classes: int, case: Case, subject: Subject) -> Iterator[Caveat]:
    mismatch = None if subject.random_weights else chance.mismatch(answers, classes)
    if chance.is_near(answers, classes):
        level = f"{100 * chance.level(answers, classes):.2g}%"
        cause = mismatch or _likely_cause(case, subject)
        yield Caveat.of(
            "near_chance", f"its top-1 cannot be told from chance ({level}), and {cause}"
        )
    elif mismatch:
        yield Caveat.of("near_chance", mismatch)


def _notes(tally: _Tally, chosen: int, subject: Subject) -> Iterator[str]:
    if damaged := list(tally.damaged.values()):
        yield f"left out as damaged: {words.counted(len(damaged), 'image')} ({words.listed(damaged, 3)})"
    if held_out := chosen - len(tally.answers) - len(tally.damaged):
        yield f"int8 is not scored on the {words.counted(held_out, 'image')} that it was calibrated on"
    if broken := sum(predicted is None for _, predicted in tally.answers.values()):
        yield f"wrong because an output was not a number: {words.counted(broken, 'image')}"
    if subject.images and not (subject.images.preprocessing.source or subject.random_weights):
        yield "its preprocessing is a guess, which can cost many points: give `preprocess`"


def accuracy(session: Tracked) -> Iterator[Fields]:
    case = session.source.case
    if not case.dataset:
        return
    listing = datasets.listing(case.dataset, session.source.folder)
    chosen = listing.chosen(case.dataset.limit)
    calibrated_on = set(listing.spare() if case.precision == "int8" and not case.images else ())
    first, scorer = session.workload.fresh_inputs().map(Tensor.cpu), _Scorer(session, listing)
    tally = _scored(session, scorer, listing, [p for p in chosen if p not in calibrated_on])
    session.workload.put(first)
    classes, class_map = scorer.classes()
    yield {"notes": (*listing.notes, *_notes(tally, len(chosen), session.subject))}
    if not (answers := list(tally.answers.values())):
        why = "No image was left to score: each was damaged, or was calibrated on."
        yield {"missing": {"accuracy": why}}
        return
    ranks = "".join(tally.ranks)
    top1, top5 = (proportions.share(sum(map(ranks.count, RIGHT[:k])), len(answers)) for k in (1, 5))
    method, damaged = class_map.method, len(tally.damaged)
    yield {
        "accuracy": Accuracy(
            top1=top1, top5=top5, ranks=ranks, digest=listing.digest, method=method, damaged=damaged
        ),
        "marks": tuple(_marks(answers, classes, case, session.subject)),
    }
