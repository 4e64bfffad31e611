"""Kernels and a profile give an estimate, and the reasons to doubt it."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable, Iterator

from vitbench.estimate import terms
from vitbench.estimate.profiles import DeviceProfile
from vitbench.schema.estimates import Estimate
from vitbench.schema.kernels import Kernel

# How far past what a profile has seen an estimate may go unmarked.
_MORE_PIXELS, _MORE_BATCH, _OTHER_SECONDS = 2, 2, 4
_LAUNCHES = "waiting for launches"
#: A module, a kernel, and how often the one runs the other.
Run = tuple[str, Kernel, int]


class Pricer:
    def __init__(self, profile: DeviceProfile, batch: int | None = None) -> None:
        self.profile, self.batch = profile, batch or profile.seen.usual_batch_size
        self._digest = hashlib.sha256(profile.costs.model_dump_json().encode()).hexdigest()[:12]
        self._seconds: dict[Kernel, tuple[float, tuple[str, ...]]] = {}

    def _priced(self, kernel: Kernel) -> tuple[float, tuple[str, ...]]:
        """Return a kernel's seconds for a batch, and what of it has no price."""
        if kernel not in self._seconds:
            seconds, unpriced = 0.0, [kernel.operator] if kernel.kind == "unknown" else []
            for term in terms.of(kernel, self.profile.settings.cast == "autocast"):
                if (cost := self.profile.costs.terms.get(term.name)) is None:
                    unpriced.append(kernel.operator)
                    continue
                factor = math.prod(
                    cost.factors.get(t, 1) ** value for t, value in term.traits.items()
                )
                seconds += (
                    term.amount * cost.seconds * factor * (self.batch if term.per_image else 1)
                )
            self._seconds[kernel] = seconds, tuple(unpriced)
        return self._seconds[kernel]

    def estimate(self, runs: Iterable[Run]) -> Estimate:
        by_kind, by_module, launches = dict[str, float](), dict[str, float](), Counter[str]()
        for module, kernel, count in runs:
            seconds = count * self._priced(kernel)[0] / self.batch
            by_kind[kernel.kind] = by_kind.get(kernel.kind, 0) + seconds
            by_module[module] = by_module.get(module, 0) + seconds
            launches[module] += count
        device = sum(by_kind.values())
        total = math.hypot(
            device, launches.total() * self.profile.costs.launch_seconds / self.batch
        )
        if not total:
            raise ValueError("It runs no kernel.")
        for module, count in launches.items():
            by_module[module] += (total - device) * count / launches.total()
        low, high = self.profile.held_out.interval
        return Estimate(
            throughput_ips=1 / total,
            low_ips=low / total,
            high_ips=high / total,
            settings=self.profile.settings.describe(),
            batch_size=self.batch,
            source=self.profile.source,
            profile=self._digest,
            by_kind=by_kind | {_LAUNCHES: total - device},
            by_module=by_module,
        )

    def doubts(self, runs: Iterable[Run], pixels: int, estimate: Estimate) -> Iterator[str]:
        """Yield each way in which a model is outside what the profile saw."""
        seen, step = self.profile.seen, self.batch / estimate.throughput_ips
        if unpriced := sorted({name for _, kernel, _ in runs for name in self._priced(kernel)[1]}):
            yield f"the estimate leaves out {', '.join(unpriced)}, for which its profile has no cost"
        least, most = seen.batch_sizes
        if not least <= self.batch <= _MORE_BATCH * most:
            yield f"the estimate is for batch {self.batch}, and its profile saw {least} to {most}"
        elif (
            not seen.step_seconds[0] / _OTHER_SECONDS
            <= step
            <= _OTHER_SECONDS * seen.step_seconds[1]
        ):
            size = "shorter" if step < seen.step_seconds[0] else "longer"
            yield f"the estimated step is far {size} than any that its profile saw"
        if pixels > _MORE_PIXELS * seen.pixels[1]:
            yield f"the estimate is for a far larger image than the {math.isqrt(seen.pixels[1])} px that its profile saw"
