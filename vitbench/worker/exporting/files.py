"""Makes each of a subject's files once, however many cases and processes ask for it."""

import errno
import json
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import filelock

from vitbench.schema.case import Case
from vitbench.schema.errors import (
    InputError,
    is_out_of_memory,
    is_unsupported,
    lack_of_room,
    summary,
)
from vitbench.subject.subject import Subject
from vitbench_models import UnsupportedError

_LEAST_FREE_BYTES = 2**20


class Exported(NamedTuple):
    file: Path
    #: With those of the files that it was made from. None for the user's own file.
    seconds: float | None
    #: With its weights, if they are in a file beside it.
    size_bytes: int


def int8_name(case: Case) -> str:
    return "-".join(["int8", *case.quantiser_options])


def _cause(error: BaseException) -> str:
    """Return the real error, which exporters wrap in pages of advice."""
    while error.__cause__:
        error = error.__cause__
    if is_unsupported(error):
        return str(error)
    return summary(error).partition(" Caused by:")[0][:300]


def made(
    subject: Subject,
    name: str,
    make: Callable[[Path], object],
    refusal: str,
    after: Exported | None = None,
) -> Exported:
    """Return the file `name`, which `make` writes.

    A failure is kept too, and starts with `refusal`.
    """
    assert subject.exports
    folder, outcome = subject.exports / name, subject.exports / f"{name}.json"
    subject.exports.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{outcome}.lock"), outcome.open("a", encoding="utf-8") as log:
        if not outcome.stat().st_size:
            shutil.rmtree(folder, ignore_errors=True)  # what a killed worker left
            folder.mkdir()
            start = time.perf_counter()
            try:
                make(folder / name)
                json.dump({"seconds": time.perf_counter() - start}, log)
            except Exception as error:
                # Native code may say only that a write failed.
                if lack_of_room(error) or shutil.disk_usage(folder).free < _LEAST_FREE_BYTES:
                    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
                    raise lack_of_room(error) or full from None
                if is_out_of_memory(error) or isinstance(error, InputError | OSError):
                    raise  # no fault of the model's
                json.dump({"refused": f"{refusal}. {_cause(error)}"}, log)
    stored = json.loads(outcome.read_bytes())
    if "refused" in stored:
        raise UnsupportedError(stored["refused"])
    size = sum(file.stat().st_size for file in folder.iterdir())
    return Exported(folder / name, stored["seconds"] + ((after and after.seconds) or 0), size)
