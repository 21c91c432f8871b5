"""A Markov chain over a trend's knots, which learns the prior and the noise as it goes."""

from __future__ import annotations

import numpy as np

from priorjit.shrinkage import kalman, knots, search, weights
from priorjit.shrinkage.base import Prior
from priorjit.shrinkage.objective import Objective, squared, under_noise
from priorjit.shrinkage.priors import Ash

_LEAST_NOISE = 1e-5  # of the data's spread; an exact fit would take it to 0


class Chain:
    """`totals` sums, over the `count` sweeps kept, the curve's distance from y and its expected square."""

    def __init__(
        self, objective: Objective, degree: int, prior: Prior, sigma: float, rng: np.random.Generator
    ) -> None:
        self._objective, self._y, self._degree, self._rng = objective, objective.y, degree, rng
        self.prior, self.sigma = prior, max(sigma, _LEAST_NOISE * objective.spread)
        size = len(self._y)
        self._sites, self._messages = np.zeros((size + 1, 2)), np.zeros((size + 1, 9))
        self._messages[-1, :3] = kalman.FLAT
        self._report = np.zeros((knots.SPARE + 1, size))  # like the sites, in units of sigma
        self.totals, self.count = np.zeros((2, size)), 0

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
        family.module.kernel("sweep_knots")(
            self._y / self.sigma, self._degree, least, table, work, uniforms, *state
        )

    def evidence(self) -> tuple[np.ndarray, np.ndarray]:
        """Each coefficient's estimate and standard error, given the other sites."""
        estimates, errors = self.sigma * self._report[[knots.ESTIMATE, knots.ERROR], self._degree + 1 :]
        return estimates, errors

    def _learn(self, rate: float) -> None:
        """A step of stochastic EM, which goes `rate` of the way."""
        prior, (x, s) = under_noise(self.prior, self.sigma), self.evidence()
        if isinstance(prior, Ash):
            # Half an imagined knot, shared out, keeps sizes not yet seen possible. The imagined zeros
            # settle what the data cannot: how many knots there are that are too small to see.
            counts = prior._w * weights.slopes(prior, x, s).gradient + 0.5 / prior.k
            counts[0] += 0.03 * len(x) * (prior._sk[0] == 0)
            self.prior = prior._replaced(_w=(1 - rate) * prior._w + rate * counts / counts.sum())
        else:
            at = search.evaluate(prior, prior.wmod, x, s)
            step = at.gradient / (np.count_nonzero(self._sites[:, 1]) + 2)
            self.prior = prior._at(at.wmod + rate * np.clip(step, -1, 1))
        error = squared(self._y / self.sigma - self._report[knots.CURVE]) + self._report[knots.VARIANCE].sum()
        self._set_sigma(self.sigma * (error / len(self._y)) ** (rate / 2))

    def _set_sigma(self, sigma: float) -> None:
        sigma = max(sigma, _LEAST_NOISE * self._objective.spread)
        self._sites *= [self.sigma / sigma, (self.sigma / sigma) ** 2]
        self._report[[knots.ESTIMATE, knots.ERROR]] *= self.sigma / sigma
        self.sigma = sigma

    def compare_notes(self, other: Chain) -> None:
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
        for _ in range(8):
            self.sweep(np.full((2, len(self._y)), 0.5))
        coef, (estimates, errors) = self.sigma * self._report[knots.COEF, self._degree + 1 :], self.evidence()
        return coef, (np.abs(coef) > errors) & (np.abs(estimates) > 2 * errors)
