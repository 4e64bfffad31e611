"""A large file of a commit that is not yet fetched: one in Git LFS, or one that a partial clone lacks."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from vitbench.check.checkout import GitError, git
from vitbench.host import code

_MOST_POINTER_BYTES = 1024
_POINTER = re.compile(rb"version https://git-lfs\S+\s.*?oid sha256:(\w+)\s+size (\d+)", re.DOTALL)
# What a user has told Git LFS to leave out of their own checkout, a model may still need.
_ANY_FILE = ("-c", "lfs.fetchinclude=", "-c", "lfs.fetchexclude=")
_LONG_AGO = 10**9


class Pointer(NamedTuple):
    sha256: str
    size: int


def pointer_in(file: Path) -> Pointer | None:
    if file.is_symlink() or not file.is_file() or file.stat().st_size > _MOST_POINTER_BYTES:
        return None
    match = _POINTER.match(file.read_bytes())
    return match and Pointer(match[1].decode(), int(match[2]))


class Placeholder(NamedTuple):
    git_folder: Path
    #: The top of its repository's copy.
    top: Path
    #: One of these is known.
    pointer: Pointer | None
    blob: str | None

    def _git(self) -> tuple[str, ...]:
        return f"--git-dir={self.git_folder}", f"--work-tree={self.top}"

    def _is_content_of(self, file: Path) -> bool:
        if not file.is_file():
            return False
        if self.pointer is None:
            return (
                git(self.top, *self._git(), "hash-object", "--no-filters", str(file)) == self.blob
            )
        return file.stat().st_size == self.pointer.size and code.sha256(file) == self.pointer.sha256

    def stands_for(self, file: Path) -> bool:
        """Tell whether `file` has this content, or is a pointer to it."""
        return self._is_content_of(file) or bool(self.pointer and pointer_in(file) == self.pointer)

    def fetch(self, file: Path, todays: Path) -> None:
        """Copy the working tree's file if that is the same, and else ask git.

        Raise GitError if that fails.
        """
        draft, name = file.with_name(f"{file.name}.fetching"), file.relative_to(self.top).as_posix()
        if self._is_content_of(todays):
            shutil.copyfile(todays, draft)
        elif self.blob:
            with draft.open("wb") as content:
                git(self.top, *self._git(), "cat-file", "blob", self.blob, into=content)
        else:
            shutil.copyfile(file, draft)
        if pointer_in(draft):
            command, pointer = (*_ANY_FILE, "lfs", "smudge", "--", name), draft.read_bytes()
            with draft.open("wb") as content:
                git(self.top, *self._git(), *command, given=pointer, into=content)
            if pointer_in(draft):
                raise GitError("Git LFS gave only its pointer.")
        draft.replace(file)


def put(file: Path, git_folder: Path, top: Path, missing_blob: str | None) -> Placeholder:
    """Return the placeholder for `file`, which is an LFS pointer or whose blob is missing."""
    if missing_blob:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("This file has not been fetched.\n", encoding="utf-8")
    placeholder = Placeholder(git_folder, top, pointer_in(file), missing_blob)
    forget_reads(file)
    return placeholder


def forget_reads(file: Path) -> None:
    os.utime(file, (_LONG_AGO, _LONG_AGO))


def was_read(file: Path) -> bool:
    """Tell by its access time whether a file was read. That shows native code's reads too."""
    return file.stat().st_atime > _LONG_AGO
