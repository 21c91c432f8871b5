"""Elementary functions that vectorise, good to a few units in the last place.

Each coefficient list is a Chebyshev fit (`mpmath.chebyfit`) of the function named above it.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from functools import partial

import numpy as np

from priorjit.simd.lanes import Function, Real, clip, maximum, minimum, multiply_add, primitive, where
from priorjit.simd.tracing import aligned, call, each_lane, llvm, patched

TINY, HUGE = sys.float_info.min, sys.float_info.max
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to an integer, which is then in the low bits
# Split so that an integer times a leading part is exact.
_LN2 = (0.6931471803691238, 1.9082149292705877e-10)
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)

# fmt: off
# (expm1(r) - r) / r^2 for |r| <= log(2) / 2
_EXP = (0.5, 0.1666666666666667, 0.04166666666666667, 0.00833333333332612, 0.0013888888888883737,
        0.00019841269874873975, 2.480158732558584e-05, 2.755725533255441e-06, 2.7557273594799413e-07,
        2.510524515390137e-08, 2.0914707069612355e-09)
# (2 atanh(s) / s - 2) / s^2, in s^2 <= 0.02944
_LOG = (0.666666666666667, 0.3999999999989945, 0.28571428626001427, 0.22222211130560726,
        0.18182889433757515, 0.15331711346672997, 0.14616576421644387)
# (sin(r) / r - 1) / r^2, in r^2 <= (pi / 2)^2
_SIN = (-0.16666666666666666, 0.008333333333333316, -0.00019841269841254885, 2.7557319219139183e-06,
        -2.505210761393476e-08, 1.6058977114074673e-10, -7.643963965925357e-13, 2.731365867494017e-15)
# (atan(t) / t - 1) / t^2, in t^2 <= tan(pi / 8)^2
_ATAN = (-0.3333333333333333, 0.19999999999995513, -0.1428571428466518, 0.11111111015146714,
         -0.0909090457366906, 0.07692183087342026, -0.06664509989818045, 0.058581362519061465,
         -0.05085383488842831, 0.03922974453661223, -0.019174543572021332)
# fmt: on


def polynomial(x: Real, coefficients: Sequence[Real]) -> Real:
    """Lowest power first. Even and odd powers form two chains, which halves the wait for the result."""

    def horner(point: Real, terms: Sequence[Real]) -> Real:
        total = terms[-1]
        for term in reversed(terms[:-1]):
            total = multiply_add(total, point, term)
        return total

    return multiply_add(horner(x * x, coefficients[1::2]), x, horner(x * x, coefficients[::2]))


def _instruction(name: str, on_arrays: Function) -> Function:
    return primitive(on_arrays)(lambda *operands: llvm(name, *operands))


def _from_libm(name: str, on_arrays: Function) -> Function:
    return primitive(on_arrays)(lambda *operands: each_lane(partial(call, name), *operands))


sqrt, copysign = _instruction("sqrt", np.sqrt), _instruction("copysign", np.copysign)
floor, ceil = _instruction("floor", np.floor), _instruction("ceil", np.ceil)
asinh, acosh = _from_libm("asinh", np.arcsinh), _from_libm("acosh", np.arccosh)


def _reduced(x: Real, bias: int) -> tuple[Real, Real]:
    """x as r + k log(2), with k + bias in the low bits of an integer."""
    rounded = multiply_add(x, 1 / math.log(2), _ROUNDER + bias)
    twos = rounded - (_ROUNDER + bias)
    return multiply_add(twos, -_LN2[1], multiply_add(twos, -_LN2[0], x)), rounded.bits()


def _exp_parts(x: Real) -> tuple[Real, Real, Real]:
    """exp(x) as (1 + fraction) * first * second: one power of two could not reach the subnormals."""
    r, twos = _reduced(clip(x, -746.0, 710.0), 2046)
    half = twos >> 1
    first, second = (half << 52).from_bits(), ((twos - half) << 52).from_bits()
    return multiply_add(r * r, polynomial(r, _EXP), r), first, second


@primitive(np.exp)
def exp(x: Real) -> Real:
    fraction, first, second = _exp_parts(x)
    return multiply_add(fraction, first, first) * second


@primitive(lambda x: np.exp(np.minimum(x, 600.0)))
def relative_exp(x: Real) -> Real:
    """exp(x), held at exp(600) and 0 below exp(-709). With no overflow or subnormals, it is much shorter."""
    r, twos = _reduced(clip(x, -709.2, 600.0), 1023)
    return polynomial(r, (1.0, 1.0, *_EXP)) * (twos << 52).from_bits()


@primitive(np.expm1)
def expm1(x: Real) -> Real:
    fraction, first, second = _exp_parts(x)
    scale = first * second
    return where(x > 40.0, exp(x), multiply_add(fraction, scale, scale - 1.0))


@primitive()
def scaled_exp(factor: Real, x: Real) -> Real:
    """factor * exp(x), also where exp(x) alone would overflow."""
    root = exp(0.5 * x)
    return factor * root * root


@primitive(
    lambda x, size, start, origin: np.where(
        abs(x) < 0.34, start + size * np.expm1(x), origin + size * np.exp(x)
    )
)
def moved_exp(x: Real, size: Real, start: Real, origin: Real) -> Real:
    """origin + size * exp(x), given also start = origin + size, which saves the digits of a small x."""
    fraction, first, second = _exp_parts(x)
    far = multiply_add(multiply_add(fraction, first, first) * size, second, origin)
    return where(abs(x) < 0.34, multiply_add(size, fraction, start), far)


def _log(x: Real, excess: Real | None) -> Real:
    def of_normal(normal: Real, shift: float) -> Real:
        root_half = int(np.float64(math.sqrt(0.5)).view(np.int64))
        moved = normal.bits() + ((1023 << 52) - root_half)
        twos = ((moved >> 52) | (1075 << 52)).from_bits() - (2.0**52 + 1023 + shift)
        f = ((moved & (2**52 - 1)) + root_half).from_bits() - 1.0
        if excess is not None:
            f = where(twos == 0.0, excess, f)
        s = f / (2.0 + f)
        small = multiply_add(s, multiply_add(s * s, polynomial(s * s, _LOG), -f), twos * _LN2[1])
        return multiply_add(twos, _LN2[0], f + small)

    def of_unusual() -> Real:
        limit = where(x == 0.0, -math.inf, where(x > 0.0, x, math.nan))
        return where((x > 0.0) & (x < TINY), of_normal(x * 2.0**54, 54), limit)

    return patched(of_normal(x, 0), ~((x >= TINY) & (x <= HUGE)), of_unusual)


@primitive(np.log)
def log(x: Real) -> Real:
    return _log(x, None)


@primitive(lambda x, excess: np.where(abs(excess) < 0.3, np.log1p(excess), np.log(x)))
def log_near_one(x: Real, excess: Real) -> Real:
    """log(x), given also `excess` = x - 1 without the rounding error that x has near 1."""
    return _log(x, excess)


@primitive(np.log1p)
def log1p(x: Real) -> Real:
    return _log(1.0 + x, x)


def _exact_when_whole(name: str, value: Real, *operands: Real) -> Real:
    """The C library's result near a whole number, which `floor` or `==` would otherwise miss."""
    nearest = (value + _ROUNDER) - _ROUNDER
    is_near = (abs(value - nearest) < 1e-13 * abs(value)) & (abs(value) < 1e9)
    return patched(value, is_near, lambda: each_lane(partial(call, name), *operands))


