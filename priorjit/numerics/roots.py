"""Quantiles by iteration, for distributions with no closed form.

`tail(x, operands)` gives the log of the mass below x where p < q, else above it, and the log
density. Each search works on the smaller of p and q = 1 - p, which is the one that is exact.
"""

from __future__ import annotations

from math import inf, nan

from priorjit.numerics.normal import normal_quantile, normal_quantile_of_log
from priorjit.simd.closures import closure, evaluate
from priorjit.simd.elementary import TINY, exp, floor, halfway, just_above, just_below, log, moved_exp
from priorjit.simd.inlining import called
from priorjit.simd.lanes import (
    Function,
    Real,
    any_lane,
    clip,
    inlined,
    maximum,
    minimum,
    primitive,
    where,
    widened,
)

TIE = 1e-14  # a cumulative mass this close to u counts as reaching it
GOOD_ENOUGH = 1e-13  # a guess's relative error
_LAST_STEP = 3e-8  # a Newton step from this close leaves its square
_NO_DIGITS_LEFT = 1e13  # in the difference of two logs this large
LARGEST = 8e307  # a difference of two still fits


@primitive()
def saturated(x: Real) -> Real:
    """0 or infinity at the edge of the floats, so that a scale cannot make it look like a true value."""
    return where(abs(x) < 2.0 * TINY, 0.0, where(abs(x) > 0.99 * LARGEST, x * inf, x))


@primitive()
def past_ties(mass: Real) -> Real:
    """What u must exceed to pass this cumulative mass. Even u = 0 passes a mass of 0."""
    return mass * (1.0 + TIE) - TINY


@called
def _out_of_line(compute: Function, operands: Real) -> Real:
    """LLVM's time grows faster than the length of the function that it compiles."""
    return compute(0.0, operands)


@inlined
def rarely(compute: Function, operands: Real, needed: Real, usual: Real) -> Real:
    """`usual`, but where `needed` the result of a formula that is too slow to run for every row."""
    result = widened(usual, needed, operands)
    if any_lane(needed):
        result = where(needed, _out_of_line(compute, operands), result)
    return result


@inlined
def first_guess(p: Real, q: Real, low: Real, high: Real, centre: Real, spread: Real) -> Real:
    """A normal quantile, taken in the log of the distance to a bound that lies ahead."""
    margin = 0.5 * minimum(spread, high - low)
    centre = where(centre <= low, low + margin, where(centre >= high, high - margin, centre))
    step, end = spread * normal_quantile(p - 0.5, minimum(p, q)), where(p < q, low, high)
    return where(abs(end) < inf, moved_exp(step / (centre - end), centre - end, centre, end), centre + step)


@inlined
def solve_tail(
    tail: Function, operands: Real, p: Real, q: Real, limits: Real, guess: Real, error: Real
) -> Real:
    """`guess` where its `error` is small enough, and elsewhere the solution.

    `limits` are the bounds, a rough centre and spread, and the width of the narrowest peak.
    """
    low, high, centre, spread, finest = limits
    p = widened(p, q, limits, guess, operands)
    if not any_lane(~((error < GOOD_ENOUGH * abs(guess)) & (guess > low) & (guess < high))):
        return widened(guess, p)
    side, start = where(p < q, -1.0, 1.0), widened(guess, p)
    if any_lane(~(abs(guess) < inf)):
        start = where(abs(guess) < inf, guess, first_guess(p, q, low, high, centre, spread))
    return solve_log_tail(tail, operands, log(minimum(p, q)), side, limits, start)


@inlined
def solve_log_tail(
    tail: Function, operands: Real, target: Real, side: Real, limits: Real, start: Real
) -> Real:
    """As `solve_tail`, from the log of the mass on one side, which cannot underflow."""
    low, high, centre, spread, finest = limits
    like = widened(target, side, limits, start, operands)
    bounds = widened(low, like), widened(high, like)
    bulk = widened(centre, like), widened(spread, like), widened(finest, like)
    function = closure(tail, operands, like)
    return newton(_evaluated, function, like, widened(side, like), bounds, bulk, widened(start, like))


