"""A dataset's labels, matched with the outputs of one subject."""

from typing import Any

import torch
from torch import Tensor

from vitbench import datasets
from vitbench.datasets import classes
from vitbench.datasets.classes import ClassMap
from vitbench.schema import names
from vitbench.schema.errors import InputError
from vitbench.sources import Source, seeding
from vitbench.sources.subject import Subject
from vitbench.torch_access import holdings
from vitbench.torch_access.tensors import outputs_in


def class_scores(outputs: Any, batch: int, model: str) -> Tensor:
    """A classifier's first output, as images by classes."""
    first = next(iter(outputs_in(outputs)), torch.empty(0))
    if first.ndim < 2 or len(first) != batch or sum(n > 1 for n in first.shape[1:]) != 1:
        raise InputError(
            f"dataset: {model} cannot be scored. Its first output is {tuple(first.shape)} for "
            f"a batch of {batch}, and not a score for each class."
        )
    return first.reshape(batch, -1)


def matched(source: Source, subject: Subject, outputs: int) -> ClassMap:
    dataset = source.case.dataset
    assert dataset
    listing, given = datasets.listing(dataset, source.folder), dataset.classes or ()
    own = subject.classes if len(subject.classes) == outputs else ()
    try:
        listed = (
            classes.read(names.file_of(given, source.folder)) if isinstance(given, str) else given
        )
        return classes.match(listing, outputs, listed, own)
    except InputError as error:
        raise InputError(f"dataset: for {source.case.label}, {error}") from None


def check(source: Source) -> None:
    """Raise InputError if they cannot be matched. One image is run, to count the outputs."""
    try:
        with seeding.restored(), torch.no_grad():
            subject = source.build()
            holdings.set_mode(subject.model, training=False)
            outputs = subject.inputs(1, "cpu").feed(subject.model)
    except InputError:
        raise
    except Exception:
        return  # the model's own failure is a row
    matched(source, subject, class_scores(outputs, 1, source.case.label).shape[1])
