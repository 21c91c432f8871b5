"""The adapter for emcee."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from priorjit.prior import Prior
from priorjit.samplers.functions import Likelihood, refuse_discrete


class LogPosterior:
    """The log density of the free columns plus the log-likelihood, which brings the constraints and factors.

    It is not divided by their mass, which no chain needs.
    """

    def __init__(self, prior: Prior, likelihood: Likelihood) -> None:
        self._prior, self._likelihood = prior, likelihood

    def __call__(self, x: np.ndarray, /, *args: Any, **kwargs: Any) -> Any:
        density = self._prior.without_constraints().logpdf(x)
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

    `run_mcmc(None, steps)` and `sample(None, ...)` start from draws of the prior with a finite likelihood,
    which are kept as `initial_state`, or go on from the last step.
    """
    from priorjit.samplers.emcee_move import periodic_move
    from priorjit.samplers.emcee_sampler import Sampler

    # These two of emcee's options say what the user's function takes, as ours do.
    names, vectorize = options.pop("parameter_names", None), options.pop("vectorize", False)
    likelihood = Likelihood(prior, loglike, as_dict or names is not None, vectorized or vectorize, 0.0)
    if names is not None and (isinstance(names, dict) or tuple(names) != prior.free):
        raise ValueError(
            f"`parameter_names` must list the free columns in order ({', '.join(prior.free):.80}). "
            "Leave it out, and pass as_dict=True for a dict of all columns."
        )
    refuse_discrete(prior, "emcee")
    prior.without_factors().sample(1, 0)  # which raises if nothing is allowed
    if nwalkers is None:
        backend = options.get("backend")
        nwalkers = backend.shape[0] if backend and backend.initialized else max(32, 4 * prior.ndim)
    if prior.periodic and options.get("moves") is None:
        options["moves"] = periodic_move(prior)
    options["vectorize"] = options.get("pool") is None  # emcee leaves a pool idle if it is told to vectorise
    return Sampler(prior, nwalkers, LogPosterior(prior, likelihood), rng, **options)
