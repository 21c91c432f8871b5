"""A mixture of normal distributions, fitted to weighted points by EM and grown by splitting its parts.

Stored sampler runs resume through this fit, so a change to any number here is a breaking change.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

MOST_PARTS = 64
_GROWTH = 0.4  # the share of the parts that a round splits
_PATIENCE = 2  # rounds of splitting tried in vain before the search ends
_STEPS, _SETTLED = 30, 2e-4  # of EM in a round, and the gain in nats a step at which it ends sooner
_RIDGE = 1e-13  # on covariances, in units of the overall covariance
_NEGLIGIBLE = 1e-4  # a responsibility that a covariance can do without
_PRICE = 1e-3  # in nats a dimension, which a larger mixture must gain; and it must gain a standard error


class Points(NamedTuple):
    values: np.ndarray  # (d, n): the long axis is last, where NumPy is quick
    shares: np.ndarray  # they sum to 1

    @property
    def effective_size(self) -> float:
        return float(1 / np.sum(self.shares**2))

    def of(self, columns: list[int]) -> Points:
        return Points(self.values[columns], self.shares)

    def subset(self, kept: np.ndarray) -> Points:
        return Points(self.values.compress(kept, axis=1), self.shares[kept] / self.shares[kept].sum())


class NormalMixture(NamedTuple):
    weights: np.ndarray  # (K,)
    means: np.ndarray  # (K, d)
    whiteners: np.ndarray  # (K, d, d): the inverses of the covariances' Cholesky factors

    def _part_log_densities(self, values: np.ndarray) -> np.ndarray:
        logs = np.empty((len(self.weights), values.shape[1]))
        for row, mean, whitener in zip(logs, self.means, self.whiteners, strict=True):
            residuals = whitener @ (values - mean[:, None])
            np.einsum("in,in->n", residuals, residuals, out=row)
        scales = np.log(np.diagonal(self.whiteners, axis1=1, axis2=2) / math.sqrt(2 * math.pi)).sum(axis=1)
        logs *= -0.5
        logs += (np.log(self.weights) + scales)[:, None]
        return logs

    def posterior(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each part's responsibility for each point, and the points' log densities."""
        terms = self._part_log_densities(values)
        terms -= (top := terms.max(axis=0))
        np.exp(terms.clip(min=-100, out=terms), out=terms)  # subnormal numbers are slow
        terms /= (total := terms.sum(axis=0))
        return terms, top + np.log(total)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        return self.posterior(values)[1]

    @property
    def sds(self) -> np.ndarray:
        return np.linalg.norm(np.linalg.inv(self.whiteners), axis=2)

    def moved(self, shift: np.ndarray, factor: np.ndarray) -> NormalMixture:
        """That of `shift + factor @ y`, for a lower triangular factor."""
        return NormalMixture(
            self.weights, shift + self.means @ factor.T, np.tril(self.whiteners @ np.linalg.inv(factor))
        )

    def draws(self, count: int, random: np.random.RandomState) -> np.ndarray:
        parts = random.choice(len(self.weights), count, p=self.weights)
        noise, values = random.standard_normal((count, self.means.shape[1])), self.means[parts]
        for part, factor in enumerate(np.linalg.inv(self.whiteners)):
            values[parts == part] += noise[parts == part] @ factor.T
        return values.T


def triangular_factor(points: Points) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and the covariance's Cholesky factor by QR, which does not square the condition number."""
    origin = points.values[:, np.argmax(points.shares)]
    mean = origin + (points.values - origin[:, None]) @ points.shares
    upper = np.asarray(np.linalg.qr(((points.values - mean[:, None]) * np.sqrt(points.shares)).T, mode="r"))
    return mean, upper.T * np.where(np.diag(upper) < 0, -1, 1)


