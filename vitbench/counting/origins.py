"""Where each tensor's values came from: the input, a softmax, or which stored tensors."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.parameter import is_lazy

from vitbench.subject.inside.tensors import storage_key

_WRITES_INTO_FIRST = re.compile(r"index_(put|add|copy|fill|reduce)|scatter|masked_fill")


@dataclass
class Work:
    """One product, or one operator without MACs. `kind` is then its category, or "uncounted"."""

    operator: str
    module: str
    kind: str
    macs: int = 0
    elements: int = 0
    bytes_moved: int = 0
    backward: bool = False
    #: Elements read and written.
    touched: int = 0
    #: For a product: whether the input reaches it, its precision, and whether a softmax follows.
    on_input: bool = False
    dtype: torch.dtype | None = None
    before_softmax: bool = False
    #: Those of its MACs that are on zeros, which torch added to suit a kernel.
    padding_macs: int = 0


class Origin(NamedTuple):
    from_input: bool = False
    #: Since the last product.
    softmaxed: bool = False
    pairing: Work | None = None
    #: Values, and not only shapes, decided its shape.
    sized_by_values: bool = False
    #: It only says whether values are finite.
    sanity_check: bool = False
    #: If the input does not reach it: the stored tensors that do, by their storage keys.
    stored: frozenset[int] = frozenset()

    def after(self, products: list[Work]) -> Origin:
        may_be_scores = len(products) == 1 and products[0].kind in ("other", "attention_scores")
        return self._replace(softmaxed=False, pairing=products[0] if may_be_scores else None)


class Origins:
    def __init__(self) -> None:
        self._known: dict[int, Origin] = {}
        self._any_sized_by_values = False
        #: Each tensor that was read and that no watched operator had made.
        self.stored: dict[int, Tensor] = {}

    def of(self, tensor: Tensor) -> Origin:
        key = storage_key(tensor)
        if key not in self._known:
            self._known[key], self.stored[key] = Origin(stored=frozenset([key])), tensor
        return self._known[key]

    def was_sized_by_values(self, tensor: Tensor) -> bool:
        if not self._any_sized_by_values or is_lazy(tensor):
            return False
        known = self._known.get(storage_key(tensor))
        return known is not None and known.sized_by_values

    def forget(self, tensor: Tensor) -> None:
        """Forget the key of a tensor that no operator made, since a freed tensor may have had it."""
        if (key := storage_key(tensor)) not in self.stored:
            self._known.pop(key, None)

    def set(self, tensors: list[Tensor], origin: Origin) -> None:
        self._any_sized_by_values |= origin.sized_by_values
        for tensor in tensors:
            # A stored tensor that is edited in place, as a norm's statistics are, is still itself.
            if (key := storage_key(tensor)) not in self.stored or origin.from_input:
                self._known[key] = origin

    def derived(
        self, operator: Any, name: str, given: list[Tensor], category: str | None, done: list[Work]
    ) -> Origin:
        """Return the origin of what `operator` made of `given`."""
        origins = [self.of(tensor) for tensor in given]
        from_input = any(origin.from_input for origin in origins)
        shaping = origins[:1] if _WRITES_INTO_FIRST.search(name) else origins
        sized = any(origin.sized_by_values for origin in shaping)
        base = Origin(
            from_input,
            sized_by_values=sized or self._sizes_by_values(operator, name, given),
            sanity_check=from_input and all(o.sanity_check for o in origins if o.from_input),
            stored=frozenset() if from_input else frozenset().union(*(o.stored for o in origins)),
        )
        if done:
            return base.after(done)
        pairing = next((origin.pairing for origin in origins if origin.pairing), None)
        if category == "softmax":
            if pairing:
                pairing.kind, pairing.before_softmax = "attention_scores", True
            return base._replace(softmaxed=True)
        if category in ("norm", "pooling"):  # features again, not weights on their way to a softmax
            return base
        return base._replace(softmaxed=any(o.softmaxed for o in origins), pairing=pairing)

    def _sizes_by_values(self, operator: Any, name: str, given: list[Tensor]) -> bool:
        if name == "aten::index":
            given = [tensor for tensor in given[1:] if tensor.dtype in (torch.bool, torch.uint8)]
        elif name == "aten::masked_select":
            given = given[1:]
        elif name != "torchvision::nms" and torch.Tag.dynamic_output_shape not in getattr(
            operator, "tags", ()
        ):
            return False
        return any(self.of(tensor).from_input for tensor in given)
