"""The table of metrics. Suites, workers, columns, units, plots and the gate all read it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple


class Quantity(NamedTuple):
    """A figure and its interval. An exact figure has all three equal."""

    value: float
    low: float
    high: float

    @classmethod
    def exactly(cls, value: float) -> Quantity:
        return cls(value, value, value)

    def over(self, divisor: float) -> Quantity:
        return Quantity(*(end / divisor for end in self))

    @property
    def inverse(self) -> Quantity:
        return Quantity(1 / self.value, 1 / self.high, 1 / self.low)

    @property
    def negated(self) -> Quantity:
        return Quantity(-self.value, -self.high, -self.low)

    @property
    def is_point(self) -> bool:
        return self.low == self.high

    @property
    def half_width(self) -> float:
        """Return half the interval's width, relative to the value."""
        return (self.high - self.low) / 2 / self.value

    @property
    def log_margin(self) -> float:
        """Return half the interval's width, in logarithms."""
        return math.log(self.high / self.low) / 2


class Tracker(NamedTuple):
    """What takes a figure, when a suite has `word` among its `metrics`."""

    word: str
    #: The model's shapes alone, the model running on its device, or a quiet machine as well.
    needs: Literal["shapes", "device", "quiet"]
    #: From a session to the record's new fields, or its `module:name`. None if every case has it,
    #: or turns give it.
    take: Callable[..., Any] | str | None = None
    #: The `module:name` of a function that is given the source before anything is measured. It
    #: raises InputError if the figure could not be taken.
    check: str | None = None


class MetricUnit(NamedTuple):
    """Figures are stored in `raw`, and shown in `symbol` once divided by `scale`."""

    raw: str
    symbol: str
    scale: float = 1


class Metric(NamedTuple):
    title: str
    unit: MetricUnit
    tracker: Tracker
    #: In results.csv.
    column: str
    #: The dotted field of a record that holds it. Failing that, it is among the record's scalars.
    field: str | None = None
    #: A whole number that no machine changes, a size that the device may, a timing, a guess at one,
    #: or something of the answers on labelled images.
    kind: Literal["counted", "sized", "timed", "estimated", "scored"] = "sized"
    per_batch: bool = False
    higher_is_better: bool = False
    #: Where it appears without being asked for: "table", "plot", "gate".
    shown: str = "table plot gate"

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit.symbol})"


_BYTES, _MS, _GIGA = (
    MetricUnit("bytes", "MiB", 2**20),
    MetricUnit("ms", "ms"),
    MetricUnit("MACs", "G", 1e9),
)
_COUNT, _MEMORY = Tracker("macs", "shapes"), Tracker("memory", "device")
_FVCORE = Tracker("fvcore", "shapes", "vitbench.worker.trackers.static:fvcore")
_PREDICTION = Tracker(
    "predicted_memory", "shapes", "vitbench.worker.trackers.static:predicted_memory"
)
_SHAPES = Tracker("shapes", "shapes", "vitbench.worker.trackers.static:shapes")
_LATENCY = Tracker("latency", "quiet")
_THROUGHPUT = Tracker("throughput", "quiet")
_ESTIMATE = Tracker(
    "estimate", "shapes", "vitbench.estimate.tracker:estimate", "vitbench.estimate.tracker:check"
)
_KERNELS = Tracker("kernels", "shapes", "vitbench.estimate.tracker:kernels")
_FIDELITY = Tracker("output_error", "device")
_SECONDS, _SHARE = MetricUnit("s", "s"), MetricUnit("share", "%", 0.01)
_ACCURACY = Tracker(
    "accuracy",
    "device",
    "vitbench.worker.trackers.accuracy:accuracy",
    "vitbench.subject.labels:check",
)
_PERCENT = MetricUnit("%", "%")
_ENERGY = Tracker("energy", "quiet", "vitbench.worker.trackers.energy:energy")

