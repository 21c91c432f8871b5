"""Distributions of some of a prior's columns. Values go in and out by column, in any shape, as bilby's do."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from bilby.core.prior import Uniform
from scipy.special import ndtr

from priorjit.prior import Prior
from priorjit.runtime import sampling
from priorjit.runtime.callers import Caller
from priorjit.samplers.functions import UNDEFINED, completer, finite, positions, transformer
from priorjit.samplers.structure import ModelValues, dependencies, part_of

_UNIT = Uniform(0, 1)  # it draws from bilby's generator, or from one that bilby passes along
_CDF_STEPS = 2**17
_MARGINAL_DRAWS, _MARGINAL_VALUES = (2**13, 2**18), 2**25  # a wide prior gets fewer draws
_MARGINAL_LEVELS = np.unique([*np.linspace(0, 1, 51), *ndtr(np.outer([-1, 1], np.arange(2.2, 4, 0.15))).flat])


def _run(caller: Caller, values: Sequence[Any]) -> Any:
    """The results along the first axis."""
    try:
        given = np.array(values, float)
    except ValueError:
        given = np.array(np.broadcast_arrays(*values), float)
    if given.ndim == 1:
        return caller.quick(given)
    result = caller.quick(given.reshape(len(values), -1).T).T
    return result.reshape(result.shape[:-1] + given.shape[1:])


class PriorPart:
    """Free columns that depend on no others, as a prior of their own."""

    def __init__(self, prior: Prior, names: frozenset[str], constrained: bool) -> None:
        self.constrained = constrained and prior.constrained
        self.names = [name for name in prior.free if name in names]
        is_whole = len(self.names) == prior.ndim and self.constrained == prior.constrained
        self.compiled = prior.compiled if is_whole else part_of(prior, names, self.constrained)
        self._is_discrete = not names.isdisjoint(prior.discrete)
        self._kept = np.array(positions(self.names, prior.names if is_whole else self.names))

    def rescale(self, values: Sequence[Any]) -> np.ndarray:
        if self.compiled.model.factors:
            raise ValueError(
                "this prior has factors, which a map from the cube would ignore. For a nested sampler, "
                "move them to the likelihood: likelihood, priors = pj.samplers.bilby(prior, likelihood)."
            )
        columns = _run(transformer(self.compiled), values)[self._kept]
        return finite(columns) if self.constrained else columns

    def ln_prob(self, values: Sequence[Any]) -> Any:
        return _run(self.compiled.caller("logpdf"), values)

    def prob(self, values: Sequence[Any]) -> Any:
        return np.exp(self.ln_prob(values))

    def allowed(self, values: Sequence[Any]) -> Any:
        defined = (np.array(np.broadcast_arrays(*values)) != UNDEFINED).all(0)
        return (_run(completer(self.compiled), values)[-1] > 0) & defined

    def inverse(self, values: Sequence[Any]) -> np.ndarray:
        return _run(self.compiled.caller("inverse"), values)

    @functools.cached_property
    def _sorted_values(self) -> np.ndarray | None:
        """One column at even steps of the cube. None if it only rises, so that `inverse` is its CDF."""
        values = self.rescale([(np.arange(_CDF_STEPS) + 0.5) / _CDF_STEPS])[0]
        return None if not self._is_discrete and (np.diff(values) >= 0).all() else np.sort(values)

    def cdf(self, x: Any) -> Any:
        if self._sorted_values is not None:
            return np.searchsorted(self._sorted_values, x, "right") / _CDF_STEPS
        return self.inverse([np.clip(x, *self.compiled.model.free[0].node.range)])[0]

    def sample(self, size: Any, **options: Any) -> np.ndarray:
        shape, width = () if size is None else np.atleast_1d(size), len(self.names)

        def points(count: int) -> np.ndarray:
            return np.asarray(_UNIT.sample((count, width), **options), float)

        rows = sampling.sample(self.compiled, int(np.prod(shape)), points)
        return rows[:, self._kept].T.reshape(width, *shape)


class Marginal:
    """One dependent column over all values of the others: a histogram of draws, with bins of known mass."""

    def __init__(self, prior: Prior, name: str) -> None:
        rng, position = np.random.default_rng(0), prior.names.index(name)
        rows = max(1, sampling.VALUES_AT_ONCE // len(prior.names))
        count = int(np.clip(_MARGINAL_VALUES / len(prior.names), *_MARGINAL_DRAWS))
        pieces = [prior.sample(rows, rng)[:, position].copy() for _ in range(0, count, rows)]
        draws = np.sort(np.concatenate(pieces))
        values, counts = np.unique(draws, return_counts=True)
        is_atom = (counts > 1) & (name in prior.discrete)
        self._atoms, self._masses = values[is_atom], counts[is_atom] / len(draws)
        rest = draws[~np.isin(draws, self._atoms)]
        self._edges = np.unique(np.quantile(rest, _MARGINAL_LEVELS)) if len(rest) else np.zeros(1)
        self._below = np.searchsorted(rest, self._edges, "right") / len(draws)
        self._below[0] = 0
        self._densities = np.pad(np.diff(self._below) / np.diff(self._edges), 1)

    def _mass_or(self, x: Any, density: Any) -> Any:
        mass = np.equal.outer(x, self._atoms) @ self._masses
        return np.where(mass > 0, mass, density)[()]

    def prob(self, values: Sequence[Any]) -> Any:
        """For plots: straight between the middles of the bins."""
        edges, x = self._edges, values[0]
        knots = np.r_[edges[0], (edges[:-1] + edges[1:]) / 2, edges[-1]]
        heights = np.r_[self._densities[1], self._densities[1:-1], self._densities[-2]]
        return self._mass_or(x, np.interp(x, knots, heights, left=0, right=0))

    def ln_prob(self, values: Sequence[Any]) -> Any:
        with np.errstate(divide="ignore"):
            return np.log(self._mass_or(values[0], self._densities[np.searchsorted(self._edges, values[0])]))

    def cdf(self, x: Any) -> Any:
        return np.interp(x, self._edges, self._below) + np.greater_equal.outer(x, self._atoms) @ self._masses

    def sample(self, size: Any, **options: Any) -> np.ndarray:
        """Draws of the histogram itself, so that they agree with `ln_prob`."""
        u = np.asarray(_UNIT.sample(size, **options), float)
        steps = self._below[-1] + np.cumsum([0, *self._masses])[:-1]
        choices = [np.nan, *self._atoms]
        atoms = np.take(choices, np.searchsorted(steps, u, "right"))
        return np.array([np.where(np.isnan(atoms), np.interp(u, self._below, self._edges), atoms)])


class Derived:
    """The derived columns that some of the free columns determine."""

    def __init__(self, prior: Prior, given: frozenset[str]) -> None:
        inputs, self._free = dependencies(prior).inputs, prior.free
        candidates = set(prior.names).difference(prior.free)
        self._names = [name for name in prior.names if name in candidates and inputs(name) <= given]
        self._evaluate = ModelValues.of_columns(prior, self._names)

    def __call__(self, given: Mapping[str, Any]) -> dict[str, Any]:
        if not self._names:
            return {}
        # No result reads the 0 that stands for an absent column.
        free = np.stack(np.broadcast_arrays(*(given.get(name, 0.0) for name in self._free)), axis=-1)
        columns = self._evaluate(free.reshape(-1, len(self._free))).T
        return dict(zip(self._names, columns.reshape(len(columns), *free.shape[:-1]), strict=True))


derived = functools.lru_cache(64)(Derived)
part = functools.lru_cache(1024)(PriorPart)
marginal = functools.lru_cache(1024)(Marginal)
