"""Maximum marginal likelihood for any shrinkage prior."""

from __future__ import annotations

from typing import Any

import numpy as np

from priorjit.shrinkage.base import BoundedPrior, Prior
from priorjit.shrinkage.normal_means import search, weights

_PILOT_ROWS = 20_000
_STRIDES, _LEAST_SAMPLE = (1600, 160, 16), 1500


def pilot_rows(x: np.ndarray, s: np.ndarray, size: int = _PILOT_ROWS) -> tuple[np.ndarray, np.ndarray]:
    """A sample to find a start on. It has the most extreme row, which a wide component must serve."""
    if len(x) <= 2 * size:
        return x, s
    rows = np.append(np.random.default_rng(0).integers(len(x), size=size), np.argmax(np.abs(x) / s))
    return x[rows], s[rows]


def _stratified(x: np.ndarray, s: np.ndarray, stride: int) -> list[weights.Stratum]:
    """All the extreme rows, on which a rare component's weight rests, and one in `stride` of the others."""
    rng = np.random.default_rng(0)
    some = np.sort(rng.integers(len(x), size=len(x) // stride))
    distances = x - np.median(x[some[:: 1 + len(some) // 1000]])
    np.abs(np.divide(distances, s, out=distances), out=distances)
    is_extreme = distances > np.quantile(distances[some], 1 - 0.25 / stride)
    others = some[~is_extreme[some]]
    times = (len(x) - np.count_nonzero(is_extreme)) / len(others)
    return [weights.Stratum(x[is_extreme], s[is_extreme]), weights.Stratum(x[others], s[others], times)]


def _fit_weights(
    prior: Prior, x: np.ndarray, s: np.ndarray, pseudocounts: Any, gap: float
) -> tuple[Prior, float]:
    # The problem is concave, so the start is ours to choose, and it must leave no component out.
    even = np.full(prior.k, 1 / prior.k)
    prior, sample = prior._replaced(_w=even), list[weights.Stratum]()
    for stride in _STRIDES:
        if len(x) > stride * _LEAST_SAMPLE:
            sample = _stratified(x, s, stride)
            rough = weights.maximise(prior, sample, pseudocounts, 10.0 * stride)[0]
            prior = prior._replaced(_w=(len(x) * rough._w + even) / (len(x) + 1))
    return weights.maximise(prior, [weights.Stratum(x, s)], pseudocounts, gap, sample)


def _fit_parameters(
    prior: BoundedPrior, x: np.ndarray, s: np.ndarray, gap: float, null_weight: float
) -> tuple[Prior, float]:
    whole = search.MarginalLikelihood(prior, x, s, null_weight)
    rows = pilot_rows(x, s, _PILOT_ROWS // 10 if prior._family().functions.HAS_QUADRATURE else _PILOT_ROWS)
    if rows[0] is x:
        w, gain, _ = whole.search(gap)
        return prior._replaced(_w=w), gain
    pilot = search.MarginalLikelihood(prior, *rows, 1 + (null_weight - 1) * len(rows[0]) / len(x))
    peaks = pilot.search(1e-2)[2]
    starts = [peak[:-1] for peak in peaks if peak[-1] > -np.inf] or [prior.wmod]
    wmod, gain = whole.climb(max(starts, key=lambda at: whole.at(at)[0]) if starts[1:] else starts[0], gap)
    return prior._at(wmod), gain


def fit_prior(
    prior: Prior, x: np.ndarray, s: np.ndarray, gap: float, null_weight: float = 1
) -> tuple[Prior, float]:
    """The prior with the highest penalised likelihood, to within `gap`; and the gap that was reached."""
    if prior._is_linear():
        return _fit_weights(prior, x, s, prior._pseudocounts(null_weight), gap)
    assert isinstance(prior, BoundedPrior)
    return _fit_parameters(prior, x, s, gap, null_weight)
