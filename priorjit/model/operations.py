"""The operations of the language: their values on constants, their ranges, and where they can be undone."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from math import inf, pi
from typing import Any, NamedTuple

import numpy as np

from priorjit.numerics import elementary, normal

Interval = tuple[float, float]
ANYTHING = (-inf, inf)
_SLACK = 1e-14  # in half turns, so that a bound typed as pi counts as pi


class Unary(NamedTuple):
    function: Callable[..., Any]
    shape: str = "monotone"  # or "even", "steps", "wave" or "other"
    domain: Interval = ANYTHING


UNARY = {
    **{name: Unary(getattr(elementary, name)) for name in "exp expm1 atan sinh tanh asinh".split()},  # noqa: SIM905
    **{name: Unary(getattr(np, name), domain=(0, inf)) for name in ("log", "log10", "log2", "sqrt")},
    **{name: Unary(getattr(elementary, name), domain=(-1, 1)) for name in ("asin", "acos", "atanh")},
    **{name: Unary(getattr(np, name), "wave") for name in ("sin", "cos", "tan")},
    **{name: Unary(getattr(np, name), "steps") for name in ("floor", "ceil", "sign")},
    **{name: Unary(getattr(np, name), "even") for name in ("abs", "cosh")},
    "log1p": Unary(np.log1p, domain=(-1, inf)),
    "acosh": Unary(np.arccosh, domain=(1, inf)),
    "erf": Unary(normal.erf),
    "erfc": Unary(normal.erfc),
    "lgamma": Unary(np.vectorize(lambda x: math.lgamma(x) if 0 < x < 1e300 else math.nan), "other", (0, inf)),
    "neg": Unary(operator.neg),
    "copy": Unary(operator.pos),
}
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: unary.function for name, unary in UNARY.items()},
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", *COMPARISONS)},
    **{name: getattr(np, f"logical_{name}") for name in ("and", "or", "not")},
    **{name: getattr(elementary, name) for name in ("atan2", "hypot", "portion", "leftover")},
    **{"div": np.divide, "pow": np.power, "min": np.minimum, "max": np.maximum, "where": np.where},
    **{"mod": np.mod, "floor_div": np.floor_divide},
}
LOGICAL = {*COMPARISONS, "and", "or", "not"}
# Made of these alone, an expression is 0 either everywhere or almost nowhere.
ANALYTIC = set(FUNCTIONS) - LOGICAL - {"floor", "ceil", "sign", "abs", "min", "max", "where"}


def _hull(*values: float) -> Interval:
    defined = [value for value in values if value == value]
    return (float(min(defined)), float(max(defined))) if defined else ANYTHING


def _size(x: Interval) -> Interval:
    return max(x[0], -x[1], 0.0), max(-x[0], x[1])


def _half_turn(operation: str, x: Interval) -> int | None:
    """Which stretch between turning points or poles holds all of x, if one does."""
    if not x[1] - x[0] < 4:
        return None
    start, end = (bound / pi + (operation != "cos") / 2 for bound in x)
    turn = math.floor((start + end) / 2)
    return turn if start >= turn - _SLACK and end <= turn + 1 + _SLACK else None


def _is_whole(x: Interval) -> bool:
    return x[0] == x[1] and x[0] % 1 == 0


def _of_power(base: Interval, exponent: Interval) -> Interval:
    if base[0] < 0 and _is_whole(exponent):
        if exponent[0] % 2 == 0:
            base = _size(base)
        elif exponent[0] < 0 <= base[1]:
            return ANYTHING
    elif base[0] < 0:
        if exponent[0] != exponent[1]:
            return ANYTHING
        base = (0.0, base[1])
    return _hull(*(np.power(b, e) for b in base for e in exponent))


def _of_unary(operation: str, x: Interval) -> Interval:
    function, shape, domain = UNARY[operation]
    if shape == "other":
        return ANYTHING
    if shape == "wave" and _half_turn(operation, x) is None:
        return ANYTHING if operation == "tan" else (-1.0, 1.0)
    ends = _size(x) if shape == "even" else (max(x[0], domain[0]), min(x[1], domain[1]))
    values = [function(end) for end in ends]
    return ANYTHING if operation == "tan" and values[0] > values[1] else _hull(*values)


def interval(operation: str, *operands: Interval) -> Interval:
    """A range that holds every defined result."""
    if operation in UNARY:
        return _of_unary(operation, *operands)
    if operation in LOGICAL:
        return 0.0, 1.0
    a, b = operands[-2:]
    match operation:
        case "add" | "sub":
            low, high = (a[0] + b[0], a[1] + b[1]) if operation == "add" else (a[0] - b[1], a[1] - b[0])
            return low if low == low else -inf, high if high == high else inf
        case "div" if b[0] < 0 < b[1] or b == (0, 0):
            return ANYTHING
        case "mul" | "div":
            if operation == "div":
                return _hull(
                    *(x and (x / y if y else math.copysign(inf, x * (b[0] + b[1]))) for x in a for y in b)
                )
            return _hull(*(x and y and x * y for x in a for y in b))
        case "pow":
            return _of_power(a, b)
        case "min" | "max":
            return _hull(*map(FUNCTIONS[operation], a, b))
        case "where":
            return _hull(*a, *b)
        case "hypot":
            return _hull(*map(math.hypot, _size(a), _size(b)))
        case "atan2":
            return -pi, pi
    return 0.0, a[1]  # a piece of a stick


def is_total(operation: str, *operands: Interval) -> bool:
    """Whether the result is a number for all operands in these ranges."""
    if operation in UNARY:
        low, high = UNARY[operation].domain
        return low <= operands[0][0] and operands[0][1] <= high
    if operation == "pow":
        return operands[0][0] >= 0 or _is_whole(operands[1])
    return operation != "div" or not all(low <= 0 <= high for low, high in operands)


def survives_overflow(operation: str, *operands: Interval) -> bool:
    """Whether the result is a number also where operands overflow, as inf - inf and 0 * inf are not."""
    endless = [inf in map(abs, operand) for operand in operands]
    if operation in ("add", "sub"):
        a, b = operands[0], operands[1] if operation == "sub" else (-operands[1][1], -operands[1][0])
        return not (a[1] == b[1] == inf or a[0] == b[0] == -inf)
    if operation == "mul":
        return not any(
            far and low <= 0 <= high for far, (low, high) in zip(endless, operands[::-1], strict=True)
        )
    return not (operation in ("div", "sin", "cos", "tan") and all(endless))


class Branch(NamedTuple):
    """The operand is `offset + sign * inverse(result)`, for the principal inverse of `operation`."""

    operation: str
    offset: float = 0.0
    sign: float = 1.0


def branch(operation: str, position: int, *operands: Interval) -> Branch | None:
    """How to undo the operation, if it is monotone in this operand. A factor must also be non-zero."""
    x = operands[position]
    side = Branch(operation, 0.0, 1.0 if x[0] >= 0 else -1.0) if x[0] >= 0 or x[1] <= 0 else None
    if operation in ("add", "sub", "mul") or (operation, position) in [("div", 0), ("portion", 1)]:
        return Branch(operation)
    if operation == "div":
        return side
    if not is_total(operation, *operands):
        return None
    if operation == "pow" and position == 1:
        return Branch(operation) if operands[0][0] >= 0 else None
    if operation == "pow":
        exponent = operands[1]
        odd = _is_whole(exponent) and exponent[0] % 2 == 1 and x[0] < 0
        return Branch("odd_pow") if odd and (side or exponent[0] > 0) else side
    shape = UNARY[operation].shape if operation in UNARY else "other"
    if shape == "wave" and (turn := _half_turn(operation, x)) is not None:
        sign = -1.0 if turn % 2 and operation != "tan" else 1.0
        return Branch(operation, pi * (turn + (operation == "cos" and turn % 2)), sign)
    return {"monotone": Branch(operation), "even": side}.get(shape)
