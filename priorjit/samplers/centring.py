"""The space of a log density: normal scores, except for the columns that a user asks to have centred."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from priorjit.language.errors import nearest
from priorjit.prior import Prior
from priorjit.runtime.callers import Caller
from priorjit.runtime.compiled import Compiled

_UNIT_DRAWS = 32
_COARSEST = 1e-6  # of a column's spread under the prior


def _members(prior: Prior, name: str) -> list[str]:
    """The free columns that a name stands for: itself, or a plate's elements."""
    found = [free for free in prior.free if name in (free, free.partition("[")[0])]
    if found:
        return found
    if any(name in (column, column.partition("[")[0]) for column in prior.names):
        raise ValueError(f"`{name}` is derived from other columns, so it cannot be centred.")
    hint = nearest(str(name), {free.partition("[")[0] for free in prior.free})
    raise ValueError(f"there is no column or plate `{name}` to centre.{f' Hint: {hint}' if hint else ''}")


def _spread(rows: np.ndarray) -> np.ndarray:
    return np.ptp(np.quantile(rows, [0.25, 0.75], axis=0), axis=0)


class Centring:
    """`units` has for each coordinate a power of 2 near its spread under the prior. Samplers assume 1."""

    def __init__(self, prior: Prior, names: Sequence[str]) -> None:
        members = {member for name in names for member in _members(prior, name)}
        model, self._prior = prior.compiled.model, prior
        self.compiled = prior.compiled.centred(members) if members else prior.compiled
        self._job = "screened_from_normal" if prior.constrained else "from_normal"
        self._is_centred = np.isin(prior.free, list(members)) if members else np.zeros(prior.ndim, bool)
        self._places = model.free_row.positions_in(model.row)
        self.units = self._units() if members else np.ones(prior.ndim)

    @property
    def forward(self) -> Caller:
        """To the columns, after which may come what the constraints say."""
        return self.compiled.caller(self._job)

    def _free_columns(self, compiled: Compiled, points: np.ndarray) -> np.ndarray:
        return compiled.caller(self._job)(points, strict=False)[:, self._places]

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        """The points that have the same columns as these rows of normal scores."""
        if not self._is_centred.any():
            return z
        x = self._free_columns(self._prior.compiled, z)
        return np.where(self._is_centred, self.compiled.caller("levels")(x, strict=False), z)

    def _units(self) -> np.ndarray:
        z = np.random.default_rng(0).standard_normal((_UNIT_DRAWS, len(self._is_centred)))
        x, points = self._free_columns(self._prior.compiled, z), self.from_normal(z)
        is_inside = np.isfinite(points).all(axis=1)  # a column may round to its bound
        if not is_inside.any():
            return np.ones(len(self._is_centred))
        x, points = x[is_inside], points[is_inside]
        self._require_resolved(x, self._free_columns(self.compiled, points))
        spread = _spread(points)
        return np.exp2(np.round(np.log2(np.where(self._is_centred & (spread > 0), spread, 1.0))))

    def _require_resolved(self, x: np.ndarray, returned: np.ndarray) -> None:
        """A value is rebuilt from a bound, so it has only the digits of its distance from that."""
        errors = np.median(np.abs(returned - x), axis=0)
        is_blurred = self._is_centred & (errors > _COARSEST * _spread(x) + 4 * np.spacing(abs(x).max(axis=0)))
        if is_blurred.any():
            raise ValueError(
                f"`{self._prior.free[is_blurred.argmax()]}` cannot be centred: its bounds are so far from "
                "its values that those would lose their digits. Narrow the bounds, or drop them."
            )
