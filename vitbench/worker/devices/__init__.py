"""What the harness asks of a device. Each module here is one, with `open_device` and `present`."""

import importlib
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

from vitbench.schema import device_names
from vitbench.schema.case import Case
from vitbench.schema.telemetry import Telemetry
from vitbench.subject.subject import Step


class KnownToFail(Exception):
    """A batch that is not tried again. The message says what it would meet."""


class Peak(NamedTuple):
    """The most memory that a step had at once, and how that was found."""

    peak_bytes: int
    method: str = ""
    reserved_bytes: int | None = None
    workspace_bytes: int = 0
    #: Why `peak_bytes` is only a lower bound, if it is.
    unknown: str | None = None


@dataclass
class Watched:
    """What went on beside a timing. It is filled in when the watch ends."""

    telemetry: Telemetry | None = None
    #: Why each figure that the device was asked for is empty.
    missing: dict[str, str] = field(default_factory=dict)


class FirstCalls(NamedTuple):
    """What two watched calls of a step showed."""

    memory: Peak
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
        """Return `step` as a graph to replay."""

    def peak_memory(self, step: Step, eager: Step, resident_bytes: int) -> FirstCalls:
        """Call this before `step` has run. `eager` is the same step before any capture."""

    def growth(self) -> Callable[[Step], Peak]:
        """Start to follow memory that torch does not allocate. Call this before anything is loaded.

        The function that it returns runs a step, and gives the peak since this call.
        """

    def largest_batch(self, run: Callable[[int], None], predict: Callable[[], int]) -> int:
        """Find the largest batch: with `run` where running out of memory is safe, else with `predict`.

        It may leave what stopped it, in words, in an attribute `batch_stopped_by`.
        """

    def watch(self) -> AbstractContextManager[Watched]:
        """Watch the device for as long as the block lasts."""

    def measure_energy(self, step: Step, batch: int) -> None:
        """Run `step` within `watch`, which then has the energy, or why there is none."""


@runtime_checkable
class Clocked(Protocol):
    """A device with a clock of its own."""

    #: What that clock is read with, in words.
    clock: str

    def device_seconds(self, step: Step) -> float:
        """Return how long one call took by that clock."""


@runtime_checkable
class Shared(Protocol):
    """A device with memory of its own, on which other cases' workers wait for their turns."""

    def occupancy(self) -> tuple[int, int, int]:
        """Return the most bytes that its tensors have held, what any process needs, and its capacity."""

    def expect(self, companions: int) -> None:
        """Expect so many of our own frozen processes on the device, and do not report them."""


@runtime_checkable
class Launched(Protocol):
    """A device that runs the kernels that the host launches, and may be left waiting for them."""

    def busy_seconds(self, step: Step) -> float | None:
        """Return for how much of one call the device worked.

        Call this last: later launches are slower.
        """


def open_device(name: str) -> Device:
    return importlib.import_module(f"{__name__}.{name.partition(':')[0]}").open_device(name)


def torch_type(device: Device) -> str:
    """Return torch's word for this kind of device, such as "cuda"."""
    return device_names.kind(device.name)


def wall_seconds(device: Device, step: Step, calls: int = 1) -> float:
    """Return the seconds per call, for `calls` queued back to back and waited for once."""
    device.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        step()
    device.synchronize()
    return (time.perf_counter() - start) / calls
