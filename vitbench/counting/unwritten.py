"""Finds the work of compiled extensions, which fill a tensor through its address and call no operator."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from torch import Tensor, nn

from vitbench.counting.origins import Work
from vitbench.schema.costs import lineage
from vitbench.subject.inside import private
from vitbench.subject.inside.tensors import is_plain, storage_key, tensors_in

OUTSIDE = "a kernel that is launched outside torch"
_BLANK = re.compile(r"aten::(new_)?(empty|(zeros))(_like|_strided|_permuted)?")


def written_by(operator: Any, args: Any, kwargs: Mapping[str, Any]) -> Iterator[Tensor]:
    for place, argument in enumerate(private.schema(operator).arguments):
        if argument.alias_info and argument.alias_info.is_write:
            yield from tensors_in(args[place] if place < len(args) else kwargs.get(argument.name))


class Unwritten:
    """It gives itself away by a tensor that is read though nothing wrote it, or a weight that nothing reads."""

    def __init__(self) -> None:
        #: By their storage keys: the tensors that have no values yet, each with what made it.
        self._empty: dict[int, Work] = {}
        #: Likewise, and by module, those of zeros that no operator has written to.
        self._zeros: dict[int, Work] = {}
        self._blanks: dict[str, Work] = {}
        self._unseen: dict[str, Work] = {}

    def follow(self, operator: Any, args: Any, kwargs: Any, work: Work, out: Any) -> None:
        if (self._empty or self._zeros) and work.kind != "setup":
            is_simple = not isinstance(operator, private.HigherOrderOperator)
            for tensor in filter(is_plain, written_by(operator, args, kwargs) if is_simple else ()):
                if zeros := self._zeros.get(storage_key(tensor)):
                    self._blanks.pop(zeros.module, None)
                self.forget([tensor])
            self.read(tensors_in([*args, *kwargs.values()]))
        made = [tensor for tensor in tensors_in(out) if is_plain(tensor)]
        self.forget(made)
        if (blank := _BLANK.fullmatch(work.operator)) and made and made[0].numel() > 1:
            unseen = Work(OUTSIDE, work.module, "uncounted", touched=work.elements)
            if blank[3]:
                self._blanks[work.module] = unseen
            (self._zeros if blank[3] else self._empty)[storage_key(made[0])] = unseen

    def read(self, tensors: Iterable[Tensor]) -> None:
        for tensor in filter(is_plain, tensors):
            if work := self._empty.pop(storage_key(tensor), None):
                self._unseen[work.module] = work

    def forget(self, tensors: Iterable[Tensor]) -> None:
        for tensor in filter(is_plain, tensors) if self._empty or self._zeros else ():
            for known in (self._empty, self._zeros):
                known.pop(storage_key(tensor), None)

    def settle(
        self, modules: Mapping[str, nn.Module], work: list[Work], read: Mapping[int, Tensor]
    ) -> Iterator[Work]:
        """Yield the unseen work of each module that is not accounted for.

        `read` has the stored tensors that an operator took.
        """
        known = [piece for piece in work if piece.macs or piece.kind == "uncounted"]
        multiplies = {name for piece in known for name in lineage(piece.module)}
        for name, blank in self._blanks.items():
            weights = (w for w in private.registered(modules[name])[0].values() if w is not None)
            matrices = (w for w in weights if not nn.parameter.is_lazy(w) and w.ndim > 1)
            if name not in multiplies and any(storage_key(w) not in read for w in matrices):
                self._unseen.setdefault(name, blank)
        marked = {piece.module for piece in known if not piece.macs}
        for name, unseen in self._unseen.items():
            if name not in marked and not hasattr(modules[name], "vitbench_macs"):
                yield unseen
