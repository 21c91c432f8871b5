"""A posterior on the standard-normal space, for samplers that follow its gradient."""

from __future__ import annotations

import inspect
import math
from typing import Any

import numpy as np
from numba import carray, cfunc, njit, types
from numba.core.errors import TypingError
from numba.extending import is_jitted

from priorjit.prior import Prior
from priorjit.runtime.kernels import bound
from priorjit.samplers.functions import refuse_discrete
from priorjit.simd.memory import advanced, release, scratch

_POINTER, _VECTOR = types.CPointer(types.float64), types.float64[::1]
_C_SIGNATURE = types.intc(types.uintp, _POINTER, _POINTER, _POINTER, types.voidptr)
_FORMS = "`f(x, gradient)`, which fills `gradient` and returns a number, or `f(x)`, which returns both"
_jit = njit(nogil=True, error_model="numpy")


def _filling(function: Any) -> Any:
    """The user's function in the form that fills the gradient."""
    if not is_jitted(function):
        raise TypeError(f"`loglike_and_grad` must be a `numba.njit` function: {_FORMS}.")
    count = sum(p.default is p.empty for p in inspect.signature(function.py_func).parameters.values())

    def filling(x: Any, gradient: Any) -> Any:
        value, returned = function(x)
        if len(returned) != len(gradient):
            raise ValueError("the gradient needs one entry for each column, derived ones included.")
        for k in range(len(gradient)):
            gradient[k] = returned[k]
        return value

    def checked(x: Any, gradient: Any) -> float:
        return float(chosen(x, gradient))

    chosen = _jit(filling) if count == 1 else function
    try:
        return njit(types.float64(_VECTOR, _VECTOR), nogil=True)(checked)
    except TypingError as error:
        raise TypeError(f"`loglike_and_grad` must compile as {_FORMS}. Numba's reason is above.") from error


def log_density(prior: Prior, loglike_and_grad: Any) -> Any:
    """A jitted `density(z, gradient)`, which returns the log of prior times likelihood and fills `gradient`.

    `z` is a point of the space that `prior.from_normal` maps, where the density integrates to the evidence.
    `loglike_and_grad(x, gradient)` is a jitted function of all columns that returns the log-likelihood and
    fills `gradient`, which starts at 0; or else `loglike_and_grad(x)` returns the two. Where a point is
    forbidden, or either is not finite, the density is -inf and its gradient 0. Where a formula of the prior
    has no derivative, the density is right and the gradient holds NaN or infinity. A wrong shape gives NaN.

    `density.cfunc` is the same as a C function, `int(size_t ndim, double *z, double *gradient,
    double *value, void *)`, with its `ctypes` and `address` on `density` too.
    """
    refuse_discrete(prior, "Hamiltonian Monte Carlo")
    loglike, screened = _filling(loglike_and_grad), int(prior.constrained)
    forward = bound(prior.compiled, "screened_from_normal" if screened else "from_normal", "point")
    pullback = bound(prior.compiled, "normal_pullback", "point")
    ndim, width = prior.ndim, len(prior.names)
    constant = -0.5 * ndim * math.log(2 * math.pi) - prior.log_mass

    @_jit
    def density(z: Any, gradient: Any) -> float:
        if len(z) != ndim or len(gradient) != ndim:
            return np.nan
        space, memory = scratch(0.0, 2 * width + screened)
        slopes, columns = carray(space, width), carray(advanced(space, width), width + screened)
        value = -np.inf
        if forward(z, columns) == 0 and (not screened or columns[width] > 0):
            slopes[:] = 0.0
            value = loglike(columns[:width], slopes) + constant
            pullback(z, slopes, gradient)
            size = 0.0
            for k in range(ndim):
                value -= 0.5 * z[k] ** 2
                gradient[k] -= z[k]
                size += abs(gradient[k])
            for k in range(0 if math.isfinite(size) else width):
                if not math.isfinite(slopes[k]):
                    value = -np.inf
        release(memory)
        if math.isfinite(value):
            return value
        gradient[:] = 0.0
        return -np.inf

    @cfunc(_C_SIGNATURE, error_model="numpy")
    def for_c(size: int, z: Any, gradient: Any, value: Any, _: Any) -> int:
        try:
            value[0] = density(carray(z, size), carray(gradient, size))
        except Exception:  # which would otherwise be printed, and the call pass for a success
            value[0] = np.nan
        return -1 if math.isnan(value[0]) else 0

    density.cfunc, density.ctypes, density.address = for_c, for_c.ctypes, for_c.address
    return density
