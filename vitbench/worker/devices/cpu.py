"""The CPU, whose calls return when their work is done."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from torch.autograd import profiler

from vitbench.host import resources, systems
from vitbench.schema.case import Case
from vitbench.subject.inside import private
from vitbench.subject.subject import Step
from vitbench.worker.devices import FirstCalls, Peak, Watched
from vitbench_models import UnsupportedError

_RESIDENT = (
    "growth of the process's resident memory from before loading, the runtime's own code included"
)
_SECOND_CALL = "vitbench: second call"


class Cpu:
    name, is_host = "cpu", True

    def __init__(self, name: str = "cpu") -> None:
        self.hardware = resources.cpu_name()
        self.uuid: str | None = None
        self._watched = Watched()

    @contextmanager
    def configured(self, case: Case, memory_limit: int | None) -> Iterator[None]:
        if case.precision == "tf32":
            raise UnsupportedError("tf32 needs an NVIDIA GPU.")
        yield

    def synchronize(self) -> None:
        """Do nothing, since nothing is ever queued."""

    def capture(self, step: Step) -> Step:
        raise UnsupportedError("CUDA graphs need an NVIDIA GPU.")

    def peak_memory(self, step: Step, eager: Step, resident_bytes: int) -> FirstCalls:
        with profiler.profile(profile_memory=True, use_kineto=True) as profile:
            step()  # what it keeps, such as the optimiser's state, is alive throughout the second
            start = time.perf_counter()
            with profiler.record_function(_SECOND_CALL):
                outputs = step()
            seconds = time.perf_counter() - start
        events = private.profiler_events(profile)
        names = [event.name() for event in events]
        alive = itertools.accumulate(e.nbytes() if e.name() == "[memory]" else 0 for e in events)
        peak = resident_bytes + max(itertools.islice(alive, names.index(_SECOND_CALL), None))
        memory = Peak(peak, "weights, input and the CPU allocator's events")
        return FirstCalls(memory, set(names), outputs, seconds)

    def growth(self) -> Callable[[Step], Peak]:
        before = resources.settled_resident_bytes()

        def peak(step: Step) -> Peak:
            resources.settled_resident_bytes()
            step()
            if (most := systems.this.resident_peak_bytes()) is None:
                kept = max(resources.resident_bytes() - before, 0)
                return Peak(kept, unknown=systems.this.lacks["resident_peak"])
            return Peak(max(most - before, 0), _RESIDENT)

        return peak

    def largest_batch(self, run: Callable[[int], None], predict: Callable[[], int]) -> int:
        return predict()

    def watch(self) -> AbstractContextManager[Watched]:
        """Watch nothing, since each turn has its own account of other processes."""
        return nullcontext(self._watched)

    def measure_energy(self, step: Step, batch: int) -> None:
        self._watched.missing = {
            "energy": "Energy is read from NVML, which covers NVIDIA GPUs only."
        }


open_device = Cpu


def present() -> tuple[str, ...]:
    return (resources.cpu_name(),)