def _shrunk(estimates: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The parts' estimates, drawn to their common value by James and Stein's rule as far as they agree."""
    common = np.average(estimates, axis=0, weights=1 / variances)
    scatter = np.sum((estimates - common) ** 2 / variances, axis=0)
    kept = 1 - 1.5 * (len(estimates) - 1) / np.maximum(scatter, 1e-300)
    return common + kept.clip(min=0) * (estimates - common)


def _regularised(
    weights: np.ndarray, means: np.ndarray, covariances: np.ndarray, size: float
) -> NormalMixture:
    """Within a part, each coordinate is a regression on those before it.

    Most of its coefficients are alike in all parts. Sharing those lets a curve in two of many dimensions have
    as many parts as it needs.
    """
    dimensions, counts = means.shape[1], (weights * size)[:, None]
    identity = np.eye(dimensions)
    whiteners = np.tril(np.linalg.inv(np.linalg.cholesky(covariances)))
    if len(weights) == 1:
        return NormalMixture(weights, means, whiteners)
    precisions = np.diagonal(whiteners, axis1=1, axis2=2)
    noise = 1 / (precisions**2 * (counts - np.arange(dimensions)).clip(min=1))
    leverage = np.roll(np.cumsum(whiteners**2, axis=1), 1, axis=1) * np.tri(dimensions, k=-1)
    slope_noise = noise[:, :, None] * np.where(leverage > 0, leverage, 1)
    rows = identity + np.tril(_shrunk(whiteners / precisions[:, :, None], slope_noise), -1)

    intercepts = np.einsum("kij,kj->ki", rows, means)
    shared = _shrunk(intercepts, noise)
    variances = np.sum((rows @ covariances) * rows, axis=2).clip(min=_RIDGE) + (intercepts - shared) ** 2
    variances = np.exp(_shrunk(np.log(variances) + 2 / counts, np.broadcast_to(2 / counts, variances.shape)))
    return NormalMixture(
        weights, np.linalg.solve(rows, shared[..., None])[..., 0], rows / np.sqrt(variances)[..., None]
    )


def _fewest_points(dimensions: int) -> int:
    """Below this, a part's covariance is nearly singular by chance."""
    return dimensions + 6


def _maximised(points: Points, responsibilities: np.ndarray) -> NormalMixture:
    values, dimensions = points.values, len(points.values)
    shares = responsibilities * points.shares
    masses = shares.sum(axis=1)
    sizes = masses**2 / (shares @ points.shares).clip(min=1e-300)
    kept = (sizes >= _fewest_points(dimensions)) | (sizes == sizes.max())
    shares, masses = shares[kept], masses[kept]
    means = shares @ values.T / masses[:, None]
    covariances = np.empty((len(masses), dimensions, dimensions))
    for part, is_member in enumerate(responsibilities[kept] > _NEGLIGIBLE):
        members = np.flatnonzero(is_member)
        centred = values.take(members, axis=1) - means[part, :, None]
        covariances[part] = (centred * shares[part, members]) @ centred.T / masses[part]
    scales = 1 + np.trace(covariances, axis1=1, axis2=2)[:, None, None]
    covariances += _RIDGE * scales * np.eye(dimensions)
    return _regularised(masses / masses.sum(), means, covariances, points.effective_size)


def _settled(points: Points, responsibilities: np.ndarray, steps: int = _STEPS) -> NormalMixture:
    before = -np.inf
    for _ in range(steps):
        mixture = _maximised(points, responsibilities)
        responsibilities, logs = mixture.posterior(points.values)
        score = logs @ points.shares
        if abs(score - before) < _SETTLED:
            break
        before = score
    return mixture


def _cut(residuals: np.ndarray, shares: np.ndarray) -> tuple[float, np.ndarray]:
    """How far from normal a part's residuals are, by their third and fourth moments, and the best halving."""
    dimensions, squares = len(residuals), np.sum(residuals**2, axis=0)
    weighted = residuals * shares
    skew = np.concatenate([(weighted * row) @ residuals.T for row in residuals])
    kurtosis = (weighted * squares) @ residuals.T - (dimensions + 2) * np.eye(dimensions)
    radial = np.trace(kurtosis) / dimensions
    strengths, directions = np.linalg.eigh(skew.T @ skew / 2 + kurtosis @ kurtosis / (2 * dimensions + 4))
    heavy = max(radial, 0) ** 2 * dimensions / (2 * dimensions + 4)
    if heavy > 2 * strengths[-1]:  # a core and a halo
        return heavy, squares > dimensions
    direction = directions[:, -1] * np.sign(directions[np.argmax(np.abs(directions[:, -1])), -1])
    chance = dimensions * (dimensions + 2) / 2 * np.sum(shares**2)
    return strengths[-1] - chance, direction @ residuals > 0


def _split(points: Points, mixture: NormalMixture) -> np.ndarray | None:
    """Responsibilities in which the parts that fit worst are halved, if any is large enough."""
    responsibilities, size = mixture.posterior(points.values)[0], points.effective_size
    cuts = []
    for part, (weight, mean, whitener) in enumerate(zip(*mixture, strict=True)):
        if weight * size >= 3 * _fewest_points(len(mean)):
            members = np.flatnonzero(responsibilities[part] > 0.01)
            shares = responsibilities[part, members] * points.shares[members]
            misfit, side = _cut(whitener @ (points.values[:, members] - mean[:, None]), shares / shares.sum())
            cuts.append((weight * math.log1p(max(misfit, 0) + 0.1), part, members[side]))
    count = min(math.ceil(_GROWTH * len(mixture.weights)), MOST_PARTS - len(mixture.weights))
    cuts = sorted(cuts, key=lambda cut: -cut[0])[:count]
    halves = np.zeros((len(cuts), len(points.shares)))
    for half, (_, part, members) in zip(halves, cuts, strict=True):
        half[members] = responsibilities[part, members]
        responsibilities[part] -= half
    return np.vstack([responsibilities, halves]) if cuts else None


def _whitened(points: Points) -> tuple[Points, np.ndarray, np.ndarray]:
    mean, factor = triangular_factor(points)
    diagonal = np.diag_indices(len(mean))
    factor[diagonal] = np.maximum(factor[diagonal], 1e-7 * np.linalg.norm(factor, axis=1).clip(min=1e-7))
    return Points(np.linalg.solve(factor, points.values - mean[:, None]), points.shares), mean, factor


def grown(points: Points, held_out: Points | None) -> NormalMixture:
    """The mixture of the size that predicts the held-out points best. Without any, it is one normal."""
    points, mean, factor = _whitened(points)
    best = mixture = _maximised(points, np.ones((1, len(points.shares))))
    if held_out is None:
        return best.moved(mean, factor)

    def scores(candidate: NormalMixture) -> np.ndarray:
        return candidate.moved(mean, factor).log_density(held_out.values)

    best_scores, failures = scores(best), 0
    for _ in range(20):
        if failures > _PATIENCE or (responsibilities := _split(points, mixture)) is None:
            break
        mixture = _settled(points, responsibilities)
        new_scores = scores(mixture)
        gains = (new_scores - best_scores).clip(-20, 20)  # so that one stray point does not decide
        gain = gains @ held_out.shares
        if gain > max(_PRICE * len(mean), np.linalg.norm((gains - gain) * held_out.shares)):
            best, best_scores, failures = mixture, new_scores, 0
        else:
            failures += 1
    return best.moved(mean, factor)


def refined(points: Points, start: NormalMixture, steps: int) -> NormalMixture:
    white, mean, factor = _whitened(points)
    return _settled(white, start.posterior(points.values)[0], steps).moved(mean, factor)
