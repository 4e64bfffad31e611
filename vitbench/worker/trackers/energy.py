"""Energy needs seconds of steady load, which turns do not give."""

from collections.abc import Iterator

from vitbench.schema.record import Measured
from vitbench.worker.trackers import Tracked


def energy(session: Tracked) -> Iterator[Measured]:
    images = session.batch * session.source.case.accumulate
    session.device.measure_energy(session.cycle.advancing(session.workload.step), images)
    yield Measured()
