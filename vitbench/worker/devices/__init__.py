"""What the harness asks of a device. Each module here is one, with `open_device` and `present`."""

import importlib
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, runtime_checkable

from vitbench.schema.case import Case
from vitbench.subject.subject import Step

#: New values for fields of a record.
Fields = dict[str, Any]


class KnownToFail(Exception):
    """A batch that is not tried again. The message says what it would meet."""


class FirstCalls(NamedTuple):
    """What two watched calls of a step showed."""

    #: `peak_bytes` and `method`, and whichever other fields of Memory the device has.
    memory: Fields
    operators: set[str]
    outputs: Any
    seconds_per_call: float


class Device(Protocol):
    #: What torch calls it.
    name: str
    hardware: str
    uuid: str | None
    #: Whether it is this machine's own cores and memory, on which a call returns when it is done.
    is_host: bool

    def configured(self, case: Case, memory_limit: int | None) -> AbstractContextManager[None]:
        """Set up for `case` until the block ends. Raises UnsupportedError if it cannot be."""

    def synchronize(self) -> None:
        """Wait for queued work."""

    def capture(self, step: Step) -> Step:
        """`step` as a graph to replay."""

    def peak_memory(self, step: Step, eager: Step, resident_bytes: int) -> FirstCalls:
        """Call this before `step` has run. `eager` is the same step before any capture."""

    def growth(self) -> Callable[[Step], Fields]:
        """For allocators other than torch's. Call this before anything is loaded.

        What it gives runs a step, and has the `peak_bytes` since then, and the `method`.
        In place of that, `unknown` may say why those bytes are only a lower bound.
        """

    def largest_batch(self, run: Callable[[int], None], predict: Callable[[], int]) -> int:
        """By trying batches with `run`, where running out of memory is safe; else `predict`.

        It may leave what stopped it, in words, in an attribute `batch_stopped_by`.
        """

    def device_seconds(self, step: Step) -> float:
        """By the device's own clock. The host has none."""

    def watch(self) -> AbstractContextManager[Fields]:
        """Once the block ends, the fields say what went on beside the timing."""

    def measure_energy(self, step: Step, batch: int) -> None:
        """Within `watch`, whose fields then have the figure or why there is none."""


@runtime_checkable
class Shared(Protocol):
    """A device with memory of its own, on which other cases' workers wait for their turns."""

    def occupancy(self) -> tuple[int, int, int]:
        """The most bytes that its tensors have held, those that any process needs, and all there are."""

    def expect(self, companions: int) -> None:
        """This many other processes on it are our own, frozen, and are not to be reported."""


@runtime_checkable
class Launched(Protocol):
    """A device that runs the kernels that the host launches, and may be left waiting for them."""

    def busy_seconds(self, step: Step) -> float | None:
        """For how much of one call it worked. Call this last: later launches are slower."""


def open_device(name: str) -> Device:
    return importlib.import_module(f"{__name__}.{name.partition(':')[0]}").open_device(name)


def wall_seconds(device: Device, step: Step, calls: int = 1) -> float:
    """Seconds per call, for `calls` queued back to back and waited for once."""
    device.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        step()
    device.synchronize()
    return (time.perf_counter() - start) / calls
