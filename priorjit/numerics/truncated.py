"""N(z, 1) restricted to positive values or to a window from 0 to `width`: its mass, mean and variance.

Any prior with an edge, such as a uniform or each half of a Laplace, has a posterior of this kind. They
are accurate however negative z is and however narrow the window, which must have z <= width / 2.
"""

from __future__ import annotations

import math

import numpy as np

from priorjit.numerics.normal import erfcx
from priorjit.simd.elementary import exp, relative_exp
from priorjit.simd.lanes import Real, maximum, minimum, primitive, where
from priorjit.simd.tracing import patched

_FAR = -8.0  # below this the closed forms lose more than three digits
_DEPTH = 20
_NODES, _WEIGHTS = (part.tolist() for part in np.polynomial.legendre.leggauss(7))
# Of width * (1 + |z|). Below these, a difference of two half-lines loses more than two digits.
_NARROW_FOR_MASS, _NARROW_FOR_MOMENTS = 0.02, 1.0


@primitive()
def scaled_mass(z: Real) -> Real:
    """Φ(z), times exp(z² / 2) where z is negative."""
    tail = 0.5 * erfcx(abs(z) * math.sqrt(0.5))
    return where(z < 0.0, tail, 1.0 - tail * relative_exp(-0.5 * z * z))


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


@primitive()
def truncated_shift(z: Real) -> Real:
    """The mean, measured from the density's highest point."""
    return where(z < 0.0, truncated_mean(z), hazard(z))


def _mass_beyond(z: Real, width: Real) -> Real:
    """Of the half-line that starts where the window ends, on the scale of `scaled_mass(z)`."""
    run = width - maximum(z, 0.0)
    return 0.5 * erfcx(abs(width - z) * math.sqrt(0.5)) * relative_exp(run * (minimum(z, 0.0) - 0.5 * run))


def _by_gauss(z: Real, width: Real) -> tuple[Real, Real, Real]:
    """The mass, shift and variance in a narrow window."""
    half = 0.5 * width
    total = first = second = 0.0
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        run = half * (1.0 + node) - maximum(z, 0.0)
        term = weight * relative_exp(run * (minimum(z, 0.0) - 0.5 * run))
        total, first, second = total + term, first + node * term, second + node * node * term
    mean = first / total
    mass = half * total * (1 / math.sqrt(2 * math.pi))
    return mass, half * (1.0 + mean) - maximum(z, 0.0), half * half * (second / total - mean * mean)


@primitive()
def window_mass(z: Real, width: Real) -> Real:
    """On the scale of `scaled_mass(z)`."""
    is_narrow = (width * (1.0 + abs(z)) < _NARROW_FOR_MASS) & (width > 0.0)
    usual = where(width > 0.0, scaled_mass(z) - _mass_beyond(z, width), 0.0)
    return patched(usual, is_narrow, lambda: _by_gauss(z, width)[0])


def _removed(z: Real, width: Real) -> tuple[Real, Real]:
    """The mass beyond the window over that within, and how far its mean is above the whole half-line's."""
    beyond = _mass_beyond(z, width)
    gap = width - maximum(z, 0.0) + truncated_mean(z - width) - truncated_shift(z)
    return beyond / (scaled_mass(z) - beyond), gap


@primitive()
def window_shift(z: Real, width: Real) -> Real:
    odds, gap = _removed(z, width)
    is_narrow = width * (1.0 + abs(z)) < _NARROW_FOR_MOMENTS
    return patched(truncated_shift(z) - odds * gap, is_narrow, lambda: _by_gauss(z, width)[1])


@primitive()
def window_variance(z: Real, width: Real) -> Real:
    odds, gap = _removed(z, width)
    usual = (1.0 + odds) * (truncated_variance(z) - odds * gap * gap) - odds * truncated_variance(z - width)
    return patched(usual, width * (1.0 + abs(z)) < _NARROW_FOR_MOMENTS, lambda: _by_gauss(z, width)[2])
