"""emcee's sampler, with a start of its own."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from emcee import EnsembleSampler, State

from priorjit.prior import Prior
from priorjit.samplers.functions import positions

_MOST_DRAWS_A_WALKER = 10_000


class Sampler(EnsembleSampler):
    """Given `None` for a state, it goes on from its last step, or else starts from `initial_state`."""

    def __init__(self, prior: Prior, nwalkers: int, log_posterior: Any, rng: Any, **options: Any) -> None:
        super().__init__(nwalkers, prior.ndim, log_posterior, **options)
        self._prior, self._generator, self._seeded = prior, np.random.default_rng(rng), rng is not None
        self._latest = self.get_last_sample() if self.iteration else None

    def _draws(self) -> np.ndarray:
        prior = self._prior
        return prior.sample(self.nwalkers, self._generator)[:, positions(prior.free, prior.names)]

    @cached_property
    def initial_state(self) -> State:
        """Draws of the prior with a finite likelihood. A walker elsewhere may never find its way out."""
        draws, found = self._draws(), np.empty((0, self.ndim))
        moves = np.random.RandomState(self._generator.integers(2**32)).get_state()
        tried = 0
        while True:
            found = np.vstack([found, draws[np.isfinite(self.compute_log_prob(draws)[0])]])
            tried += len(draws)
            if len(found) >= self.nwalkers:
                return State(found[: self.nwalkers], random_state=moves if self._seeded else None)
            if tried > _MOST_DRAWS_A_WALKER * (len(found) + 5):
                raise ValueError(
                    f"the likelihood is finite at only {len(found)} of {tried:,} draws of "
                    f"the prior. Narrow the prior, or give the start of the {self.nwalkers} walkers yourself."
                )
            draws = self._draws()

    def _start(self, given: Any) -> Any:
        if given is not None:
            return given
        return self.initial_state if self._latest is None else self._latest

    def sample(self, initial_state: Any, *arguments: Any, **options: Any) -> Iterator[State]:
        start = State(self._start(initial_state), copy=True)
        if self._prior.constrained:  # a stored state's density may have been divided by the mass
            start.log_prob = None
        for state in super().sample(start, *arguments, **options):
            self._latest = state
            yield state

    def run_mcmc(self, initial_state: Any, nsteps: int, **options: Any) -> State:
        return super().run_mcmc(self._start(initial_state), nsteps, **options)
