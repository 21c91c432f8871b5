"""The share of a prior that its constraints allow."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from priorjit.language.errors import PriorError
from priorjit.runtime.calls import Caller

LEAST_MASS = 1e-5
_REPLICATES, _TARGET_ERROR = 16, 5e-4
_FIRST_POINTS, _MOST_POINTS = 2**14, 2**20  # in each replicate
_MOST_VALUES, _VALUES_AT_ONCE = 2**29, 2**20


class Mass(NamedTuple):
    log: float
    error: float  # one standard error of the log


def allowed_mass(screen: Caller) -> Mass:
    """Counts the allowed points of a Sobol sequence under fixed random shifts, whose scatter is the error."""
    from scipy.stats import qmc

    width, rng = screen.program.inputs, np.random.default_rng(0)
    sobol = qmc.Sobol(width, rng=rng) if width <= qmc.Sobol.MAXDIM else None
    shifts = rng.integers(2**30, size=(_REPLICATES, width), dtype=np.int32)
    rows = min(_FIRST_POINTS, 2 ** int(math.log2(max(_VALUES_AT_ONCE / width, 1))))
    hits, count, goal = np.zeros(_REPLICATES), 0, rows
    while True:
        while count < goal:
            points = ((sobol.random(rows) if sobol else rng.random((rows, width))) * 2**30).astype(np.int32)
            try:
                hits += [screen(((points ^ shift) + 0.5) * 2.0**-30).sum() for shift in shifts]
            except ValueError as fault:
                raise PriorError(f"the constraints allow a point that is not valid, {fault}") from None
            count += rows
        mass, error = (
            hits.mean() / count,
            hits.std(ddof=1) / math.sqrt(_REPLICATES) / max(hits.mean(), 1e-300),
        )
        settled = mass > 0 and error < _TARGET_ERROR and count >= _FIRST_POINTS
        if settled or count >= _MOST_POINTS or 2 * count * _REPLICATES * width > _MOST_VALUES:
            break
        goal *= 2
    if mass < LEAST_MASS:
        found = (
            f"only {mass:.1g} of the prior"
            if mass
            else f"none of {count * _REPLICATES:,} points of the prior"
        )
        hint = "check the constraints, or declare them with Ordered, Truncated or dependent bounds."
        raise PriorError(
            f"the constraints allow {found}; the least mass that works is {LEAST_MASS:g}.", hint=hint
        )
    return Mass(math.log(mass), max(error, 1 / hits.sum()))
