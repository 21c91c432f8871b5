"""Trend filtering: a piecewise polynomial whose changes are drawn from a shrinkage prior."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorjit.shrinkage import checks
from priorjit.shrinkage.base import BoundedPrior, Prior
from priorjit.shrinkage.chain import Chain
from priorjit.shrinkage.designs import Design
from priorjit.shrinkage.normal_means import ConvergenceWarning, fit_parameters
from priorjit.shrinkage.objective import Objective, squared, under_noise
from priorjit.shrinkage.priors import Ash, checked_prior
from priorjit.shrinkage.progress import progress_bar
from priorjit.shrinkage.storage import Stored

_SETTLING, _BATCH, _LEAST_KEPT = 70, 40, 120  # sweeps of each chain
_AGREEMENT = 0.3  # the chains' noise over the posterior's spread; this much adds 4% to the error


@dataclass(repr=False, eq=False)
class TrendFit(Stored):
    """`fitted` and `sd` are the curve's posterior mean and standard deviation, over all sets of knots.

    `knots` are the first points of each new piece in one typical set, and `elbo` is that set's.
    """

    fitted: np.ndarray
    sd: np.ndarray
    knots: np.ndarray
    residual_var: float
    elbo: float
    prior: Prior
    converged: bool
    _stored = tuple(__annotations__)

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        return f"<TrendFit of {len(self.fitted)} points, {state}: {len(self.knots)} knots>"


class TrendBasis(Design):
    """A column for each place where a piece may begin. The overall polynomial is projected out of them,
    as centring does for an intercept, so it is never shrunk."""

    def __init__(self, size: int, degree: int) -> None:
        self.rows, self.cost, self._degree = size, 10.0 * size, degree
        self._polynomials = np.linalg.qr(np.vander(np.linspace(-1, 1, size), degree + 1))[0].T.copy()
        self.columns = np.arange(degree + 1, size)
        # By the column's length. A long one is nearly a polynomial, so measure its short mirror image.
        squares = np.cumsum(self._summed(np.eye(1, size)[0]) ** 2)
        squares -= sum(self._summed(polynomial[::-1]) ** 2 for polynomial in self._polynomials)
        self.norms = np.sqrt(squares[np.minimum(size - self.columns, self.columns - degree) - 1])

    def _summed(self, values: np.ndarray) -> np.ndarray:
        for _ in range(self._degree + 1):
            values = np.cumsum(values)
        return values

    def detrended(self, values: np.ndarray) -> np.ndarray:
        return values - np.einsum("ki,k", self._polynomials, np.einsum("ki,i", self._polynomials, values))

    def times(self, coef: np.ndarray) -> np.ndarray:
        return self.detrended(self._summed(np.append(np.zeros(self._degree + 1), coef)))

    def transposed_times(self, residual: np.ndarray) -> np.ndarray:
        return self._summed(self.detrended(residual)[::-1])[::-1][self._degree + 1 :]


def _chains(objective: Objective, degree: int, prior: Prior, rng: np.random.Generator) -> list[Chain]:
    """Two settled chains, one begun with few knots and one with many."""
    size, jumps = len(objective.y), np.abs(np.diff(objective.y, degree + 1))
    typical = np.median(jumps) / 0.6745
    typical = typical if typical > 1e-9 * jumps.max() else jumps.mean()
    sigma = typical / math.sqrt(math.comb(2 * degree + 2, degree + 1))
    # From the least change that could be seen to the greatest that is there.
    low = min(8 * sigma / objective.design.norms.max(), jumps.max() / 4)
    grid = np.append(0.0, low * 2.5 ** np.arange(math.ceil(math.log(jumps.max() / low, 2.5)) + 1))
    chains = []
    for expected in (5, 50):
        guide = Ash(grid, sparsity=1 - min(expected / size, 0.5), scaled=False)
        if isinstance(prior, Ash) and prior.sk is None:
            guide = prior._on_grid(grid / sigma if prior.is_scaled else grid)._replaced(_w=guide._w)
        chain = Chain(objective, degree, guide, sigma, rng)
        chain.settle(_SETTLING)
        # Our own grid finds the knots for a prior whose start may be far off.
        if isinstance(prior, BoundedPrior):
            coef, is_clear = chain.typical()
            errors = chain.sigma / objective.design.norms
            chain.prior, _ = fit_parameters(prior, coef * is_clear, errors, 1e-2)
            chain.settle(_SETTLING)
        elif isinstance(prior, Ash) and prior.sk is not None:
            chain.prior = _nearest(under_noise(prior, chain.sigma), chain.prior)
            chain.settle(_SETTLING)
        chains.append(chain)
    return chains


def _nearest(prior: Prior, guide: Prior) -> Prior:
    """`prior`, with each of the guide's weights on the component that is nearest in scale."""
    (shares, wanted), offered = guide.normal_components(), prior.normal_components()[1]
    distances = np.abs(np.log(wanted + 1e-300)[:, None] - np.log(offered + 1e-300))
    return prior._replaced(_w=np.bincount(distances.argmin(axis=1), shares, prior.k))


