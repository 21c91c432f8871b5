"""UltraNest, made to cope with forbidden points and derived columns."""

from __future__ import annotations

from typing import Any

import numpy as np
from ultranest import ReactiveNestedSampler

_FORBIDDEN = -1e100
_SPREAD = 4e-6  # relative; small enough that a resumed run finds the likelihood unchanged
_POINTS_AT_ONCE, _MOST_VALUES = 8, 2**18


def off_the_plateau(values: np.ndarray) -> np.ndarray:
    """Each -inf becomes its own very low number.

    UltraNest drops equal values without replacing them, which leaves few live points, or none that is
    allowed. Ranked at random, they are replaced one by one as it measures their volume.
    """
    forbidden = (values == -np.inf).nonzero()[0]
    if len(forbidden):
        values[forbidden] = _FORBIDDEN * (1 + _SPREAD * np.random.random(len(forbidden)))  # noqa: NPY002
    return values


class _WholeCube:
    """A step sampler that draws from the whole cube, with the global generator that UltraNest seeds."""

    nsteps = 0

    def __init__(self, allowed_mass: float) -> None:
        self._allowed_mass = allowed_mass

    def region_changed(self, values: np.ndarray, region: Any) -> None:
        """The region plays no part."""

    def __next__(self, region: Any, *, transform: Any, loglike: Any, Lmin: float, **_: Any) -> Any:
        share, ndim = self._allowed_mass + (Lmin / _FORBIDDEN - 1) / _SPREAD, region.u.shape[1]
        rows = 1 + int(min(_POINTS_AT_ONCE / share, _MOST_VALUES / ndim))
        u = np.random.random((rows, ndim))  # noqa: NPY002
        x = transform(u)
        values = loglike(x)
        kept = values > Lmin
        return u[kept], x[kept], values[kept], int(kept.sum())


class Sampler(ReactiveNestedSampler):
    allowed_mass = 1.0
    Lmin = 0.0
    _stepsampler: Any = None

    @property
    def stepsampler(self) -> Any:
        """While a live point is forbidden, a region or a walk could miss what is allowed."""
        if _FORBIDDEN * (1 + _SPREAD) <= self.Lmin <= _FORBIDDEN:
            return _WholeCube(self.allowed_mass)
        return self._stepsampler

    @stepsampler.setter
    def stepsampler(self, stepsampler: Any) -> None:
        self._stepsampler = stepsampler

    @property
    def build_tregion(self) -> bool:
        """Whether to filter by an ellipsoid around the stored columns. Derived ones can make it singular."""
        return self._build_tregion and not self.derivedparamnames and self.allowed_mass == 1

    @build_tregion.setter
    def build_tregion(self, wanted: bool) -> None:
        self._build_tregion = wanted
