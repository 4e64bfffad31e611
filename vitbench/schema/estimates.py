"""An estimate of throughput, and what it was asked for."""

from vitbench.schema.axes import Frozen
from vitbench.schema.metrics import Quantity


class Target(Frozen):
    """A profile to estimate with. It supplies whichever settings the suite leaves out."""

    gpu: str
    batch_is_given: bool = False
    precision_is_given: bool = False
    #: A suite's second GPU and later have cases of their own, which measure nothing.
    apart: bool = False


class Estimate(Frozen):
    """Images a second with a 90% interval. Nothing here was measured."""

    throughput_ips: float
    low_ips: float
    high_ips: float
    #: The profile's settings in words, the batch size, and where its measurements came from.
    settings: str
    batch_size: int
    source: str
    #: A digest of the profile. Estimates from two profiles cannot be compared.
    profile: str
    #: Seconds for each image. A module's are its own, without its children's.
    by_kind: dict[str, float]
    by_module: dict[str, float] = {}

    @property
    def throughput(self) -> Quantity:
        return Quantity(self.throughput_ips, self.low_ips, self.high_ips)

    def down_to(self, depth: int) -> dict[str, float]:
        """Return the seconds for an image of the modules this deep, with their children."""
        totals: dict[str, float] = {}
        for name, seconds in self.by_module.items():
            outer = ".".join(name.split(".")[:depth])
            totals[outer] = totals.get(outer, 0) + seconds
        return totals
