"""A dataset's labels, matched with the outputs of one subject."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from vitbench.schema import names, words
from vitbench.schema.case import Case
from vitbench.schema.errors import InputError
from vitbench.subject import datasets, seeding
from vitbench.subject.datasets import classes
from vitbench.subject.datasets.classes import ClassMap
from vitbench.subject.inside import holdings
from vitbench.subject.inside.tensors import outputs_in
from vitbench.subject.source import Source
from vitbench.subject.subject import Subject

_ONE_SCORE = (
    "It gives one score for an image. If that tells two classes apart, say above what it means "
    "class 1: `positive_above: 0` for a logit, or 0.5 for a probability (--positive-above)."
)


class Scores(NamedTuple):
    #: Images by classes.
    values: Tensor
    #: Which output they are, in words, if there are several.
    which: str = ""
    #: Whether another output could as well be the one.
    is_a_guess: bool = False


def _refusal(case: Case, why: str) -> InputError:
    return InputError(f"dataset: {case.label} cannot be scored. {why}")


def class_scores(outputs: Any, batch: int, source: Source) -> Scores:
    case, every = source.case, outputs_in(outputs)
    shapes = words.listed(f"{n} is {tuple(output.shape)}" for n, output in enumerate(every))
    sides = {
        n: sum(length > 1 for length in output.shape[1:])
        for n, output in enumerate(every)
        if output.ndim and len(output) == batch
    }
    single, lists = ([n for n in sides if sides[n] == count] for count in (0, 1))
    fitting = lists if case.positive_above is None else single
    if case.scored_output is not None:
        if case.scored_output not in range(-len(every), len(every)):
            raise _refusal(case, f"It has no output {case.scored_output}: {shapes}.")
        named = case.scored_output % len(every)
        fitting, single = (
            [n for n in candidates if n == named] for candidates in (fitting, single)
        )
    if not fitting:
        raise _refusal(
            case,
            _ONE_SCORE
            if single
            else f"For a batch of {batch}, output {shapes or 'is none'}. That is not "
            + ("a score for each class." if case.positive_above is None else "one score an image."),
        )
    values = every[chosen := min(fitting)].reshape(batch, -1)
    if case.positive_above is not None:
        values = torch.cat([torch.full_like(values.double(), case.positive_above), values], 1)
    which = f"output {chosen} of 0 to {len(every) - 1}" if len(every) > 1 else ""
    # A library puts a classifier's own scores first.
    return Scores(values, which, len(fitting) > 1 and not source.is_from_a_library)


def matched(source: Source, subject: Subject, scores: Scores) -> ClassMap:
    dataset, outputs = source.case.dataset, scores.values.shape[1]
    assert dataset
    listing, given = datasets.listing(dataset, source.folder), dataset.classes or ()
    model_classes = subject.classes if len(subject.classes) == outputs else ()
    try:
        listed = (
            classes.read(names.file_of(given, source.folder)) if isinstance(given, str) else given
        )
        return classes.match(listing, outputs, listed, model_classes)
    except InputError as error:
        other = f" That is for its {scores.which}, and `scored_output` chooses another."
        hint = other if scores.is_a_guess else ""
        raise InputError(f"dataset: for {source.case.label}, {error}{hint}") from None


def check(source: Source) -> None:
    """Raise InputError if they cannot be matched. One image is run, to count the outputs."""
    if source.case.dataset is None:
        return
    try:
        with seeding.restored(), torch.no_grad():
            subject = source.build()
            holdings.set_mode(subject.model, training=False)
            outputs = subject.inputs(1, "cpu").feed(subject.model)
    except InputError:
        raise
    except Exception:
        return  # the model's own failure is a row
    matched(source, subject, class_scores(outputs, 1, source))
