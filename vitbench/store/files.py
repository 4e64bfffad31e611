"""Files that are whole or absent, logs that lose at most a line, and a folder's lock."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
from pydantic import BaseModel, TypeAdapter, ValidationError

from vitbench.host import systems
from vitbench.schema.errors import InputError, first_problem

LOCK_FILE = ".vitbench-lock"


@contextmanager
def replacing(path: Path, drafts: Path | None = None) -> Iterator[Path]:
    """Yield a draft to write, which then takes the file's place in one step.

    The draft is beside the file, or in `drafts`. Its name is no other command's.
    """
    if path.exists() and not path.is_file():  # such as /dev/stdout
        yield path
        return
    systems.this.check_name(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    target = path.resolve()
    draft = (drafts or target.parent) / f".vitbench-{secrets.token_hex(4)}.tmp"
    draft.parent.mkdir(exist_ok=True)
    try:
        yield draft
        systems.this.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, text: str, drafts: Path | None = None) -> None:
    with replacing(path, drafts) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace", newline="")


@contextmanager
def locked(folder: Path, writer: str) -> Iterator[None]:
    """Keep a second `writer` out. The system drops the lock however the process ends."""
    lock = filelock.FileLock(folder / LOCK_FILE, timeout=0)
    try:
        systems.this.check_name(folder)
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another {writer} is writing to {folder}.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # a baseline's folder is committed, and should not hold it
            (folder / LOCK_FILE).unlink()
        lock.release()


def read_log(path: Path, kind: Any) -> tuple[list[Any], dict[int, str]]:
    """Return each line as a `kind`, and what is wrong with the others, by number.

    No file is an empty log.
    """
    reader, items, damage = TypeAdapter(kind), [], {}
    for number, line in enumerate(path.read_bytes().splitlines() if path.exists() else (), 1):
        try:
            if line.strip():
                items.append(reader.validate_json(line))
        except ValidationError as error:
            damage[number] = first_problem(error)
    return items, damage


def mend_log(path: Path) -> None:
    """End or drop a last line that a power cut tore, so that a new one is not joined to it."""
    whole, line_break, last = (path.read_bytes() if path.exists() else b"").rpartition(b"\n")
    if last:
        with path.open("ab") as file:
            try:
                json.loads(last)
                file.write(b"\n")
            except ValueError:
                file.truncate(len(whole + line_break))


def append(path: Path, *items: BaseModel) -> None:
    """Append a whole line for each item, or nothing."""
    pending = b"".join(item.model_dump_json(exclude_none=True).encode() + b"\n" for item in items)
    with path.open("ab", buffering=0) as file:
        end = file.tell()
        try:
            while pending:
                pending = pending[file.write(pending) :]
            os.fsync(file.fileno())
        except BaseException as error:
            file.truncate(end)
            if isinstance(error, OSError):
                error.filename = str(path)
            raise
