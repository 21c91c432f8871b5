"""N(z, 1) restricted to positive values: its mass, mean and variance, accurate however negative z is.

Any prior with an edge, such as each half of a Laplace, has a posterior of this kind.
"""

from __future__ import annotations

import math

from priorjit.numerics.normal import erfcx
from priorjit.simd.elementary import exp
from priorjit.simd.lanes import Real, primitive, where
from priorjit.simd.tracing import patched

_FAR = -8.0  # below this the closed forms lose more than three digits
_DEPTH = 20


@primitive()
def scaled_mass(z: Real) -> Real:
    """Φ(z), times exp(z² / 2) where z is negative."""
    tail = 0.5 * erfcx(abs(z) * math.sqrt(0.5))
    return where(z < 0.0, tail, 1.0 - tail * exp(-0.5 * z * z))


@primitive()
def hazard(z: Real) -> Real:
    """The slope of log Φ(z)."""
    return where(z < 0.0, 1.0, exp(-0.5 * z * z)) * (1 / math.sqrt(2 * math.pi)) / scaled_mass(z)


def _far_moments(z: Real) -> tuple[Real, Real]:
    # The ratios of successive raw moments are the tails of Laplace's continued fraction.
    ratios = [0.0]
    for order in range(_DEPTH, 0, -1):
        ratios.append(float(order) / (ratios[-1] - z))
    second, first = ratios[-2:]
    return first, first * (second - first)


@primitive()
def truncated_mean(z: Real) -> Real:
    return patched(z + hazard(z), z < _FAR, lambda: _far_moments(z)[0])


@primitive()
def truncated_variance(z: Real) -> Real:
    slope = hazard(z)
    return patched(1.0 - slope * (z + slope), z < _FAR, lambda: _far_moments(z)[1])
