"""Maximum likelihood for a mixture's weights, by Newton's method on the simplex."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from priorjit.runtime.mixture_kernels import information_kernel, weight_formulas
from priorjit.shrinkage.base import Prior
from priorjit.shrinkage.priors import Ash

_CHUNK = 2**14  # values; a block of density ratios that stays in the cache
_MOST_STEPS = 200
_LARGEST_RATIO = 1e100  # its square must be finite


class Slopes(NamedTuple):
    """The penalised log-likelihood and its gradient in the weights."""

    value: float
    gradient: np.ndarray
    rows: float  # with the pseudocounts

    @property
    def gap(self) -> float:
        """A bound on how far `value` is below its maximum, which holds because it is concave."""
        return max(float(self.gradient.max() - self.rows), 0.0)


class Stratum(NamedTuple):
    """Rows, each of which stands for `times` of the data's."""

    x: np.ndarray
    s: np.ndarray
    times: float = 1.0


def slopes(prior: Prior, strata: Sequence[Stratum], pseudocounts: np.ndarray | None = None) -> Slopes:
    """`pseudocounts` are the penalty, as a Dirichlet prior: rows that count for one component alone."""
    value, gradient, rows = 0.0, np.zeros(len(prior._w)), 0.0
    if pseudocounts is not None:
        formulas = weight_formulas()
        value, rows = pseudocounts @ formulas.log_mass(prior._w), pseudocounts.sum()
        gradient = pseudocounts * formulas.log_mass_slope(prior._w)
    for x, s, times in strata:
        outcome = prior._run("gradient", x, s)
        in_weights = outcome.scores[:, 0] if isinstance(prior, Ash) else prior._chain(outcome)
        gradient += times * np.minimum(in_weights, _LARGEST_RATIO)
        value, rows = value + times * outcome.loglik, rows + times * len(x)
    return Slopes(value, gradient, rows)


def loglik(prior: Prior, x: np.ndarray, s: np.ndarray) -> float:
    """By the kernel that a fit has compiled already."""
    return prior._run("gradient", x, s).loglik


def information(
    prior: Prior, strata: Sequence[Stratum], pseudocounts: np.ndarray | None = None
) -> np.ndarray:
    """Minus the Hessian in the weights, summed a block of rows at a time."""
    family, table = prior._family(), prior._table()
    total = np.zeros((int(table[1]), int(table[1])))
    add_information, step = information_kernel(), max(_CHUNK // len(total), 256)
    for x, s, times in strata:
        for first in range(0, len(x), step):
            rows = slice(first, first + step)
            add_information(family.run("ratios", x[rows], s[rows], table).rows, times, total)
    if not isinstance(prior, Ash):  # its components come in another order, and may share a weight
        tables = np.array([family.table(corner, prior._fixed()) for corner in np.eye(prior.k)])
        shares = tables[:, 2 :: family.functions.STRIDE]
        total = shares @ total @ shares.T
    if pseudocounts is not None:
        total -= np.diag(pseudocounts * weight_formulas().log_mass_curvature(prior._w))
    return total


def newton_target(w: np.ndarray, at: Slopes, curvature: np.ndarray, refines: bool = False) -> np.ndarray:
    """The weights that maximise the quadratic model at `w`.

    Subtracting rows * sum(w) from the objective makes the sum 1 at the optimum, which leaves only
    w >= 0: a problem of non-negative least squares.
    """
    from scipy.linalg.lapack import dpotrf, dtrtrs  # the usual wrappers take longer than the work
    from scipy.optimize import nnls

    scale = np.sqrt(np.maximum(curvature.diagonal(), 1e-6 * at.rows))
    model, slope = curvature / (scale[:, None] * scale), (at.gradient - at.rows) / scale
    # Neighbours on a grid are almost collinear; a ridge about `w` leaves the optimum where it is.
    model.flat[:: len(w) + 1] += 1e-13 * len(w)
    root, failed = dpotrf(model, lower=True)
    if failed:
        raise np.linalg.LinAlgError("the likelihood's curvature in the weights is not positive definite")
    wanted = root.T @ (w * scale) + dtrtrs(root, slope, lower=True)[0]
    target = nnls(root.T, wanted, maxiter=100 * len(w))[0] / scale
    if refines and (used := target > 0).any():
        # The large weights' rounding swamps a weight that serves one row, so solve for what is left.
        left = slope - model @ ((target - w) * scale)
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
    at, curvature = slopes(prior, strata, pseudocounts), None
    for _ in range(_MOST_STEPS):
        if at.gap <= gap:
            break
        w = prior._w
        if at.gradient[w > 0].max() > 3 * at.rows:
            # Newton's method only doubles a weight that is far too small, where EM mends it at once.
            prior = prior._replaced(_w=w * at.gradient / (w @ at.gradient))
            at, curvature = slopes(prior, strata, pseudocounts), None
            continue
        if curvature is None:
            curvature, sample = information(prior, sample or strata, pseudocounts), ()
        direction = newton_target(w, at, curvature, refines=at.gap < 1e-2) - w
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
            curvature = None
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
        curvature = np.zeros((len(w), len(w)))
        information_kernel()(ratios * np.sqrt(counts), 1.0, curvature)
        direction = newton_target(w, at, curvature) - w
        em = w * at.gradient / (w @ at.gradient)
        w = max([em, *(w + length * direction for length in (0.99, 0.5, 0.1))], key=height)
    return w, height(w)
