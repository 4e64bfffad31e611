"""A stage is an ordinary sweep in a folder of its own. One that was run before is only read."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from vitbench import store
from vitbench.launch import recording, sweeps
from vitbench.launch.sweeps import Sweep
from vitbench.schema.case import Case, Plan
from vitbench.schema.record import Record
from vitbench.schema.release import VERSION
from vitbench.store import folders
from vitbench.timing.keys import Timing

FOLDER = "stages"


class Stages(Protocol):
    def measure(
        self, what: str, cases: Sequence[Case], seconds: float, until: float
    ) -> list[Record]:
        """Return a record for each case, timed for `seconds` if it is timed.

        Raise OutOfTime at `until`.
        """


class SweptStages:
    """They share their exports and predictions, which are the unfinished work of `folder`."""

    def __init__(
        self, sweep: Sweep, folder: Path, hang_seconds: float, announce: Callable[[str], None]
    ) -> None:
        work = folders.work(folder, folders.TUNING)
        self.sweep = replace(
            sweep, exports=work / sweeps.EXPORTS, predictions=work / store.PREDICTIONS
        )
        self.shown = sweep.privacy()
        self._folder, self._hang_seconds, self._announce = folder / FOLDER, hang_seconds, announce
        self._latest_predictions: dict[str, Path] = {}

    def predictions_of(self, case: Case) -> Path | None:
        """Return the latest file of a case's predictions, whatever its limit was."""
        return self._latest_predictions.get(_unlimited(case))

    def _carry_predictions(self, case: Case) -> None:
        assert self.sweep.predictions
        file = self.sweep.predictions / f"{self.shown.of(case).id}.jsonl"
        earlier = self.predictions_of(case)
        if earlier and earlier.exists() and not file.exists():
            shutil.copy(earlier, file)
        self._latest_predictions[_unlimited(case)] = file

    def measure(
        self, what: str, cases: Sequence[Case], seconds: float, until: float
    ) -> list[Record]:
        # Releases time in their own ways, and stages are compared with one another.
        release = [VERSION] if cases[0].is_timed else []
        key = repr([what, seconds, *((case.id, case.metrics) for case in cases), *release])
        folder = self._folder / hashlib.sha256(key.encode()).hexdigest()[:12]
        timing = Timing(seconds=seconds, timeout_seconds=self._hang_seconds)
        if (folder / store.INFO_FILE).exists():
            timing = Timing.model_validate(store.read(folder).info.suite["timing"])
        for case in cases:
            if "accuracy" in case.metrics:
                self._carry_predictions(case)
        suite = self.sweep.suite.model_copy(update={"timing": timing})
        self._announce(what)
        self.sweep.launcher.deadline = until
        recording.run(
            replace(self.sweep, suite=suite, plan=Plan(cases=tuple(cases))), folder, resume=True
        )
        stored = store.read(folder)
        shown = self.sweep.privacy(stored)
        return [stored.results[shown.of(case).id].but(case=case) for case in cases]


def _unlimited(case: Case) -> str:
    return with_limit(case, None).id


def with_limit(case: Case, limit: int | None) -> Case:
    dataset = case.dataset and case.dataset.model_copy(update={"limit": limit})
    return case.model_copy(update={"dataset": dataset})
