"""What the harness asks of a runtime. Each module here is one."""

import importlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

import torch as pytorch  # `torch` is a runtime in this package

from vitbench.schema.case import Case
from vitbench.schema.errors import is_out_of_memory, is_unsupported, summary
from vitbench.schema.record import Deployment, Measured
from vitbench.schema.tuning import Offer
from vitbench.subject.subject import Inputs, Step, Subject
from vitbench.worker.devices import Device, Peak, wall_seconds
from vitbench.worker.exporting.files import Exported
from vitbench_models import UnsupportedError


class Ran(NamedTuple):
    """What a runtime says that it does, whatever it was asked."""

    precision: str
    #: None if it cannot tell, or nothing is quantised.
    int8_share: float | None = None
    threads: int | None = None
    #: Ways in which it is not running as was asked.
    faults: tuple[str, ...] = ()


class Node(NamedTuple):
    """A node of the graph that runs, as the runtime's own profiler saw it in one call."""

    name: str
    operator: str
    kernel: str
    precision: str
    seconds: float
    #: The names of what it was made from, in the file.
    sources: tuple[str, ...]


class ProfiledCall(NamedTuple):
    nodes: list[Node]
    #: The time in the runtime's executor, the profiler's own work included.
    seconds: float


#: Loads the file with the profiler on, and hands its step to a driver. Gives each call that was made.
Profiled = Callable[[Callable[[Step], None]], list[ProfiledCall]]


class Loaded(NamedTuple):
    step: Step
    provider: str
    #: Asking may take time and memory, so it is done once, after memory is measured.
    read_back: Callable[[], Ran]
    profiled: Profiled | None = None


class Served(NamedTuple):
    """For a model that runs outside torch, whose operators and allocations torch cannot see."""

    read_back: Callable[[], Ran]
    #: Runs a step, and gives the peak since before loading.
    peak_memory: Callable[[Step], Peak]
    file: Path
    profiled: Profiled | None = None


@dataclass(frozen=True)
class Workload:
    model: pytorch.nn.Module
    inputs: Inputs
    #: What is timed, and the same step before it was captured as a graph. Both read `inputs`.
    step: Step
    eager: Step
    #: Another copy of the inputs, as they were before any call.
    fresh_inputs: Callable[[], Inputs]
    optimizer: pytorch.optim.Optimizer | None = None
    #: What preparing it showed, such as the time to compile.
    measured: Measured = field(default_factory=Measured)
    served: Served | None = None

    def inputs_changed(self) -> None:
        """Call this after writing to `inputs`, or a step that restores them would undo that."""
        for tensor, restored_to in getattr(self.eager, "overwritten", ()):
            restored_to.copy_(tensor.detach())

    def put(self, values: Inputs) -> None:
        for tensor, new in zip(self.inputs.tensors(), values.tensors(), strict=True):
            tensor.detach().copy_(new)
        self.inputs_changed()


class Runtime(Protocol):
    def prepare(self, subject: Subject, case: Case, batch: int, device: Device) -> Workload:
        """Make a subject ready to run.

        Raise UnsupportedError for a setting that it cannot follow.
        """


@runtime_checkable
class FromFile(Protocol):
    """A runtime that loads a file. Its `prepare` is `serve`."""

    def check(self, case: Case) -> None:
        """Raise InputError if this machine lacks something that the case needs."""

    def export(self, subject: Subject, case: Case, batch: int) -> Exported: ...


class Loading(NamedTuple):
    """What a runtime needs to say how a case is run without vitbench."""

    case: Case
    subject: Subject
    inputs: Inputs
    file: Path | None
    #: Lines that build the torch model as `model`.
    building: list[str]


@runtime_checkable
class Tunable(Protocol):
    """A runtime that `tune` may try."""

    def offers(self, device_kind: str) -> Iterator[Offer | str]:
        """Yield the settings that are worth trying here; and in words, any that are not, and why."""

    def lines(self, loading: Loading) -> list[str]:
        """Return Python that defines `run(*inputs)`, which takes arrays."""


def named(name: str) -> Runtime:
    """Return a runtime, or raise InputError if its library is not installed."""
    return importlib.import_module(f"{__name__}.{name}")


def refuse_other_devices(case: Case, *kinds: str) -> None:
    """Raise UnsupportedError unless the case is on one of these kinds of device."""
    if case.device_kind not in kinds:
        raise UnsupportedError(
            f"{case.runtime} runs on {' or '.join(kinds)}. Use --device {kinds[0]}."
        )


def refuse_torch_settings(case: Case, *precisions: str) -> None:
    """Refuse what a runtime cannot follow if it loads a file, and has only these precisions."""
    only_torch = {
        "training": case.mode == "train",
        "`compile`": case.compile,
        "`cuda_graphs`": case.cuda_graphs,
        "`channels_last`": case.channels_last,
    }
    if asked := [words for words, applies in only_torch.items() if applies]:
        raise UnsupportedError(f"{case.runtime} has no {asked[0]}: that is for the torch runtime.")
    if case.precision not in precisions:
        raise UnsupportedError(
            f"{case.runtime} runs {', '.join(precisions)} on {case.device}, and not {case.precision}."
        )


def serve(
    subject: Subject,
    exported: Exported,
    inputs: Callable[[], Inputs],
    device: Device,
    load: Callable[[Path, Inputs], Loaded],
) -> Workload:
    """Load a file, and note what that cost."""
    tensors, peak_memory = inputs(), device.growth()
    try:
        start = time.perf_counter()
        loaded = load(exported.file, tensors)
        load_s, first_call_s = time.perf_counter() - start, wall_seconds(device, loaded.step)
    except Exception as error:
        if is_out_of_memory(error) or is_unsupported(error):
            raise
        raise UnsupportedError(f"This runtime cannot run its file. {summary(error)}") from None
    deployment = Deployment(
        provider=loaded.provider,
        export_s=exported.seconds,
        load_s=load_s,
        first_call_s=first_call_s,
        file_bytes=exported.size_bytes,
        file="/".join(exported.file.parts[-3:]) if exported.seconds is not None else None,
    )
    return Workload(
        subject.model,
        tensors,
        loaded.step,
        loaded.step,
        inputs,
        measured=Measured(deployment=deployment),
        served=Served(loaded.read_back, peak_memory, exported.file, loaded.profiled),
    )
