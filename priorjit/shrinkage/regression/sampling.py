"""Running the chain from the variational fit until its summaries are precise enough."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from priorjit.kernel.mixture.jobs import Role
from priorjit.shrinkage.base import BoundedPrior, Prior
from priorjit.shrinkage.normal_means.estimation import fit_prior
from priorjit.shrinkage.regression.background import Background, background
from priorjit.shrinkage.regression.chain import GibbsChain, Trace
from priorjit.shrinkage.regression.designs import Design
from priorjit.shrinkage.regression.objective import Objective, State, squared, under_noise

_BATCH = 50  # sweeps; the scatter of the batches' means measures the chain's own noise
_LEAST_SETTLING, _MOST_SETTLING = 100, 400
_SEARCH_INTERVAL, _REVISION_INTERVAL = 10, 20  # sweeps, for correlated partners and of the schedule
_SETTLING_WORK, _SPARE_WORK = 6e8, 2e9  # sweeps times the design's cost
_MOST_SPARE_SWEEPS = 2000
_LARGE, _WIDE = 2e6, 1000  # the cost and the columns from which quiet columns take turns
_TURNS, _BUSY = 5, 2.0  # sweeps; standard errors
# The chain's noise in the worst coefficient, over its posterior's spread or as a probability of its sign:
# what is sought while work is to spare, and what counts as converged.
_PRECISE, _ADEQUATE = 0.04, 0.3
_MOST_VALUES, _LEAST_DRAWS = 2_000_000, 100  # beyond which the stored draws are thinned


class Sampled(NamedTuple):
    """Of the varying columns. `rates` are the probabilities of 0, of at most 0 and of at least 0."""

    mean: np.ndarray
    sd: np.ndarray
    rates: np.ndarray
    draws: Any  # a sparse array with a row for each draw
    prior: Prior
    residual_var: float
    sweeps: int
    converged: bool
    background: Background | None = None


class _Schedule:
    """Which columns a sweep visits. In a large design, those that have shown no sign of an effect take
    turns, since reading them is most of the work and their posteriors hardly change."""

    def __init__(self, chain: GibbsChain, design: Design) -> None:
        self._chain, self._norms, self._turn = chain, design.norms, 0
        self._turns = 1 if design.cost < _LARGE or len(design.norms) < _WIDE else _TURNS
        self._lists = [np.arange(len(design.norms))]
        self._is_busy = np.zeros(len(design.norms), bool)

    def revise(self) -> None:
        if self._turns > 1:
            self._is_busy |= np.abs(self._chain.theta) * self._norms > _BUSY * self._chain.sigma
            turns = np.arange(len(self._norms)) % self._turns
            self._lists = [np.flatnonzero(self._is_busy | (turns == turn)) for turn in range(self._turns)]

    def turns(self, sweeps: int) -> Iterator[tuple[int, np.ndarray]]:
        """Counts that sum to `sweeps`, each with the columns to visit."""
        if len(self._lists) == 1:
            yield sweeps, self._lists[0]
            return
        for _ in range(sweeps):
            self._turn += 1
            yield 1, self._lists[self._turn % len(self._lists)]


class _Draws:
    """The coefficients after each sweep, held as the parts of a sparse array."""

    def __init__(self, width: int) -> None:
        self._width, self._stride = width, 1
        self._parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []  # values, columns, rows' lengths
        self._rows = self._values = 0

    def add(self, coef: np.ndarray, earlier_sweeps: int) -> None:
        coef = coef[-earlier_sweeps % self._stride :: self._stride]
        rows, columns = np.divmod(np.flatnonzero(coef != 0), self._width)
        lengths = np.bincount(rows, minlength=len(coef))
        self._parts.append((coef[rows, columns], columns.astype(np.int32), lengths))
        self._rows, self._values = self._rows + len(coef), self._values + len(rows)

    def thin(self) -> None:
        """If they take too much room, keep every second draw, also from now on."""
        if self._rows >= 2 * _LEAST_DRAWS and self._values > _MOST_VALUES:
            kept = self.matrix()[::2]
            self._parts = [(kept.data, kept.indices, np.diff(kept.indptr))]
            self._rows, self._values, self._stride = kept.shape[0], kept.nnz, 2 * self._stride

    def matrix(self) -> Any:
        from scipy import sparse

        values, columns, lengths = map(np.concatenate, zip(*self._parts, strict=True))
        starts = np.append(0, np.cumsum(lengths))
        return sparse.csr_array((values, columns, starts), shape=(self._rows, self._width))


class _Tally:
    """Averages of each coefficient's posterior given the others, which are far less noisy than the draws."""

    def __init__(self, chain: GibbsChain, norms: np.ndarray) -> None:
        self._chain, self._norms, self.sweeps = chain, norms, 0
        self._totals, self._batch_squares = np.zeros((2, 5, len(norms)))
        self._w, self._variance = np.zeros(len(chain.prior._w)), 0.0
        self._draws, self._batches = _Draws(len(norms)), 0
        chain.start_averaging("summaries")
        chain.advance(1)  # over all the columns, so that each has a latest value

    def _keep(self, trace: Trace) -> None:
        self._w += trace.w.sum(axis=0)
        self._variance += squared(trace.sigma)
        self._draws.add(trace.coef, self.sweeps)
        self.sweeps += len(trace.sigma)

    def run_batch(self, sweeps: int, schedule: _Schedule) -> None:
        sums = self._chain.averages.sums
        sums[:] = 0.0
        for count, visited in schedule.turns(sweeps):
            for trace in self._chain.run(count, visited):
                self._keep(trace)
        self._totals += sums
        self._batch_squares += sums**2 / sweeps
        self._batches += 1
        self._draws.thin()

    def _variances(self) -> np.ndarray:
        mean, square = self._totals[:2] / self.sweeps
        return np.maximum(square - mean**2, 0.0)

    def noise(self) -> float:
        """The largest standard error among the summaries, by the method of batch means."""
        if self._batches < 2:
            return np.inf
        squares = (self._batch_squares - self._totals**2 / self.sweeps) / (self._batches - 1) / self.sweeps
        in_mean = squares[0] / np.maximum(self._variances(), 1.0)
        in_sign = np.where(self._totals[3] < self._totals[4], squares[3], squares[4])
        return float(np.sqrt(max(in_mean.max(), in_sign.max(), 0.0)))

    def result(self) -> Sampled:
        draws = self._draws.matrix()
        means, variance = self._totals / self.sweeps, self._variance / self.sweeps
        prior = under_noise(self._chain.prior._replaced(_w=self._w / self.sweeps), variance**0.5)
        origin, units = self._chain.averages[:2]
        mean, sd = origin + units * means[0], units * np.sqrt(self._variances())
        converged = self.noise() <= _ADEQUATE
        return Sampled(mean, sd, np.minimum(means[2:], 1.0), draws, prior, variance, self.sweeps, converged)


