"""The part of the prior that MultiNest leaves out.

It redraws a first live point that is at or below `log_zero`, so its unit of volume is the rest. That is right
for a point that `require` forbids. Where the likelihood rules points out, it would raise the evidence.
"""

from __future__ import annotations

import math

import numpy as np

from priorjit.prior import Prior
from priorjit.samplers.functions import Likelihood

_BLOCK = 100  # draws; if the first block has none ruled out, the share is within a few percent of 1
_MOST_DRAWS_A_FIND = 10_000


def log_kept_share(prior: Prior, likelihood: Likelihood, log_zero: float, live_points: int) -> float:
    """The log share of the allowed region that is above `log_zero`, measured better than by the live points.
    The seed is fixed, so that all MPI ranks, and a resumed run, get the same number."""
    rng, region = np.random.default_rng(0), prior.without_factors()
    tried = kept = 0
    while kept < 4 * live_points:
        x = region.sample(_BLOCK, rng)
        if prior.compiled.model.factors:
            x = x[prior.log_factor(x) > -np.inf]
        tried += len(x)
        kept += int(np.count_nonzero(likelihood.batch(x) > log_zero))
        if kept == tried >= _BLOCK:
            break
        if tried > _MOST_DRAWS_A_FIND * (kept + 5):
            raise ValueError(
                f"the likelihood is above `log_zero` at only {kept} of {tried:,} draws of the prior, too few "
                "for MultiNest to start. Narrow the prior, or use pj.samplers.smc."
            )
    return math.log(kept / tried)