@primitive(np.log2)
def log2(x: Real) -> Real:
    return _exact_when_whole("log2", log(x) * (1 / math.log(2)), x)


@primitive(np.log10)
def log10(x: Real) -> Real:
    return _exact_when_whole("log10", log(x) * (1 / math.log(10)), x)


@primitive()
def log_ratio(top: Real, bottom: Real) -> Real:
    ratio = top / bottom
    usual = log_near_one(ratio, (top - bottom) / bottom)
    return patched(usual, (ratio < TINY) | (ratio > HUGE), lambda: log(top) - log(bottom))


@primitive()
def log_mix(*pairs: Real) -> Real:
    """log(w1 exp(l1) + w2 exp(l2) + ...) for the arguments w1, l1, w2, l2, ..."""
    weights, logs = pairs[::2], pairs[1::2]
    top: Real = -HUGE
    for weight, value in zip(weights, logs, strict=True):
        top = where((weight > 0.0) & (value > top), minimum(value, HUGE), top)
    terms = [times(weight, exp(value - top)) for weight, value in zip(weights, logs, strict=True)]
    return top + log(sum(terms[1:], terms[0]))


@primitive()
def log1mexp(x: Real) -> Real:
    """log(1 - exp(x)) for x <= 0."""
    return log_near_one(-expm1(x), -exp(x))


