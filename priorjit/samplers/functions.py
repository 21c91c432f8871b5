"""The transform and the likelihood that every adapter hands to its sampler.

Pools and dynesty's checkpoints pickle them, so their names and arguments must stay as they are.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from priorjit.language.errors import PriorError
from priorjit.prior import Prior
from priorjit.runtime.callers import Caller
from priorjit.runtime.compiled import Compiled
from priorjit.runtime.counting import LEAST_COUNTED, Mass, log_weights

# Samplers store forbidden points, and one NaN would spoil every weighted mean. This stands for a value
# that is undefined there: it reads as 0, and still tells the likelihood that the point is forbidden.
UNDEFINED = 1.234567e-301


def transformer(compiled: Compiled) -> Caller:
    """From the cube to all columns. Under constraints, the log factor if there is one, and if they hold."""
    return compiled.caller("screened_transform" if compiled.constraints.exist else "transform")


def completer(compiled: Compiled) -> Caller:
    """The same, from the free columns."""
    return compiled.caller("screened_complete" if compiled.constraints.exist else "complete")


def finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, UNDEFINED)


def all_columns(prior: Prior, x: Any) -> np.ndarray:
    """All columns, in the order of `names`, from the free ones: a point, rows, or chains of rows."""
    rows = np.reshape(x, (-1, np.shape(x)[-1])) if np.ndim(x) > 2 else x
    columns = completer(prior.compiled)(rows, strict=not prior.constrained)[..., : len(prior.names)]
    return finite(columns).reshape(*np.shape(x)[:-1], len(prior.names))


def positions(wanted: Sequence[str], among: Sequence[str]) -> list[int]:
    position = {name: k for k, name in enumerate(among)}
    return [position[name] for name in wanted]


def check_prior(prior: object) -> None:
    if not isinstance(prior, Prior):
        raise TypeError(f"`prior` must come from pj.compile or pj.load, but it is {prior!r:.80}.")


def check_free(prior: Prior) -> None:
    check_prior(prior)
    if not prior.ndim:
        raise ValueError("there is nothing to sample: every entry of this prior is fixed.")


def refuse_discrete(prior: Prior, sampler: str) -> None:
    if prior.discrete:
        raise ValueError(
            f"{sampler} needs a continuous prior, but `{prior.discrete[0]}` is discrete or has a point mass. "
            "Sum over its values in the likelihood, or use a nested sampler."
        )


def cube_mass(prior: Prior) -> Mass:
    """The prior's mass, for a sampler that has to find the allowed part of the cube by trial."""
    check_prior(prior)
    constraints = prior.compiled.constraints
    if not constraints.survey.is_found:
        raise PriorError(
            f"the constraints allow none of the prior, or below the {LEAST_COUNTED:g} that trial can find.",
            hint="use pj.samplers.smc, emcee or nutpie, or say it with Ordered, Truncated or bounds.",
        )
    return constraints.mass


def factor_shift(prior: Prior) -> float:
    """What normalises the factors, for a sampler whose unit of volume is the allowed region."""
    mass = cube_mass(prior)
    return mass.log_allowed - mass.log


class Transform:
    """From the cube to the columns at the positions `kept`, which are finite at a forbidden point too.

    A point that has left the cube along one of the `open_axes` is forbidden, where elsewhere it is an error.
    """

    def __init__(self, prior: Prior, kept: Sequence[int], open_axes: Sequence[int] = ()) -> None:
        self._arguments = prior, kept, open_axes
        self._map, self._screened = transformer(prior.compiled).quick, prior.constrained
        self._whole = not prior.constrained and list(kept) == list(range(len(prior.names)))
        self._kept, self._open_axes = np.array(kept), open_axes

    def __reduce__(self) -> tuple[Any, ...]:
        return Transform, self._arguments

    def __call__(self, u: Any) -> np.ndarray:
        for axis in self._open_axes:
            if not 0 <= u[axis] <= 1:
                return np.full(len(self._kept), UNDEFINED)
        columns = self._map(u)
        if self._whole:
            return columns
        if columns.ndim == 1:
            return columns[self._kept] if columns[-1] or not self._screened else finite(columns[self._kept])
        kept = columns.take(self._kept, axis=1)
        return finite(kept) if self._screened else kept


