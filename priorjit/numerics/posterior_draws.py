"""Quantiles of one component's posterior, for the generated kernels that draw from it."""

from __future__ import annotations

import math
from typing import Any

from priorjit.simd.lanes import inlined

_MOST_STEPS, _TOLERANCE = 100, 1e-11
_MOST_DOUBLINGS = 200
_ALMOST_ZERO = 1e-200


@inlined
def component_quantile(
    cdf: Any, level: float, mean: float, variance: float, x: float, s: float, record: Any
) -> float:
    """The Illinois method on `cdf(b, x, s, record)`. The moments only suggest a bracket, since a user's
    CDF may span several pieces; for the same reason it may jump at 0, which must then come out exactly."""
    if cdf(-_ALMOST_ZERO, x, s, record) < level <= cdf(_ALMOST_ZERO, x, s, record):
        return 0.0
    reach = 2.0 * math.sqrt(variance) if variance > 0.0 else min(s, 1.0)
    for _ in range(_MOST_DOUBLINGS):
        older, newer = mean - reach, mean + reach
        at_older, at_newer = cdf(older, x, s, record) - level, cdf(newer, x, s, record) - level
        if not (at_older > 0.0 or at_newer < 0.0):
            break
        reach *= 2.0
    for _ in range(_MOST_STEPS):
        if not (abs(newer - older) > _TOLERANCE * reach and abs(at_newer) > _TOLERANCE):
            break
        trial = newer - (newer - older) * at_newer / (at_newer - at_older)
        at_trial = cdf(trial, x, s, record) - level
        if (at_trial < 0.0) == (at_newer < 0.0):
            at_older *= 0.5
        else:
            older, at_older = newer, at_newer
        newer, at_newer = trial, at_trial
    return newer
