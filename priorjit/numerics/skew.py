"""The tails of the skew normal distribution, in logs."""

from __future__ import annotations

import math

import numpy as np

from priorjit.numerics.normal import erf, erfcx
from priorjit.simd.elementary import exp, hypot, log, log1mexp, log_near_one, sqrt, square
from priorjit.simd.inlining import called
from priorjit.simd.lanes import Real, minimum, where, widened

_NODES, _WEIGHTS = (tuple(map(float, part)) for part in np.polynomial.legendre.leggauss(26))
_DECAY = 37.0  # the integral stops where its Gaussian factor has fallen by this many powers of e
_ROOT_HALF = math.sqrt(0.5)


@called
def log_skew_tail(alpha: Real, x: Real, side: Real) -> Real:
    """The log of the mass below x (side < 0) or above it (side > 0).

    The textbook form with Owen's T cancels in the thin tail. So that tail is integrated, beyond |x|,
    in units where it is a Gaussian times a slow factor. The other three cases follow with no cancellation.
    """
    alpha, x, stretch = -side * alpha, -side * x, hypot(1.0, alpha)
    start = minimum(abs(x) * stretch, 1e150)
    half = _DECAY / (start + sqrt(start * start + 2.0 * _DECAY))
    slope, total = _ROOT_HALF * abs(alpha) / stretch, widened(0.0, alpha, x)
    for k in range(len(_NODES)):
        past = half * (1.0 + _NODES[k])
        total = total + _WEIGHTS[k] * exp(-past * (start + 0.5 * past)) * erfcx(slope * (start + past))
    scaled = total * half / (stretch * math.sqrt(math.tau))
    thin = log(scaled) - 0.5 * start * start
    thick = log(erfcx(_ROOT_HALF * abs(x)) - scaled * exp(-0.5 * square(alpha * x))) - 0.5 * x * x
    most = log_near_one(erf(_ROOT_HALF * abs(x)) + exp(thin), -exp(thick))
    return where(x <= 0.0, where(alpha < 0.0, thick, thin), where(alpha < 0.0, log1mexp(thin), most))