# fmt: off
METRICS = {
    "params": Metric("Parameters", MetricUnit("parameters", "M", 1e6), _COUNT, "params", "counts.params",
                     "counted", shown="table gate"),
    "macs": Metric("MACs", _GIGA, _COUNT, "macs", "counts.macs", "counted"),
    "flops": Metric("FLOPs", MetricUnit("FLOPs", "G", 1e9), _COUNT, "flops", "counts.flops", "counted",
                    shown=""),
    "activations": Metric("Activations", MetricUnit("elements", "M", 1e6), _COUNT, "activations",
                          "counts.activations", "counted", shown=""),
    "output_tokens": Metric("Output tokens", MetricUnit("tokens", "tokens"), _COUNT, "output_tokens",
                            "counts.output_tokens", "counted", shown=""),
    "fvcore": Metric("fvcore", _GIGA, _FVCORE, "fvcore_total", "fvcore.total", "counted",
                     shown="table"),
    "predicted_memory": Metric("Predicted memory", _BYTES, _PREDICTION,
                               "predicted_peak_memory_bytes", "predicted_memory.peak_bytes",
                               per_batch=True),
    "memory": Metric("Peak memory", _BYTES, _MEMORY, "peak_memory_bytes", "memory.peak_bytes",
                     per_batch=True),
    "activation_memory": Metric("Activation memory", _BYTES, _MEMORY, "activation_bytes",
                                "memory.activation_bytes", per_batch=True, shown=""),
    "latency": Metric("Latency", _MS, _LATENCY, "latency_ms", "latency.milliseconds", "timed",
                      per_batch=True),
    "device_time": Metric("Device time", _MS, _LATENCY, "device_time_ms",
                          "device_time.milliseconds", "timed", per_batch=True, shown="plot"),
    "busy_time": Metric("GPU busy", _MS, _LATENCY, "gpu_busy_ms", "busy_ms", per_batch=True, shown="table"),
    "throughput": Metric("Throughput", MetricUnit("images/s", "images/s"), _THROUGHPUT, "throughput_ips",
                         "images_a_second", "timed", higher_is_better=True, shown="table plot"),
    "energy": Metric("Energy", MetricUnit("J/image", "J/image"), _ENERGY, "joules_per_image",
                     "telemetry.joules_per_image", shown="table plot"),
    "estimated_throughput": Metric("Estimated throughput", MetricUnit("images/s", "images/s"), _ESTIMATE,
                                   "estimated_throughput_ips", "estimate.throughput", "estimated",
                                   higher_is_better=True, shown="table plot"),
    "measured_top1": Metric("Top-1", _PERCENT, _ACCURACY, "measured_top1", "accuracy.top1", "scored",
                            higher_is_better=True, shown="table gate"),
    "measured_top5": Metric("Top-5", _PERCENT, _ACCURACY, "measured_top5", "accuracy.top5", "scored",
                            higher_is_better=True, shown=""),
    "top1_drop": Metric("Drop", MetricUnit("points", "points"), _ACCURACY, "top1_drop", "drop", "scored",
                        shown="table"),
    "output_error": Metric("Output error", MetricUnit("relative", "relative"), _FIDELITY, "output_error",
                           "fidelity.error", shown="table"),
    "top_class_agreement": Metric("Same top class", _SHARE, _FIDELITY, "top_class_agreement",
                                  "fidelity.top_class_agreement", higher_is_better=True, shown="table"),
    "int8_share": Metric("MACs in int8", _SHARE, _FIDELITY, "int8_share", "int8_share",
                         higher_is_better=True, shown="table"),
    "export_time": Metric("Export", _SECONDS, _FIDELITY, "export_s", "deployment.export_s", shown=""),
    "load_time": Metric("Load", _SECONDS, _FIDELITY, "load_s", "deployment.load_s", shown=""),
    "first_call": Metric("First call", _SECONDS, _FIDELITY, "first_call_s", "deployment.first_call_s",
                         shown=""),
    "file_size": Metric("File", _BYTES, _FIDELITY, "file_bytes", "deployment.file_bytes", shown=""),
}
# fmt: on
TRACKERS = {
    tracker.word: tracker for tracker in (*(m.tracker for m in METRICS.values()), _SHAPES, _KERNELS)
}
OPERATOR_METRICS = ("macs", "flops", "activations")
COUNTED = tuple(name for name, metric in METRICS.items() if metric.kind == "counted")
TIMED = tuple(name for name, metric in METRICS.items() if metric.kind == "timed")
MEASURED = tuple(name for name, metric in METRICS.items() if metric.kind in ("sized", "timed"))
SCORED = tuple(name for name, metric in METRICS.items() if metric.kind == "scored")
#: The shares of right answers, each with how many of the model's classes it allows.
TOP = {"measured_top1": 1, "measured_top5": 5}
PER_BATCH = tuple(name for name, metric in METRICS.items() if metric.per_batch)


def is_estimate(metric: str) -> bool:
    return METRICS[metric].kind == "estimated"


def shown_in(place: str) -> list[str]:
    return [name for name, metric in METRICS.items() if place in metric.shown.split()]


def field_of(record: object, path: str) -> Any:
    """Return the value at a dotted path of fields and keys, or None if any part is absent."""
    value: Any = record
    for name in path.split("."):
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value
