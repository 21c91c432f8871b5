"""The gamma and beta functions and their incomplete forms, in logs.

Importing this module binds SciPy's functions, as a cached kernel that calls them needs.
"""

from __future__ import annotations

import math

from priorjit.simd.bindings import bind_scipy, from_scipy, special
from priorjit.simd.elementary import log, log1mexp, log1p, log_near_one, log_ratio, polynomial, square
from priorjit.simd.inlining import called
from priorjit.simd.lanes import Real, any_lane, clip, inlined, maximum, minimum, primitive, where, widened
from priorjit.simd.tracing import patched

bind_scipy()
i0e, i1e, digamma = from_scipy("i0e"), from_scipy("i1e"), from_scipy("psi")
_gammainc, _gammaincc, _betainc = from_scipy("gammainc"), from_scipy("gammaincc"), from_scipy("betainc")

# fmt: off
# Chebyshev fit of log(gamma(2 + t)) / t for |t| <= 1/2
_LOG_GAMMA = (0.42278433509846713, 0.3224670334241132, -0.06735230105319563, 0.02058080842778338,
              -0.007385551028935545, 0.002890510330865901, -0.0011927539009983087, 0.0005096695196526673,
              -0.00022315497746292723, 9.945761692157133e-05, -4.4923727564247656e-05, 2.050601970174762e-05,
              -9.45628851510172e-06, 4.3828545383846665e-06, -1.9743106888421067e-06, 9.242852225162277e-07,
              -5.811277768921246e-07, 2.7475390051909663e-07)
# fmt: on
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_STIRLING_FROM = 10.0
_HALF_LOG_TAU = 0.5 * math.log(math.tau)
# A continued fraction takes about sqrt(shape) terms near the mean; SciPy has expansions for that.
_LARGE_SHAPE = 500.0
_CONVERGED, _MOST_TERMS = 4e-16, 2000


@primitive()
def _stirling_remainder(x: Real) -> Real:
    inverse = 1.0 / x
    return inverse * polynomial(inverse * inverse, _STIRLING)


@primitive(special("gammaln"))
def log_gamma(x: Real) -> Real:
    """For x >= 0."""
    raised = where(x < 0.5, x * (x + 1.0), where(x < 1.5, x, 1.0))
    t, lowered = where(x < 0.5, x, where(x < 1.5, x - 1.0, x - 2.0)), 1.0
    for _ in range(8):
        lowered, t = where(t > 0.5, lowered * (t + 1.0), lowered), where(t > 0.5, t - 1.0, t)
    small = t * polynomial(t, _LOG_GAMMA) + log(lowered / raised)
    return patched(
        small, x >= _STIRLING_FROM, lambda: (x - 0.5) * log(x) - x + _HALF_LOG_TAU + _stirling_remainder(x)
    )


@primitive()
def _log_factorial(a: Real) -> Real:
    return patched(log_gamma(a + 1.0), a < 0.5, lambda: a * polynomial(a, _LOG_GAMMA) - log1p(a))


@primitive()
def log_beta(a: Real, b: Real) -> Real:
    short, long = minimum(a, b), maximum(a, b)
    total = short + long
    # Stirling's series gives log(gamma(long) / gamma(total)) without its cancellation.
    ratio = short * (1.0 - log(total)) - (long - 0.5) * log1p(short / long)
    ratio = ratio + _stirling_remainder(long) - _stirling_remainder(total)
    return log_gamma(short) + where(long < _STIRLING_FROM, log_gamma(long) - log_gamma(total), ratio)


@inlined
def _continued_fraction(terms: Real, operands: Real, first: Real, wanted: Real) -> Real:
    """1 / (first + a1 / (b1 + a2 / (b2 + ...))) by Steed's method, with `terms(k)` = (ak, bk)."""
    inverse = 1.0 / first
    change = total = inverse
    for k in range(1, _MOST_TERMS):
        numerator, denominator = terms(float(k), operands)
        following = 1.0 / (denominator + numerator * inverse)
        change = where(wanted, -numerator * inverse * following * change, 0.0)
        total, inverse = total + change, following
        wanted = abs(change) > _CONVERGED * abs(total)
        if not any_lane(wanted):
            break
    return total


