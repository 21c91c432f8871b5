"""The grid of an Ash: ashr's choice, and a check of the caller's."""

from __future__ import annotations

import math
import warnings

import numpy as np

from priorjit.shrinkage.base import Prior
from priorjit.shrinkage.normal_means import weights
from priorjit.shrinkage.normal_means.estimation import fit_prior
from priorjit.shrinkage.priors import Ash

_CLEAR_GAIN = 6.0  # of log-likelihood; chance gives a wider grid as much about once in a thousand fits


class GridWarning(UserWarning):
    """The data hold larger effects than the grid that the caller chose allows."""


def default_grid(x: np.ndarray, s: np.ndarray) -> np.ndarray:
    """ashr's: 0, then steps of √2 from a tenth of the least error to twice the largest effect."""
    low, size = s.min() / 10, np.abs(x)
    high = 2 * float(np.max(np.sqrt(np.maximum(size - s, 0.0)) * np.sqrt(size + s))) or 8 * low
    steps = max(math.ceil(2 * math.log2(high / low) - 1e-9), 0)
    return np.append(0.0, high * math.sqrt(2) ** np.arange(-steps, 1))


def with_grid(prior: Ash, x: np.ndarray, s: np.ndarray) -> Ash:
    """On ashr's grid about its mode, unless it has a grid."""
    return prior._on_grid(default_grid(x - prior.mode, s)) if prior._sk is None else prior


def warn_if_narrow(prior: Prior, x: np.ndarray, s: np.ndarray, stacklevel: int = 3) -> None:
    """Warn if components wider than all of the prior's would explain the rows much better."""
    assert isinstance(prior, Ash)
    sizes = prior._sizes()
    widest = np.abs(sizes).max()
    if np.abs(x - prior.mode).max() <= widest:
        return
    wider = default_grid(x - prior.mode, s)
    wider = wider[wider > 1.2 * widest]
    if not len(wider):
        return
    wider = np.append(wider, -wider) if prior.parts == "half-uniform" else wider
    extended = Ash(np.append(sizes, wider), parts=prior.parts, mode=prior.mode)
    given, best = (fit_prior(each, x, s, 0.1)[0] for each in (prior, extended))
    gain = weights.loglik(best, x, s) - weights.loglik(given, x, s)
    if gain > _CLEAR_GAIN:
        counts = len(x) * best._w[len(sizes) :]
        needed = np.abs(wider[counts >= min(0.5, counts.max())]).max() / (prior.sigma or 1.0)
        warnings.warn(
            f"the grid `sk` ends at {np.abs(prior._sk).max():.3g}, which is too narrow for these data, "
            f"so large effects are shrunk too far; extend it to {needed:.3g}, or leave `sk` out",
            GridWarning,
            stacklevel=stacklevel,
        )
