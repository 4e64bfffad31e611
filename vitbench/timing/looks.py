"""Group-sequential bounds: how sure to be at each look at growing data, for all looks together.

An interval that is watched until it looks clear is wrong more often than its level says. So the
error is shared out beforehand: a part for the last look, and the rest among the earlier ones. The
parts add up to the whole, so the bound holds however the looks are correlated.
"""

import math
from typing import NamedTuple

# Looks that are close together see almost the same data, and would each still cost their part.
_GROWTH = 4 / 3
# The larger, the more evenly the early looks share.
_EVENNESS = 5


class Looks(NamedTuple):
    """`error` is the chance that any look's interval misses. `first` is in rounds."""

    error: float
    early_share: float
    first: int

    @property
    def last_confidence(self) -> float:
        return 1 - self.error * (1 - self.early_share)

    def early_confidence(self, rounds: int) -> float | None:
        """Return the confidence for a look after this many rounds, or None if none is due."""
        at, number = self.first, _EVENNESS
        while at < rounds:
            at, number = math.ceil(_GROWTH * at), number + 1
        part = _EVENNESS / (number * (number + 1))  # these add up to 1
        return 1 - self.error * self.early_share * part if at == rounds else None
