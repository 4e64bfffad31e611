"""The keys under `timing`."""

from typing import Annotated

from pydantic import Field

from vitbench.schema.spellings import Seconds, Share, Size
from vitbench.suite.values import Section


class Timing(Section):
    seconds: Seconds = 4.0
    """The sampling budget for each timed figure."""
    interval: Share = 0.02
    """Stop early once the 95% interval is within this share of the median."""
    min_samples: Annotated[int, Field(ge=5, le=5000)] = 5
    """Taken even past the budget."""
    rounds: Annotated[int, Field(ge=1, le=100)] = 1
    """Time each case in this many fresh processes, in shuffled order."""
    skip_over_seconds: Seconds = 120.0
    """A case whose fewest calls would take longer keeps its counts and is not run."""
    never_skip_up_to: Size | None = None
    """Sizes with no more pixels than this are run whatever they cost."""
    timeout_seconds: Seconds = 900.0
    """A case that takes longer in all is stopped."""
