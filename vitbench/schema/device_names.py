"""What a device's name says, for code that has no device to ask: a planner, a parent, a reader."""

from collections.abc import Iterable

HOST = "cpu"
#: Without a number, it means any GPU of the suite's pool.
GPU = "cuda"


def kind(name: str) -> str:
    return name.partition(":")[0]


def number(name: str) -> int:
    return int(name.partition(":")[2] or 0)


def gpus(numbers: Iterable[int]) -> list[str]:
    return [f"{GPU}:{number}" for number in numbers]


def automatic(has_gpu: bool) -> str:
    """Return what `auto` means."""
    return GPU if has_gpu else HOST