def _pooled(chains: list[Chain], y: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """The curve, its standard deviation, and whether the two chains agree on it."""
    first, second = (chain.totals / chain.count for chain in chains)
    distance, square = (first + second) / 2
    sd = np.sqrt(np.maximum(square - distance**2, 0.0))
    return y + distance, sd, squared((first[0] - second[0]) / 2) <= _AGREEMENT**2 * squared(sd)


def fit_trend(
    y: Any,
    degree: int,
    g: Prior | None = None,
    *,
    max_sweeps: int = 2000,
    seed: Any = 0,
    progress: bool | None = None,
) -> TrendFit:
    """Smooth evenly spaced values `y` with a piecewise polynomial of `degree` 0, 1 or 2.

    The curve's (degree + 1)-th differences are drawn from the prior `g`, which is learnt too and is left
    as it was; it defaults to an Ash on a grid chosen from the data. As in GradVI, the `sk` of an unscaled
    Ash that has not been fitted is in units of sd(y). The result averages over the knots with two
    Markov chains, which run until they agree, for at most `max_sweeps` each.
    """
    y, prior = checks.vector("y", y), Ash(scaled=False) if g is None else checked_prior(g)
    if np.ndim(degree) or degree not in (0, 1, 2):
        raise ValueError(f"`degree` must be 0, 1 or 2, not {degree!r}")
    degree, max_sweeps = int(degree), int(checks.number("max_sweeps", max_sweeps, 1, 1e18, "1 or more"))
    if len(y) < degree + 3:
        raise ValueError(
            f"a trend of degree {degree} needs at least {degree + 3} points, but `y` has {len(y)}"
        )
    basis = TrendBasis(len(y), degree)
    bends = basis.detrended(y)
    if isinstance(prior, Ash) and prior.sk is not None and not prior.is_scaled and prior.sigma is None:
        prior.sigma = float(y.std())
    if np.abs(bends).max() <= 1e-14 * np.abs(y).max():  # one polynomial, with no noise
        prior = prior._on_grid(np.zeros(1)) if isinstance(prior, Ash) and prior.sk is None else prior
        return TrendFit(y.copy(), np.zeros(len(y)), np.zeros(0, np.intp), 0.0, math.inf, prior, True)

    with progress_bar("fit_trend", progress) as bar:
        objective = Objective(basis, bends, bar.update)
        chains, converged = _chains(objective, degree, prior, np.random.default_rng(seed)), False
        while not converged and (kept := chains[0].count) < max_sweeps:
            chains[0].compare_notes(chains[1])
            for chain in chains:
                chain.sample(min(_BATCH, max_sweeps - kept))
            fitted, sd, agree = _pooled(chains, y)
            converged = agree and chains[0].count >= _LEAST_KEPT
        candidates = []
        for chain in chains:
            coef, is_clear = chain.typical()
            at = objective.descend(objective.state(chain.prior, chain.sigma, coef), 20, theta_only=True)
            candidates.append((at, basis.columns[is_clear]))
    best, knots = max(candidates, key=lambda candidate: candidate[0].elbo)
    if not converged:
        message = f"the trend's two chains did not agree within {max_sweeps} sweeps; raise `max_sweeps`"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return TrendFit(fitted, sd, knots, best.sigma**2, best.elbo, best.prior.copy(), converged)
