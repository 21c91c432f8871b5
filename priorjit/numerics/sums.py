"""Sums over the parts of a mixture that are alike but for their numbers, which lie in a table."""

from __future__ import annotations

from priorjit.simd.elementary import HUGE, exp, log, times
from priorjit.simd.lanes import Function, Real, inlined, lane_least, minimum, where, widened


@inlined
def _weighted(part: Function, operands: Real, at: Real, count: Real, stride: Real) -> tuple[Real, Real]:
    """`part(position, operands)` gives the log of a term and a score. The sums are scaled by the largest."""
    top = widened(-HUGE, operands)
    total = scored = widened(0.0, top)
    # Built with NumPy, the tables of several laws come side by side, and may differ in length.
    for k in range(int(-lane_least(-count))):
        log_term, score = part(at + minimum(float(k), count - 1.0) * stride, operands)
        is_higher = (log_term > top) & (k < count)
        ratio = where(k < count, exp(-abs(log_term - top)), 0.0)
        kept, weight = where(is_higher, ratio, 1.0), where(is_higher, 1.0, ratio)
        total, scored = total * kept + weight, scored * kept + times(weight, score)
        top = where(is_higher, log_term, top)
    return top + log(total), times(scored, 1.0 / total)


@inlined
def log_sum_over(part: Function, operands: Real, at: Real, count: Real, stride: Real) -> Real:
    return _weighted(part, operands, at, count, stride)[0]


@inlined
def mean_over(part: Function, operands: Real, at: Real, count: Real, stride: Real) -> Real:
    """The mean of the scores, weighted by the terms."""
    return _weighted(part, operands, at, count, stride)[1]
