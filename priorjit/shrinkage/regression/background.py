"""What the coefficients would be if none were exactly 0.

Data seldom tell a few effects from many small ones. Favouring the point mass settles that in the way
that is safe for discoveries and unsafe for intervals, most of which would shrink to [0, 0]. So a second,
short chain settles it the other way, and an interval reaches as far as either chain calls for.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from priorjit.shrinkage.priors import Ash
from priorjit.shrinkage.regression.chain import GibbsChain
from priorjit.shrinkage.regression.objective import Objective, squared

_LEAST_SWEEPS, _MOST_SWEEPS, _WORK = 60, 400, 3e8
_ONE_SIDED = 1.645  # standard errors: an upper bound at 95%


class Background(NamedTuple):
    """Each coefficient's posterior mean and standard deviation, and the size of the typical effect."""

    mean: np.ndarray
    sd: np.ndarray
    size: float


def _dense_prior(objective: Objective, coef: np.ndarray, sigma: float) -> tuple[Ash, int]:
    """A prior, and the place of the component with most of its mass, which spreads the signal evenly.
    If the data object, the chain moves that mass to narrower ones; if they cannot tell, it stays."""
    norms = objective.design.norms
    # With more columns than rows, small effects can pass for all of the noise.
    signal = squared(coef * norms / sigma) + objective.rows
    signal *= 1 + _ONE_SIDED * math.sqrt(2 / objective.rows)  # few rows leave the variance itself in doubt
    even = sigma * math.sqrt(signal / squared(norms))
    negligible = 0.3 * sigma / math.sqrt(squared(norms) / math.sqrt(objective.rows))
    below = min(max(math.ceil(math.log2(even / negligible)), 1), 30)
    above = max(math.ceil(math.log2(np.abs(coef).max() / even + 1)), 1)
    w = np.concatenate([np.full(below, 0.05 / below), [1.0], np.full(above, 1 / len(coef) / above)])
    return Ash(even * 2.0 ** np.arange(-below, above + 1), w / w.sum(), scaled=False), below


def background(objective: Objective, sparse: GibbsChain) -> Background:
    chain = sparse.under(*_dense_prior(objective, sparse.coef, sparse.sigma))
    sweeps = int(np.clip(_WORK / objective.design.cost, _LEAST_SWEEPS, _MOST_SWEEPS))
    sweeps = min(sweeps, _LEAST_SWEEPS + 2 * len(chain.coef))
    kept = sweeps - sweeps // 3
    chain.advance(sweeps - kept)
    chain.start_averaging("moments")
    w = sum(trace.w.sum(axis=0) for trace in chain.run(kept)) / kept
    origin, units, _, sums = chain.averages
    shift, square = sums / kept
    sd = units * np.sqrt(np.maximum(square - shift**2, 0.0))
    return Background(origin + units * shift, sd, float(w @ chain.prior._fixed()))
