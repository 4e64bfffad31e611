"""Finds contractions that are written out by hand, as elementwise products that are then summed.

Gates and norms multiply elementwise too. What tells them apart is how often each value is used, and
that is known only once the pass is over. So each product is followed, and judged at the end.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from vitbench.counting.origins import Origins, Work
from vitbench.subject.inside.tensors import is_plain, storage_key

_MULTIPLIES = ("mul", "addcmul")
_ADDS = ("add", "sub", "addcmul", "cat", "stack")
_SUMS = ("sum", "nansum", "cumsum")
_SCATTERS = re.compile("index_(add|put|reduce)|scatter_(add|reduce)|segment_reduce|col2im")
#: A product is still summed "at once" after one of these.
_KEEPS_TERMS = ("mul", "div", "neg", "clone", "to_copy", "masked_fill", "where", "native_dropout")
_POINTWISE = ("elementwise", "activation")
_GATES = re.compile("(hard)?sigmoid|tanh|silu|gelu|mish|hardswish")
_REDUCES = re.compile(
    "(nan|cum)?sum|mean|prod|a?(max|min)|logsumexp|(var|std)(_mean)?|(linalg_vector_)?norm|.*_pool.*"
)
_UNSEEN = "work on all pairs that is reduced with no matrix product"
#: Two weighted terms are a blend, as any gate makes.
_FEWEST_TERMS = 3
#: A range of strides in an allocation, which stands for an axis however it is later viewed.
_Span = tuple[int, int]


@dataclass
class _Values:
    """What one operator computed. Its views and copies share this."""

    size: int
    is_stored: bool = False
    is_a_gate: bool = False
    #: The multiplications that summed products have drawn from it.
    drawn: int = 0

    @property
    def is_reused(self) -> bool:
        return self.is_stored or self.drawn > self.size


@dataclass(eq=False)
class Product:
    """One elementwise multiplication. `work` is its cost, should it prove to be a contraction."""

    work: Work
    operands: tuple[_Values, _Values]
    #: Those that it multiplies further. A chain of factors is one contraction.
    earlier: tuple[Product, ...]
    #: The most terms that went into one result, and whether a plain sum along an axis took them.
    terms: int = 0
    plainly_summed: bool = False
    used_otherwise: bool = False
    #: Those that it is added up with one by one, itself among them.
    added_with: Sequence[Product] = ()

    @property
    def is_summed(self) -> bool:
        return (self.terms > 1 or len(self.added_with) > 1) and not self.used_otherwise

    @property
    def reuses_both(self) -> bool:
        return all(operand.is_reused for operand in self.operands)

    @property
    def is_a_contraction(self) -> bool:
        if not self.is_summed:
            return False
        if self.reuses_both:
            alike = itertools.islice((p for p in self.added_with if p.reuses_both), _FEWEST_TERMS)
            return self.plainly_summed or max(self.terms, len(list(alike))) >= _FEWEST_TERMS
        gated = any(operand.is_a_gate for operand in self.operands)
        return self.plainly_summed and self.terms >= _FEWEST_TERMS and not gated


@dataclass
class _Partial:
    """A running total of products. They are summed at once if nothing else reads it on the way."""

    products: list[Product]
    earlier: list[_Partial]
    is_read: bool = False


@dataclass(eq=False)
class _Contents:
    """What is known of one allocation."""

    values: _Values
    #: If it was made point by point from one tensor: its own layout, and that tensor's `_source`.
    made_from: tuple[Hashable, Hashable] | None = None
    #: The products that it holds, each with the axes along which both of its operands vary.
    products: dict[Product, list[_Span]] = field(default_factory=dict)
    total: _Partial | None = None
    #: The operator that paired every value of one tensor with many of another, on the way here.
    pairing: Work | Product | None = None


_Held = list[tuple[Tensor, _Contents]]


def _layout(tensor: Tensor) -> Hashable:
    return tensor.storage_offset(), tensor.shape, tensor.stride()


def _source(tensor: Tensor, contents: _Contents) -> Hashable:
    """Return a key that is equal for two tensors that are pointwise functions of the same one."""
    if contents.made_from and contents.made_from[0] == _layout(tensor):
        return contents.made_from[1]
    return contents, _layout(tensor)


def _varies(tensor: Tensor, shape: tuple[int, ...]) -> list[bool]:
    spread = tensor.expand(shape)
    return [
        length > 1 and stride != 0 for length, stride in zip(shape, spread.stride(), strict=True)
    ]


def _spans(tensor: Tensor, axes: list[bool]) -> list[_Span]:
    layout = zip(tensor.shape, tensor.stride(), axes, strict=True)
    return [(stride, stride * length) for length, stride, chosen in layout if chosen]


def _axes(tensor: Tensor, spans: list[_Span]) -> list[bool]:
    return [
        length > 1 and any(stride < end and start < stride * length for start, end in spans)
        for length, stride in zip(tensor.shape, tensor.stride(), strict=True)
    ]


class Contractions:
    def __init__(self, origins: Origins) -> None:
        self._origins = origins
        self._known: dict[int, _Contents] = {}
        self._products: list[Product] = []
        self._totals: list[_Partial] = []
        #: Each reduction of paired values, with the products that may account for it.
        self._reductions: list[tuple[Work | Product, list[Product]]] = []

    def _of(self, tensor: Tensor) -> _Contents:
        if not self._origins.of(tensor).from_input:
            return _Contents(_Values(tensor.numel(), is_stored=True))
        return self._known.setdefault(storage_key(tensor), _Contents(_Values(tensor.numel())))

    def factors(self, name: str, given: list[Tensor]) -> tuple[Tensor, Tensor] | None:
        """Return the operands, if this multiplies one set of values by another and the input reaches it."""
        if _stem(name) not in _MULTIPLIES or len(given) < 2:
            return None
        a, b = given[-2:]
        if not all(is_plain(x) and (x.is_floating_point() or x.is_complex()) for x in (a, b)):
            return None
        first, second = self._of(a), self._of(b)
        stored = [x for x, held in ((a, first), (b, second)) if held.values.is_stored]
        is_filled = any(self._origins.of(x).from_input for x in stored)
        if is_filled or len(stored) == 2 or any(x.numel() == 1 for x in stored):
            return None
        is_a_power_or_a_self_gate = _source(a, first) == _source(b, second)
        return None if is_a_power_or_a_self_gate else (a, b)

    def follow(
        self,
        work: Work,
        args: tuple[Any, ...],
        given: list[Tensor],
        made: list[Tensor],
        cost: Work | None,
    ) -> list[Product]:
        """Note one operator. `cost` is for one that has `factors`. Return the products that it sums."""
        name = _stem(work.operator)
        held = [(x, self._of(x)) for x in given if is_plain(x)]
        if not (made and is_plain(out := made[0])):
            return []
        if work.kind == "setup" or all(contents.values.is_stored for _, contents in held):
            # Such as zeros that took only their shape from the input.
            self._known[storage_key(out)] = _Contents(_Values(out.numel(), is_stored=True))
            return []
        result = _Contents(self._values(name, work.kind, held, out))
        sources = {_source(x, contents) for x, contents in held if x.shape == out.shape}
        if len(sources) == 1 and (work.kind in _POINTWISE or name in ("to_copy", "clone")):
            result.made_from = _layout(out), sources.pop()
        added = held[:1] if name == "addcmul" else held if name in _ADDS else []
        self._add(added, out, result)
        summed = self._use(name, args, held[len(added) :], out, result)
        product = self._multiply(cost, held[-2:], out, result, name in _ADDS) if cost else None
        self._pair(name, work, product, held, out, result)
        for other in made[1:]:
            self._known.pop(storage_key(other), None)
        self._known[storage_key(out)] = result
        return summed

    def _values(self, name: str, kind: str, held: _Held, out: Tensor) -> _Values:
        flowing = [
            (x, c.values) for x, c in held if not c.values.is_stored and x.is_floating_point()
        ]
        if flowing and all(values is flowing[0][1] for _, values in flowing):
            tensor, values = flowing[0]
            if "pad" in name or (name == "cat" and len(flowing) < len(held)):
                values.size = max(values.size, out.numel())
            scales_a_copy = (
                tensor.numel() > values.size and sum(x.numel() > 1 for x, _ in held) == 1
            )
            if kind == "movement" or (scales_a_copy and kind in _POINTWISE):
                return values
        size = out.untyped_storage().nbytes() // out.element_size()
        return _Values(size, is_a_gate=bool(_GATES.fullmatch(name)))

    def _add(self, terms: _Held, out: Tensor, result: _Contents) -> None:
        products = [product for _, contents in terms for product in contents.products]
        totals = [contents.total for _, contents in terms if contents.total]
        if products or totals:
            result.total = self._total(products, totals)
        # A bias or a mask may be added before a sum along an axis.
        full = [
            (x, contents) for x, contents in terms if self._distinct(x, contents) >= out.numel()
        ]
        if len(full) == 1 and full[0][0].shape == out.shape:
            tensor, contents = full[0]
            for product, spans in contents.products.items():
                result.products[product] = _spans(out, _axes(tensor, spans))

    def _use(
        self, name: str, args: tuple[Any, ...], held: _Held, out: Tensor, result: _Contents
    ) -> list[Product]:
        """Pass on the products that `held` has, or note what became of them. Return those that it sums."""
        summed = []
        for tensor, contents in held:
            if contents.total and name in ("mul", "div") and self._only_full(held, out) is contents:
                # It is rescaled, as a running softmax is.
                result.total = self._total([], [contents.total])
            elif contents.total:
                contents.total.is_read = True
            for product, spans in contents.products.items():
                shared = _axes(tensor, spans)
                if name in _KEEPS_TERMS and tensor.shape == out.shape:
                    result.products[product] = _spans(out, shared)
                elif _SCATTERS.fullmatch(name):
                    product.terms = _FEWEST_TERMS
                    summed.append(product)
                elif name in (*_SUMS, "mean") and (count := _terms(tensor, args, shared)) > 1:
                    product.terms = max(product.terms, count)
                    product.plainly_summed |= name in _SUMS
                    summed.append(product)
                else:
                    product.used_otherwise = True
        return summed

    @staticmethod
    def _only_full(held: _Held, out: Tensor) -> _Contents | None:
        full = [contents for x, contents in held if x.shape == out.shape]
        return full[0] if len(full) == 1 else None

    def _total(self, products: list[Product], earlier: list[_Partial]) -> _Partial:
        self._totals.append(_Partial(products, earlier))
        return self._totals[-1]

    def _multiply(
        self,
        cost: Work,
        operands: _Held,
        out: Tensor,
        result: _Contents,
        added: bool,
    ) -> Product:
        (a, first), (b, second) = operands
        product = Product(cost, (first.values, second.values), tuple(result.products))
        self._products.append(product)
        if added:
            result.total = self._total([product], [result.total] if result.total else [])
        else:
            shared = map(all, zip(_varies(a, out.shape), _varies(b, out.shape), strict=True))
            result.products[product] = _spans(out, list(shared))
        return product

    @staticmethod
    def _distinct(tensor: Tensor, contents: _Contents) -> int:
        lengths = (n for n, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride)
        return min(math.prod(lengths), contents.values.size)

    def _pair(
        self,
        name: str,
        work: Work,
        product: Product | None,
        held: _Held,
        out: Tensor,
        result: _Contents,
    ) -> None:
        """Follow values that were made pair by pair, as distances are, until they are reduced."""
        paired = [(x, contents) for x, contents in held if contents.pairing]
        pairing = paired[0][1].pairing if paired else None
        adds_slices = name == "add" and any(2 * x.numel() <= c.values.size for x, c in paired)
        adds_distances = (
            name == "add"
            and len({id(c.pairing) for _, c in paired}) > 1
            and isinstance(pairing, Work)
        )
        if pairing and (adds_slices or adds_distances or _REDUCES.fullmatch(name)):
            self._reductions.append((pairing, list(paired[0][1].products)))
        elif work.kind in (*_POINTWISE, "movement") and out.ndim:
            fresh = [(x, c) for x, c in held if not c.pairing and x.numel() > 1]
            if pairing and name == "add":  # onto zeros, or a bias
                fresh = [(x, c) for x, c in fresh if not c.values.is_stored]
            # Every image of a batch meets the same stored tensor, which is no pairing.
            sizes = (
                self._distinct(x, c) * (len(out) if c.values.is_stored else 1) for x, c in fresh
            )
            if all(2 * size <= out.numel() for size in sizes):
                # Whole numbers against a fixed range of them are only being put in bins.
                bins = out.dtype == torch.bool and any(
                    c.values.is_stored and not x.is_floating_point() for x, c in fresh
                )
                is_new = len(fresh) > 1 and work.kind in _POINTWISE and not bins
                result.pairing = pairing or ((product or work) if is_new else None)

    def _group_added_terms(self) -> None:
        groups: dict[int, list[Product]] = {}
        for total in self._totals:
            unread = (
                groups.pop(id(product), []) for product in total.earlier if not product.is_read
            )
            group = groups[id(total)] = next(unread, [])
            group += [*(product for others in unread for product in others), *total.products]
        for group in groups.values():
            terms = list(set(group) - {term for product in group for term in product.earlier})
            for product in group:
                product.added_with = max(product.added_with, terms, key=len)

    def settle(self) -> Iterator[Work]:
        """Yield the cost of each contraction, and what was paired and reduced in some other way."""
        self._group_added_terms()
        for product in self._products:
            for operand in product.operands if product.is_summed else ():
                operand.drawn += product.work.macs
        counted: set[Product] = set()
        for product in self._products:
            if product.is_a_contraction and counted.isdisjoint(product.earlier):
                counted.add(product)
                yield product.work
        seen = counted | {earlier for product in counted for earlier in product.earlier}
        for pairing, products in self._reductions:
            if seen.isdisjoint([pairing] if isinstance(pairing, Product) else products):
                work = pairing.work if isinstance(pairing, Product) else pairing
                yield Work(_UNSEEN, work.module, "uncounted", touched=work.macs or work.touched)


def _stem(name: str) -> str:
    return name.rpartition("::")[2].strip("_")


def _terms(tensor: Tensor, args: tuple[Any, ...], shared: list[bool]) -> int:
    """Count how many products, with both operands varying, go into each result of this sum."""
    named = args[1] if len(args) > 1 and args[1] not in (None, [], ()) else range(tensor.ndim)
    axes = [named] if isinstance(named, int) else named
    return math.prod(tensor.shape[axis] for axis in axes if tensor.ndim and shared[axis])
