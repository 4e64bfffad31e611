"""Finds where an ONNX graph may have a contraction written out as elementwise work.

`contractions.py` counts those of a torch model. A file's are only marked.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vitbench.counting.onnx_operators import Shape

_COPIES = re.compile("Reshape|Transpose|Cast|Identity|Expand|Tile|Flatten|(Uns|S)queeze|Gather")
_PAIRS = ("Mul", "Div", "Add", "Sub", "Max", "Min")
_KEEPS_PAIRS = re.compile(
    "Abs|Neg|Pow|Sqrt|Exp|Log|.*[Ee]lu|Tanh|Sigmoid|Clip|Where|Concat|Trilu|Slice|Split.*|SequenceAt"
)
_REDUCES = re.compile("Reduce.*|.*Pool|CumSum")
_GATES = ("Sigmoid", "HardSigmoid", "Tanh", "Gelu", "HardSwish", "Mish")
#: Two weighted terms are a blend, as any gate makes.
_FEWEST_TERMS = 3


class _Search:
    def __init__(self, nodes: Sequence[Any], shapes: Mapping[str, Shape]) -> None:
        self._nodes, self._shapes = nodes, shapes
        self._makers = {name: node for node in nodes for name in node.output}

    def _size(self, name: str) -> int:
        return math.prod(self._shapes.get(name, ()))

    def _origin(self, name: str) -> str:
        """Return the value of which this is a copy or a view."""
        node = self._makers.get(name)
        return self._origin(node.input[0]) if node and _COPIES.fullmatch(node.op_type) else name

    def _distinct(self, name: str) -> int:
        return min(self._size(name), self._size(self._origin(name)))

    def _is_a_product(self, node: Any) -> bool:
        """Tell whether a node multiplies two sets of values, and is no scaling, square or gate."""
        if node is None or node.op_type != "Mul" or min(map(self._size, node.input)) < 2:
            return False
        makers = [self._makers.get(self._origin(name)) for name in node.input]
        recipes = {
            (maker.op_type, *maker.input) if maker else name
            for maker, name in zip(makers, node.input, strict=True)
        }
        same = len(recipes) == 1 and len({self._shapes.get(name) for name in node.input}) == 1
        gates = (
            maker.op_type in _GATES
            or (maker.op_type in ("Relu", "Mul") and {*maker.input} == {other})
            for maker, other in zip(makers, reversed(node.input), strict=True)
            if maker
        )
        return not same and not any(gates)

    def pairings(self) -> Iterator[Any]:
        """Yield nodes that meet each value of one tensor with many of another, if that is then reduced."""
        paired: dict[str, Any] = {}
        #: How many sets of pairs each running total has had added to it.
        totals: dict[str, int] = {}
        for node in self._nodes:
            kind, out = node.op_type, self._size(node.output[0])
            earlier = [paired[name] for name in node.input if name in paired]
            terms = 0
            if kind == "Add":
                terms = sum(totals.get(name) or name in paired for name in node.input)
                totals[node.output[0]] = terms
            if earlier and (_REDUCES.fullmatch(kind) or terms >= _FEWEST_TERMS):
                yield earlier[0]
            elif kind in _PAIRS:
                fresh = [n for n in node.input if n not in paired and self._size(n) > 1]
                if all(2 * self._distinct(n) <= out for n in fresh) and (earlier or len(fresh) > 1):
                    paired[node.output[0]] = earlier[0] if earlier else node
            elif earlier and (_COPIES.fullmatch(kind) or _KEEPS_PAIRS.fullmatch(kind)):
                paired |= dict.fromkeys(node.output, earlier[0])

    def summed_products(self) -> Iterator[Any]:
        """Yield products that are summed at once.

        One that is averaged is pooling, unless a loop repeats it.
        """
        averaged = []
        for node in self._nodes:
            if node.op_type in ("ReduceSum", "CumSum", "ReduceMean"):
                product: Any = self._makers.get(self._origin(node.input[0]))
                if self._is_a_product(product):
                    if node.op_type == "ReduceMean":
                        averaged.append(product)
                    else:
                        yield product
        uses = Counter(
            name for product in averaged for name in set(map(self._origin, product.input))
        )
        for product in averaged:
            if any(uses[self._origin(name)] >= _FEWEST_TERMS for name in product.input):
                yield product


def written_out(nodes: Sequence[Any], shapes: Mapping[str, Shape]) -> list[Any]:
    search = _Search(nodes, shapes)
    return list(
        {id(node): node for node in (*search.pairings(), *search.summed_products())}.values()
    )
