"""What was built for a case. It is the one test of whether two builds are the same model."""

from __future__ import annotations

from vitbench.schema import names
from vitbench.schema.axes import Frozen
from vitbench.schema.case import Case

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
        """Return the names of the parts that both know, and that differ."""
        theirs = dict(other or ())
        return [part for part, digest in self if digest and theirs.get(part) not in (None, digest)]

    def without_drawn_weights(self, case: Case) -> Identity:
        """Drop the digest of weights that no file is named for, which may differ through nobody's edit."""
        named = case.weights or names.split(case.model)[0] == "file"
        return self if named else self.model_copy(update={"weights": None})


def is_fixed_by_versions(case: Case) -> bool:
    """Tell whether installed libraries alone decide what is built, so that it need not be built again."""
    scheme, target = names.split(case.model)
    # A library's model may be a folder (timm:local-dir:PATH), and its arguments may name a file.
    from_a_library = scheme in ("timm", "torchvision") and not (":" in target or case.args)
    return (from_a_library or scheme in ("builtin", "attention")) and not (
        case.weights or case.images
    )
