"""A Markov chain over a regression's coefficients, its noise and its prior."""

from __future__ import annotations

import copy
import math

import numpy as np

from priorjit.runtime.mixture_kernels import NotFiniteError
from priorjit.shrinkage.base import BoundedPrior, Prior
from priorjit.shrinkage.normal_means import search
from priorjit.shrinkage.priors import Ash
from priorjit.shrinkage.regression.designs import Columns
from priorjit.shrinkage.regression.objective import Objective, squared, under_noise

_CLEAR = 3.0  # standard errors: a column whose effect reaches this is given its correlated partners
_LEAST_CORRELATION, _MOST_PARTNERS = 0.4, 100
_SEARCH_WORK = 3e6  # of looking for partners in each sweep, though one column may always look
_NEGLIGIBLE_COUNT = 1e-5  # of coefficients expected from a component; kernels skip a weight of 0
_LEAST_BLOCK, _MOST_BLOCK = 32, 200
_BLOCK_INTERVAL = 8  # sweeps, as long as no clear effect has a correlated partner
_SHARP = 1e-3  # of a standard error: under so little noise, the marginal is the prior's own density


class GibbsChain:
    """`theta` holds each coefficient's estimate given the others, as of the latest `sweep`."""

    def __init__(
        self,
        objective: Objective,
        prior: Prior,
        sigma: float,
        coef: np.ndarray,
        null_weight: float,
        rng: np.random.Generator,
    ) -> None:
        assert isinstance(objective.design, Columns)
        self._objective, self._design, self._null_weight, self._rng = (
            objective,
            objective.design,
            null_weight,
            rng,
        )
        self.prior, self.sigma, self.coef = under_noise(prior, sigma), sigma, coef.copy()
        self.theta, self._labels = np.zeros(len(coef)), np.zeros(len(coef), np.intp)
        self._residual = objective.y - self._design.times(coef)
        self._favoured = prior._narrowest() if isinstance(prior, Ash) and prior._log_null_mass() else None
        self._has_partners = np.zeros(len(coef), bool)
        self._pairs, self._products = np.zeros((0, 2), np.intp), np.zeros(0)
        self._sweeps, self._typical = 0, float(np.average(np.abs(coef), weights=np.abs(coef) + 1e-300))

    def under(self, prior: Ash, favoured: int) -> GibbsChain:
        """A chain that goes on from here with another prior, where `null_weight` goes to `favoured`."""
        other = copy.copy(self)
        other.prior, other._favoured = prior, favoured
        other.coef, other.theta, other._labels = self.coef.copy(), self.theta.copy(), self._labels.copy()
        return other

    def sweep(self, visited: np.ndarray | None = None) -> None:
        """Draw the `visited` coefficients in turn, or all; then offer effects to correlated columns."""
        self._objective.count_pass()
        visited = np.arange(len(self.coef)) if visited is None else visited
        rng, size = self._rng, len(visited)
        pairs, products = self._pairs, self._products
        if len(pairs):
            # The number is random: copies of a column accept every offer, so an even number would do nothing.
            offered = rng.integers(len(pairs), size=rng.poisson(min(2 * len(pairs), size + 100)))
            pairs, products = pairs[offered], products[offered]
        moves = visited, pairs, products, rng.random((2, size)), rng.random((3, len(pairs)))
        self._residual = self._design.gibbs(
            self.prior, self.sigma, moves, self.theta, self.coef, self._labels, self._residual
        )

    def find_partners(self) -> None:
        """Learn which columns are correlated with those that now hold a clear effect. Each costs a pass."""
        design = self._design
        sizes = np.abs(self.coef) * design.norms * ~self._has_partners
        clear = np.flatnonzero(sizes > _CLEAR * self.sigma)
        if not len(clear):
            return
        for j in clear[np.argsort(-sizes[clear])][: 1 + int(_SEARCH_WORK / design.cost)]:
            products = design.products_with(j)
            strength = np.abs(products) / design.norms / design.norms[j]
            self._has_partners[j], strength[j] = True, 0.0
            partners = np.flatnonzero(strength > _LEAST_CORRELATION)
            partners = partners[np.argsort(-strength[partners].round(9), kind="stable")][:_MOST_PARTNERS]
            self._pairs = np.vstack([self._pairs, np.column_stack([np.full(len(partners), j), partners])])
            self._products = np.append(self._products, products[partners])

    def draw_block(self) -> None:
        """Draw the coefficients with the widest normal priors together. One at a time, nearly collinear
        columns would creep along their ridge. For any other prior, a normal one makes a proposal."""
        is_normal = self.prior._is_centred_normal()
        sds = (
            self.prior.normal_components()[1][self._labels] if is_normal else self._typical * (self.coef != 0)
        )
        sds = sds / self.sigma
        block = np.flatnonzero(sds * self._design.norms > 2)
        most = min(max(int(math.sqrt(len(sds))), _LEAST_BLOCK), _MOST_BLOCK)
        if not is_normal:
            most = int(most ** self._rng.random()) + 1  # a small block is accepted more often
        if len(block) > most:
            block = np.sort(self._rng.permutation(block)[:most])
        if len(block) < 2:
            return
        from scipy.linalg.lapack import dpotrf, dtrtrs

        # In units of each coefficient's standard error, so that the Gram matrix holds correlations.
        part = self._design.subset(block)
        errors, shrinkage = self.sigma / part.norms, (sds[block] * part.norms) ** -2
        precision = part.gram() / np.outer(part.norms, part.norms) + np.diag(shrinkage)
        root, failed = dpotrf(precision, lower=True)
        if failed:  # copies of one column, under a prior too wide to tell them apart
            return
        pull = part.transposed_times(self._residual) / (part.norms * self.sigma)
        whitened = dtrtrs(root, pull - shrinkage * self.coef[block] / errors, lower=True)[0]
        move = errors * dtrtrs(root, whitened + self._rng.standard_normal(len(block)), lower=True, trans=1)[0]
        if is_normal or self._accepts(self.coef[block], self.coef[block] + move, errors):
            self.coef[block] += move
            self._residual = self._residual - part.times(move)

    def _accepts(self, old: np.ndarray, new: np.ndarray, errors: np.ndarray) -> bool:
        """Metropolis-Hastings, by how far the prior departs from the normal that stood in for it."""
        try:
            before, after = (
                self.prior._run("log_marginal", coef, _SHARP * errors).loglik
                + squared(coef / self._typical) / 2
                for coef in (old, new)
            )
        except NotFiniteError:  # outside the prior's support
            return False
        return bool(after - before > -self._rng.standard_exponential())

    def draw_noise(self) -> None:
        """Under a flat prior on sigma. With more columns than rows, 1 / sigma would not integrate."""
        squares, freedom = squared(self._residual / self.sigma), self._objective.rows - 2
        if self.prior.is_scaled:
            used = self.coef.nonzero()[0]
            squares += squared(self.coef[used] / self.prior._fixed()[self._labels[used]])
            freedom += len(used)
        sigma = self.sigma * math.sqrt(squares / self._rng.chisquare(max(freedom, 1)))
        self.sigma = max(sigma, self._objective.least_sigma)
        self.prior = under_noise(self.prior, self.sigma)

    def update_prior(self) -> None:
        """An Ash's weights are drawn. Other parameters have no prior, and take a step of stochastic EM."""
        prior = self.prior
        if isinstance(prior, Ash):
            # The other components share one pseudocount, so a finer grid does not weigh more against 0.
            concentration = np.bincount(self._labels, minlength=len(prior._w)) + 1 / len(prior._w)
            if self._favoured is not None:
                concentration[self._favoured] += self._null_weight - 1 / len(prior._w)
            counts = self._rng.standard_gamma(concentration)
            total = counts.sum()
            counts[counts < _NEGLIGIBLE_COUNT * min(total, 1.0)] = 0.0
            self.prior = prior._replaced(_w=counts / counts.sum())
        elif prior.k:
            assert isinstance(prior, BoundedPrior)
            likelihood = search.MarginalLikelihood(
                prior, self.theta, self.sigma / self._design.norms, self._null_weight
            )
            wmod = prior.wmod
            self.prior = prior._at(wmod + likelihood.scoring_step(wmod, self.coef))

    def finish_sweep(self) -> None:
        if len(self._pairs) or self._sweeps % _BLOCK_INTERVAL == 0:
            self.draw_block()
        self._sweeps += 1
        self.update_prior()
        self.draw_noise()
