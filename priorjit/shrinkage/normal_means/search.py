"""Maximum likelihood for a prior with a few bounded parameters: `newton`, set up for a prior and its rows."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np
from numba import types
from numba.extending import register_jitable

from priorjit.kernel.mixture.jobs import BLOCK
from priorjit.runtime.fixed_kernels import fixed_kernel
from priorjit.runtime.mixture_kernels import MixtureKernels, parameter_map
from priorjit.shrinkage.base import BoundedPrior
from priorjit.shrinkage.normal_means import newton
from priorjit.simd.addresses import address_of
from priorjit.simd.entry_points import MATRIX, POINT, ROWS, VECTOR

_PLACES = np.linspace(0, 1, 21)  # the quantiles of the data at which a location is tried
_ZERO = np.zeros(1)
_searches = itertools.count()
_PLAIN_SEARCHES = 2  # so that a one-off fit does not wait seconds for the compiler
_SIGNATURE = (
    *(types.UniTuple(types.intp, 7), types.UniTuple(types.intp, 3)),
    *(POINT, POINT, POINT, ROWS, types.intp[::1], *[types.float64] * 3),
    *(VECTOR, POINT, types.float64, MATRIX),
)


@register_jitable
def _search(
    kernels: Any, sizes: Any, x: Any, s: Any, fixed: Any, limits: Any, roles: Any, pseudocount: float,
    error: float, spread: float, w: Any, places: Any, gap: float, peaks: Any,
) -> float:  # fmt: skip
    """Flat arguments, since Numba is slow to find the type of a tuple of arrays."""
    problem = newton.new_problem(kernels, (x, s, fixed, limits, roles), (pseudocount, error, spread), sizes)
    return newton.search_peaks(problem, w, places, gap, peaks)


@functools.cache
def _compiled_search() -> Any:
    return fixed_kernel(_search, _SIGNATURE, allocates=True)


@functools.cache
def _kernels(family: MixtureKernels) -> tuple[Any, ...]:
    maps = map(parameter_map, ("natural", "unconstrained", "pullback"))
    return *maps, *map(family.kernel, ("fill_table", "gradient", "chain_rule", "features"))


@functools.cache
def _addresses(family: MixtureKernels) -> tuple[int, ...]:
    return tuple(map(address_of, _kernels(family)))


class MarginalLikelihood:
    """The log-likelihood of normal means, with the penalty for the point mass, as a function of `wmod`."""

    def __init__(self, prior: BoundedPrior, x: np.ndarray, s: np.ndarray, null_weight: float = 1) -> None:
        self._prior, self._family, self._x = prior, prior._family(), x
        functions, error, spread = self._family.functions, 1.0, 1.0
        if prior._has_location():
            error = float(np.median(s))
            spread = error + float(np.median(np.abs(x - np.median(x))))
        self._arrays = x, s, prior._fixed(), prior._space().limits, prior._roles()
        self._numbers = (null_weight - 1.0) * functions.HAS_POINT, error, spread
        self._sizes = functions.COMPONENTS, functions.STRIDE, functions.SCORED

    @functools.cached_property
    def _problem(self) -> newton.Problem:
        def gradient(x: Any, s: Any, extra: Any, table: Any, out: Any, sums: Any, *_: int) -> None:
            sums[0] = self._family.sums("gradient", x, s, extra, table, out)

        kernels = list(_kernels(self._family))
        kernels[4] = gradient
        return newton.new_problem(kernels, self._arrays, self._numbers, self._sizes)

    def at(self, wmod: np.ndarray) -> tuple[float, np.ndarray]:
        """The value, which is -inf where the formulas overflow, and the gradient."""
        slopes = np.empty(len(wmod))
        with np.errstate(all="ignore"):
            return newton.likelihood(self._problem, wmod, slopes), slopes

    def newton_step(self, wmod: np.ndarray) -> tuple[np.ndarray, float]:
        """An uphill step, and its product with the gradient."""
        slopes = self.at(wmod)[1]
        with np.errstate(all="ignore"):
            newton.measure_curvature(self._problem, wmod.copy(), slopes)
            gain = newton.newton_step(self._problem, slopes)
        return self._problem.vectors[newton.STEP].copy(), float(gain)

    def scoring_step(self, wmod: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """A step about as long as EM's, if each nonzero effect gives one unit of information."""
        newton.set_units(self._problem, wmod.copy())
        short, count = self._problem.vectors[newton.SHORT], np.count_nonzero(effects) + self._numbers[0] + 2
        return short * np.clip(short * self.at(wmod)[1] / count, -1, 1)

    def climb(self, wmod: np.ndarray, gap: float) -> tuple[np.ndarray, float]:
        """The nearest peak, and what Newton's method still expects to gain there."""
        wmod = wmod.copy()
        with np.errstate(all="ignore"):
            return wmod, newton.climb(self._problem, wmod, gap, np.zeros((0, 0)))[1]

    def search(self, gap: float) -> tuple[np.ndarray, float, np.ndarray]:
        """The best `w` from starts that suit the data, wherever they lie and whatever their units; the gain
        still expected there; and rows with the `wmod` and height of each peak, or -inf for none."""
        w, rows = self._prior._w.copy(), len(self._x)
        places = np.quantile(self._x, _PLACES) if self._prior._has_location() else _ZERO
        peaks = np.zeros((newton.MOST_PEAKS, len(w) + 1))
        # A rough search is a small part of some longer work.
        is_small = (
            rows <= BLOCK and len(w) <= newton.MOST_COMPILED and not self._family.functions.HAS_QUADRATURE
        )
        if not is_small or gap >= newton.ROUGH or next(_searches) < _PLAIN_SEARCHES:
            with np.errstate(all="ignore"):
                return w, newton.search_peaks(self._problem, w, places, gap, peaks), peaks
        given = _addresses(self._family), self._sizes, *self._arrays, *self._numbers
        return w, _compiled_search()(*given, w, places, gap, peaks), peaks
