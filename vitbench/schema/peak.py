"""What a predicted peak is made of, and how much of a card's memory it may take."""

from typing import NamedTuple

from vitbench.schema.axes import Frozen
from vitbench.schema.costs import lineage, repeated_part

WEIGHTS, GRADIENTS, OPTIMISER, INPUT = "weights", "gradients", "optimiser", "input"
SAVED, TEMPORARY = "saved for backward", "temporary"
ROLES = (WEIGHTS, OPTIMISER, INPUT, GRADIENTS, SAVED, TEMPORARY)

# docs/method.md has the evidence for these two.
CONTEXT_BYTES = 2**30
SLACK = 0.15


def usable_bytes(card_bytes: int) -> int:
    """Return how much of a GPU's memory a predicted peak may take."""
    return max(int((card_bytes - CONTEXT_BYTES) * (1 - SLACK)), 0)


class PeakParts(Frozen):
    #: The bytes that are alive at the peak, by module and then by role. Children are left out.
    by_module: dict[str, dict[str, int]]
    #: By role, the bytes that are alive after each operator of the step.
    timeline: dict[str, tuple[int, ...]]
    #: The place of the peak in the timeline, and what was running there.
    operator: int
    phase: str
    module: str

    @property
    def by_role(self) -> dict[str, int]:
        return {role: alive[self.operator] for role, alive in self.timeline.items()}

    @property
    def total_bytes(self) -> int:
        return sum(self.by_role.values())

    def down_to(self, depth: int) -> dict[str, dict[str, int]]:
        """Return `by_module` with each deeper module added to its ancestor at this depth.

        At depth 0, the same parts of all blocks are added up.
        """
        merged: dict[str, dict[str, int]] = {}
        for name, by_role in self.by_module.items():
            shown = lineage(name)[: depth + 1][-1] if depth else repeated_part(name)
            totals = merged.setdefault(shown, dict.fromkeys(ROLES, 0))
            for role, size in by_role.items():
                totals[role] += size
        return merged


class Alternative(NamedTuple):
    """A change to a case, and what it is then predicted to need."""

    change: str
    #: At the batch that fits without the change. 0 if the model cannot run with it.
    peak_bytes: int = 0
    largest_batch: int = 0
