"""Digests of the user's code, to notice when it changes under a run."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from vitbench.host import paths


def sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def digest(file: Path) -> str | None:
    """Short, and None for a file that cannot be read."""
    with suppress(OSError):
        return sha256(file)[:16]
    return None


def digests(files: Iterable[Path], folder: Path) -> dict[str, str]:
    """By each file's path from `folder`, so that a stored run names nobody's home."""
    found = {paths.relative(file, folder.resolve()): digest(file) for file in sorted(files)}
    return {name: content for name, content in found.items() if content and name.isprintable()}
