"""Everything about a case that is not timed in turns, and the room that its process needs."""

import resource
import sys

import psutil

from vitbench.devices import Shared
from vitbench.schema import names
from vitbench.schema.metrics import TRACKERS
from vitbench.schema.turns import FIGURES, Footprint
from vitbench.worker.session import Session


class UntimedSession(Session):
    footprint: Footprint | None = None

    def measure(self, timed: bool = True) -> None:
        inherited = psutil.Process().memory_info().rss  # shared with the fork server
        super().measure(timed=False)
        self._track_alone()
        self.note_busy_time()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak *= 1 if sys.platform == "darwin" else 1024
        held, capacity = self.device.occupancy() if isinstance(self.device, Shared) else (0, None)
        self.footprint = Footprint(
            host_bytes=max(peak - inherited, 0), device_bytes=held, device_capacity_bytes=capacity
        )

    def _track_alone(self) -> None:
        """Energy, for one, needs seconds of steady load, which turns do not give."""
        takers = [
            tracker.take
            for word, tracker in TRACKERS.items()
            if tracker.take and tracker.needs == "quiet"
            if word in self.case.metrics and word not in FIGURES.values()
        ]
        if takers:
            self.warm_up(self.timing.seconds / 4)
            with self.device.watch() as watched:
                for take in takers:
                    for fields in names.function(take)(self):
                        self.note(fields)
            self.note(watched)
