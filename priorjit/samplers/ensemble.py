"""The adapter for emcee."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from priorjit.prior import Prior
from priorjit.samplers.functions import Likelihood, positions, refuse_discrete


class LogPosterior:
    """The log density of the free columns plus the log-likelihood."""

    def __init__(self, prior: Prior, likelihood: Likelihood) -> None:
        self._prior, self._likelihood = prior, likelihood

    def __call__(self, x: np.ndarray, /, *args: Any, **kwargs: Any) -> Any:
        density = self._prior.logpdf(x)
        if x.ndim == 1:
            return density + self._likelihood.point(x, *args, **kwargs) if density > -np.inf else density
        inside = density > -np.inf
        if np.count_nonzero(inside) == len(x):
            return density + self._likelihood.batch(x, *args, **kwargs)
        density[inside] += self._likelihood.batch(x[inside], *args, **kwargs)
        return density


def emcee(
    prior: Prior,
    loglike: Callable[..., Any],
    *,
    as_dict: bool = False,
    vectorized: bool = False,
    nwalkers: int | None = None,
    rng: Any = None,
    **options: Any,
) -> Any:
    """An `EnsembleSampler` of the free columns, with these options. `rng` seeds the start and the moves.

    `run_mcmc(None, steps)` starts from draws of the prior, which are kept as `initial_state`, or goes on
    from the last step in the backend.
    """
    from emcee import EnsembleSampler, State

    from priorjit.samplers.emcee_move import CircularStretchMove

    posterior = LogPosterior(prior, Likelihood(prior, loglike, as_dict, vectorized, 0.0))
    refuse_discrete(prior, "emcee")
    if nwalkers is None:
        backend = options.get("backend")
        nwalkers = backend.shape[0] if backend and backend.initialized else max(32, 4 * prior.ndim)
    if axes := positions(prior.periodic, prior.free):
        ranges = [prior.compiled.model.free[axis].node.range for axis in axes]
        options.setdefault("moves", CircularStretchMove(axes, *np.transpose(ranges)))
    # emcee leaves a pool idle if it is told to vectorise.
    sampler = EnsembleSampler(
        nwalkers, prior.ndim, posterior, vectorize=options.get("pool") is None, **options
    )

    generator = np.random.default_rng(rng)
    start = prior.sample(nwalkers, generator)[:, positions(prior.free, prior.names)]
    moves = np.random.RandomState(generator.integers(2**32)).get_state()
    sampler.initial_state = State(start, random_state=None if rng is None else moves)
    if not sampler.iteration:
        sampler._previous_state = sampler.initial_state
    return sampler
