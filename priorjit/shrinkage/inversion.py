"""Quantiles of one component's posterior, for the generated kernels that draw from it."""

from __future__ import annotations

import math
from typing import Any

from priorjit.simd.lanes import inlined

_HALVINGS = 36
_MOST_DOUBLINGS = 200
_ALMOST_ZERO = 1e-200


@inlined
def quantile(cdf: Any, level: float, mean: float, variance: float, x: float, s: float, record: Any) -> float:
    """Bisection on `cdf(b, x, s, record)`. The moments only suggest a bracket, since a user's CDF may
    span several pieces; for the same reason it may jump at 0, which must then come out exactly."""
    if cdf(-_ALMOST_ZERO, x, s, record) < level <= cdf(_ALMOST_ZERO, x, s, record):
        return 0.0
    reach = 2.0 * math.sqrt(variance) if variance > 0.0 else min(s, 1.0)
    for _ in range(_MOST_DOUBLINGS):
        if cdf(mean - reach, x, s, record) > level or cdf(mean + reach, x, s, record) < level:
            reach *= 2.0
        else:
            break
    for _ in range(_HALVINGS):
        reach *= 0.5
        mean += reach if cdf(mean, x, s, record) < level else -reach
    return mean
