"""A tracker is given a session and yields what it has measured, as soon as it has it."""

from pathlib import Path
from typing import Protocol

from vitbench.schema.peak import PeakParts
from vitbench.schema.record import Record
from vitbench.subject.source import Source
from vitbench.subject.subject import Subject
from vitbench.timing.keys import Timing
from vitbench.worker.cycling import Cycle
from vitbench.worker.devices import Device
from vitbench.worker.runtimes import Workload


class Tracked(Protocol):
    """One case in a worker. The device and the workload are set up when they are first used."""

    source: Source
    timing: Timing
    #: What has been found so far.
    record: Record
    #: Each image's MACs by its position, if they vary.
    macs_by_image: dict[int, int]
    #: What its predicted peak is made of, which is too large for a record.
    peak_parts: PeakParts | None

    @property
    def batch(self) -> int: ...
    @property
    def device(self) -> Device: ...
    @property
    def subject(self) -> Subject:
        """Return the workload's subject."""

    @property
    def workload(self) -> Workload: ...
    @property
    def cycle(self) -> Cycle: ...
    @property
    def predictions_file(self) -> Path | None: ...

    def scored(self, done: int, total: int) -> None:
        """Tell of progress through a dataset."""

    def build(self, source: Source) -> Subject:
        """Build another model, without disturbing the case's settings."""
