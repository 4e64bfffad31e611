"""Paths as a run stores them, which must mean the same on every system."""

import os
import re
from pathlib import Path

from vitbench.schema.errors import InputError

_POINTER = re.compile(r"\.\.\./([0-9a-f]{12})/")
_RESERVED = re.compile(r"(con|prn|aux|nul|com[1-9]|lpt[1-9]) *(\..*)?", re.IGNORECASE)


def relative(path: str | Path, folder: Path) -> str:
    """Return the way to a path, with forward slashes. From another drive, it is absolute."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return Path(path).absolute().as_posix()


def suits_windows(name: str) -> bool:
    """Tell whether Windows, which has the strictest rules, allows this file name."""
    forbidden = re.search(r'[<>:"/\\|?*\x00-\x1f]|[ .]$', name) and name != ".."
    return not (forbidden or _RESERVED.fullmatch(name))


def cache() -> Path:
    """Return our cache folder. It is beside torch's and Hugging Face's, on every system."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vitbench")


def followed(text: str) -> str:
    """Return a suite's text with each pointer that `privacy.pointer_to` made as its path."""

    def folder(pointer: re.Match[str]) -> str:
        try:
            return (cache() / "folders" / pointer[1]).read_text("utf-8") + "/"
        except OSError:
            raise InputError(
                f"{text} stands for a file on the machine that wrote this suite. Put its path there."
            ) from None

    return _POINTER.sub(folder, text)
