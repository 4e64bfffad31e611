"""The keys under `timing`."""

from typing import Annotated

from pydantic import Field

from vitbench.schema.spellings import Seconds, Share, Size
from vitbench.suite.sections import Section


class Timing(Section):
    seconds: Seconds = 4.0
    """The sampling budget for each timed figure. Cases that take turns pool theirs."""
    interval: Share = 0.02
    """Stop early once the 95% interval of each ratio is within this share of it."""
    min_samples: Annotated[int, Field(ge=5, le=5000)] = 5
    """Taken even past the budget."""
    rounds: Annotated[int, Field(ge=1, le=100)] = 1
    """Above 1: this many fresh processes for each case, each with the whole budget. At 1, turns
    spread one budget over three or more."""
    turns: bool = True
    """Time cases in turns, so that drift cancels from their ratios. Slurm's tasks never do."""
    skip_over_seconds: Seconds = 120.0
    """A case whose fewest calls would take longer keeps its counts and is not run."""
    never_skip_up_to: Size | None = None
    """Sizes with no more pixels than this are run whatever they cost."""
    timeout_seconds: Seconds = 900.0
    """A case that takes longer in all is stopped."""
