"""Energy needs seconds of steady load, which turns do not give."""

from collections.abc import Iterator

from vitbench.worker.devices import Fields
from vitbench.worker.trackers import Tracked


def energy(session: Tracked) -> Iterator[Fields]:
    session.device.measure_energy(session.workload.step, session.batch)
    yield {}