@inlined
def _upper_terms(k: Real, operands: Real) -> tuple[Real, Real]:
    a, x = operands
    return k * (a - k), x - a + 1.0 + 2.0 * k


@inlined
def _lower_terms(k: Real, operands: Real) -> tuple[Real, Real]:
    a, x = operands
    before, after = a + 2.0 * k - 1.0, a + 2.0 * k + 1.0
    return (a + k - 1.0) * k * square(x / before), k + k * x / before + (a + k) * (after - x) / after


@called
def _near_tail_of_large_shape(a: Real, x: Real, lower: Real, wanted: Real) -> Real:
    """Here the series is too slow, and the logs in front of it cancel. SciPy is sound within 4.5 sigma."""
    central = square(x - a) < 16.0 * a
    below = _continued_fraction(
        _lower_terms, (a, x), a * (a - x + 1.0) / (a + 1.0), wanted & lower & ~central
    )
    above = _continued_fraction(_upper_terms, (a, x), x - a + 1.0, wanted & ~lower & ~central)
    front = a * log_ratio(x, a) - (x - a) + 0.5 * log(a) - _HALF_LOG_TAU - _stirling_remainder(a)
    far = front + log(where(lower, below, above))
    if any_lane(wanted & central):
        return where(central, log(where(lower, _gammainc(a, x), _gammaincc(a, x))), far)
    return far


@called
def log_gamma_tail(a: Real, x: Real, side: Real) -> Real:
    """The log of a Gamma(a) distribution's mass below x (side < 0) or above it (side > 0)."""
    a, x = where(a > 0.0, a, math.nan), clip(x, 0.0, 1e300)  # off its domain a series would never end
    lower, large = x < maximum(a - 0.5, 0.0) + 1.0, a > _LARGE_SHAPE
    series, term = widened(0.0, a, x), widened(1.0, a, x)  # the series less its first term, 1
    wanted, k = lower & ~large, 0.0
    while any_lane(wanted):
        k += 1.0
        term = where(wanted, term * (x / (a + k)), 0.0)
        series = series + term
        wanted = term > 0.25 * _CONVERGED * series
    fraction = _continued_fraction(_upper_terms, (a, x), x - a + 1.0, ~lower & ~large)
    # In this form every term is small with a, so that the other tail keeps its digits.
    rest = log_near_one(where(lower, 1.0 + series, a * fraction), where(lower, series, a * fraction - 1.0))
    near = a * log(x) - x - _log_factorial(a) + rest
    if any_lane(large):
        near = where(large, _near_tail_of_large_shape(a, x, lower, large), near)
    return where(lower ^ (side > 0.0), near, log1mexp(near))


@inlined
def _beta_terms(k: Real, operands: Real) -> tuple[Real, Real]:
    a, b, x, y = operands
    before, after = a + 2.0 * k - 1.0, a + 2.0 * k + 1.0
    numerator = (a + k - 1.0) * (a + b + k - 1.0) * k * (b - k) * x * x / (before * before)
    return numerator, k + k * (b - k) * x / before + (a + k) * (a * y - b * x + 1.0 + k * (1.0 + y)) / after


@called
def log_beta_tail(a: Real, b: Real, x: Real, y: Real, side: Real) -> Real:
    """The log of a Beta(a, b) distribution's mass below x (side < 0) or above it; y is 1 - x."""
    a, x, y = where((a > 0.0) & (b > 0.0), a, math.nan), clip(x, 0.0, 1.0), clip(y, 0.0, 1.0)
    lower = x * (b + 1.0) < y * (a + 1.0)
    a, b, x, y = where(lower, a, b), where(lower, b, a), where(lower, x, y), where(lower, y, x)
    offset = a * y - b * x
    central = (minimum(a, b) > _LARGE_SHAPE) & (offset * offset * (a + b) < 400.0 * a * b)
    fraction = _continued_fraction(_beta_terms, (a, b, x, y), a * (offset + 1.0) / (a + 1.0), ~central)
    near = a * log_near_one(x, -y) + b * log_near_one(y, -x) - log_beta(a, b) + log(fraction)
    if any_lane(central):
        near = where(central, log(_betainc(a, b, x)), near)
    return where(lower ^ (side > 0.0), near, log1mexp(near))
