"""The space of a log density: normal scores, except for the columns that a user asks to have centred."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from priorjit.language.errors import nearest
from priorjit.prior import Prior
from priorjit.runtime.callers import Caller

# A centred coordinate is sought as _TINY * sinh(level), which has the same digits in any units.
_TINY, _REACH, _HALVINGS = 1e-100, 460.0, 50
_UNIT_DRAWS = 32


def _members(prior: Prior, name: str) -> list[str]:
    """The free columns that a name stands for: itself, or a plate's elements."""
    found = [free for free in prior.free if name in (free, free.partition("[")[0])]
    if found:
        return found
    if any(name in (column, column.partition("[")[0]) for column in prior.names):
        raise ValueError(f"`{name}` is derived from other columns, so it cannot be centred.")
    hint = nearest(str(name), {free.partition("[")[0] for free in prior.free})
    raise ValueError(f"there is no column or plate `{name}` to centre.{f' Hint: {hint}' if hint else ''}")


class Centring:
    def __init__(self, prior: Prior, names: Sequence[str]) -> None:
        members = {member for name in names for member in _members(prior, name)}
        model, self._prior = prior.compiled.model, prior
        self.compiled = prior.compiled.centred(members) if members else prior.compiled
        self._job = "screened_from_normal" if prior.constrained else "from_normal"
        self._is_centred = np.isin(prior.free, list(members)) if members else np.zeros(prior.ndim, bool)
        self._places = model.free_row.positions_in(model.row)[self._is_centred]

    @property
    def forward(self) -> Caller:
        """To the columns, after which may come what the constraints say."""
        return self.compiled.caller(self._job)

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        """The points that have the same columns as these rows of normal scores, found by bisection."""
        if not len(self._places):
            return z
        points, wanted = z.copy(), self._prior.compiled.caller(self._job)(z, strict=False)[:, self._places]

        def columns(coordinates: np.ndarray | float) -> np.ndarray:
            points[:, self._is_centred] = coordinates
            return self.forward(points, strict=False)[:, self._places]

        direction, levels = np.sign(columns(0.5) - columns(-0.5)), np.zeros(wanted.shape)
        for step in _REACH * 0.5 ** np.arange(1, _HALVINGS):
            found = columns(_TINY * np.sinh(levels))
            levels += step * np.where(np.isnan(found), -np.sign(levels), np.sign(wanted - found) * direction)
        columns(_TINY * np.sinh(levels))
        return points

    @cached_property
    def units(self) -> np.ndarray:
        """For each coordinate, a power of 2 near its spread under the prior. Samplers assume about 1."""
        z = np.random.default_rng(0).standard_normal((_UNIT_DRAWS, len(self._is_centred)))
        spread = np.ptp(np.quantile(self.from_normal(z), [0.25, 0.75], axis=0), axis=0)
        return np.exp2(np.round(np.log2(np.where(self._is_centred & (spread > 0), spread, 1.0))))
