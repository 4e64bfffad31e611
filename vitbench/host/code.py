"""Digests of the user's code, to notice when it changes under a run."""

import filecmp
import hashlib
from contextlib import suppress
from pathlib import Path

MOST_TEXT_BYTES = 2**24


def sha256(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def digest(file: Path) -> str | None:
    """Return a short digest of a file, or None if it cannot be read."""
    with suppress(OSError):
        return sha256(file)[:16]
    return None


def same_content(first: Path, second: Path) -> bool:
    """Tell whether two files are equal but for line endings, which git changes on checkout."""
    if filecmp.cmp(first, second, shallow=False):
        return True
    if max(first.stat().st_size, second.stat().st_size) > MOST_TEXT_BYTES:
        return False
    one, other = (file.read_bytes().replace(b"\r\n", b"\n") for file in (first, second))
    return one == other and b"\0" not in one
