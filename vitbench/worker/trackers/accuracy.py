"""Top-1 and top-5 on labelled images, through the very step that is timed."""

import base64
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import torch
from torch import Tensor

from vitbench.schema import words
from vitbench.schema.accuracy import CHECKSUM_LENGTH, NOT_SCORED, RIGHT, WRONG, Accuracy, Prediction
from vitbench.schema.case import Case
from vitbench.schema.caveats import GUESSED_SCORE, Caveat
from vitbench.schema.record import Measured
from vitbench.schema.words import printable
from vitbench.store import files
from vitbench.subject import image_sets, labels, seeding
from vitbench.subject.datasets import pixels, streaming
from vitbench.subject.datasets.classes import ClassMap
from vitbench.subject.datasets.listing import Listing
from vitbench.subject.datasets.pixels import Damaged, Pixels
from vitbench.subject.labels import Scores
from vitbench.subject.subject import Subject
from vitbench.timing import proportions
from vitbench.worker.trackers import Tracked, chance

_SAVING_SECONDS = 1.0
# Fewer turned pictures than this share cannot move a score by more than a run's own tolerance.
_TELLING_SHARE = 0.005


class _Ready(NamedTuple):
    pixels: Pixels
    checksum: str
    turned: bool


def _checksum(content: bytes) -> str:
    return base64.urlsafe_b64encode(zlib.crc32(content).to_bytes(4)).decode()[:CHECKSUM_LENGTH]


def _ranked(scores: Tensor, wanted: Sequence[int], among: list[int] | None) -> list[list[int]]:
    """Return each image's top class, its label's place, and whether any score was not a number."""
    scores = scores.to("cpu", torch.float64)
    broken = scores.isnan().any(1)
    if among:
        scores = torch.full_like(scores, -torch.inf).index_copy(
            1, torch.tensor(among), scores[:, among]
        )
    label = torch.tensor(wanted)[:, None]
    label_score, earlier = scores.gather(1, label), torch.arange(scores.shape[1]) < label
    # Half precision has ties, and then the lower class wins, as in argmax.
    rank = ((scores > label_score) | ((scores == label_score) & earlier)).sum(1) + 1
    return torch.stack([scores.argmax(1), rank, broken], 1).tolist()


class _Scorer:
    def __init__(self, session: Tracked, listing: Listing) -> None:
        self._session, self._listing, self._workload = session, listing, session.workload
        assert session.subject.images
        self._images = session.subject.images
        views = (self._images.by_channel(t.detach()) for t in self._workload.inputs.tensors())
        self._rows = [view for view in views if view is not None]
        self._matched: tuple[Scores, ClassMap] | None = None

    def _scores(self) -> Scores:
        return labels.class_scores(self._workload.step(), self._session.batch, self._session.source)

    def classes(self, scores: Scores | None = None) -> tuple[Scores, ClassMap]:
        """Return the first batch's scores, and which of them each label means."""
        if self._matched is None:
            first = scores or self._scores()
            self._matched = (
                first,
                labels.matched(self._session.source, self._session.subject, first),
            )
        return self._matched

    def _prepare(self, content: bytes) -> _Ready | None:
        """Prepare an image, or return None for one that a quantiser was calibrated on."""
        case = self._session.source.case
        if case.precision == "int8" and case.images and content in self._images.contents:
            return None
        prepared = self._images.prepare(content, self._rows[0].shape[-3])
        return _Ready(prepared, _checksum(content), pixels.is_stored_turned(content))

    def _name(self, position: int) -> str:
        return printable(self._listing.items[position].name)

    def _batch(self, ready: Sequence[tuple[int, _Ready]]) -> Iterator[Prediction]:
        """Score one batch.

        A short last one leaves earlier images in its other rows, which are not read.
        """
        positions, prepared = [place for place, _ in ready], [item.pixels for _, item in ready]
        for rows in self._rows:
            rows[: len(ready)] = self._images.values(prepared, rows)
        self._workload.inputs_changed()
        _, class_map = self.classes(scores := self._scores())
        wanted = [class_map.outputs[str(self._listing.items[p].label)] for p in positions]
        ranked = _ranked(scores.values[: len(ready)], wanted, class_map.among)
        for (position, item), label, (top, rank, broken) in zip(ready, wanted, ranked, strict=True):
            yield Prediction(
                position=position,
                image=self._name(position),
                label=label,
                predicted=None if broken else top,
                rank=None if broken else rank,
                checksum=item.checksum,
                turned=item.turned or None,
                macs=self._session.macs_by_image.get(position),
            )

    def predictions(self, positions: Sequence[int]) -> Iterator[Prediction]:
        ahead, ready = not self._session.device.is_host, []
        prepared = streaming.stream(self._listing, positions, self._prepare, ahead)
        seeding.seed()
        for position, item in zip(positions, prepared, strict=True):
            if isinstance(item, Damaged):
                yield Prediction(position=position, image=self._name(position), damage=str(item))
            elif item is not None:
                ready.append((position, item))
            if ready and (len(ready) == self._session.batch or position == positions[-1]):
                yield from self._batch(ready)
                ready = []