@primitive(np.logaddexp)
def logaddexp(a: Real, b: Real) -> Real:
    return maximum(a, b) + log1p(exp(where(a == b, 0.0, -abs(a - b))))


@primitive()
def expit(x: Real) -> Real:
    small = exp(-abs(x))
    return where(x < 0.0, small, 1.0) / (1.0 + small)


@primitive(lambda p: log_near_one(np.divide(p, 1.0 - p), np.divide(2.0 * p - 1.0, 1.0 - p)))
def logit(p: Real) -> Real:
    rest = 1.0 - p
    return log_near_one(p / rest, (2.0 * p - 1.0) / rest)


@primitive()
def times(factor: Real, x: Real) -> Real:
    """A product in which a zero `factor` wins over an infinite or undefined `x`."""
    return where(factor == 0.0, 0.0, factor * x)


@primitive()
def chain(outer: Real, inner: Real) -> Real:
    """A product in which either zero wins."""
    return where((outer == 0.0) | (inner == 0.0), 0.0, outer * inner)


@primitive(lambda x, alarm: x + np.zeros_like(alarm))
def tied(x: Real, alarm: Real) -> Real:
    return x


@primitive()
def square(x: Real) -> Real:
    return x * x


@primitive(np.hypot)
def hypot(x: Real, y: Real) -> Real:
    squares = x * x + y * y
    return patched(
        sqrt(squares), (squares < 1e-290) | (squares > HUGE), lambda: each_lane(partial(call, "hypot"), x, y)
    )


@primitive(np.power)
def power(base: Real, exponent: Real) -> Real:
    # The C library makes whole powers exact, and knows their sign for a negative base.
    return patched(
        _exact_when_whole("pow", exp(exponent * log(base)), base, exponent),
        exponent == floor(exponent),
        lambda: each_lane(partial(call, "pow"), base, exponent),
    )


def _sine(x: Real, quarter_turns: int, name: str) -> Real:
    rounded = multiply_add(x, 2 / math.pi, _ROUNDER)
    r = x
    for part in _HALF_PI:
        r = multiply_add(rounded - _ROUNDER, -part, r)
    sine = multiply_add(r * r * r, polynomial(r * r, _SIN), r)
    quadrant = rounded.bits() + quarter_turns
    size = where((quadrant & 1) == 0, sine, sqrt(multiply_add(sine, -sine, 1.0)))
    signed = (size.bits() ^ ((quadrant & 2) << 62)).from_bits()
    return patched(signed, abs(x) > 1e6, lambda: each_lane(partial(call, name), x))


@primitive(np.sin)
def sin(x: Real) -> Real:
    return _sine(x, 0, "sin")


@primitive(np.cos)
def cos(x: Real) -> Real:
    return _sine(x, 1, "cos")


@primitive(np.tan)
def tan(x: Real) -> Real:
    return sin(x) / cos(x)


@primitive(np.arctan2)
def atan2(y: Real, x: Real) -> Real:
    steep = abs(y) > abs(x)
    short, long = where(steep, abs(x), abs(y)), where(steep, abs(y), abs(x))
    ratio = where(short == long, where(long == 0.0, 0.0, 1.0), short / long)
    far = ratio > math.tan(math.pi / 8)
    t = where(far, (ratio - 1.0) / (ratio + 1.0), ratio)
    angle = multiply_add(t * t * t, polynomial(t * t, _ATAN), t) + where(far, math.pi / 4, 0.0)
    angle = where(steep, math.pi / 2 - angle, angle)
    return copysign(where(x.bits() < 0, math.pi - angle, angle), y)


