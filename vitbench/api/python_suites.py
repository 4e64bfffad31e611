"""A suite that is given in Python, whose models may exist only in the caller's memory."""

import itertools
import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vitbench import store
from vitbench.api import running
from vitbench.report import terminal
from vitbench.results import scores
from vitbench.schema import names
from vitbench.schema.accuracy import OUTPUT_KEYS
from vitbench.schema.errors import InputError
from vitbench.store import folders
from vitbench.suite import loading
from vitbench.suite.model_keys import Model

#: As with the flags of `bench`, these apply to every model.
_FOR_EACH_MODEL = ("args", "over", "inputs", "weights", "head", "preprocess", *OUTPUT_KEYS)


def _plain(value: Any) -> Any:
    """As YAML would give it."""
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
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
    """The entries with a name in place of each object, and those objects by their labels."""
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
            label = str(entry.get("label") or next(each for each in numbered if each not in taken))
            taken.add(label)
            objects[label.strip()] = model
            entry = entry | {"name": names.IN_MEMORY + label, "label": label}
        named.append(entry)
    return named, objects


@contextmanager
def _sent(objects: Mapping[str, Any]) -> Iterator[None]:
    if not objects:
        yield
        return
    from vitbench.subject.sources import in_memory

    with tempfile.TemporaryDirectory(prefix="vitbench-") as folder:
        for label, model in objects.items():
            in_memory.send(model, label, Path(folder))
        os.environ[in_memory.FOLDER_VARIABLE] = folder
        try:
            yield
        finally:
            del os.environ[in_memory.FOLDER_VARIABLE]


def _set_aside(folder: Path) -> None:
    """A cell that is run again finds its own last run there."""
    if store.is_a_run(folder) and folders.RUN in folders.listed(folder):
        folder = folder.resolve()
        places = (folder.with_name(f"{folder.name}-{n}") for n in itertools.count(1))
        place = next(each for each in places if not each.exists())
        with folders.opened(folder, "run") as ours:
            ours.move_to(place, also=[scores.FILE])  # which are of that run's models
        terminal.warn(f"The run that was in {folder.name} is now in {place.name}.")


def run(keys: Mapping[str, Any], out: Path | None, resume: bool = False) -> Path:
    data = _plain(keys)
    common = {key: data.pop(key) for key in _FOR_EACH_MODEL if key in data}
    objects: dict[str, Any] = {}
    if data.get("models") is not None:
        data["models"], objects = _named([common | each for each in _entries(data["models"])])
    try:
        json.dumps(data)
    except TypeError as error:
        raise InputError(
            f"A suite is stored with its run, so it takes numbers, text, lists and dicts. {error}. "
            "Put other objects in a function that builds the model, and give that as the model."
        ) from None
    loaded = loading.of_keys(data)
    with _sent(objects):
        if out and not resume:
            _set_aside(out)
        report = running.run(loaded, out, resume=resume)
    for verdict in report.verdicts:
        terminal.say(f"{verdict.verdict}: {verdict.id}. {verdict.evidence['summary']}")
    for record in report.run.results.values():
        if record.status != "ok":
            terminal.warn(f"{record.case.describe()}: {record.outcome}. {record.reason}")
    return report.run.folder
