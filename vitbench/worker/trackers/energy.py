"""Energy needs seconds of steady load, which turns do not give."""

from collections.abc import Iterator

from vitbench.schema.record import Measured
from vitbench.worker.trackers import Tracked


def energy(session: Tracked) -> Iterator[Measured]:
    session.device.measure_energy(session.cycle.advancing(session.workload.step), session.batch)
    yield Measured()