class _Tally:
    """What is kept in memory of the predictions."""

    def __init__(self, images: int) -> None:
        self.ranks = [NOT_SCORED] * images
        self.answers: dict[int, tuple[int, int | None]] = {}
        self.damaged: dict[int, str] = {}
        self.checksums: dict[int, str] = {}
        self.turned = 0

    def add(self, prediction: Prediction) -> None:
        if prediction.label is None:
            self.damaged[prediction.position] = prediction.image
            return
        self.answers[prediction.position] = prediction.label, prediction.predicted
        self.checksums[prediction.position] = prediction.checksum or ""
        self.turned += bool(prediction.turned)
        self.ranks[prediction.position] = (
            str(prediction.rank) if prediction.rank in range(1, len(RIGHT) + 1) else WRONG
        )


def _scored(session: Tracked, scorer: _Scorer, listing: Listing, positions: list[int]) -> _Tally:
    """Score the images, going on from what an earlier attempt left in the case's file."""
    tally, file = _Tally(len(listing.items)), session.predictions_file
    if file:
        file.parent.mkdir(parents=True, exist_ok=True)
        files.mend_log(file)
        earlier = {
            prediction.position: prediction for prediction in files.read_log(file, Prediction)[0]
        }
        known = [position for position in positions if position in earlier]
        for position, fetch in zip(known, listing.read(known), strict=True):
            with suppress(OSError):  # it is scored again, as is one that has changed since
                if earlier[position].damage or earlier[position].checksum == _checksum(fetch()):
                    tally.add(earlier[position])
    todo = [p for p in positions if p not in tally.answers and p not in tally.damaged]
    for some in _in_spells(scorer.predictions(todo)):
        if file:
            files.append(file, *some)
        for prediction in some:
            tally.add(prediction)
        session.scored(len(tally.answers) + len(tally.damaged), len(positions))
    return tally


def _in_spells(predictions: Iterator[Prediction]) -> Iterator[list[Prediction]]:
    spell, start = [], time.monotonic()
    for prediction in predictions:
        spell.append(prediction)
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


def _guesses(tally: _Tally, scores: Scores, subject: Subject) -> Iterator[str]:
    assert subject.images
    how = subject.images.preprocessing
    if not how.source:
        yield "its preprocessing is a guess: give `preprocess: imagenet`, or its own mean and std"
    if how.exif is None and tally.turned > _TELLING_SHARE * len(tally.answers):
        yield (
            f"{words.counted(tally.turned, 'picture')} were not turned as their EXIF tags say: give "
            "`preprocess` the key `exif: true`, or false if it was trained on them as they are stored"
        )
    if scores.is_a_guess:
        yield f"its {scores.which} was scored, and another may be meant: give `scored_output`"


def _marks(
    answers: chance.Answers, classes: int, class_map: ClassMap, case: Case, subject: Subject
) -> Iterator[Caveat]:
    called = {output: printable(label) for label, output in class_map.outputs.items()}
    mismatch = None if subject.random_weights else chance.mismatch(answers, classes, called)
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
    if tally.turned and subject.images and not subject.images.preprocessing.exif:
        yield f"scored as stored, though an EXIF tag says to turn it: {words.counted(tally.turned, 'image')}"


def accuracy(session: Tracked) -> Iterator[Measured]:
    case = session.source.case
    if not case.dataset:
        return
    listing, positions = image_sets.of(case, session.source.folder)
    chosen = listing.chosen(case.dataset.limit)
    first, scorer = session.workload.fresh_inputs().map(Tensor.cpu), _Scorer(session, listing)
    tally = _scored(session, scorer, listing, positions)
    session.workload.put(first)
    scores, class_map = scorer.classes()
    yield Measured(notes=(*listing.notes, *_notes(tally, len(chosen), session.subject)))
    if not (answers := list(tally.answers.values())):
        why = "No image was left to score: each was damaged, or was calibrated on."
        yield Measured(missing={"accuracy": why})
        return
    ranks = "".join(tally.ranks)
    top1, top5 = (proportions.share(sum(map(ranks.count, RIGHT[:k])), len(answers)) for k in (1, 5))
    subject, classes = session.subject, scores.values.shape[1]
    guesses = () if subject.random_weights else _guesses(tally, scores, subject)
    yield Measured(
        accuracy=Accuracy(
            top1=top1,
            top5=top5,
            ranks=ranks,
            digest=listing.digest,
            method=", on ".join(filter(None, [class_map.method, scores.which])),
            damaged=len(tally.damaged),
            checksums="".join(tally.checksums[place] for place in sorted(tally.checksums)),
        ),
        marks=(
            *_marks(answers, classes, class_map, case, subject),
            *(Caveat.of(GUESSED_SCORE, text) for text in guesses),
        ),
    )
