"""Paths as a run stores them, which must mean the same on every system."""

import os
import re
from pathlib import Path

_RESERVED = re.compile(r"(con|prn|aux|nul|com[1-9]|lpt[1-9]) *(\..*)?", re.IGNORECASE)


def relative(path: str | Path, folder: Path) -> str:
    """With forward slashes. From another drive there is no way there, so it is then absolute."""
    try:
        return Path(os.path.relpath(path, folder)).as_posix()
    except ValueError:
        return Path(path).absolute().as_posix()


def suits_windows(name: str) -> bool:
    """Windows has the strictest rules for a file's name."""
    forbidden = re.search(r'[<>:"/\\|?*\x00-\x1f]|[ .]$', name) and name != ".."
    return not (forbidden or _RESERVED.fullmatch(name))


def cache() -> Path:
    """Beside torch's and Hugging Face's, which are in this place on every system."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vitbench")
