"""A model's counts and memory, as a record holds them."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

from vitbench.schema.axes import Frozen
from vitbench.schema.caveats import Caveat

KINDS = ("attention_scores", "attention_mixing", "projection", "mlp", "convolution", "other")


class ModuleCounts(Frozen):
    """One module's share, its children included. `output_shape` has the batch axis in front."""

    params: int = 0
    macs: int = 0
    activations: int = 0
    weight_bytes: int = 0
    output_shape: tuple[int, ...] | None = None
    #: The bytes of its own tensors that are not parameters, by name.
    buffers: dict[str, int] = {}
    #: The sizes of its parameters that another module has too, by a number for each.
    tied: dict[int, int] = {}
    #: It was never called as a module, so its work may be charged to a parent.
    unseen: bool = False
    #: In the forward pass, the elements that operators without MACs wrote, and the most in any one result.
    elementwise: int = 0
    largest_tensor: int = 0

    @property
    def beside_macs(self) -> dict[str, int]:
        """Return what must not grow faster than the MACs, if their law is to describe its cost."""
        return {"elementwise work": self.elementwise, "largest tensor": self.largest_tensor}


class Counts(Frozen):
    """Exact counts for one image."""

    params: int
    trainable_params: int
    macs: int
    #: What the chosen backend really multiplies, where a fast path differs from the paper.
    executed_macs: int
    activations: int
    by_kind: dict[str, int]
    by_module: dict[str, ModuleCounts]
    #: Elements written by norms, softmax and other work that MACs leave out.
    other_elements: dict[str, int]
    uncounted: tuple[str, ...]
    method: str
    #: What was really built: window, partition, padding, attention backend.
    built: dict[str, Any] = {}
    #: The elements that each uncounted operator read and wrote, to tell whether that work grew.
    uncounted_elements: dict[str, int] = {}
    #: What the model was called on, such as "3x224x224" or "colour 3x64x64, ids 77 int64".
    inputs: str | None = None
    #: The tokens or positions in its last features.
    output_tokens: int | None = None
    #: If the cost depends on the image, `macs` is the mean and these are its spread. A stored run
    #: that has only the range gave the median as `macs`.
    macs_range: tuple[int, int] | None = None
    macs_median: int | None = None
    macs_sd: float | None = None
    marks: tuple[Caveat, ...] = ()
    #: What a reader should know beside these figures, though they are right.
    notes: tuple[str, ...] = ()
    #: The fields of the case that turned out otherwise: a fixed size, or a quantised precision.
    observed: dict[str, Any] = {}
    #: Whether it has branches that `fuse` would merge.
    is_training_form: bool = False

    @property
    def flops(self) -> int:
        return 2 * self.macs

    @property
    def every_mark(self) -> tuple[Caveat, ...]:
        if not self.uncounted:
            return self.marks
        return Caveat.of("uncounted", f"MACs leave out {', '.join(self.uncounted)}"), *self.marks

    def shares(self) -> dict[str, int]:
        """Return the backbone's figures, and the rest as the dense head's."""
        backbone = self.by_module["backbone"]
        return {
            "backbone_params": backbone.params,
            "head_params": self.params - backbone.params,
            "backbone_macs": backbone.macs,
            "head_macs": self.macs - backbone.macs,
        }

    def keeping(self, patterns: Sequence[str]) -> Counts:
        """Keep only the outer modules that cost something, and those that match a pattern."""
        kept = {
            name: module
            for name, module in self.by_module.items()
            if not name
            or (name.count(".") < 2 and (module.macs or module.weight_bytes or name == "backbone"))
            or any(module_matches(pattern, name) for pattern in patterns)
        }
        return self.model_copy(update={"by_module": kept})


class FvcoreCount(Frozen):
    total: int
    skipped: tuple[str, ...]


class Memory(Frozen):
    """`peak_bytes` is the sum of weights, input, optimiser state, cuBLAS's workspaces and activations.

    In training, activations include whichever gradients are alive at the peak.
    """

    peak_bytes: int
    #: None for a runtime that keeps its own copy, whose size cannot be told from the rest.
    weight_bytes: int | None = None
    input_bytes: int
    optimizer_bytes: int = 0
    gradient_bytes: int = 0
    workspace_bytes: int = 0
    reserved_bytes: int | None = None
    method: str

    @property
    def activation_bytes(self) -> int | None:
        if self.weight_bytes is None:
            return None
        resident = self.weight_bytes + self.input_bytes + self.optimizer_bytes
        return self.peak_bytes - resident - self.workspace_bytes


@functools.lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(re.escape(pattern).replace(r"\*\*", ".*").replace(r"\*", "[^.]*"))


def module_matches(pattern: str, name: str) -> bool:
    """Match a dotted module name, where `*` stands for one part and `**` for any number of them."""
    return _compiled(pattern).fullmatch(name) is not None


def lineage(module: str) -> list[str]:
    """Return `a.b` as ["", "a", "a.b"]."""
    parts = module.split(".") if module else []
    return [".".join(parts[:depth]) for depth in range(len(parts) + 1)]


def without_numbers(module: str) -> str:
    """Return `blocks.3.mlp.fc1` as `blocks.*.mlp.fc1`."""
    return ".".join("*" if part.isdecimal() else part for part in module.split("."))


def repeated_part(module: str) -> str:
    """Return the part of a block that a module is in: `blocks.*.mlp` for `blocks.3.mlp.fc1`."""
    blocks, star, inside = without_numbers(module).rpartition("*")
    return blocks + star + ".".join(inside.split(".")[: 2 if star else 1])
