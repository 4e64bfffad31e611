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
    found = re.match(r"n\d{8}(?!\d)", label)
    return found[0] if found else None


def _of_json(stored: object) -> list[str]:
    """A list, or a mapping between numbers and names, either way round."""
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
    """A name on each line, JSON, or the ImageNet devkit's meta.mat."""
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
    """Surest first: its id, all of it, its first name, and then any other."""
    plain = re.sub(r"^n\d{8}[\W_]*", "", unicodedata.normalize("NFC", name))
    first, *others = re.sub(r"[\s_-]+", " ", plain).split(",")
    exact = [wordnet_id(name), f"all {plain}" if others else None, first.strip()]
    loose = [re.sub(r"[\W_]", "", each).casefold() for each in (plain, first, *others)]
    return [spelling or "" for spelling in (*exact, *loose)]


def _by_name(labels: Collection[str], names: Sequence[str]) -> dict[str, list[int]]:
    """For each label, the places of the names that fit it best."""
    known: dict[str, dict[int, int]] = {}
    for place, name in enumerate(names):
        for sureness, spelling in enumerate(_spellings(name)):
            known.setdefault(spelling, {}).setdefault(place, min(sureness, 5))
    of_imagenet = {each.id: each.names for each in imagenet.classes()}

    def fitting(label: str) -> list[int]:
        own = _spellings(label)
        if (id := wordnet_id(label)) and not any(map(wordnet_id, names[:1])):
            own += _spellings(of_imagenet.get(id, ""))
        found = next((known[spelling] for spelling in own if spelling and spelling in known), {})
        return [place for place in found if found[place] == min(found.values())]

    return {label: fitting(label) for label in labels}


def _settled(found: dict[str, list[int]], names: Sequence[str], whose: str) -> Outputs:
    if lacking := [printable(label) for label, places in found.items() if not places]:
        raise InputError(f"no class of {whose} is called {words.listed(lacking, 4)}. {_REMEDY}")
    for label, places in found.items():
        if len(places) > 1:
            meant = " or ".join(f"{place} ({names[place]})" for place in places[:4])
            raise InputError(
                f"{label} could be class {meant} of {whose}. Name the classes by id or by number."
            )
    return {label: places[0] for label, places in found.items()}


def _in_imagenet(found: dict[str, list[int]], names: Sequence[str], outputs: int) -> ClassMap:
    places, first = _settled(found, names, "ImageNet"), outputs - imagenet.CLASSES
    method = "ImageNet's classes" + (", after a background class" if first else "")
    numbers = {label: place + first for label, place in places.items()}
    for subset in "AR":
        own = {place for place, each in enumerate(imagenet.classes()) if subset in each.subsets}
        if own == {*places.values()}:
            masked = f"{method}, with outputs masked to the {len(own)} of ImageNet-{subset}"
            return ClassMap(numbers, masked, sorted(numbers.values()))
    return ClassMap(numbers, f"{method}, with no output masked")


def _of_names(
    labels: Collection[str], every: Sequence[str], outputs: int, own: Sequence[str]
) -> ClassMap:
    """`every` is all the dataset's classes in its own order, and `own` the model's names, if any."""
    by_own = _by_name(labels, own)
    may_be_imagenet = outputs - imagenet.CLASSES in (0, 1)
    has_its_ids = may_be_imagenet and all(map(wordnet_id, labels))
    if all(len(places) == 1 for places in by_own.values()) and not has_its_ids:
        return ClassMap(_settled(by_own, own, "the model"), "the model's own names")
    if may_be_imagenet:
        names = [f"{each.id} {each.names}" for each in imagenet.classes()]
        found = _by_name(labels, names)
        if len(every) != outputs or 2 * sum(map(bool, found.values())) > len(found):
            return _in_imagenet(found, names, outputs)
    if len(every) == outputs and not any(by_own.values()):
        places = {name: place for place, name in reversed(list(enumerate(every)))}
        return ClassMap(
            {label: places[label] for label in labels}, "the dataset's order of classes"
        )
    if own:
        _settled(by_own, own, "the model")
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
    labels: Collection[str], first: int, listed: Sequence[str], outputs: int, own: Sequence[str]
) -> ClassMap:
    """For labels that are numbers in a list of names."""
    if beyond := [label for label in labels if int(label) - first >= len(listed)]:
        raise InputError(
            f"there is a label {beyond[0]}, and only {len(listed):,} classes are listed."
        )
    names = {label: listed[int(label) - first] for label in labels}
    try:
        found = _of_names({*names.values()}, listed, outputs, own)
    except InputError as error:
        if len(listed) != outputs:
            raise InputError(
                f"the labels count in a list of {len(listed):,} classes, which do not fit the model's "
                f"{outputs:,} outputs. In detail: {error}"
            ) from None
        # Hugging Face's ImageNet has "crane" and "crane2", in the right places.
        return ClassMap({label: int(label) - first for label in labels}, "the labels' numbers")
    return found._replace(outputs={label: found.outputs[name] for label, name in names.items()})


def match(listing: Listing, outputs: int, given: Sequence[str], own: Sequence[str]) -> ClassMap:
    """`given` is the suite's `classes`, and `own` the names that the model has for its outputs."""
    labels = sorted({str(item.label) for item in listing.items})
    are_names = not listing.numbers_are_places and {*labels} <= {*(given or own)}
    if all(label.isdecimal() for label in labels) and not are_names:
        named = listing.classes if listing.numbers_are_places else ()
        if named and given:
            return _of_places(labels, 0, named, outputs, _one_for_each(given, outputs))
        if named or given:
            from_one = listing.counts_from_one or (
                min(map(int, labels)) > 0 and max(map(int, labels)) == len(named or given)
            )
            return _of_places(labels, int(from_one), named or given, outputs, own)
        if listing.counts_from_one:
            raise InputError(
                "these labels have no 0. The ImageNet devkit's start at 1, and are not in the order "
                "of a model's outputs. Give its meta.mat or map_clsloc.txt as `classes` or --classes."
            )
        return _of_numbers(labels, outputs)
    if given:
        given = _one_for_each(given, outputs)
        found = _settled(_by_name(labels, given), given, "`classes`")
        return ClassMap(found, "the order of `classes`")
    return _of_names(labels, sorted({*labels, *listing.classes}), outputs, own)


def _one_for_each(given: Sequence[str], outputs: int) -> Sequence[str]:
    if len(given) == imagenet.CLASSES == outputs - 1:
        return ["(background)", *given]
    if len(given) != outputs:
        raise InputError(f"`classes` lists {len(given):,}, and the model has {outputs:,} outputs.")
    return given
