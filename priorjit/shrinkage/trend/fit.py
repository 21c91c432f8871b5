"""Trend filtering: a piecewise polynomial whose changes are drawn from a shrinkage prior."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from priorjit.runtime.mixture_kernels import NotFiniteError
from priorjit.runtime.progress import progress_bar
from priorjit.shrinkage import checks, labels
from priorjit.shrinkage.base import BoundedPrior, Prior
from priorjit.shrinkage.normal_means import ConvergenceWarning
from priorjit.shrinkage.normal_means.estimation import fit_prior
from priorjit.shrinkage.normal_means.grids import warn_if_narrow
from priorjit.shrinkage.priors import Ash, checked_prior
from priorjit.shrinkage.regression.objective import Objective, squared, under_noise
from priorjit.shrinkage.storage import Stored
from priorjit.shrinkage.trend.basis import TrendBasis
from priorjit.shrinkage.trend.chain import TrendChain
from priorjit.shrinkage.trend.random_walk import RandomWalk
from priorjit.shrinkage.trend.series import read_series

_SETTLING, _BATCH, _LEAST_KEPT = 70, 40, 120  # sweeps of each chain
_AGREEMENT = 0.3  # the chains' noise over the posterior's spread; this much adds 4% to the error
_GRID_RATIO = 2.5
_JUMP = 4.0  # a random walk's standard deviations
_SPARSE_UP_TO, _DENSE_FROM = -5.0, 6.0  # the log evidence for a change at every point, over a few knots


@dataclass(repr=False, eq=False)
class TrendFit(Stored):
    """`fitted` is the curve's posterior mean over all sets of knots, and `sd` is its standard error.

    `knots` are the rows that begin each new piece in one typical set, and `elbo` is that set's.
    `x` and `y` are the data.
    """

    fitted: np.ndarray
    sd: np.ndarray
    knots: np.ndarray
    residual_var: float
    elbo: float
    prior: Any
    converged: bool
    x: np.ndarray | None = None
    y: np.ndarray | None = None
    _axes: tuple[Any, ...] | None = None
    _stored = tuple(__annotations__)
    _defaults = dict.fromkeys(["x", "y", "_axes"])

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper edges of a pointwise band for the curve."""
        from scipy.special import ndtri

        reach = -ndtri((1 - checks.level("level", level)) / 2) * self.sd
        return self.fitted - reach, self.fitted + reach

    def table(self) -> Any:
        """A DataFrame with the labels of `y`."""
        given = {} if self.y is None else {"x": self.x, "y": self.y}
        is_knot = np.isin(np.arange(len(self.fitted)), self.knots)
        columns = {"fitted": self.fitted, "sd": self.sd, "knot": is_knot}
        return labels.frame(given | columns, self._axes, self.fitted.shape)

    def plot(self) -> Any:
        """A matplotlib figure of the data, the curve, its band and its knots."""
        from priorjit.shrinkage import plots

        return plots.trend(self)

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        return f"<TrendFit of {len(self.fitted)} points, {state}: {len(self.knots)} knots>"


class _Start(NamedTuple):
    """Two settled chains. If one began as a random walk, their shared prior may blur the knots, so
    `typical` keeps the other's."""

    chains: list[TrendChain]
    walk: RandomWalk | None = None  # unless the data rule it out
    is_dense: bool = False  # whether both have a change at every point
    typical: tuple[np.ndarray, np.ndarray] | None = None


def _walk_with_jumps(basis: TrendBasis, y: np.ndarray, sparse: TrendChain) -> tuple[RandomWalk, np.ndarray]:
    """A random walk, and the sizes of those of the chain's knots that are far beyond its step."""
    sizes, jumps = sparse.evidence()[0], np.zeros(len(basis.columns))
    for _ in range(3):
        walk = RandomWalk(basis, y, jumps / sparse.sigma)
        is_jump = sparse.has_knot() & (np.abs(sizes) > _JUMP * np.hypot(walk.change_errors(), walk.step))
        if is_jump.sum() <= np.count_nonzero(jumps):
            break
        jumps = np.abs(sizes) * is_jump
    return walk, jumps


