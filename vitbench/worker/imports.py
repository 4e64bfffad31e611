"""Which files a worker's code really came from."""

import sys
from pathlib import Path


def files_since(preloaded: set[str]) -> dict[str, Path]:
    """The file of each module that is not among `preloaded`."""
    files = {
        name: getattr(sys.modules[name], "__dict__", {}).get("__file__")
        for name in set(sys.modules) - preloaded
    }
    return {name: Path(file) for name, file in files.items() if isinstance(file, str)}