@primitive(np.arctan)
def atan(x: Real) -> Real:
    return atan2(x, x.wrap(x.element(1.0)))


@primitive(np.arcsin)
def asin(x: Real) -> Real:
    return atan2(x, sqrt((1.0 - x) * (1.0 + x)))


@primitive(np.arccos)
def acos(x: Real) -> Real:
    return atan2(sqrt((1.0 - x) * (1.0 + x)), x)


@primitive(np.sinh)
def sinh(x: Real) -> Real:
    grown = expm1(abs(x))
    return copysign(0.5 * (grown + 1.0 / (1.0 + 1.0 / grown)), x)


@primitive(np.cosh)
def cosh(x: Real) -> Real:
    grown = exp(abs(x))
    return 0.5 * (grown + 1.0 / grown)


@primitive(np.tanh)
def tanh(x: Real) -> Real:
    grown = expm1(2.0 * minimum(abs(x), 20.0))
    return copysign(grown / (grown + 2.0), x)


@primitive(np.arctanh)
def atanh(x: Real) -> Real:
    return copysign(0.5 * log1p(2.0 * abs(x) / (1.0 - abs(x))), x)


@primitive(np.sign)
def sign(x: Real) -> Real:
    return where(x > 0.0, 1.0, where(x < 0.0, -1.0, x))


@primitive()
def arccot(x: Real) -> Real:
    """From pi down to 0, with no jump at x = 0."""
    return atan2(where(x < 0.0, 1.0, 1.0), x)


def _rank(x: Real) -> Real:
    """A float's place in the order of all floats, plus 2**63."""
    return where(x.bits() < 0, x.bits() ^ -1, x.bits() ^ -(2**63))


def _ranked(rank: Real) -> Real:
    return where(rank < 0, rank ^ -(2**63), rank ^ -1).from_bits()


def _halfway_of_arrays(low: Real, high: Real) -> Real:
    a, b = (np.copysign(1, v).astype(int) * np.asarray(np.abs(v), float).view(int) for v in (low, high))
    middle = (a >> 1) + (b >> 1) + (a & b & 1)
    return np.copysign(np.asarray(np.abs(middle)).view(float), middle)


@primitive(_halfway_of_arrays)
def halfway(low: Real, high: Real) -> Real:
    """The float with as many floats below it as above: bisection by it ends within 64 steps."""
    a, b = _rank(low), _rank(high)
    return _ranked((a & b) + ((a ^ b) >> 1))


@primitive(lambda x: np.where(x == 0, TINY, np.nextafter(x, np.inf)))
def just_above(x: Real) -> Real:
    """The next normal float."""
    return where(x == 0.0, TINY, where(x < math.inf, _ranked(_rank(x) + 1), x))


@primitive()
def just_below(x: Real) -> Real:
    return -just_above(-x)


@primitive(np.maximum)
def floored_tail(mass: Real, floor: Real) -> Real:
    """The maximum, for a floor of at most 2**-53. As a branch, it does not wait for the floor's value."""
    return patched(aligned(mass, floor)[0], mass < 2.0**-53, lambda: maximum(mass, floor))


@primitive()
def overshoot(x: Real, least: Real, most: Real) -> Real:
    """1 where |x| is out of this range, and else 0."""
    return where((abs(x) < least) | (abs(x) > most), 1.0, 0.0)


@primitive()
def log_abs(x: Real) -> Real:
    return log(abs(x))


@primitive()
def portion(whole: Real, odds: Real) -> Real:
    return maximum(whole * (odds / (1.0 + odds)), TINY)


@primitive()
def leftover(whole: Real, odds: Real) -> Real:
    return maximum(whole / (1.0 + odds), TINY)


@primitive()
def odds_of(whole: Real, piece: Real) -> Real:
    """Pieces that sum to 1 but for rounding leave a sliver, so that their density is finite."""
    return piece / where(whole - piece > -1e-15, maximum(whole - piece, 1e-17 * whole), math.nan)
