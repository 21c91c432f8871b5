"""Maximum likelihood for a mixture's weights, by Newton's method on the simplex."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import float64
from numba.extending import register_jitable

from priorjit.runtime.fixed_kernels import fixed_kernel
from priorjit.shrinkage.base import Prior
from priorjit.shrinkage.priors import Ash
from priorjit.simd.entry_points import MATRIX

_CHUNK = 2**14  # values; a block of density ratios that stays in the cache
_MOST_STEPS = 200
_LARGEST_RATIO = 1e100  # its square must be finite


@register_jitable(fastmath={"reassoc", "contract"})
def _add_products(rows: np.ndarray, times: float, total: np.ndarray) -> None:
    """BLAS would share each small product among threads, which is 50 times slower when the cores are busy."""
    for j in range(len(rows)):
        for k in range(j + 1):
            product = 0.0
            for i in range(rows.shape[1]):
                product += rows[j, i] * rows[k, i]
            total[j, k] = total[k, j] = total[j, k] + times * product


@functools.cache
def _products_kernel() -> Any:
    return fixed_kernel(_add_products, (MATRIX, float64, MATRIX))


class Slopes(NamedTuple):
    """The penalised log-likelihood and its gradient in the weights."""

    value: float
    gradient: np.ndarray
    rows: float  # real and imagined

    @property
    def gap(self) -> float:
        """A bound on how far `value` is below its maximum, which holds because it is concave."""
        return max(float(self.gradient.max() - self.rows), 0.0)


class Stratum(NamedTuple):
    """Rows, each of which stands for `times` of the data's."""

    x: np.ndarray
    s: np.ndarray
    times: float = 1.0


def slopes(prior: Prior, strata: Sequence[Stratum], pseudocounts: Any = 0.0) -> Slopes:
    """`pseudocounts` are imagined rows that are known to come from each component."""
    w = np.maximum(prior._w, 1e-100)
    value, gradient, rows = np.sum(pseudocounts * np.log(w)), pseudocounts / w, np.sum(pseudocounts)
    for x, s, times in strata:
        outcome = prior._run("gradient", x, s)
        in_weights = outcome.scores[:, 0] if isinstance(prior, Ash) else prior._chain(outcome)
        gradient += times * np.minimum(in_weights, _LARGEST_RATIO)
        value, rows = value + times * outcome.loglik, rows + times * len(x)
    return Slopes(value, gradient, rows)


def loglik(prior: Prior, x: np.ndarray, s: np.ndarray) -> float:
    """By the kernel that a fit has compiled already."""
    return prior._run("gradient", x, s).loglik


def curvature(prior: Prior, strata: Sequence[Stratum], pseudocounts: Any = 0.0) -> np.ndarray:
    """Minus the Hessian in the weights, summed a block of rows at a time."""
    family, table = prior._family(), prior._table()
    total = np.zeros((int(table[1]), int(table[1])))
    add_products, step = _products_kernel(), max(_CHUNK // len(total), 256)
    for x, s, times in strata:
        for first in range(0, len(x), step):
            rows = slice(first, first + step)
            add_products(family.run("ratios", x[rows], s[rows], table).rows, times, total)
    if not isinstance(prior, Ash):  # its components come in another order, and may share a weight
        tables = np.array([family.table(corner, prior._fixed()) for corner in np.eye(prior.k)])
        shares = tables[:, 2 :: family.functions.STRIDE]
        total = shares @ total @ shares.T
    return total + np.diag(pseudocounts / np.maximum(prior._w, 1e-100) ** 2)


def newton_target(w: np.ndarray, at: Slopes, bending: np.ndarray, refines: bool = False) -> np.ndarray:
    """The weights that maximise the quadratic model at `w`.

    Subtracting rows * sum(w) from the objective makes the sum 1 at the optimum, which leaves only
    w >= 0: a problem of non-negative least squares.
    """
    from scipy.linalg import solve_triangular
    from scipy.optimize import nnls

    scale = np.sqrt(np.maximum(np.diag(bending), 1e-6 * at.rows))
    # Neighbours on a grid are almost collinear; a ridge about `w` leaves the optimum where it is.
    model = bending / np.outer(scale, scale) + 1e-13 * len(w) * np.eye(len(w))
    root = np.linalg.cholesky(model)
    wanted = root.T @ (w * scale) + solve_triangular(root, (at.gradient - at.rows) / scale, lower=True)
    target = nnls(root.T, wanted, maxiter=100 * len(w))[0] / scale
    if refines and (used := target > 0).any():
        # The large weights' rounding swamps a weight that serves one row, so solve for what is left.
        left = (at.gradient - at.rows) / scale - model @ ((target - w) * scale)
        refined = target[used] + np.linalg.solve(model[np.ix_(used, used)], left[used]) / scale[used]
        target[used] = refined if (refined > 0).all() else target[used]
    return target / target.sum() if target.any() else w


def maximise(
    prior: Prior,
    strata: Sequence[Stratum],
    pseudocounts: np.ndarray,
    gap: float,
    sample: Sequence[Stratum] = (),
) -> tuple[Prior, float]:
    """Climb from weights that are all positive until the maximum is within `gap`; also the gap reached.
    The first Hessian is that of the `sample`, if there is one."""
    at, bending = slopes(prior, strata, pseudocounts), None
    for _ in range(_MOST_STEPS):
        if at.gap <= gap:
            break
        w = prior._w
        if at.gradient[w > 0].max() > 3 * at.rows:
            # Newton's method only doubles a weight that is far too small, where EM mends it at once.
            prior = prior._replaced(_w=w * at.gradient / (w @ at.gradient))
            at, bending = slopes(prior, strata, pseudocounts), None
            continue
        if bending is None:
            bending, sample = curvature(prior, sample or strata, pseudocounts), ()
        direction = newton_target(w, at, bending, refines=at.gap < 1e-2) - w
        rounding = 1e-14 * (abs(at.value) + at.rows)
        # Far from the top, the model may drop a component that a few rows cannot do without.
        length = 1.0 if at.gradient @ direction < 0.5 else 0.99
        while length > 1e-9:
            moved = np.maximum(w + length * direction, 0.0)
            if moved[pseudocounts > 0].all():
                trial = prior._replaced(_w=moved / moved.sum())
                there = slopes(trial, strata, pseudocounts)
                if there.value >= at.value - rounding:
                    break
            length /= 2
        else:
            break
        if there.gap > 0.2 * at.gap:  # the Hessian costs several gradients, so keep it while it serves
            bending = None
        prior, at = trial, there
    return prior, at.gap


def maximise_tabulated(densities: np.ndarray, counts: np.ndarray, gap: float) -> tuple[np.ndarray, float]:
    """The best weights and their log-likelihood, from each component's density at rows with `counts`."""

    def height(w: np.ndarray) -> float:
        return float(np.sum(counts * np.log(np.einsum("k,ki", w, densities) + 1e-300)))

    w = np.full(len(densities), 1 / len(densities))
    for _ in range(_MOST_STEPS):
        ratios = densities / np.einsum("k,ki", w, densities)
        at = Slopes(height(w), np.einsum("ki,i", ratios, counts), counts.sum())
        if at.gap <= gap:
            break
        direction = newton_target(w, at, np.einsum("ki,li->kl", ratios * counts, ratios)) - w
        em = w * at.gradient / (w @ at.gradient)
        w = max([em, *(w + length * direction for length in (0.99, 0.5, 0.1))], key=height)
    return w, height(w)
