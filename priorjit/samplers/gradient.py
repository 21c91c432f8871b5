"""A posterior on the standard-normal space, for samplers that follow its gradient."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numba import carray, cfunc, njit, typeof, types
from numba.core.errors import TypingError

from priorjit.kernel.jobs import LIKELIHOOD_ADDRESS, LOG_CONSTANT
from priorjit.prior import Prior
from priorjit.runtime.table_builder import aligned_copy
from priorjit.runtime.wrappers import call_mapping
from priorjit.samplers.centring import Centring
from priorjit.samplers.functions import check_free, refuse_discrete
from priorjit.samplers.jitted import argument_counts, extra_arguments
from priorjit.samplers.starts import typical_points
from priorjit.simd.addresses import address_of
from priorjit.simd.borrowing import borrower, guarded, lend, size_of
from priorjit.simd.kernel_type import CallForm, Kernel
from priorjit.simd.likelihood import SIGNATURE

_POINTER = types.CPointer(types.float64)
_C_SIGNATURE = types.intc(types.uintp, _POINTER, _POINTER, _POINTER, types.voidptr)
_FORMS = (
    "`f(x, gradient)`, which fills `gradient` and returns a number, or `f(x)`, which returns both; "
    "with `data`, `f(x, gradient, data)` or `f(x, data)`"
)
_LEAST_CHAINS = 4  # in the search for starting points, so that a stuck one stands out
_DRAWS_AT_ONCE, _EASY_DRAWS, _MOST_DRAWS = 32, 2000, 20_000


def _filling(function: Any, extras: int) -> Any:
    """The user's function in the form that fills the gradient."""
    counts = argument_counts("loglike_and_grad", function, _FORMS)
    if counts.start > 2 + extras or counts.stop <= 1 + extras:
        raise TypeError(f"`loglike_and_grad` must be {_FORMS}. It takes other arguments.")
    if 2 + extras in counts and counts.start > 1:
        return function

    def filling(x: Any, gradient: Any, *extra: Any) -> Any:
        value, returned = function(x, *extra)
        if len(returned) != len(gradient):
            raise ValueError("the gradient needs one entry for each column, derived ones included.")
        for k in range(len(gradient)):
            gradient[k] = returned[k]
        return value

    return njit(filling, no_cpython_wrapper=True)


@functools.lru_cache(64)
def _compiled(function: Any, state: types.BaseTuple) -> Any:
    """As a posterior's kernel calls it. It reads the data from its block, so it serves any data and prior."""
    loglike, borrow = _filling(function, len(state[-1])), borrower(state)

    def likelihood(block: Any, columns: Any, slopes: Any, count: int) -> float:
        _, extra = borrow(carray(block, 1))
        for k in range(count):
            slopes[k] = 0.0
        return guarded(loglike, (carray(columns, count), carray(slopes, count)) + extra)

    try:
        return njit(SIGNATURE, error_model="numpy", no_cpython_wrapper=True)(likelihood)
    except TypingError as error:
        raise TypeError(f"`loglike_and_grad` must compile as {_FORMS}. Numba's reason is above.") from error


