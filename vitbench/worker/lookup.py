"""Whether a commit has a model at all, which tells a new model from a broken one."""

import importlib
from pathlib import Path

from vitbench.schema import names
from vitbench.schema.case import Case
from vitbench.schema.errors import InputError
from vitbench.subject.source import Source
from vitbench.worker.requests import Lookup


def _is_missing(error: BaseException, model: str) -> bool:
    """Tell whether the model's own module is missing, and not something that it imports."""
    if not isinstance(error, ModuleNotFoundError):
        return False
    return f"{model.rpartition(':')[0]}.".startswith(f"{error.name}.")


def look_up(case: Case, folder: Path) -> Lookup:
    if names.split(case.model)[0] == "builtin":
        # Imported late, since a check takes our models from another commit.
        known = importlib.import_module("vitbench_models").names()
        if case.model not in known:
            return Lookup("absent", f"There is no model {case.model}.")
    bare = case.model_copy(update={"weights": None, "images": None, "dataset": None})
    try:
        Source(bare, folder).check()
    except InputError as error:
        if names.split(case.model)[0] == "file":
            absent = not names.file_of(case.model, folder).exists()
        else:
            absent = error.__cause__ is None or _is_missing(error.__cause__, case.model)
        return Lookup("absent" if absent else "broken", str(error))
    try:
        Source(case, folder).check()
    except InputError as error:
        return Lookup("unfit", str(error))
    return Lookup("found")
