"""Interval arithmetic: a range that holds every result, from the ranges of the operands."""

from __future__ import annotations

import math
from math import inf, pi

import numpy as np

from priorjit.functions.function import Interval

ANYTHING = (-inf, inf)
_SLACK = 1e-14  # in half turns, so that a bound typed as pi counts as pi


def opened(x: Interval) -> Interval:
    """With infinity for an end that is only where the floats end."""
    low, high = (float(end) if abs(end) < 1e300 else end * inf for end in x)
    return low, high


def hull(*values: float) -> Interval:
    defined = [value for value in values if value == value]
    return (float(min(defined)), float(max(defined))) if defined else ANYTHING


def absolute(x: Interval) -> Interval:
    return max(x[0], -x[1], 0.0), max(-x[0], x[1])


def negated(x: Interval) -> Interval:
    return -x[1], -x[0]


def is_whole(x: Interval) -> bool:
    return x[0] == x[1] and x[0] % 1 == 0


def is_endless(x: Interval) -> bool:
    return math.isinf(x[0]) or math.isinf(x[1])


def holds_zero(x: Interval) -> bool:
    return x[0] <= 0 <= x[1]


def half_turn(x: Interval, shift: float) -> int | None:
    """Which stretch between multiples of pi holds all of x + shift * pi, if one does."""
    if not x[1] - x[0] < 4:
        return None
    start, end = (bound / pi + shift for bound in x)
    turn = math.floor((start + end) / 2)
    return turn if start >= turn - _SLACK and end <= turn + 1 + _SLACK else None


def of_sum(a: Interval, b: Interval) -> Interval:
    low, high = a[0] + b[0], a[1] + b[1]
    return low if low == low else -inf, high if high == high else inf


def of_product(a: Interval, b: Interval) -> Interval:
    return hull(*(x and y and x * y for x in a for y in b))


def of_quotient(a: Interval, b: Interval) -> Interval:
    if b[0] < 0 < b[1] or b == (0, 0):
        return ANYTHING
    return hull(*(x and (x / y if y else math.copysign(inf, x * (b[0] + b[1]))) for x in a for y in b))


def of_power(base: Interval, exponent: Interval) -> Interval:
    if base[0] < 0 and is_whole(exponent):
        if exponent[0] % 2 == 0:
            base = absolute(base)
        elif exponent[0] < 0 <= base[1]:
            return ANYTHING
    elif base[0] < 0:
        if exponent[0] != exponent[1]:
            return ANYTHING
        base = (0.0, base[1])
    return hull(*(np.power(b, e) for b in base for e in exponent))
