"""The arithmetic of formula claims. It is parsed and worked out exactly, and never executed."""

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from vitbench.schema.errors import did_you_mean

MOST_CHARACTERS = 500
_MOST_BITS = 512
_MOST_EXPONENT = 64


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    if exponent.denominator != 1 or abs(exponent) > _MOST_EXPONENT:
        raise ValueError(f"an exponent must be a whole number up to {_MOST_EXPONENT}.")
    return base ** int(exponent)


_BINARY: dict[type, Callable[[Fraction, Fraction], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
_COMPARISONS: dict[type, Callable[[Fraction, Fraction], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    "floor": (math.floor, 1),
    "ceil": (math.ceil, 1),
    "abs": (abs, 1),
    "min": (min, 2),
    "max": (max, 2),
}
_TYPOGRAPHY = str.maketrans({"^": "**", "×": "*", "·": "*", "−": "-", "²": "**2", "³": "**3"})


@functools.lru_cache(maxsize=1024)
def _parsed(text: str) -> ast.expr:
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"an expression may have at most {MOST_CHARACTERS} characters.")
    try:
        return ast.parse(" ".join(text.translate(_TYPOGRAPHY).split()), mode="eval").body
    except (SyntaxError, ValueError, MemoryError, RecursionError):
        raise ValueError(f"cannot read {text!r}. Write products with *, as in 2*N^2*D.") from None


def _value(node: ast.expr, variables: Mapping[str, Fraction]) -> Fraction:
    result: Any
    match node:
        case ast.Constant(int(number) | float(number)) if number < 2**_MOST_BITS:
            result = str(number + 0)
        case ast.Name(name):
            if name not in variables:
                hint = did_you_mean(name, variables) or f" There are {', '.join(variables)}."
                raise ValueError(f"there is no variable {name!r}.{hint}")
            result = variables[name]
        case ast.UnaryOp(ast.USub(), operand):
            result = -_value(operand, variables)
        case ast.BinOp(left, sign, right) if type(sign) in _BINARY:
            result = _BINARY[type(sign)](_value(left, variables), _value(right, variables))
        case ast.Compare(left, [sign], [right]) if type(sign) in _COMPARISONS:
            result = _COMPARISONS[type(sign)](_value(left, variables), _value(right, variables))
        case ast.Call(ast.Name(name), args, []) if _FUNCTIONS.get(name, (0, -1))[1] == len(args):
            result = _FUNCTIONS[name][0](*(_value(arg, variables) for arg in args))
        case _:
            raise ValueError(
                f"{ast.unparse(node)!r} is not allowed. Use numbers, variables, + - * / // % ^, "
                "one comparison, floor(x), ceil(x), abs(x), min(x, y) and max(x, y)."
            )
    exact = Fraction(result)
    if max(exact.numerator.bit_length(), exact.denominator.bit_length()) > _MOST_BITS:
        raise ValueError(f"a number in this expression passes 2^{_MOST_BITS}.")
    return exact


def evaluate(text: str, variables: Mapping[str, Fraction]) -> Fraction:
    """Return the exact value of `text`, or raise ValueError with the cause."""
    try:
        return _value(_parsed(text), variables)
    except ZeroDivisionError:
        raise ValueError(f"{text!r} divides by zero.") from None


def plain(number: Fraction) -> int | float:
    return int(number) if number.denominator == 1 else float(number)
