"""The normal distribution's tails and quantile, and the error functions, vectorised."""

from __future__ import annotations

import functools
import math

import numpy as np

from priorjit.simd.binades import NEAREST, NODES, constant_table, near_records, near_tails, near_value
from priorjit.simd.bindings import special
from priorjit.simd.elementary import copysign, exp, log, log_near_one, polynomial, sqrt
from priorjit.simd.lanes import Real, minimum, primitive, where
from priorjit.simd.tracing import patched

# fmt: off
# Numerators and denominators of Wichura's algorithm AS 241 (1988).
_CENTRE = ((3.3871328727963665, 133.14166789178438, 1971.5909503065513, 13731.69376550946,
            45921.95393154987, 67265.7709270087, 33430.57558358813, 2509.0809287301227),
           (1.0, 42.31333070160091, 687.1870074920579, 5394.196021424751,
            21213.794301586597, 39307.89580009271, 28729.085735721943, 5226.495278852854))
_TAIL = ((1.4234371107496835, 4.630337846156546, 5.769497221460691, 3.6478483247632045,
          1.2704582524523684, 0.2417807251774506, 0.022723844989269184, 0.0007745450142783414),
         (1.0, 2.053191626637759, 1.6763848301838038, 0.6897673349851,
          0.14810397642748008, 0.015198666563616457, 0.0005475938084995345, 1.0507500716444169e-09))
_FAR_TAIL = ((6.657904643501103, 5.463784911164114, 1.7848265399172913, 0.29656057182850487,
              0.026532189526576124, 0.0012426609473880784, 2.7115555687434876e-05, 2.0103343992922881e-07),
             (1.0, 0.599832206555888, 0.1369298809227358, 0.014875361290850615,
              0.0007868691311456133, 1.8463183175100548e-05, 1.421511758316446e-07, 2.0442631033899397e-15))
# Chebyshev fit of (1 + 2x) erfcx(x), in (x - 4) / (x + 4) for x >= 0
_ERFCX = (1.2329951186255526, -0.1396211168405625, 0.015379652102610162, 0.0680970542546862,
          -0.10103906603585294, 0.09373283499865172, -0.06633036582050367, 0.0371675155318432,
          -0.01619773397992426, 0.005031970032548695, -0.0007577737141838885, -0.00019925700412184815,
          0.0001506231178516207, -2.439811794207995e-05, -1.1225140354449658e-05, 5.707239573693257e-06,
          2.980596055322769e-07, -8.218020654813044e-07, 7.111912428010423e-08, 1.0683442926744586e-07,
          -1.6357383982124768e-08, -1.2544825403855518e-08, 1.5712153638319064e-09, 9.655408225482863e-10)
# Chebyshev fit of erf(x) / x, in x^2 <= 1/4
_ERF = (1.1283791670955126, -0.3761263890318375, 0.1128379167095487, -0.02686617064499972,
        0.0052239776220169365, -0.0008548326510724796, 0.00012055286202005714, -1.4923003368152099e-05,
        1.637123442577e-06, -1.462091340945175e-07)
# fmt: on
_ROOT_HALF = math.sqrt(0.5)


def _ratio(x: Real, fraction: tuple[tuple[float, ...], tuple[float, ...]]) -> Real:
    return polynomial(x, fraction[0]) / polynomial(x, fraction[1])


def _tail_distance(log_tail: Real) -> Real:
    r = sqrt(-log_tail)
    return patched(_ratio(r - 1.6, _TAIL), r > 5.0, lambda: _ratio(r - 5.0, _FAR_TAIL))


def _quantile_of_arrays(centred: Real, tail: Real) -> Real:
    middle = special("erfinv")(2 * centred) / _ROOT_HALF
    return where(tail > 0.25, middle, copysign(special("ndtri")(tail), centred))


@functools.cache
def _quantile_over_centred() -> np.ndarray:
    """Tabulating this ratio keeps the digits of a quantile near 0."""
    tail = np.minimum(near_tails(NODES), 0.5 - 2**-54)
    return near_records(special("ndtri")(tail) / (tail - 0.5))


@primitive(_quantile_of_arrays)
def normal_quantile(centred: Real, tail: Real) -> Real:
    """The quantile at u, from u - 1/2 and min(u, 1 - u): each is exact where the other is not."""
    table = constant_table(tail, "normal_quantile", _quantile_over_centred)
    usual = centred * near_value(table, 0, tail)
    return patched(usual, ~(tail >= NEAREST), lambda: copysign(_tail_distance(log(tail)), centred))


@primitive(special("ndtri"))
def ndtri(p: Real) -> Real:
    tail = minimum(p, 1.0 - p)
    return where(tail == 0.0, (p - 0.5) * math.inf, normal_quantile(p - 0.5, tail))


@primitive(special("ndtri_exp"))
def normal_quantile_of_log(log_p: Real) -> Real:
    """Exact down to log_p = -740, and a solver's starting point beyond."""
    centred = exp(log_p) - 0.5
    middle = centred * _ratio(0.180625 - centred * centred, _CENTRE)
    log_tail = patched(log_p, centred > 0.0, lambda: log(0.5 - centred))
    z = where(abs(centred) > 0.425, copysign(_tail_distance(log_tail), centred), middle)
    return patched(z, log_p < -740.0, lambda: -sqrt(-2.0 * log_p - log(-4.0 * math.pi * log_p)))


def _scaled_tail(size: Real) -> Real:
    return polynomial(1.0 - 8.0 / (size + 4.0), _ERFCX) / (1.0 + 2.0 * size)


@primitive(special("erfcx"))
def erfcx(x: Real) -> Real:
    scaled = _scaled_tail(abs(x))
    return patched(scaled, x < 0.0, lambda: 2.0 * exp(x * x) - scaled)


@primitive(special("erfc"))
def erfc(x: Real) -> Real:
    tail = _scaled_tail(abs(x)) * exp(-x * x)
    return where(x < 0.0, 2.0 - tail, tail)


@primitive(special("erf"))
def erf(x: Real) -> Real:
    return where(abs(x) < 0.5, x * polynomial(x * x, _ERF), copysign(1.0 - erfc(abs(x)), x))


@primitive(special("ndtr"))
def ndtr(z: Real) -> Real:
    return 0.5 * erfc(-_ROOT_HALF * z)


def _scaled_log_ndtr_of_arrays(z: Real) -> Real:
    return np.where(z < 0, np.log(0.5 * special("erfcx")(-_ROOT_HALF * z)), special("log_ndtr")(z))


@primitive(_scaled_log_ndtr_of_arrays)
def scaled_log_ndtr(z: Real) -> Real:
    """log Φ(z), plus z²/2 where z is negative."""
    scaled = 0.5 * _scaled_tail(_ROOT_HALF * abs(z))
    tail, below = scaled * exp(-0.5 * z * z), z < 0.0
    return log_near_one(where(below, scaled, 1.0 - tail), where(below, scaled - 1.0, -tail))


@primitive(special("log_ndtr"))
def log_ndtr(z: Real) -> Real:
    return minimum(scaled_log_ndtr(z) + where(z < 0.0, -0.5 * z * z, 0.0), 0.0)
