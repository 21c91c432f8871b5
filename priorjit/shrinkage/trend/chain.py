"""A Markov chain over a trend's knots, which learns the prior and the noise as it goes."""

from __future__ import annotations

import copy
import math

import numpy as np

from priorjit.shrinkage.base import BoundedPrior, Prior
from priorjit.shrinkage.normal_means import search, weights
from priorjit.shrinkage.priors import Ash
from priorjit.shrinkage.regression.objective import Objective, squared, under_noise
from priorjit.shrinkage.trend import knots
from priorjit.shrinkage.trend.basis import TrendBasis

_SPARE_KNOTS = 2.0
_CLEAR = 3.0  # standard errors
_LEAST_NOISE = 1e-5  # of the data's spread; an exact fit would take it to 0


class TrendChain:
    """`totals` sums, over the `count` sweeps kept, the curve's distance from y and its expected square."""

    def __init__(self, objective: Objective, prior: Prior, sigma: float, rng: np.random.Generator) -> None:
        assert isinstance(objective.design, TrendBasis)
        self._objective, self._basis, self._rng = objective, objective.design, rng
        self._y = self._basis.at_points(objective.y)
        self.prior, self.sigma = prior, max(sigma, _LEAST_NOISE * objective.spread)
        self._sites, self._messages, self._report = self._basis.work_space()  # in units of sigma
        self.totals, self.count = np.zeros((2, len(self._y))), 0

    def set_knots(self, sds: np.ndarray | float) -> None:
        """Start with a knot of the given size in every column."""
        self._sites[self._basis.columns, 1] = (sds / self.sigma) ** 2

    def has_knot(self) -> np.ndarray:
        return self._sites[self._basis.columns, 1] > 0

    def sweep(self, uniforms: np.ndarray | None = None) -> None:
        self._objective.count_pass()
        prior, variances = under_noise(self.prior, self.sigma), self._sites[:, 1]
        family, table = prior._family(), prior._table()
        table[0] /= self.sigma
        # Where the prior puts a little everywhere, only the widest sites count as knots.
        most = len(self._y) // 16 + 8
        least = 1.001 * np.partition(variances, -most)[-most] if np.count_nonzero(variances) > most else 0.0
        uniforms = self._rng.random((2, len(self._y))) if uniforms is None else uniforms
        work, state = family.work_space(table), (self._sites, self._messages, self._report)
        points = self._y / self.sigma, self._basis.steps, self._basis.degree + 1
        family.kernel("sweep_knots")(*points, least, table, work, uniforms, *state)

    def evidence(self) -> tuple[np.ndarray, np.ndarray]:
        """Each coefficient's estimate and standard error, given the other sites."""
        estimates, errors = (
            self.sigma * self._report[row, self._basis.columns] for row in (knots.ESTIMATE, knots.ERROR)
        )
        return estimates, errors

    def _learn(self, rate: float) -> None:
        """A step of stochastic EM, which goes `rate` of the way."""
        prior, (x, s) = under_noise(self.prior, self.sigma), self.evidence()
        null_weight = self._objective.null_weight
        if isinstance(prior, Ash):
            counts = prior._w * weights.slopes(prior, [weights.Stratum(x, s)]).gradient
            sds = np.abs(prior._sizes())
            # Dirichlet pseudocounts: a few knots, shared out, keep sizes not yet seen possible. They taper
            # beyond those seen, or a giant knot with no support would set the width of the band across a gap.
            seen = max(sds[counts > 0.5].max(initial=0.0), _CLEAR * np.median(s))
            spare = _SPARE_KNOTS / prior.k * (seen / np.maximum(sds, seen)) ** 3
            counts += spare + prior._pseudocounts(null_weight)
            self.prior = prior._replaced(_w=(1 - rate) * prior._w + rate * counts / counts.sum())
        else:
            assert isinstance(prior, BoundedPrior)
            likelihood = search.MarginalLikelihood(prior, x, s, null_weight)
            step = likelihood.scoring_step(prior.wmod, self._sites[:, 1])
            self.prior = prior._at(prior.wmod + rate * step)
        curve, variances = (self._report[row, self._basis.places] for row in (knots.CURVE, knots.VARIANCE))
        misses = self._objective.y / self.sigma - curve
        self._set_sigma(self.sigma * ((squared(misses) + variances.sum()) / len(misses)) ** (rate / 2))

    def _set_sigma(self, sigma: float) -> None:
        sigma = max(sigma, _LEAST_NOISE * self._objective.spread)
        self._sites *= [self.sigma / sigma, (self.sigma / sigma) ** 2]
        self._report[[knots.ESTIMATE, knots.ERROR]] *= self.sigma / sigma
        self.sigma = sigma

    def share_parameters(self, other: TrendChain) -> None:
        """Give both chains one prior and sigma, or each might keep to an optimum of its own."""
        self.prior = other.prior = self.prior._replaced(_w=(self.prior._w + other.prior._w) / 2)
        self._set_sigma((self.sigma + other.sigma) / 2)
        other._set_sigma(self.sigma)

    def settle(self, sweeps: int) -> None:
        """Sweeps that are not kept. The first few find knots, and say nothing of the prior yet."""
        for index in range(sweeps):
            self.sweep()
            if index >= 10 and index % 2:
                self._learn(0.5)

    def log_evidence(self, sweeps: int = 10) -> float:
        """An estimate of the log marginal likelihood under an Ash, from sweeps that are not kept either.

        It is Chib's identity, with each site's probability given the others in place of the sites' posterior.
        That holds each clear knot where it is, so the entropy of their places is added.
        """
        total, y = 0.0, self._objective.y / self.sigma
        for _ in range(sweeps):
            self.sweep()
            determinant, squares = self._basis.deviance(y, self._sites, self._messages, self._report.copy())
            (x, s), sds = self.evidence(), self.sigma * np.sqrt(self._sites[self._basis.columns, 1])
            spreads = np.hypot(s, sds)
            as_drawn = -squared(x / spreads) / 2 - np.log(spreads * math.sqrt(2 * math.pi)).sum()
            marginal = under_noise(self.prior, self.sigma)._run("log_marginal", x, s).loglik
            places = self._report[knots.ENTROPY, self._basis.columns][np.abs(x) > _CLEAR * s].sum()
            total += marginal - as_drawn + places - (determinant + squares) / 2
        return total / sweeps - (len(y) - self._basis.degree - 1) * math.log(self.sigma)

    def sample(self, sweeps: int) -> None:
        for index in range(sweeps):
            self.sweep()
            distance = self._report[knots.CURVE] * self.sigma - self._y
            self.totals[0] += distance
            self.totals[1] += distance**2 + self._report[knots.VARIANCE] * self.sigma**2
            self.count += 1
            if index % 4 == 3:
                self._learn(0.15)

    def typical(self) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients of one typical curve, and which of them the data clearly need.

        With medians in place of draws, needless knots go, and each of the rest takes its median place.
        """
        median = copy.copy(self)
        median._sites, median._report = self._sites.copy(), self._report.copy()
        for _ in range(8):
            median.sweep(np.full((2, len(self._y)), 0.5))
        coef = self.sigma * median._report[knots.COEF, self._basis.columns]
        estimates, errors = median.evidence()
        return coef, (np.abs(coef) > errors) & (np.abs(estimates) > 2 * errors)
