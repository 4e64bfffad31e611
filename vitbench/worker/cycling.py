"""Changes a workload's inputs between calls, for a model that one input cannot stand for."""

import itertools
from collections.abc import Sequence
from typing import Any

from vitbench.schema.record import InputCycle
from vitbench.subject import image_sets
from vitbench.subject.source import Source
from vitbench.subject.subject import Inputs, Step, Subject
from vitbench.worker.runtimes import Workload


class Cycle:
    """The batches that a workload goes through. With none, its inputs stay as they are."""

    def __init__(
        self, workload: Workload, batches: Sequence[Inputs] = (), always_new: bool = False
    ) -> None:
        self._workload, self._always_new = workload, always_new
        self._batches = itertools.cycle(batches)
        self.changes = bool(batches)
        #: The calls in one pass.
        self.calls = len(batches) or 1

    def advance(self) -> None:
        if self.changes:
            batch = next(self._batches)
            self._workload.put(batch.renewed() if self._always_new else batch)

    def advancing(self, step: Step) -> Step:
        """Return a step that moves on to the next batch before each call."""

        def advanced() -> Any:
            self.advance()
            return step()

        return advanced if self.changes else step

    def through(self, step: Step) -> Step:
        """Return a step that makes a whole pass, and gives the last call's outputs."""
        advanced = self.advancing(step)

        def whole_pass() -> Any:
            for _ in range(self.calls - 1):
                advanced()
            return advanced()

        return whole_pass if self.changes else step


def of(
    plan: InputCycle | None,
    workload: Workload,
    source: Source,
    subject: Subject,
    batch: int,
    device: str,
) -> Cycle:
    """Make the batches that `plan` names, and keep them on this device."""
    if plan is None:
        return Cycle(workload)
    if plan.batches:
        files = image_sets.of(source.case, source.folder).read(plan.batches)
        subjects = (image_sets.showing(subject, contents) for contents in files)
        batches = [shown.inputs(batch, device, source.case) for shown in subjects]
    else:
        first = subject.inputs(batch, device, source.case)
        batches = [first, first.altered()]
    return Cycle(workload, batches, plan.always_new)
