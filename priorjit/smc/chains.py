"""Markov chains that run side by side until they have forgotten where they began."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from priorjit.smc.charts import Chart
from priorjit.smc.moves import Coordinates, CrankNicolson, Differential, Guide, Independent, Move

# For normal scores: the log of what already multiplies the prior, and the score that is being brought in.
# Neither is NaN, and where the first is -inf so is the second.
Evaluate = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_EXPLORE_EVERY, _STEPS_A_RUN = 4, 8
# The correlation with the start at which chains may stop, in its own standard errors. A rising floor needs
# the stricter one: it selects on a tail, which chains fill last.
FADED, WHOLLY_FADED = 6.5, 2.2
_DRIFT = 5  # standard errors of a mean of independent points


class Particles(NamedTuple):
    points: np.ndarray
    base: np.ndarray
    score: np.ndarray

    def take(self, chosen: np.ndarray) -> Particles:
        return Particles(*(array.take(chosen, axis=-1) for array in self))

    def where(self, mask: np.ndarray, others: Particles) -> Particles:
        return Particles(*(np.where(mask, *pair) for pair in zip(self, others, strict=True)))

    @staticmethod
    def joined(parts: Sequence[Particles]) -> Particles:
        return Particles(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


class Target(NamedTuple):
    """The standard normal times exp(base + power * score), where the score is at least `floor`."""

    evaluate: Evaluate
    power: float = 0.0
    floor: float = -float(np.finfo(float).max)

    def at(self, points: np.ndarray, chart: Chart) -> Particles:
        """A point outside the cube is not evaluated."""
        inside = np.flatnonzero(chart.holds(points))
        particles = Particles(points, *np.full((2, points.shape[1]), -np.inf))
        z = chart.to_normal(points if len(inside) == points.shape[1] else points.take(inside, axis=1))
        particles.base[inside], particles.score[inside] = self.evaluate(z)
        return particles

    def log_weight(self, particles: Particles) -> np.ndarray:
        return np.where(particles.score >= self.floor, particles.base + self.power * particles.score, -np.inf)


class Memory:
    """How much chains remember of their start, in each coordinate and, last, in the score."""

    def __init__(self, particles: Particles, faded: float = FADED) -> None:
        self._count = len(particles.score)
        self._faded = min(faded / self._count**0.5, 0.2)
        self._restart(particles)

    def _restart(self, particles: Particles) -> None:
        ranked = np.sort(particles.score)
        self._low, self._high = ranked[self._count // 100], ranked[-1 - self._count // 100]
        self._latest = self._watched(particles)
        self._mean_score = self._latest[-1].mean()
        self._start = self._latest - self._latest.mean(axis=1, keepdims=True)
        self._squares = _dots(self._start, self._start) + 1e-300
        self.correlation = np.ones(len(self._start))

    def _watched(self, particles: Particles) -> np.ndarray:
        score = (particles.score.clip(self._low, self._high) - self._low) / (self._high - self._low or 1)
        return np.vstack([particles.points, score])

    def update(self, particles: Particles) -> np.ndarray:
        """The mean squared jump since the last update, in variances."""
        previous, self._latest = self._latest, self._watched(particles)
        jumps = self._latest - previous
        self.correlation = _dots(self._start, self._latest - self._latest[:, :1]) / self._squares
        sizes = np.minimum(_dots(jumps, jumps) / self._squares, 2)
        # A drift shows that the start was not a sample of the target, so forgetting it is not enough.
        if abs(self._latest[-1].mean() - self._mean_score) * self._count > _DRIFT * self._squares[-1] ** 0.5:
            self._restart(particles)
        return sizes

    @property
    def has_faded(self) -> bool:
        return self.correlation.max() < self._faded


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("dn,dn->d", first, second)


class Chains:
    """Mostly takes the move that has done most for the coordinates that are still correlated."""

    def __init__(self, ndim: int, rng: np.random.Generator) -> None:
        self.independent, self.rng, self._steps = Independent(), rng, 0
        self._moves = [self.independent, CrankNicolson(), Differential(), Coordinates()]
        self._jumps = np.zeros((len(self._moves), ndim + 1))
        self.history: list[Move] | None = None  # each move as it was taken, if this is a list

    def step(self, move: Move, old: Particles, target: Target, chart: Chart, guide: Guide) -> Particles:
        points, log_ratio = move.propose(old.points, guide, self.rng)
        new, log_prior = target.at(points, chart), chart.log_prior(points)
        log_ratio += log_prior + target.log_weight(new) - chart.log_prior(old.points) - target.log_weight(old)
        accepted = log_ratio > -self.rng.standard_exponential(len(log_prior))
        move.tune(np.count_nonzero(accepted) / len(accepted))
        return new.where(accepted, old)

    def run(
        self,
        particles: Particles,
        memory: Memory,
        target: Target,
        chart: Chart,
        guide: Guide,
        whole: bool = False,
    ) -> Particles:
        """Takes a few steps, or fewer if the `memory` has faded."""
        for step in range(_STEPS_A_RUN):
            self._steps += 1
            if step == 0:
                number = 0
            elif self._steps % _EXPLORE_EVERY == 0:
                number = 1 + self._steps // _EXPLORE_EVERY % (len(self._moves) - 1)
            else:
                number = int(np.argmax(self._jumps @ memory.correlation**4))
            if self.history is not None:
                self.history.append(copy.copy(self._moves[number]))
            particles = self.step(self._moves[number], particles, target, chart, guide)
            self._jumps[number] = memory.update(particles)
            if step and memory.has_faded and not whole:
                break
        return particles
