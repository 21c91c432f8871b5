"""Leading particles from a prior's draws to those that its constraints allow."""

from __future__ import annotations

import numpy as np
from scipy.special import ndtr

from priorjit.runtime.compiled import Compiled
from priorjit.smc.paths import confine
from priorjit.smc.populations import Populations


def uniform_axes(z: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The free columns that are linear in the cube, or whose logs are, judged from some rows of both."""
    u = ndtr(z) - ndtr(z).mean(axis=0)

    def is_linear(values: np.ndarray) -> np.ndarray:
        values = values - values.mean(axis=0)
        return (u * values).sum(axis=0) ** 2 > (1 - 1e-9) * (u**2).sum(axis=0) * (values**2).sum(axis=0)

    with np.errstate(all="ignore"):
        return np.flatnonzero(is_linear(x) | is_linear(np.log(np.abs(x))))


def lead_to_prior(populations: Populations, compiled: Compiled) -> None:
    def allowed(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = compiled.caller("screened_from_normal")(np.ascontiguousarray(z.T), strict=False)
        return np.zeros(len(rows)), np.where(rows[:, -1] > 0, 0.0, -np.inf)

    confine(populations, allowed)
