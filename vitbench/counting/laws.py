"""Exact polynomials through exact counts, and the sizes at which two costs change places."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeVar

T = TypeVar("T")
Size = tuple[int, int]
# Patch sizes, overall strides, and strides times the usual windows (7, 8 and 12).
_STEPS = (7, 8, 14, 16, 32, 56, 64, 112, 224, 256, 384)
_HIGHEST_DEGREE = 3
_SMALLEST_SIDE = 224
# Unpadded borders make a count grow a little faster than its degree.
_ROOM_FOR_BORDERS = 1.05


@dataclass(frozen=True)
class Polynomial:
    """Coefficients from the constant up."""

    coefficients: tuple[Fraction, ...]

    @classmethod
    def through(cls, points: Sequence[tuple[int, int]]) -> Polynomial:
        """Return the polynomial of lowest degree through points with distinct x, by Newton's method."""
        xs, differences = [x for x, _ in points], [Fraction(y) for _, y in points]
        for order in range(1, len(xs)):
            for i in reversed(range(order, len(xs))):
                differences[i] = (differences[i] - differences[i - 1]) / (xs[i] - xs[i - order])
        terms: list[Fraction] = []
        for x, difference in zip(reversed(xs), reversed(differences), strict=True):
            shifted = zip([difference, *terms], [*terms, Fraction()], strict=True)
            terms = [a - x * b for a, b in shifted]
        while len(terms) > 1 and not terms[-1]:
            terms.pop()
        return cls(tuple(terms))

    @property
    def degree(self) -> int:
        return len(self.coefficients) - 1

    def __call__(self, x: int) -> Fraction:
        return sum((c * x**power for power, c in enumerate(self.coefficients)), Fraction())

    def text(self, variable: str = "P") -> str:
        powers = ["", f" {variable}", *(f" {variable}^{n}" for n in range(2, self.degree + 1))]
        terms = [f"{c}{powers[n]}" for n, c in enumerate(self.coefficients) if c or not self.degree]
        return " + ".join(reversed(terms)).replace("+ -", "- ")

    def meets(self, other: Polynomial) -> list[float]:
        """Return the positive x at which the two change places."""
        import sympy

        pairs = itertools.zip_longest(self.coefficients, other.coefficients, fillvalue=Fraction())
        difference = sympy.Poly([a - b for a, b in pairs][::-1], sympy.Symbol("x"), domain="QQ")
        roots = difference.real_roots(multiple=False) if difference.degree() > 0 else []
        return [float(root) for root, repeats in roots if repeats % 2 and root > 0]


def checked_polynomial(points: Iterable[tuple[int, int]]) -> Polynomial | None:
    """Return a polynomial of low degree that also passes through a point that did not determine it."""
    ordered = sorted(set(points))
    if len({x for x, _ in ordered}) < len(ordered):
        return None
    law = Polynomial.through(ordered[: _HIGHEST_DEGREE + 1])
    confirmed = len(ordered) > law.degree + 1 and all(law(x) == y for x, y in ordered)
    return law if confirmed else None


def outgrows(points: Iterable[tuple[int, int]], degree: int) -> bool:
    """Tell whether these counts grow faster than x to this degree."""
    ordered = sorted(dict(sorted(points)).items())
    if law := checked_polynomial(ordered):
        return law.degree > degree and law.coefficients[-1] > 0
    (x0, y0), (x1, y1) = ordered[-2:]
    return y1 > y0 * (x1 / x0) ** degree * _ROOM_FOR_BORDERS


def outgrown_by(faster: Sequence[str]) -> str:
    verb = "grow" if len(faster) > 1 else "grows"
    return f"its {' and its '.join(faster)} {verb} faster, so this law does not describe its cost"


@dataclass(frozen=True)
class Law:
    """A cost in the pixels P, for sides that are multiples of `step`, from `smallest` up."""

    polynomial: Polynomial
    step: int
    smallest: int
    squares_only: bool
    fitted_on: tuple[Size, ...]
    checked_on: tuple[Size, ...]

    def covers(self, side: int) -> bool:
        return side >= self.smallest and side % self.step == 0


def find_law(cost: Callable[[Size], int | None]) -> Law | None:
    """Find the law on the finest lattice of sides that has one.

    `cost` is None for a refused size.
    """
    return next(filter(None, (_law_on(step, cost) for step in _STEPS)), None)


def _law_on(step: int, cost: Callable[[Size], int | None]) -> Law | None:
    first = math.ceil(_SMALLEST_SIDE / step)
    # Neighbouring multiples expose padding, whose period is short; far ones expose a higher term.
    multiples = [*range(first, first + 8), 2 * first + 9, 3 * first + 14]
    squares = [(step * n, step * n) for n in multiples]
    points: list[tuple[int, int]] = []
    for size in squares:
        if (value := cost(size)) is None:
            return None
        points.append((math.prod(size), value))
        if len(points) > _HIGHEST_DEGREE + 1 and checked_polynomial(points) is None:
            return None
    law = Polynomial.through(points[: _HIGHEST_DEGREE + 1])
    oblongs = [(step * first, step * (first + 3)), (step * (2 * first + 3), step * (first + 1))]
    any_shape = all(cost(size) == law(math.prod(size)) for size in oblongs)
    fitted, checked = squares[: law.degree + 1], squares[law.degree + 1 :]
    if any_shape:
        checked += oblongs
    return Law(law, step, step * first, not any_shape, tuple(fitted), tuple(checked))


def crossings(signs: Iterable[tuple[T, int | None]]) -> list[tuple[T, T, int]]:
    """Return (before, after, the new sign) wherever the sign flips.

    Ties and unknowns are passed over.
    """
    decided = [(place, sign) for place, sign in signs if sign]
    return [(a, b, new) for (a, old), (b, new) in itertools.pairwise(decided) if old != new]


@dataclass(frozen=True)
class Laws:
    """Each model's law, the operators that it leaves out, and sentences on where costs cross."""

    by_model: dict[str, Law | None]
    uncounted: dict[str, tuple[str, ...]]
    crossings: list[str]