@inlined
def _evaluated(tail: Function, x: Real, memory: Real) -> tuple[Real, Real, Real]:
    log_tail, log_density = evaluate(tail, x)
    return log_tail, log_density, memory


@called
def newton(
    tail: Function, given: Real, target: Real, side: Real, bounds: Real, bulk: Real, start: Real
) -> Real:
    """The least x with the wanted mass at or below it, by Newton's method inside a shrinking bracket.

    Steps are taken in the log of the distance to the nearer bound, where a tail that ends there is
    a straight line. For a tail that runs away from it, so is the log of its negated log.
    `tail(given, x, memory)` gives the log tail, the log density, and three numbers for its next call.
    """
    (low, high), (centre, spread, finest) = bounds, bulk
    first, last = just_above(low), just_below(high)
    x = clip(where(target > -inf, start, side * inf), first, last)
    below, above, previous = low, high, inf
    active = (target > -inf) & (first < last) & (abs(x) < inf)
    memory = widened(nan, x), widened(nan, x), widened(nan, x)
    for _ in range(400):
        if not any_lane(active):
            break
        log_tail, log_density, memory = tail(given, x, memory)
        miss = log_tail - target
        # A user's formula may overflow far from its bulk, which only means that the step went too far.
        lost = ~(miss <= inf) & (abs(x - centre) > 1e3 * spread)
        short = where(lost, x < centre, miss * side > 0.0)
        below, above = where(short, x, below), where(short, above, x)

        bound = where(x - low < high - x, low, high)
        has_bound = abs(bound) < inf
        reach = where(has_bound, x - bound, side * (spread + abs(x - centre)))
        straightened = where(
            (reach * side > 0.0) & (abs(miss) > 1e-4), log_tail * log(log_tail / target), miss
        )
        step = (
            side
            * straightened
            * exp(log_tail - log_density - log(abs(reach)))
            * where(reach < 0.0, -1.0, 1.0)
        )
        newton = clip(moved_exp(step, reach, x, where(has_bound, bound, x - reach)), first, last)

        sound = (abs(log_tail) < _NO_DIGITS_LEFT) & (abs(log_density) < inf)
        inside = sound & (newton > below) & (newton < above)
        close = (abs(miss) < _LAST_STEP) & (abs(newton - x) <= 1e-6 * (spread + abs(x - centre)))
        # Beside a gap between peaks the miss is tiny long before x is right.
        close = close & ((abs(newton - x) <= 1e-6 * finest) | (abs(miss) <= TIE * (1.0 - target)))
        # Far from the target a step of 0 may only mean that the tail is too steep for its slope to be known.
        is_stuck = (newton == x) & ((abs(miss) < 1.0) | (x == where(short, last, first)))
        converged = sound & (close | is_stuck)
        useful = inside & (abs(miss) < 0.9 * previous)
        middle = halfway(below, above)
        closed = (middle <= below) | (middle >= above)
        following = where(
            converged, where(inside, newton, x), where(useful, newton, where(closed, above, middle))
        )
        defined = (miss <= inf) | (lost & ~closed)
        x = where(active, where(defined, following, nan), x)
        previous = where(useful, abs(miss), inf)
        active = active & ~converged & ~closed & defined
    return saturated(x)


@inlined
def search_tail(tail: Function, operands: Real, target: Real, side: Real, limits: Real) -> Real:
    """The least whole number with the wanted mass at or below it, by doubling steps and then halving."""
    low, high, centre, spread, _ = limits
    target = maximum(target, -1e299)
    guess = centre - side * spread * normal_quantile_of_log(maximum(target, -700.0))
    k = clip(floor(guess + 0.5), low, high - 1.0)
    below, above, stride = low - 1.0, high, 1.0
    active = (low < high) & (abs(k) < inf)
    while any_lane(active):
        log_tail, _ = tail(k, operands)
        short = (log_tail - target) * side > TIE
        below, above = where(active & short, k, below), where(active & ~short, k, above)
        leap = k + where(short, 1.0, -1.0) * maximum(stride, 2e-16 * abs(k))
        k = where((leap > below) & (leap < above), leap, floor(0.5 * below + 0.5 * above))
        active, stride = active & (k > below) & (k < above), 2.0 * stride
    return above