def _starting_prior(start: State, null_weight: float) -> Prior:
    """With no penalty, the variational fit may have traded the point mass for effects too small to see."""
    prior = fit_prior(start.prior, start.theta, start.errors, 1e-2, null_weight)[0]
    if not isinstance(prior, BoundedPrior):
        return prior
    # Stochastic EM would never bring a proportion back from its very limit.
    reach = np.where(np.isfinite(prior._limits).all(axis=0), np.log(len(start.theta) + null_weight), np.inf)
    reach[prior._roles() >= Role.LOCATION] = np.inf
    return prior._at(np.clip(prior.wmod, -reach, reach))


def sample(
    objective: Objective, start: State, null_weight: float, sweeps: int, max_sweeps: int, seed: Any
) -> Sampled:
    """Keep at least `sweeps`. The effort depends on the data and their size, never on the clock."""
    design, rng = objective.design, np.random.default_rng(seed)
    chain = GibbsChain(
        objective, _starting_prior(start, null_weight), start.sigma, start.coef, null_weight, rng
    )
    settling = min(len(start.coef) / 3, _SETTLING_WORK / design.cost, _MOST_SETTLING)
    schedule = _Schedule(chain, design)
    for done in range(_SEARCH_INTERVAL, max(int(settling), _LEAST_SETTLING) + 1, _SEARCH_INTERVAL):
        chain.find_partners(_SEARCH_INTERVAL)
        for count, visited in schedule.turns(_SEARCH_INTERVAL):
            chain.advance(count, visited)
        if done % _REVISION_INTERVAL == 0:
            schedule.revise()
    tally, spare = _Tally(chain, design.norms), min(_SPARE_WORK / design.cost, _MOST_SPARE_SWEEPS)
    while tally.sweeps < max_sweeps:
        tally.run_batch(min(_BATCH, max_sweeps - tally.sweeps), schedule)
        if tally.sweeps >= sweeps and tally.noise() <= (_PRECISE if tally.sweeps < spare else _ADEQUATE):
            break
        chain.find_partners()
    if null_weight > 1 and chain.prior._has_mass_at_zero():
        return tally.result()._replace(background=background(objective, chain))
    return tally.result()
