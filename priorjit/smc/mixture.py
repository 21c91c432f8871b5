"""A mixture that follows the particles from stage to stage, to draw proposals from.

Its parts are Student's t. A normal's tails are lighter than many a target's, which the particles then never
fill: on a normal score above 11, that alone put the log mass out by 4.
"""

from __future__ import annotations

import math

import numpy as np

_MOST_PARTS = 32
_VALUES_AT_ONCE = 2**16  # which stay in the cache
_POINTS_A_DIMENSION = 6  # that a new part needs
_REFITS, _FIRST_FITS = 2, 5  # rounds of expectation-maximisation
_LEAST_GAIN = 0.04  # nats a point on other particles, for which more parts are worth their time


def log_sum(terms: np.ndarray) -> np.ndarray:
    """Along the first axis. SciPy's `logsumexp` takes several times as long."""
    if len(terms) == 1:
        return terms[0]
    top = terms.max(axis=0)
    return top + np.log(relative_exp(terms, top).sum(axis=0))


def relative_exp(terms: np.ndarray, top: np.ndarray) -> np.ndarray:
    """exp(terms - top), kept above the range in which an exponential is slow."""
    shifted = terms - top
    return np.exp(np.maximum(shifted, -100, out=shifted), out=shifted)


class StudentMixture:
    def __init__(self, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> None:
        self.weights, self.means, self.covariances = weights / weights.sum(), means, covariances
        self.ndim = means.shape[1]
        self.freedom = 4 + 2 * self.ndim  # fewer degrees would waste most draws in many dimensions
        self.roots = np.linalg.cholesky(covariances * (1 + 1e-13 * self.ndim * np.eye(self.ndim)))
        inverses = np.linalg.inv(self.roots)
        self._whitening = inverses.reshape(-1, self.ndim)
        self._offsets = (inverses @ means[:, :, None]).reshape(-1, 1)
        self._log_heights = np.log(self.weights) - np.log(np.diagonal(self.roots, 0, 1, 2)).sum(axis=1)

    @classmethod
    def standard(cls, ndim: int) -> StudentMixture:
        return cls(np.ones(1), np.zeros((1, ndim)), np.eye(ndim)[None])

    @classmethod
    def around(cls, points: np.ndarray) -> StudentMixture:
        return cls(np.ones(1), points.mean(axis=1)[None], np.atleast_2d(np.cov(points))[None])

    def joined(self, other: StudentMixture, share: float) -> StudentMixture:
        weights = np.r_[(1 - share) * self.weights, share * other.weights]
        return StudentMixture(
            weights, np.r_[self.means, other.means], np.r_[self.covariances, other.covariances]
        )

    def tempered(self, power: float, prior_precision: np.ndarray) -> StudentMixture:
        precisions = power * np.linalg.inv(self.covariances) + (1 - power) * prior_precision
        return StudentMixture(self.weights, self.means, np.linalg.inv(precisions))

    @property
    def log_constant(self) -> float:
        """What `log_parts` lacks."""
        half = self.freedom / 2
        gammas = math.lgamma(half + self.ndim / 2) - math.lgamma(half)
        return gammas + half * math.log(self.freedom) - self.ndim / 2 * math.log(math.pi)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        widths = np.sqrt(self.freedom / rng.chisquare(self.freedom, count))
        points = self.draws(rng.multinomial(count, self.weights), widths, rng)
        return points.take(rng.permutation(count), axis=1) if len(self.weights) > 1 else points

    def log_parts(self, points: np.ndarray) -> np.ndarray:
        """The log of each part's weighted density, up to a constant."""
        logs = np.empty((len(self.weights), points.shape[1]))
        size = _VALUES_AT_ONCE // len(self._whitening) + 1
        for start in range(0, points.shape[1], size):
            white = self._whitening @ points[:, start : start + size]
            white -= self._offsets
            white = white.reshape(len(self.weights), self.ndim, -1)
            np.einsum("kdn,kdn->kn", white, white, out=logs[:, start : start + size])
        logs += self.freedom
        np.log(logs, out=logs)
        logs *= -(self.freedom + self.ndim) / 2
        logs += self._log_heights[:, None]
        return logs

    def widths(self, log_parts: np.ndarray, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A t is a normal of random width. This draws each point's width, given the point and its part."""
        degrees, own = self.freedom + self.ndim, log_parts[chosen, np.arange(len(chosen))]
        return np.exp((self._log_heights[chosen] - own) / degrees) / np.sqrt(
            rng.chisquare(degrees, len(chosen))
        )

    def draws(
        self, counts: np.ndarray, widths: np.ndarray, rng: np.random.Generator, pull: float = 1
    ) -> np.ndarray:
        """From each part in turn, as a normal with these widths about `pull` times its mean."""
        points, start = rng.standard_normal((self.ndim, len(widths))) * widths, 0
        for part, count in enumerate(counts):
            own = points[:, start : start + count]
            own[:] = self.roots[part] @ own + pull * self.means[part, :, None]
            start += count
        return points

    def shares(self, points: np.ndarray) -> np.ndarray:
        if len(self.weights) == 1:
            return np.ones((1, points.shape[1]))
        parts = self.log_parts(points)
        shares = relative_exp(parts, parts.max(axis=0))
        return shares / shares.sum(axis=0)

    def refitted(self, points: np.ndarray) -> StudentMixture:
        return _fitted(points, self.shares(points), self.covariances, _REFITS if len(self.weights) > 1 else 1)

    def carried(self, old: np.ndarray, new: np.ndarray) -> StudentMixture:
        """The same parts, for the same points in other coordinates."""
        scales = new.std(axis=1) / old.std(axis=1)
        return _fitted(new, self.shares(old), self.covariances * np.outer(scales, scales), 1)

    def split(self, points: np.ndarray, keys: np.ndarray) -> StudentMixture:
        """Each large part in two, by whether its row of `keys` is above its mean."""
        large = np.argsort(-self.weights)[: _MOST_PARTS - len(self.weights)]
        large = large[self.weights[large] * self._room(points) > 2]
        if not len(large):
            return self
        shares, keys = self.shares(points), np.broadcast_to(keys, (len(self.weights), points.shape[1]))[large]
        upper = shares[large] * (keys > np.average(keys, 1, shares[large])[:, None])
        shares[large] -= upper
        covariances = np.vstack([self.covariances, self.covariances[large]])
        return _fitted(points, np.vstack([shares, upper]), covariances, _FIRST_FITS)

    def clustered(self, points: np.ndarray, rng: np.random.Generator) -> StudentMixture:
        """Many new parts at once, from the centres that k-means++ would start with."""
        count = min(_MOST_PARTS, self._room(points))
        if count < 2 * len(self.weights):
            return self
        distances, nearest = np.empty((count, points.shape[1])), np.full(points.shape[1], 1e100)
        for row in distances:
            ends = nearest.cumsum()
            row[:] = ((points - points[:, np.searchsorted(ends, rng.random() * ends[-1]), None]) ** 2).sum(0)
            nearest = np.minimum(nearest, row)
        usual = np.average(self.covariances, 0, self.weights) / (4 * count ** (2 / self.ndim))
        return _fitted(points, 1.0 * (distances == nearest), np.tile(usual, (count, 1, 1)), _FIRST_FITS)

    def _room(self, points: np.ndarray) -> int:
        return points.shape[1] // (_POINTS_A_DIMENSION * (self.ndim + 2))

    def is_better(self, other: StudentMixture, points: np.ndarray) -> bool:
        if self is other:
            return False
        return np.mean(log_sum(self.log_parts(points)) - log_sum(other.log_parts(points))) > _LEAST_GAIN


def _fitted(points: np.ndarray, shares: np.ndarray, expected: np.ndarray, rounds: int) -> StudentMixture:
    """By expectation-maximisation. An `expected` covariance counts as a few points, to steady a part."""
    pseudocount = len(points) / 2 + 1
    kept = shares.sum(axis=1) > 2
    if not kept.any():
        raise np.linalg.LinAlgError("the points have no finite density")
    shares, expected = shares[kept], expected[kept]
    counts = shares.sum(axis=1)
    means = shares @ points.T / counts[:, None]
    offsets = points - means[:, :, None]
    offsets *= np.sqrt(shares)[:, None]
    scatter = offsets @ offsets.transpose(0, 2, 1)
    covariances = (scatter + pseudocount * expected) / (counts + pseudocount)[:, None, None]
    fit = StudentMixture(counts, means, covariances)
    return fit if rounds == 1 else _fitted(points, fit.shares(points), expected, rounds - 1)
