"""Which of a model's outputs each label means."""

import json
import re
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from vitbench.schema import words
from vitbench.schema.errors import InputError
from vitbench.schema.words import printable
from vitbench.store import spreadsheets
from vitbench.subject.datasets import imagenet
from vitbench.subject.datasets.listing import Listing

_REMEDY = "List the model's classes in the order of its outputs, as `classes` or --classes."
Outputs = dict[str, int]


class ClassMap(NamedTuple):
    #: By label.
    outputs: Outputs
    method: str
    #: If only these outputs compete.
    among: list[int] | None = None


def wordnet_id(label: str) -> str | None:
    match = re.match(r"n\d{8}(?!\d)", label)
    return match[0] if match else None


def _of_json(stored: object) -> list[str]:
    """Read a list, or a mapping between numbers and names, either way round."""
    if isinstance(stored, dict):
        pairs = (
            (k, v) if k.isdecimal() and not isinstance(v, int) else (v, k)
            for k, v in stored.items()
        )
        by_number = {int(number): name for number, name in pairs}
        stored = [by_number[number] for number in range(len(by_number))]
    if not isinstance(stored, list):
        raise TypeError
    return [" ".join(name) if isinstance(name, list) else str(name) for name in stored]


def read(file: Path) -> list[str]:
    """Read class names: one on each line, JSON, or the ImageNet devkit's meta.mat."""
    if file.suffix == ".mat":
        from scipy import io

        try:
            return list(
                io.loadmat(str(file), squeeze_me=True)["synsets"]["WNID"][: imagenet.CLASSES]
            )
        except (OSError, ValueError, KeyError, io.matlab.MatReadError):
            raise InputError(f"cannot read {file} as the ImageNet devkit's meta.mat.") from None
    text = spreadsheets.text_of(file)
    if file.suffix != ".json":
        return [line.strip() for line in text.splitlines() if line.strip()]
    try:
        return _of_json(json.loads(text))
    except (ValueError, TypeError, KeyError):
        raise InputError(
            f"{file} is not a list of classes, or a mapping of numbers from 0."
        ) from None


def _spellings(name: str) -> list[str]:
    """Return a name's spellings, surest first: its id, all of it, its first name, and then any other."""
    plain = re.sub(r"^n\d{8}[\W_]*", "", unicodedata.normalize("NFC", name))
    first, *others = re.sub(r"[\s_-]+", " ", plain).split(",")
    exact = [wordnet_id(name), f"all {plain}" if others else None, first.strip()]
    loose = [re.sub(r"[\W_]", "", spelling).casefold() for spelling in (plain, first, *others)]
    return [spelling or "" for spelling in (*exact, *loose)]


def _by_name(labels: Collection[str], names: Sequence[str]) -> dict[str, list[int]]:
    """Return, for each label, the places of the names that fit it best."""
    known: dict[str, dict[int, int]] = {}
    for place, name in enumerate(names):
        for sureness, spelling in enumerate(_spellings(name)):
            known.setdefault(spelling, {}).setdefault(place, min(sureness, 5))
    of_imagenet = {imagenet_class.id: imagenet_class.names for imagenet_class in imagenet.classes()}

    def fitting(label: str) -> list[int]:
        spellings = _spellings(label)
        if (id := wordnet_id(label)) and not any(map(wordnet_id, names[:1])):
            spellings += _spellings(of_imagenet.get(id, ""))
        places = next(
            (known[spelling] for spelling in spellings if spelling and spelling in known), {}
        )
        return [place for place in places if places[place] == min(places.values())]

    return {label: fitting(label) for label in labels}


def _settled(candidates: dict[str, list[int]], names: Sequence[str], whose: str) -> Outputs:
    if lacking := [printable(label) for label, places in candidates.items() if not places]:
        raise InputError(f"no class of {whose} is called {words.listed(lacking, 4)}. {_REMEDY}")
    for label, places in candidates.items():
        if len(places) > 1:
            meant = " or ".join(f"{place} ({names[place]})" for place in places[:4])
            raise InputError(
                f"{label} could be class {meant} of {whose}. Name the classes by id or by number."
            )
    return {label: places[0] for label, places in candidates.items()}


def _in_imagenet(candidates: dict[str, list[int]], names: Sequence[str], outputs: int) -> ClassMap:
    places, first = _settled(candidates, names, "ImageNet"), outputs - imagenet.CLASSES
    method = "ImageNet's classes" + (", after a background class" if first else "")
    numbers = {label: place + first for label, place in places.items()}
    for subset in "AR":
        in_subset = {
            place
            for place, imagenet_class in enumerate(imagenet.classes())
            if subset in imagenet_class.subsets
        }
        if in_subset == {*places.values()}:
            masked = f"{method}, with outputs masked to the {len(in_subset)} of ImageNet-{subset}"
            return ClassMap(numbers, masked, sorted(numbers.values()))
    return ClassMap(numbers, f"{method}, with no output masked")


