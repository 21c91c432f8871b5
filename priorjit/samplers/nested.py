"""Adapters for the samplers that work on the unit cube."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from priorjit.prior import Prior
from priorjit.samplers.functions import Likelihood, Transform, check_prior, cube_mass, factor_shift, positions
from priorjit.samplers.multinest_volume import log_kept_share

Loglike = Callable[..., Any]
_MOST_WALKED = 20  # dimensions; beyond them dynesty prefers slices


def _likelihood(prior: Prior, loglike: Loglike, as_dict: bool, vectorized: bool) -> Likelihood:
    """A sampler integrates over the whole cube, so dividing by the mass makes its evidence right."""
    return Likelihood(prior, loglike, as_dict, vectorized, -cube_mass(prior).log)


def _free_first(prior: Prior) -> list[str]:
    return list(dict.fromkeys(prior.free + prior.names))


def cube_functions(
    prior: Prior, loglike: Loglike, *, as_dict: bool = False, vectorized: bool = False, derived: bool = True
) -> tuple[Callable[..., np.ndarray], Loglike]:
    """A transform and a log-likelihood for any other nested sampler. Both can be pickled.

    The transform gives all columns, or without `derived` the free ones. A forbidden point gets -inf.
    """
    likelihood = _likelihood(prior, loglike, as_dict, vectorized)
    transform = Transform(prior, positions(prior.names if derived else prior.free, prior.names))
    return transform, likelihood.batch if vectorized else likelihood.point


def ultranest(
    prior: Prior,
    loglike: Loglike,
    *,
    as_dict: bool = False,
    vectorized: bool = False,
    derived: bool = True,
    **options: Any,
) -> Any:
    """A `ReactiveNestedSampler` with these options. Its samples hold the free columns, then the derived.

    Its warm start and its `PopulationSimpleSliceSampler` need `derived=False`, which stores the free alone.
    """
    from priorjit.samplers.ultranest_sampler import Sampler, off_the_plateau

    likelihood = _likelihood(prior, loglike, as_dict, vectorized)
    stored, read = (_free_first(prior), prior.names) if derived else (list(prior.free), prior.free)
    declared, in_order = np.array(positions(read, stored)), tuple(stored) == read

    def loglikes(x: np.ndarray) -> np.ndarray:
        return off_the_plateau(likelihood.batch(x if in_order else x.take(declared, axis=1)))

    defaults = {
        "derived_param_names": stored[prior.ndim :],
        "wrapped_params": [name in prior.periodic for name in prior.free],
        "draw_multiple": vectorized,  # as in UltraNest: a loop over points should evaluate none to spare
    }
    transform = Transform(prior, positions(stored, prior.names))
    sampler = Sampler(list(prior.free), loglikes, transform, vectorized=True, **defaults | options)
    sampler.allowed_mass = np.exp(cube_mass(prior).log_allowed)
    return sampler


def dynesty(
    prior: Prior,
    loglike: Loglike,
    *,
    as_dict: bool = False,
    vectorized: bool = False,
    dynamic: bool = False,
    **options: Any,
) -> Any:
    """A `NestedSampler` with these options, or a `DynamicNestedSampler`. Its samples are the free columns."""
    from dynesty import DynamicNestedSampler, NestedSampler

    from priorjit.samplers.dynesty_sampler import AllowedGenerator, DynamicSampler, refuse_forbidden

    likelihood = Likelihood(prior, loglike, as_dict, vectorized, factor_shift(prior))
    # dynesty's test of the cube's bounds fails unless one axis has them.
    options.setdefault("periodic", positions(prior.periodic, prior.free)[: prior.ndim - 1] or None)
    # Only its random walk wraps an axis. Its uniform sampler, the default in few dimensions, can stall on a
    # peak across the seam, and proposes points beyond the ends: wrapped, they would count an arc twice.
    if prior.periodic and prior.ndim <= _MOST_WALKED:
        options.setdefault("sample", "rwalk")
    open_axes = [int(k) for kind in ("periodic", "reflective") for k in _listed(options.get(kind))]
    transform = Transform(prior, positions(prior.free, prior.names), open_axes)
    functions = likelihood.point, transform, prior.ndim
    if not prior.constrained:
        return (DynamicNestedSampler if dynamic else NestedSampler)(*functions, **options)

    options["rstate"] = AllowedGenerator(np.random.default_rng(options.get("rstate")).bit_generator, prior)
    if dynamic:
        return DynamicSampler(*functions, **options)
    sampler = NestedSampler(*functions, **options)
    refuse_forbidden(prior, sampler.live_v)
    return sampler


def _listed(values: Any) -> list[Any]:
    return [] if values is None else list(values)


def nautilus(
    prior: Prior, loglike: Loglike, *, as_dict: bool = False, vectorized: bool = False, **options: Any
) -> Any:
    """A `nautilus.Sampler` with these options. Its samples hold all columns, in the order of `names`."""
    from nautilus import Sampler

    if "likelihood_args" in options:  # nautilus puts them before the point
        loglike = partial(loglike, *options.pop("likelihood_args"))
    transform, likelihood = cube_functions(prior, loglike, as_dict=as_dict, vectorized=vectorized)
    if prior.periodic:
        options.setdefault("periodic", np.array(positions(prior.periodic, prior.free)))
    return Sampler(transform, likelihood, n_dim=prior.ndim, vectorized=vectorized, **options)


def pymultinest(
    prior: Prior, loglike: Loglike, *, as_dict: bool = False, vectorized: bool = False, **options: Any
) -> dict[str, Any]:
    """The arguments of `pymultinest.run`, with these options. Its files hold the free columns first.

    It calls `loglike` at 100 draws of the prior, and at more if some are -inf, to measure their share.
    """
    likelihood = Likelihood(prior, loglike, as_dict, vectorized, factor_shift(prior))
    stored, log_zero = _free_first(prior), options.get("log_zero", -1e100)
    transform, declared = Transform(prior, positions(stored, prior.names)), positions(prior.names, stored)
    shift = log_kept_share(prior, likelihood, log_zero, options.get("n_live_points", 400))
    is_cut = shift < 0 or cube_mass(prior).log_allowed < 0
    if is_cut and options.setdefault("importance_nested_sampling", False):
        raise ValueError(
            "MultiNest's importance sampling gives a wrong evidence under `require`, or where the likelihood "
            "is -inf. Leave `importance_nested_sampling` off, or set the limits with Ordered or Truncated."
        )

    # `cube` is a C pointer, which has no length and cannot be assigned a slice.
    def in_place(cube: Any, ndim: int, nparams: int) -> None:
        for k, value in enumerate(transform(np.array(cube[:ndim])).tolist()):
            cube[k] = value

    def log_likelihood(cube: Any, ndim: int, nparams: int) -> float:
        return max(likelihood.point(np.array([cube[k] for k in declared])) + shift, 2 * log_zero)

    return {
        "LogLikelihood": log_likelihood,
        "Prior": in_place,
        "n_dims": prior.ndim,
        "n_params": len(stored),
        "wrapped_params": [int(name in prior.periodic) for name in prior.free],
    } | options


def bilby(prior: Prior, likelihood: Any = None) -> Any:
    """A `PriorDict` of the free columns and the constants, for `bilby.run_sampler`.

    Given a `likelihood`, it returns one and the dict, with the prior's factors moved to the likelihood.
    bilby's nested samplers need that.
    """
    from priorjit.samplers.bilby_factors import WithFactors
    from priorjit.samplers.bilby_priors import JointPriorDict

    check_prior(prior)
    if likelihood is None:
        return JointPriorDict.of(prior)
    if not prior.compiled.model.factors:
        return likelihood, JointPriorDict.of(prior)
    return WithFactors(likelihood, prior, factor_shift(prior)), JointPriorDict.without_factors_of(prior)
