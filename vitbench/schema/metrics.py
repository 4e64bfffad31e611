"""The figures of a record, by name, with their units."""

from __future__ import annotations

from typing import NamedTuple

from vitbench.analysis.intervals import Quantity
from vitbench.schema.record import Record, Series


class Unit(NamedTuple):
    """How a figure is shown: its raw value divided by `scale` is in `symbol`."""

    title: str
    symbol: str
    scale: float = 1

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.symbol})"


_MIB = 2**20
UNITS = {
    "params": Unit("Parameters", "M", 1e6),
    "macs": Unit("MACs", "G", 1e9),
    "flops": Unit("FLOPs", "G", 1e9),
    "activations": Unit("Activations", "M", 1e6),
    "fvcore": Unit("fvcore", "G", 1e9),
    "predicted_memory": Unit("Predicted memory", "MiB", _MIB),
    "memory": Unit("Peak memory", "MiB", _MIB),
    "activation_memory": Unit("Activation memory", "MiB", _MIB),
    "latency": Unit("Latency", "ms"),
    "device_time": Unit("Device time", "ms"),
    "throughput": Unit("Throughput", "images/s"),
    "energy": Unit("Energy", "J/image"),
}
COUNTED = ("params", "macs", "flops", "activations", "fvcore")
PER_BATCH = ("predicted_memory", "memory", "activation_memory", "latency", "device_time")
TIMED = ("latency", "device_time", "throughput")


def _milliseconds(series: Series) -> Quantity:
    return Quantity(1e3 * series.median_s, 1e3 * series.low_s, 1e3 * series.high_s)


def of(record: Record) -> dict[str, Quantity]:
    """The figures that `record` has: counts, bytes, milliseconds and images a second."""
    exact: dict[str, float] = {}
    if counts := record.counts:
        exact |= {
            name: getattr(counts, name) for name in ("params", "macs", "flops", "activations")
        }
    if record.fvcore:
        exact["fvcore"] = record.fvcore.total
    if record.predicted_memory:
        exact["predicted_memory"] = record.predicted_memory.peak_bytes
    if memory := record.memory:
        exact |= {"memory": memory.peak_bytes, "activation_memory": memory.activation_bytes}
    if record.telemetry and record.telemetry.joules_per_image:
        exact["energy"] = record.telemetry.joules_per_image
    found = {name: Quantity(value, value, value) for name, value in exact.items()}
    if record.latency:
        found["latency"] = _milliseconds(record.latency)
    if record.device_time:
        found["device_time"] = _milliseconds(record.device_time)
    if (series := record.throughput) and (batch := record.batch_size):
        seconds = (series.median_s, series.high_s, series.low_s)
        found["throughput"] = Quantity(*(batch / each for each in seconds))
    return found


def number(value: float) -> str:
    """Three significant digits, or more to reach the units, without an exponent."""
    if value == 0 or abs(value) >= 99.95:
        return f"{value:,.0f}"
    exponent = int(f"{value:.2e}".partition("e")[2])
    return f"{value:.{2 - exponent}f}"


def with_unit(metric: str, value: float) -> str:
    return f"{number(value / UNITS[metric].scale)} {UNITS[metric].symbol}"


def with_interval(metric: str, estimate: Quantity) -> str:
    """The number alone in its display unit, then half the interval's width if it has one."""
    text = number(estimate.value / UNITS[metric].scale)
    if estimate.low == estimate.high:
        return text
    if estimate.half_width > 0.5:  # so wide an interval is far from symmetric
        low, high = (number(end / UNITS[metric].scale) for end in estimate[1:])
        return f"{text} ({low} to {high})"
    return f"{text} ±{estimate.half_width:.{int(estimate.half_width < 0.0995)}%}"