def _of_names(
    labels: Collection[str], every: Sequence[str], outputs: int, model_classes: Sequence[str]
) -> ClassMap:
    """Match labels that are names.

    `every` is all the dataset's classes in its own order, and `model_classes` the model's names, if
    any.
    """
    by_own = _by_name(labels, model_classes)
    may_be_imagenet = outputs - imagenet.CLASSES in (0, 1)
    has_its_ids = may_be_imagenet and all(map(wordnet_id, labels))
    if all(len(places) == 1 for places in by_own.values()) and not has_its_ids:
        return ClassMap(_settled(by_own, model_classes, "the model"), "the model's own names")
    if may_be_imagenet:
        names = [
            f"{imagenet_class.id} {imagenet_class.names}" for imagenet_class in imagenet.classes()
        ]
        candidates = _by_name(labels, names)
        if len(every) != outputs or 2 * sum(map(bool, candidates.values())) > len(candidates):
            return _in_imagenet(candidates, names, outputs)
    if len(every) == outputs and not any(by_own.values()):
        places = {name: place for place, name in reversed(list(enumerate(every)))}
        return ClassMap(
            {label: places[label] for label in labels}, "the dataset's order of classes"
        )
    if model_classes:
        _settled(by_own, model_classes, "the model")
    raise InputError(
        f"the model has {outputs:,} outputs, and the dataset {len(every):,} classes "
        f"({printable(words.listed(every, 3))}). {_REMEDY}"
    )


def _of_numbers(labels: Collection[str], outputs: int) -> ClassMap:
    numbers = {label: int(label) for label in labels}
    least, most = min(numbers.values()), max(numbers.values())
    if most >= outputs:
        hint = " They seem to start at 1." if least and most == outputs else ""
        raise InputError(
            f"the labels go up to {most:,}, and the model's outputs are 0 to {outputs - 1:,}.{hint} {_REMEDY}"
        )
    if outputs == imagenet.CLASSES + 1 and most < imagenet.CLASSES:
        shifted = {label: number + 1 for label, number in numbers.items()}
        return ClassMap(shifted, "the labels' numbers, after a background class")
    return ClassMap(numbers, "the labels' numbers")


def _of_places(
    labels: Collection[str],
    first: int,
    listed: Sequence[str],
    outputs: int,
    model_classes: Sequence[str],
) -> ClassMap:
    """Match labels that are numbers in a list of names."""
    if beyond := [label for label in labels if int(label) - first >= len(listed)]:
        raise InputError(
            f"there is a label {beyond[0]}, and only {len(listed):,} classes are listed."
        )
    names = {label: listed[int(label) - first] for label in labels}
    try:
        class_map = _of_names({*names.values()}, listed, outputs, model_classes)
    except InputError as error:
        if len(listed) != outputs:
            raise InputError(
                f"the labels count in a list of {len(listed):,} classes, which do not fit the model's "
                f"{outputs:,} outputs. In detail: {error}"
            ) from None
        # Hugging Face's ImageNet has "crane" and "crane2", in the right places.
        return ClassMap({label: int(label) - first for label in labels}, "the labels' numbers")
    return class_map._replace(
        outputs={label: class_map.outputs[name] for label, name in names.items()}
    )


def match(
    listing: Listing, outputs: int, given: Sequence[str], model_classes: Sequence[str]
) -> ClassMap:
    """Match a dataset's labels to a model's outputs.

    `given` is the suite's `classes`, and `model_classes` the model's names for its outputs.
    """
    labels = sorted({str(item.label) for item in listing.items})
    are_names = not listing.numbers_are_places and {*labels} <= {*(given or model_classes)}
    if all(label.isdecimal() for label in labels) and not are_names:
        named = listing.classes if listing.numbers_are_places else ()
        if named and given:
            return _of_places(labels, 0, named, outputs, _one_for_each(given, outputs))
        if named or given:
            from_one = listing.counts_from_one or (
                min(map(int, labels)) > 0 and max(map(int, labels)) == len(named or given)
            )
            return _of_places(labels, int(from_one), named or given, outputs, model_classes)
        if listing.counts_from_one:
            raise InputError(
                "these labels have no 0. The ImageNet devkit's start at 1, and are not in the order "
                "of a model's outputs. Give its meta.mat or map_clsloc.txt as `classes` or --classes."
            )
        return _of_numbers(labels, outputs)
    if given:
        given = _one_for_each(given, outputs)
        places = _settled(_by_name(labels, given), given, "`classes`")
        return ClassMap(places, "the order of `classes`")
    return _of_names(labels, sorted({*labels, *listing.classes}), outputs, model_classes)


def _one_for_each(given: Sequence[str], outputs: int) -> Sequence[str]:
    if len(given) == imagenet.CLASSES == outputs - 1:
        return ["(background)", *given]
    if len(given) != outputs:
        raise InputError(f"`classes` lists {len(given):,}, and the model has {outputs:,} outputs.")
    return given
