"""What was built for a case. It is the one test of whether two builds are the same model."""

from __future__ import annotations

from vitbench.schema.axes import Frozen

#: In place of a digest, for a library's model with no `weights`. Such values differ by machine.
RANDOM = "random"


class Identity(Frozen):
    """A digest of each part. A part that is None is unknown, and is neither the same nor changed."""

    #: The operators of one forward pass, with their wiring, shapes and arguments.
    graph: str | None = None
    #: The values of every stored tensor. Unknown for a case that was built on shapes alone.
    weights: str | None = None
    #: The inputs' shapes and types, and any real images with their preprocessing.
    inputs: str | None = None

    def differences(self, other: Identity | None) -> list[str]:
        """The names of the parts that both know, and that differ."""
        theirs = dict(other or ())
        return [part for part, own in self if own and theirs.get(part) not in (None, own)]
