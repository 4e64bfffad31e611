"""The error that is the user's to fix, and help in wording it."""

from __future__ import annotations

import difflib
import errno
import re
from collections.abc import Iterable

from vitbench.schema.words import one_line, printable

_MOST_CAUSES = 10
_NO_ROOM = {
    errno.ENOSPC: "No space left on device",
    errno.EDQUOT: "Disk quota exceeded",
    errno.EFBIG: "File too large",
}


class InputError(ValueError):
    """Bad input, found before anything is measured. The command line prints it and exits 2."""


def did_you_mean(given: str, valid: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that offers the nearest spellings; or nothing."""
    nearest = difflib.get_close_matches(given, list(valid), n=3)
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""


def missing_extra(package: str, extra: str) -> InputError:
    return InputError(
        f"{package} is not installed. In a clone of vitbench, run: pip install '.[{extra}]' "
        f"(or: pip install {package})"
    )


def summary(error: BaseException) -> str:
    """Return an exception as one line, for the reason of a record."""
    text = one_line(str(error))
    return f"{type(error).__name__}: {text[:600]}" if text else type(error).__name__


def first_problem(error: ValueError) -> str:
    """Return the first problem that pydantic found, or the text of any other error."""
    if not hasattr(error, "errors"):
        return str(error)
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}".removeprefix(": ")


def is_unsupported(error: BaseException) -> bool:
    """Tell an UnsupportedError by its name, since a check imports `vitbench_models` afresh."""
    return type(error).__name__ == "UnsupportedError"


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether an error means that memory ran out, in any allocator's or runtime's words."""
    said = re.search(
        r"t allocate memory|out of memory|_ALLOC(ATION)?_FAILED|bad.alloc|Failed to allocate"
        r"|Available memory of \d+ is smaller"
        # On MIG and Jetson, torch fails while it asks NVML whose memory it is.
        r"|NVML_SUCCESS == r INTERNAL ASSERT FAILED",
        str(error),
    )
    named = type(error).__name__ in ("OutOfMemoryError", "MemoryError")
    return named or (_is_from_a_kernel(error) and bool(said))


def lack_of_room(error: BaseException) -> OSError | None:
    """Return the system's own error, if a full disk or a quota is behind this one.

    No model is to blame.
    """
    cause: BaseException | None = error
    for _ in range(_MOST_CAUSES):  # libraries pass it on in errors of their own, or only in words
        for number, words in _NO_ROOM.items():
            if getattr(cause, "errno", None) == number or words in str(cause):
                return OSError(number, words, *filter(None, [getattr(cause, "filename", None)]))
        cause = cause and (cause.__cause__ or cause.__context__)
    return None


def _is_from_a_kernel(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) or type(error).__module__.startswith("onnxruntime")


def kernel_limit(error: BaseException) -> str | None:
    """Return the words in which a GPU kernel may be refusing so large a batch.

    The context survives it. A grid has at most 65,535 blocks on two of its axes, and many kernels
    index with 32 bits. cuDNN says only that it has no way to run the call.
    """
    said = re.search(
        r"invalid configuration argument|CUDA.{0,6}: invalid argument|65,?535"
        r"|canUse32BitIndexMath|32-bit index\w*|INT_MAX|integer out of range"
        r"|CUDNN_STATUS_NOT_SUPPORTED|unable to find an engine|mha_graph",
        str(error),
    )
    return said[0] if said and _is_from_a_kernel(error) else None


class Failure(Exception):
    """A case cannot go on. The message is the reason, as its record gives it."""

    def __init__(self, status: str, reason: str) -> None:
        super().__init__(status, reason)
        self.status, self.reason = status, printable(reason)

    def __str__(self) -> str:
        return self.reason

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        causes = [cause for cause in (error, error.__cause__, error.__context__) if cause]
        if unsupported := next(filter(is_unsupported, causes), None):
            return cls("unsupported", str(unsupported))
        if isinstance(error, Failure):
            return error
        if isinstance(error, NotImplementedError) and "not implemented for" in str(error):
            return cls("unsupported", summary(error))  # a kernel that lacks this precision
        if isinstance(error, ValueError) and "more than 1 value per channel" in str(error):
            return cls(
                "unsupported",
                "A batch norm follows a pooling to 1x1, so training needs a batch of 2 or more.",
            )
        if is_out_of_memory(error):
            return cls("oom", summary(error))
        hint = " This may be a kernel's limit: try a smaller batch." if kernel_limit(error) else ""
        return cls("error", summary(error) + hint)