def _guides(objective: Objective, rng: np.random.Generator) -> _Start:
    """Two settled chains on a grid of our own.

    A few knots and a change at every point are different explanations, between which EM would take too
    long to move. So each gets a chain, and one that is clearly worse is replaced.
    """
    basis = objective.design
    assert isinstance(basis, TrendBasis)
    size, (sigma, largest) = len(basis.columns), basis.roughness(objective.y)
    least = min(8 * sigma / basis.norms.max(), largest / 4)

    def grid_through(sd: float) -> np.ndarray:
        """From the least change that could be seen to the greatest that is there."""
        below, above = (
            max(math.ceil(math.log(ratio, _GRID_RATIO)), 0) for ratio in (sd / least, largest / sd)
        )
        return np.append(0.0, sd * _GRID_RATIO ** np.arange(-below, above + 1))

    def settled(guide: Ash, sigma: float, sds: np.ndarray | float = 0.0) -> TrendChain:
        chain = TrendChain(objective, guide, sigma, rng)
        chain.set_knots(sds)
        chain.settle(_SETTLING)
        return chain

    def with_knots(grid: np.ndarray, expected: int) -> TrendChain:
        return settled(Ash(grid, sparsity=1 - min(expected / size, 0.5), scaled=False), sigma)

    sparse = with_knots(grid_through(least), 5)
    walk, jumps = _walk_with_jumps(basis, objective.y, sparse)
    # One component must match the walk's step: a mixture of two would have tails that pass for noise.
    step, grid = walk.step, grid_through(walk.step)
    w = np.where(grid > step, (1 + np.count_nonzero(jumps)) / size / len(grid), 1.0 * (grid == step))
    as_walk = Ash(grid, w / w.sum(), scaled=False), walk.noise, np.hypot(step, jumps)
    dense = settled(*as_walk)
    gain = dense.log_evidence() - sparse.log_evidence()
    if gain > _DENSE_FROM:
        return _Start([dense, settled(*as_walk)], walk, is_dense=True)
    if gain < _SPARSE_UP_TO:
        return _Start([sparse, with_knots(grid_through(least), 50)])
    start = _Start([sparse, dense], walk, typical=sparse.typical())
    sparse.prior = _nearest(dense.prior, sparse.prior)
    return start


def _chains(objective: Objective, prior: Prior, rng: np.random.Generator) -> _Start:
    """Two settled chains under the caller's prior."""
    chains, _, is_dense, _ = start = _guides(objective, rng)
    basis, sigma = objective.design, chains[0].sigma
    # Our own grid finds the knots for a prior whose start may be far off.
    for chain in chains:
        if isinstance(prior, BoundedPrior):
            x, s = (
                chain.evidence() if is_dense else _as_estimates(chain.typical()[0], chain.sigma / basis.norms)
            )
            chain.prior, _ = fit_prior(prior, x, s, 1e-2, objective.null_weight)
            chain.settle(_SETTLING)
        elif isinstance(prior, Ash) and prior.sk is not None:
            given = under_noise(prior, chain.sigma)
            if chain is chains[0]:
                warn_if_narrow(given, *chain.evidence(), stacklevel=4)
            chain.prior = _nearest(given, chain.prior)
            chain.settle(_SETTLING)
        else:
            assert isinstance(prior, Ash)
            assert isinstance(chain.prior, Ash)
            grid = chain.prior._sizes() / (sigma if prior.is_scaled else 1.0)
            if prior._is_centred_normal():
                chain.prior = prior._on_grid(grid)._replaced(_w=chain.prior._w)
            else:  # a uniform part ends where a normal one does not
                chain.prior = _nearest(prior._on_grid(np.append(grid, _GRID_RATIO * grid[-1])), chain.prior)
                chain.settle(_SETTLING)
    return start