class Likelihood:
    """A user's `loglike` plus the log factor and `shift`, of the free columns or all; -inf if forbidden."""

    def __init__(
        self, prior: Prior, loglike: Callable[..., Any], as_dict: bool, vectorized: bool, shift: float
    ) -> None:
        check_free(prior)
        if not callable(loglike):
            raise TypeError(f"`loglike` must be a function, but it is {loglike!r:.80}.")
        self._prior, self._loglike, self._shift = prior, loglike, shift
        self._as_dict, self._vectorized = as_dict, vectorized
        self._width, self._screened = len(prior.names), prior.constrained
        self._has_factors = bool(prior.compiled.model.factors)

    def __reduce__(self) -> tuple[Any, ...]:
        return Likelihood, (self._prior, self._loglike, self._as_dict, self._vectorized, self._shift)

    @cached_property
    def _complete(self) -> Callable[..., np.ndarray]:
        return completer(self._prior.compiled).quick

    @cached_property
    def _fixed(self) -> dict[str, Any]:
        return self._prior.constants | self._prior.hyper

    def _named(self, values: Any) -> dict[str, Any]:
        return dict(zip(self._prior.names, values, strict=True), **self._fixed)

    def point(self, x: np.ndarray, /, *args: Any, **kwargs: Any) -> float:
        if self._vectorized:
            return self.batch(x[None], *args, **kwargs)[0]
        if UNDEFINED in x.tolist() if self._screened else x[0] == UNDEFINED:
            return -np.inf
        shift = self._shift
        if self._screened or len(x) < self._width:
            columns = self._complete(x)
            if self._has_factors:
                shift += columns[-2]
            if self._screened and not (columns[-1] and shift > -np.inf):
                return -np.inf
            # The transform's own derived columns are the more accurate, as for the last part of a Dirichlet.
            x = x if len(x) == self._width else columns[: self._width]
        value = self._loglike(self._named(x.tolist()) if self._as_dict else x, *args, **kwargs)
        return (value if isinstance(value, float) else self._checked([value], 1)[0]) + shift

    def batch(self, x: np.ndarray, /, *args: Any, **kwargs: Any) -> np.ndarray:
        if not self._screened:
            if len(x) == 1 and x[0, 0] == UNDEFINED:
                return np.full(1, -np.inf)
            return self._rows(x if x.shape[1] == self._width else self._complete(x), args, kwargs)
        values, defined = np.full(len(x), -np.inf), (x != UNDEFINED).all(axis=1)
        columns = self._complete(x[defined])
        weights = log_weights(columns, self._has_factors)
        allowed = weights > -np.inf
        rows = defined.nonzero()[0][allowed]
        kept = x[rows] if x.shape[1] == self._width else columns[allowed, : self._width]
        values[rows] = self._rows(kept, args, kwargs) + weights[allowed]
        return values

    def _rows(self, x: np.ndarray, args: Any, kwargs: Any) -> np.ndarray:
        if not len(x):
            return np.empty(0)
        if self._vectorized:
            values = self._loglike(self._named(x.T) if self._as_dict else x, *args, **kwargs)
        else:
            points = map(self._named, x.tolist()) if self._as_dict else x
            values = [self._loglike(point, *args, **kwargs) for point in points]
        return self._checked(values, len(x)) + self._shift

    def _checked(self, values: Any, count: int) -> np.ndarray:
        try:
            array = np.asarray(values)
            if array.dtype.kind in "fiu" and array.shape in ((count,), (count, 1)):
                return array.reshape(count).astype(float, copy=False)
        except ValueError:  # a ragged list
            pass
        if self._vectorized:
            wanted = f"one number for each of its {count} rows, since `vectorized` is set"
        else:
            wanted, values = "one number (declare anything else as a derived column)", values[0]
        raise ValueError(f"`loglike` must return {wanted}, but it returned {values!r:.80}.")
