"""The keys under `check`."""

from typing import Annotated

from pydantic import Field

from vitbench.schema.spellings import Seconds, Share
from vitbench.suite.values import Section


class Check(Section):
    """Tolerances and budgets of `vitbench check`."""

    params: Share = 0.0
    macs: Share = 0.0
    memory: Share = 0.01
    latency: Annotated[Share, Field(gt=0)] = 0.03
    seconds: Seconds = 20.0
    """The budget for timing one case."""
