"""What the harness asks of a runtime. Each module here is one."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import torch as pytorch  # `torch` is a runtime in this package

from vitbench.devices import Device, Fields
from vitbench.schema.case import Case
from vitbench.sources.subject import Inputs, Step, Subject


@dataclass(frozen=True)
class Workload:
    model: pytorch.nn.Module
    inputs: Inputs
    #: What is timed, and the same step before it was captured as a graph.
    step: Step
    eager: Step
    #: Another copy of the inputs, as they were before any call.
    fresh_inputs: Callable[[], Inputs]
    optimizer: pytorch.optim.Optimizer | None = None
    #: What preparing it showed, such as the time to compile.
    found: Fields = field(default_factory=dict)


class Runtime(Protocol):
    def prepare(self, subject: Subject, case: Case, batch: int, device: Device) -> Workload:
        """Raises UnsupportedError for a setting that it cannot follow."""


def named(name: str) -> Runtime:
    return importlib.import_module(f"{__name__}.{name}")
