"""Random rows of a model, under its constraints and factors."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from priorjit.runtime.compiled import Compiled
from priorjit.runtime.counting import log_weights

VALUES_AT_ONCE = 2**18
_PATIENCE = 10_000  # points for each one that is kept, before the constraints are surveyed

Points = Callable[[int], np.ndarray]


def _seeded(points: Points) -> np.random.Generator:
    return np.random.default_rng(np.ascontiguousarray(points(2)[:, :4]).view(np.uint64).ravel())


def _by_trial(compiled: Compiled, out: np.ndarray, points: Points, most: int) -> int:
    """How many rows it filled, which is all unless the constraints turn out too tight."""
    done, tried, screened = 0, 0, compiled.caller("screened_transform").quick
    rng = _seeded(points) if compiled.model.factors else None
    while done < len(out):
        rows = screened(points(min(most, 2 ** int(max(len(out) - done, tried) + 63).bit_length())))
        is_kept = rows[:, -1] > 0
        if rng is not None:
            least = compiled.constraints.survey.log_top - rng.standard_exponential(len(rows))
            is_kept = log_weights(rows, has_factors=True) > least
        kept = rows.take(is_kept.nonzero()[0][: len(out) - done], axis=0)
        out[done : done + len(kept)] = kept[:, : out.shape[1]]
        done, tried = done + len(kept), tried + len(rows)
        if tried > _PATIENCE * (done + 1) and not compiled.constraints.survey.is_counted:
            break
    return done


def sample(compiled: Compiled, n: int, points: Points) -> np.ndarray:
    """`n` rows of all columns. `points(rows)` gives the next points of the cube."""
    width, ndim, constraints = compiled.model.row.width, compiled.model.free_row.width, compiled.constraints
    out, done = np.empty((n, width)), 0
    most = 2 ** max(3, (VALUES_AT_ONCE // max(width, 1)).bit_length())
    if not constraints.exist:
        for start in range(0, n, most):
            compiled.caller("transform")(points(min(most, n - start)), out=out[start : start + most])
        return out
    if not compiled.model.factors or constraints.survey.is_counted:
        done = _by_trial(compiled, out, points, most)
    if done < n:
        rng = _seeded(points)
        for start in range(done, n, most):
            z = constraints.restricted.normal_draws(min(most, n - start), ndim, rng)
            out[start : start + most] = compiled.caller("screened_from_normal")(z)[:, :width]
    return out