@njit
def _block_of(state: Any) -> np.ndarray:
    block = np.empty(size_of(state) // 8 + 1)
    lend(state, block)
    return block


class Density(Kernel):
    """`density(z, gradient)` returns the log of prior times likelihood, and fills `gradient`.

    Call it from Python or from `@njit` code. All densities have the same Numba type.
    """

    def __init__(
        self, prior: Prior, function: Any, data: Any, centred: tuple[str, ...], normalised: bool | None
    ) -> None:
        check_free(prior)
        refuse_discrete(prior, "Hamiltonian Monte Carlo")
        argument_counts("loglike_and_grad", function, _FORMS)
        self.prior, self.ndim, self._centring = prior, prior.ndim, Centring(prior, centred)
        self.normalised = prior.compiled.constraints.survey.is_counted if normalised is None else normalised
        # The table and the block hold only addresses, so what those point to is kept here.
        self._extra, self._program = extra_arguments(data), self._centring.compiled.program("posterior")
        self._likelihood = _compiled(function, typeof((0, self._extra)))
        self._block = _block_of((address_of(self._likelihood), self._extra))
        table, self._point = aligned_copy(self._program.table), self._program.point
        table[LOG_CONSTANT] = -prior.log_mass if self.normalised else 0.0
        table.view(np.int64)[LIKELIHOOD_ADDRESS] = self._block.ctypes.data
        table.flags.writeable = False
        form = CallForm(call_mapping, (1, 1), types.float64, raises=True)
        recipe = Density, (prior, function, data, centred, normalised)
        super().__init__(form, address_of(self._point), table, recipe)

    def __call__(self, z: Any, gradient: Any) -> float:
        try:
            return self._point(self._table, z, gradient)
        except TypeError:  # the arrays need converting
            return super().__call__(z, gradient)

    def columns(self, z: Any) -> np.ndarray:
        """All columns, in the order of `prior.names`, for a point, rows, or chains of rows."""
        if isinstance(z, list | tuple) and len(z) and np.ndim(z[0]) == 2 and len(set(map(len, z))) > 1:
            raise ValueError("these chains differ in length. Join them first, with np.concatenate.")
        z, width = np.asarray(z), len(self.prior.names)
        rows = self._centring.forward(z.reshape(-1, z.shape[-1]) if z.ndim > 2 else z)
        return np.ascontiguousarray(rows[..., :width]).reshape(*z.shape[:-1], width)

    def _draws(self, rng: np.random.Generator, is_hard: bool) -> np.ndarray:
        """Of the prior. Once draws have turned out hard to come by, they heed its constraints."""
        constraints = self.prior.without_factors().compiled.constraints
        if is_hard and constraints.exist:
            z = constraints.restricted.normal_draws(_DRAWS_AT_ONCE, self.ndim, rng)
        else:
            z = rng.standard_normal((_DRAWS_AT_ONCE, self.ndim))
        return self._centring.from_normal(z)

    def starts(self, count: int = 4, rng: Any = None) -> np.ndarray:
        """Points within the posterior, one for each chain. Each comes from its own draw of the prior."""
        if not isinstance(count, int | np.integer) or count < 1:
            raise ValueError(f"`count` must be a whole number, at least 1, but it is {count!r}.")
        generator, gradient, found = np.random.default_rng(rng), np.empty(self.ndim), list[np.ndarray]()
        wanted = max(count, _LEAST_CHAINS)
        for tried in range(0, _MOST_DRAWS, _DRAWS_AT_ONCE):
            draws = self._draws(generator, is_hard=tried > _EASY_DRAWS)
            found += [z for z in draws if self(z, gradient) > -np.inf and np.isfinite(gradient).all()]
            if len(found) >= wanted:
                break
        if not found:
            raise ValueError(
                f"the likelihood or its gradient is finite at none of {_MOST_DRAWS:,} draws of the prior."
            )
        draws = np.resize(found, (wanted, self.ndim)) / self.units
        return typical_points(self.in_units, draws, generator)[:count] * self.units

    @property
    def units(self) -> np.ndarray:
        """The size of each coordinate: 1, or for a centred one about its spread under the prior."""
        return self._centring.units

    def in_units(self, point: np.ndarray, gradient: np.ndarray) -> float:
        """The density at `point * units`, with its gradient by `point`."""
        value = self(point * self.units, gradient)
        gradient *= self.units
        return value

    @functools.cached_property
    def cfunc(self) -> Any:
        """`int(size_t ndim, double *z, double *gradient, double *value, void *)`: 0, or -1 on a failure."""
        density = self

        @cfunc(_C_SIGNATURE, error_model="numpy")
        def for_c(size: int, z: Any, gradient: Any, value: Any, _: Any) -> int:
            try:
                value[0] = density(carray(z, size), carray(gradient, size))
            except Exception:  # which would otherwise be printed, and the call pass for a success
                value[0] = np.nan
            return -1 if math.isnan(value[0]) else 0

        return for_c

    ctypes = property(lambda self: self.cfunc.ctypes)
    address = property(lambda self: self.cfunc.address)


def log_density(
    prior: Prior,
    loglike_and_grad: Any,
    data: Any = None,
    *,
    centred: Iterable[str] | None = (),
    normalised: bool | None = None,
) -> Density:
    """A jitted `density(z, gradient)`, which returns the log of prior times likelihood and fills `gradient`.

    `z` is a point of the space that `prior.from_normal` maps, except that the columns and plates named in
    `centred` stand for themselves, freed of their bounds. `density.columns` leads back from it.

    `loglike_and_grad(x, gradient)` is a jitted function of all columns that returns the log-likelihood and
    fills `gradient`, which starts at 0; or else `loglike_and_grad(x)` returns the two. Either takes `data`
    last, if that is given. Where a point is forbidden, or the likelihood is not finite or divides by zero,
    the density is -inf and its gradient 0. Where a formula of the prior has no derivative, the density is
    right and the gradient holds NaN or infinity. A wrong shape gives NaN.

    If it is `normalised`, the density integrates to the evidence. By default it is, unless the constraints
    or factors are so tight that their mass would take a sampler of its own to find.
    """
    names = (centred,) if isinstance(centred, str) else tuple(() if centred is None else centred)
    return Density(prior, loglike_and_grad, data, names, normalised)
