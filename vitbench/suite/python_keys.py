"""A suite that is given in Python, whose models may exist only in the caller's memory."""

import itertools
import json
import os
from collections.abc import Mapping
from typing import Any

from vitbench.schema import names
from vitbench.schema.accuracy import OUTPUT_KEYS
from vitbench.schema.errors import InputError
from vitbench.suite import loading
from vitbench.suite.loading import LoadedSuite
from vitbench.suite.model_keys import Model

#: As with the flags of `bench`, these apply to every model.
_FOR_EACH_MODEL = ("args", "over", "inputs", "weights", "head", "preprocess", *OUTPUT_KEYS)


def _plain(value: Any) -> Any:
    """Return a value as YAML would give it."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if type(value).__module__ == "numpy" else value


def _is_an_entry(given: Any) -> bool:
    return isinstance(given, dict) and "name" in given and given.keys() <= Model.model_fields.keys()


def _entry(given: Any) -> dict[str, Any]:
    return given if isinstance(given, dict) else {"name": given}


def _entries(models: Any) -> list[dict[str, Any]]:
    if isinstance(models, dict) and not _is_an_entry(models):
        return [_entry(model) | {"label": label} for label, model in models.items()]
    return list(map(_entry, models if isinstance(models, list) else [models]))


def _named(entries: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Return the entries with a name in place of each object, and those objects by their labels."""
    objects: dict[str, Any] = {}
    taken, named = {entry.get("label") for entry in entries}, []
    for entry in entries:
        model = entry.get("name", "")
        if not isinstance(model, str):
            if not callable(model):
                raise InputError(
                    "A model is a name, an nn.Module, or a function that builds one, and not of type "
                    f"{type(model).__name__}."
                )
            stem = getattr(model, "__name__", type(model).__name__)
            numbered = (f"{stem} {n}" if n > 1 else stem for n in itertools.count(1))
            label = str(
                entry.get("label") or next(entry for entry in numbered if entry not in taken)
            )
            taken.add(label)
            objects[label.strip()] = model
            entry = entry | {"name": names.IN_MEMORY + label, "label": label}
        named.append(entry)
    return named, objects


def load(keys: Mapping[str, Any]) -> tuple[LoadedSuite, dict[str, Any]]:
    """Return the suite, and by label the modules and functions that it has in place of names."""
    data = _plain(keys)
    common = {key: data.pop(key) for key in _FOR_EACH_MODEL if key in data}
    objects: dict[str, Any] = {}
    if data.get("models") is not None:
        data["models"], objects = _named([common | entry for entry in _entries(data["models"])])
    try:
        json.dumps(data)
    except TypeError as error:
        raise InputError(
            f"A suite is stored with its run, so it takes numbers, text, lists and dicts. {error}. "
            "Put other objects in a function that builds the model, and give that as the model."
        ) from None
    return loading.of_keys(data), objects
