"""The keys under `timing`."""

import math
from typing import Annotated

from pydantic import Field

from vitbench.schema.case import Case
from vitbench.schema.sections import Section
from vitbench.schema.spellings import Seconds, Size

# Two calls for memory and at least one to warm up, before any sample.
_CALLS_BEFORE_SAMPLING = 3


class Timing(Section):
    seconds: Seconds = 4.0
    """The seconds of turns for each case. The cases of a run pool theirs."""
    min_samples: Annotated[int, Field(ge=5, le=5000)] = 5
    """Taken even past the budget."""
    rounds: Annotated[int, Field(ge=1, le=100)] = 1
    """Above 1: this many fresh processes for each case, each with the whole budget. At 1, one
    budget is spread over two to ten."""
    turns: bool = True
    """With false, only one case has a process at a time."""
    skip_over_seconds: Seconds = 120.0
    """A case whose fewest calls would take longer keeps its counts and is not run."""
    never_skip_up_to: Size | None = None
    """Sizes with no more pixels than this are run whatever they cost."""
    timeout_seconds: Seconds = 900.0
    """A case that takes longer in all is stopped."""

    def fewest_calls(self, case: Case) -> int:
        return _CALLS_BEFORE_SAMPLING + (self.min_samples if case.is_timed else 0)

    def skips(self, case: Case, seconds_per_call: float) -> bool:
        is_exempt = self.never_skip_up_to and case.pixels <= math.prod(self.never_skip_up_to)
        return not is_exempt and self.fewest_calls(case) * seconds_per_call > self.skip_over_seconds
