"""A Markov chain over a regression's coefficients, its noise and its prior."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from priorjit.kernel.mixture.jobs import JOBS
from priorjit.runtime.mixture_kernels import NotFiniteError
from priorjit.shrinkage.base import BoundedPrior, Prior
from priorjit.shrinkage.normal_means import search
from priorjit.shrinkage.priors import Ash
from priorjit.shrinkage.regression import columns, sweeps
from priorjit.shrinkage.regression.designs import Columns
from priorjit.shrinkage.regression.objective import Objective, under_noise
from priorjit.simd.addresses import address_of

_CLEAR = 3.0  # standard errors: a column whose effect reaches this is given its correlated partners
_LEAST_CORRELATION, _MOST_PARTNERS = 0.4, 100
_SEARCH_WORK = 3e6  # of looking for partners for each sweep, though one column may always look
_WORK_AT_ONCE = 2e7  # sweeps times the design's cost in one compiled call, which cannot be interrupted
_address = functools.cache(address_of)  # the look-up costs as much as a few small sweeps
_EMPTY = np.zeros(0)
_NO_AVERAGES = sweeps.Averages(_EMPTY, _EMPTY, np.zeros((0, 0)), np.zeros((0, 0)))


class Trace(NamedTuple):
    """A row for each sweep."""

    coef: np.ndarray
    w: np.ndarray
    sigma: np.ndarray


class GibbsChain:
    """`theta` holds each coefficient's estimate given the others, as of the latest sweep."""

    learns_prior = True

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
        self._objective, self._design = objective, objective.design
        self._null_weight, self._rng = null_weight, rng
        self.prior, self.sigma, self.coef = under_noise(prior, sigma), sigma, coef.copy()
        self.theta, self._labels = np.zeros(len(coef)), np.zeros(len(coef), np.intp)
        self._residual = self._design.padded(objective.y - self._design.times(coef))
        self._basis = np.ascontiguousarray(self._design.basis)
        self._favoured = prior._narrowest() if isinstance(prior, Ash) and prior._log_null_mass() else None
        self._has_partners = np.zeros(len(coef), bool)
        self._pairs, self._products = np.zeros((0, 2), np.intp), np.zeros(0)
        self._sweeps, self._typical = 0, float(np.average(np.abs(coef), weights=np.abs(coef) + 1e-300))
        self._job, self.averages = "", _NO_AVERAGES

    def under(self, prior: Ash, favoured: int) -> GibbsChain:
        """A chain that goes on from here with another prior, where `null_weight` goes to `favoured`."""
        other = copy.copy(self)
        other.prior, other._favoured = prior, favoured
        other.coef, other.theta, other._labels = self.coef.copy(), self.theta.copy(), self._labels.copy()
        other._residual = self._residual.copy()
        other._job, other.averages = "", _NO_AVERAGES
        return other

    def start_averaging(self, job: str) -> None:
        """From now on, each sweep adds the `job` of each coefficient given the others to `averages`.
        Moments are about this point and in its standard errors, so they neither cancel nor underflow."""
        latest, sums = np.zeros((2, len(JOBS[job].outputs), len(self.coef)))
        units = self.sigma / self._design.norms
        self._job, self.averages = job, sweeps.Averages(self.coef.copy(), units, latest, sums)

    def find_partners(self, count: int = 1) -> None:
        """Learn which columns are correlated with those that now hold a clear effect.
        Each costs a pass, so their number is in proportion to the `count` of sweeps to come."""
        design = self._design
        sizes = np.abs(self.coef) * design.norms * ~self._has_partners
        clear = np.flatnonzero(sizes > _CLEAR * self.sigma)
        if not len(clear):
            return
        for j in clear[np.argsort(-sizes[clear])][: count * (1 + int(_SEARCH_WORK / design.cost))]:
            products = design.products_with(j)
            strength = np.abs(products) / design.norms / design.norms[j]
            self._has_partners[j], strength[j] = True, 0.0
            partners = np.flatnonzero(strength > _LEAST_CORRELATION)
            if not len(partners):
                continue
            partners = partners[np.argsort(-strength[partners].round(9), kind="stable")][:_MOST_PARTNERS]
            self._pairs = np.vstack([self._pairs, np.column_stack([np.full(len(partners), j), partners])])
            self._products = np.append(self._products, products[partners])

    def run(self, count: int, visited: np.ndarray | None = None) -> Iterator[Trace]:
        """Sweep over the `visited` coefficients, or all, a few times at once. An Ash's weights are drawn
        after each sweep. Other parameters have no prior, and take a step of stochastic EM."""
        width = len(self.coef)
        visited = np.arange(width) if visited is None else visited
        is_estimated = self.learns_prior and isinstance(self.prior, BoundedPrior) and self.prior.k
        step = 1 if is_estimated else 1 + int(_WORK_AT_ONCE / self._design.cost)
        for first in range(0, count, step):
            sigma, trace = self.sigma, np.empty((min(step, count - first), width + len(self.prior._w) + 1))
            self._run_compiled(visited, trace)
            if is_estimated:
                self._estimate_prior(sigma)
            yield Trace(trace[:, :width], trace[:, width:-1], trace[:, -1])

    def advance(self, count: int, visited: np.ndarray | None = None) -> None:
        for _ in self.run(count, visited):
            pass

    def _pseudocounts(self) -> np.ndarray:
        if not (self.learns_prior and isinstance(self.prior, Ash)):
            return _EMPTY
        # The other components share one pseudocount, so a finer grid does not weigh more against 0.
        pseudocounts = np.full(len(self.prior._w), 1 / len(self.prior._w))
        if self._favoured is not None:
            pseudocounts[self._favoured] = self._null_weight
        return pseudocounts

    def _model(self) -> sweeps.Model:
        prior, family, table = self.prior, self.prior._family(), self.prior._table()
        is_normal = prior._is_centred_normal()
        return sweeps.Model(
            fill_table=_address(family.kernel("fill_table")),
            gibbs=_address(family.kernel("gibbs", self._design.storage, columns.gibbs_signature)),
            summarise=_address(family.kernel(self._job)) if self._job else 0,
            log_marginal=0 if is_normal else _address(family.kernel("log_marginal")),
            w=prior._w.copy(),
            fixed=prior._fixed().copy(),
            table=table,
            work=family.work_space(table),
            sds=np.array(prior.normal_components()[1]) if is_normal else _EMPTY,
            pseudocounts=self._pseudocounts(),
            typical=self._typical,
            is_scaled=prior.is_scaled,
            starts_with_null=isinstance(prior, Ash) and prior.mode == 0 and bool(prior._sk[0] == 0),
        )

    def _run_compiled(self, visited: np.ndarray, trace: np.ndarray) -> None:
        design, model = self._design, self._model()
        data = sweeps.Data(
            design.arrays, design.columns, design.norms, self._basis,
            self._pairs, self._products, self._objective.least_sigma,
        )  # fmt: skip
        position = sweeps.Position(self.theta, self.coef, self._labels, self._residual)
        room = sweeps.new_room(position, len(visited), len(self._pairs), len(self.averages.sums))
        groups = map(tuple, (data, model, position, self.averages, room))
        if not sweeps.kernel(design.storage)(*groups, self.sigma, visited, self._sweeps, self._rng, trace):
            raise NotFiniteError("the prior's marginal overflows or is undefined where the chain has gone")
        self._objective.count_pass(len(trace))
        self._sweeps, self.sigma = self._sweeps + len(trace), float(trace[-1, -1])
        if len(model.pseudocounts):
            self.prior = self.prior._replaced(_w=model.w)
        self.prior = under_noise(self.prior, self.sigma)

    def _estimate_prior(self, sigma: float) -> None:
        """`sigma` is the one under which `theta` was found."""
        prior = self.prior
        assert isinstance(prior, BoundedPrior)
        errors, wmod = sigma / self._design.norms, prior.wmod
        likelihood = search.MarginalLikelihood(prior, self.theta, errors, self._null_weight)
        self.prior = prior._at(wmod + likelihood.scoring_step(wmod, self.coef))
