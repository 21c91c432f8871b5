"""Maximum marginal likelihood for any shrinkage prior."""

from __future__ import annotations

from typing import Any

import numpy as np

from priorjit.shrinkage.base import BoundedPrior, Prior
from priorjit.shrinkage.normal_means import search, weights

_PILOT_ROWS = 20_000


def pilot_rows(x: np.ndarray, s: np.ndarray, size: int = _PILOT_ROWS) -> tuple[np.ndarray, np.ndarray]:
    """A sample to find a start on. It has the most extreme row, which a wide component must serve."""
    if len(x) <= 2 * size:
        return x, s
    rows = np.append(np.random.default_rng(0).integers(len(x), size=size), np.argmax(np.abs(x) / s))
    return x[rows], s[rows]


def _fit_weights(
    prior: Prior, x: np.ndarray, s: np.ndarray, pseudocounts: Any, gap: float
) -> tuple[Prior, float]:
    # The problem is concave, so the start is ours to choose, and it must leave no component out.
    start = np.full(prior.k, 1 / prior.k)
    if len(x) > _PILOT_ROWS:
        sample = pilot_rows(x, s, len(x) // 8)
        rough, _ = _fit_weights(prior, *sample, pseudocounts / 8, 1.0)
        start = (len(sample[0]) * rough._w + start) / (len(sample[0]) + 1)
    return weights.maximise(prior._replaced(_w=start), x, s, pseudocounts, gap)


def _fit_parameters(
    prior: BoundedPrior, x: np.ndarray, s: np.ndarray, gap: float, null_weight: float
) -> tuple[Prior, float]:
    whole = search.Likelihood(prior, x, s, null_weight)
    rows = pilot_rows(x, s, _PILOT_ROWS // 10 if prior._family().functions.HAS_QUADRATURE else _PILOT_ROWS)
    if rows[0] is x:
        w, gain, _ = whole.search(gap)
        return prior._replaced(_w=w), gain
    pilot = search.Likelihood(prior, *rows, 1 + (null_weight - 1) * len(rows[0]) / len(x))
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
