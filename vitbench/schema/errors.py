"""The error that is the user's to fix, and help in wording it."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input, found before anything is measured. The command line prints it and exits 2."""


def did_you_mean(given: str, valid: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest spellings; or nothing."""
    nearest = difflib.get_close_matches(given, list(valid), n=3)
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""


def missing_extra(package: str, extra: str) -> InputError:
    return InputError(
        f"{package} is not installed. In a clone of vitbench, run: pip install '.[{extra}]' "
        f"(or: pip install {package})"
    )


def summary(error: BaseException) -> str:
    """An exception as one line, for the reason of a record."""
    text = " ".join(str(error).split())
    return f"{type(error).__name__}: {text[:600]}" if text else type(error).__name__


def is_unsupported(error: BaseException) -> bool:
    """By name, since a check imports `vitbench_models` afresh, perhaps from another commit."""
    return type(error).__name__ == "UnsupportedError"
