"""One sample of a model's inputs: as the user says, as the model says, or else an RGB image."""

import itertools
from fractions import Fraction
from typing import Any

import torch
from torch import Tensor

from vitbench.schema.case import Case
from vitbench.schema.errors import InputError
from vitbench.subject.built import Built, one_of
from vitbench.subject.sources import captured
from vitbench.subject.subject import Inputs, Size
from vitbench.suite import expressions
from vitbench_models import UnsupportedError


def of_examples(examples: Any) -> Inputs:
    """Take a caller's own tensors: one, a tuple of positional ones, or a dict of keywords."""
    if isinstance(examples, dict):
        inputs = Inputs((), examples)
    else:
        inputs = Inputs(tuple(examples) if isinstance(examples, list | tuple) else (examples,), {})
    shapes = [tuple(tensor.shape) for tensor in inputs.tensors()]
    if not shapes:
        raise InputError("`inputs` holds no tensor. Give a tuple or a dict of example tensors.")
    # A sequence may come first, as torch's recurrent and attention layers have it.
    if not any(shape[:1] == (1,) or shape[1:-1] == (1,) for shape in shapes):
        raise InputError(f"`inputs` must be a batch of one sample, not {shapes[0]}. Give x[:1].")
    return inputs


def _stated(case: Case) -> Inputs:
    def tensor(stated: dict[str, Any]) -> Tensor:
        sides = {"H": Fraction(case.height), "W": Fraction(case.width)}
        lengths = [expressions.evaluate(str(length), sides) for length in stated["shape"]]
        for text, length in zip(stated["shape"], lengths, strict=True):
            if length.denominator != 1 or length < 1:
                raise UnsupportedError(
                    f"At {case.size_text}, the input's length {text} is {length}."
                )
        return one_of(*map(int, lengths), dtype=getattr(torch, stated.get("dtype", "float32")))

    entries = case.inputs or []
    return Inputs(
        tuple(tensor(entry) for entry in entries if "name" not in entry),
        {entry["name"]: tensor(entry) for entry in entries if "name" in entry},
    )


def choose(case: Case, built: Built) -> Inputs:
    if case.inputs:
        return _stated(case)
    model = built.model
    if shape := getattr(model, "vitbench_input_shape", None):
        return Inputs((one_of(*shape),), {})
    channels = getattr(model, "in_channels", 3) if case.family else 3
    image = Inputs((one_of(channels, *case.size),), {})
    return built.sample or captured.sample_of(model, case.size) or image


def size_of(sample: Inputs, case: Case) -> Size | None:
    """Return the size that really runs, or None with no image.

    It is the one asked for if the inputs follow that.
    """
    stated = (str(length) for spec in case.inputs or () for length in spec["shape"])
    shapes = [tuple(tensor.shape[1:]) for tensor in sample.tensors()]
    if (
        case.kind == "attention"
        or any("H" in length or "W" in length for length in stated)
        or any(case.size in itertools.pairwise(shape) for shape in shapes)
    ):
        return case.size
    image = next((shape for shape in shapes if len(shape) >= 3), None)
    if image and image[-1] <= 4 < image[-3]:  # channels come last
        return image[-3], image[-2]
    return (image[-2], image[-1]) if image else None