def _as_estimates(coef: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Knots, as estimates that stand out. Many small ones may share a bend, with none of them clear;
    a prior fitted to them as they are would shrink to a point, and leave the bend to the noise."""
    size = math.sqrt(squared(coef) / np.count_nonzero(coef)) if coef.any() else math.inf
    return coef, np.minimum(errors, size / _JUMP)


def _nearest(prior: Prior, guide: Prior) -> Prior:
    """`prior`, with each of the guide's weights shared by the components that are nearest in scale."""
    assert isinstance(prior, Ash)
    (shares, wanted), offered = guide.normal_components(), np.abs(prior._sizes())
    distances = np.abs(np.log(wanted + 1e-300)[:, None] - np.log(offered + 1e-300))
    is_nearest = distances == distances.min(axis=1, keepdims=True)
    return prior._replaced(_w=(shares / is_nearest.sum(axis=1)) @ is_nearest)


def _require_variance(prior: Prior) -> None:
    """Beyond the data, each change is a draw from the prior itself."""
    try:
        prior._check_limit(np.array([np.inf]))
    except NotFiniteError:
        raise ValueError(
            "this prior has no variance, or its formula gives none, so a trend cannot reach beyond the data; "
            "leave out the missing values at the ends of `y`"
        ) from None


def _pooled(chains: list[TrendChain], y: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """The curve, its standard deviation, and whether the two chains agree on it."""
    first, second = (chain.totals / chain.count for chain in chains)
    distance, square = (first + second) / 2
    sd = np.sqrt(np.maximum(square - distance**2, 0.0))
    return y + distance, sd, squared((first[0] - second[0]) / 2) <= _AGREEMENT**2 * squared(sd)


def fit_trend(
    y: Any,
    degree: int,
    g: Any = None,
    *,
    x: Any = None,
    null_weight: float = 10,
    max_sweeps: int = 2000,
    seed: Any = 0,
    progress: bool | None = None,
) -> TrendFit:
    """Smooth the values `y` with a piecewise polynomial of `degree` 0, 1 or 2.

    `x` holds their places, as numbers or dates. It defaults to a Series' index, or else to even spacing.
    A NaN in `y` is a gap, which the curve fills.

    The curve's (degree + 1)-th differences are drawn from the prior `g`, which is learnt too and is left
    as it was; it defaults to an Ash on a grid chosen from the data. As in GradVI, the `sk` of an unscaled
    Ash that has not been fitted is in units of sd(y). The result averages over the knots with two
    Markov chains, which run until they agree, for at most `max_sweeps` each.
    """
    prior = Ash(scaled=False) if g is None else checked_prior(g)
    null_weight = checks.null_weight(null_weight)
    prior._require_mode()
    if np.ndim(degree) or degree not in (0, 1, 2):
        raise ValueError(f"`degree` must be 0, 1 or 2, not {degree!r}")
    degree, max_sweeps = int(degree), checks.count("max_sweeps", max_sweeps)
    series = read_series(y, x, degree + 3)
    is_seen = ~np.isnan(series.y)
    y = series.y[is_seen]
    basis = TrendBasis(len(series.points), degree, series.points, series.places[is_seen])
    bends = basis.detrended(y)

    def result(curve: np.ndarray, sd: np.ndarray, knots: np.ndarray, *rest: Any) -> TrendFit:
        """From values at the distinct points, and about the overall polynomial, to the caller's rows."""
        fitted, rows = curve + basis.polynomial_through(y), np.unique(series.places, return_index=True)[1]
        data: dict[str, Any] = {"x": series.x, "y": series.y, "_axes": series.axes}
        return TrendFit(fitted[series.places], sd[series.places], rows[knots], *rest, **data)

    if isinstance(prior, Ash) and prior.sk is not None and not prior.is_scaled and prior.sigma is None:
        prior.sigma = float(y.std())
    if np.abs(bends).max() <= 1e-14 * np.abs(y).max():  # one polynomial, with no noise
        prior = prior._on_grid(np.zeros(1)) if isinstance(prior, Ash) and prior.sk is None else prior
        zeros = np.zeros(len(series.points))
        return result(zeros, zeros, np.zeros(0, np.intp), 0.0, math.inf, prior._public(), True)

    with progress_bar("fit_trend", progress) as bar:
        objective = Objective(basis, bends, bar.update, null_weight)
        chains, walk, _, typical = _chains(objective, prior, np.random.default_rng(seed))
        if not np.isin([0, len(series.points) - 1], basis.places).all():
            _require_variance(chains[0].prior)
        converged = False
        while not converged and (kept := chains[0].count) < max_sweeps:
            chains[0].share_parameters(chains[1])
            for chain in chains:
                chain.sample(min(_BATCH, max_sweeps - kept))
            fitted, sd, agree = _pooled(chains, basis.at_points(bends))
            converged = agree and chains[0].count >= _LEAST_KEPT
        if walk:
            # The chains take their prior and noise as known, and favour few knots. The walk does neither.
            sd = np.maximum(sd, walk.error_of(fitted))
        candidates = []
        offers = [(chain, chain.typical()) for chain in chains]
        if typical:
            offers.append((chains[0], typical))
        for chain, (coef, is_clear) in offers:
            at = objective.descend(objective.state(chain.prior, chain.sigma, coef), 20, theta_only=True)
            candidates.append((at, basis.columns[is_clear]))
    best, knots = max(candidates, key=lambda candidate: candidate[0].elbo)
    if not converged:
        message = f"the trend's two chains did not agree within {max_sweeps} sweeps; raise `max_sweeps`"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result(fitted, sd, knots, best.sigma**2, best.elbo, best.prior.copy()._public(), converged)
