"""Metropolis-Hastings proposals. Each learns its shape from particles other than those that it moves."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from priorjit.smc.mixture import StudentMixture, log_sum, relative_exp

Proposal = tuple[np.ndarray, np.ndarray | float]  # new points, and the log of the Hastings ratio


class Guide(NamedTuple):
    """What proposals know of the target: some particles, and a mixture that was fitted to them."""

    points: np.ndarray
    mixture: StudentMixture


class Move(ABC):
    size, least_size, wanted_rate = 0.5, 1e-9, 0.3
    rate = 1.0  # of acceptance, in the last step

    @abstractmethod
    def propose(self, points: np.ndarray, guide: Guide, rng: Generator) -> Proposal: ...

    def tune(self, rate: float) -> None:
        self.rate = rate
        self.size = min(max(self.size * math.exp(2 * (rate - self.wanted_rate)), self.least_size), 1.0)


class Independent(Move):
    """A fresh draw of the mixture."""

    def propose(self, points: np.ndarray, guide: Guide, rng: Generator) -> Proposal:
        mixture, new = guide.mixture, guide.mixture.sample(points.shape[1], rng)
        return new, log_sum(mixture.log_parts(points)) - log_sum(mixture.log_parts(new))


class CrankNicolson(Move):
    """A step that keeps one part of the mixture invariant, which is chosen by its share of the point."""

    def propose(self, points: np.ndarray, guide: Guide, rng: Generator) -> Proposal:
        mixture, parts = guide.mixture, guide.mixture.log_parts(points)
        ends = relative_exp(parts, parts.max(axis=0)).cumsum(axis=0)
        chosen = (ends < ends[-1] * rng.random(points.shape[1])).sum(axis=0)
        order, kept = np.argsort(chosen, kind="stable"), math.sqrt(1 - self.size**2)
        widths = self.size * mixture.widths(parts, chosen, rng)[order]
        noise = mixture.draws(np.bincount(chosen), widths, rng, pull=1 - kept)
        new = kept * points + noise.take(np.argsort(order), axis=1)
        return new, log_sum(parts) - log_sum(mixture.log_parts(new))


class Differential(Move):
    """Differential evolution: a step along the gap between two other particles."""

    wanted_rate = 0.25

    def _steps(self, gaps: np.ndarray, rng: Generator) -> np.ndarray:
        """Of many lengths, for a target with many scales. A whole gap leads from one peak to another."""
        count = gaps.shape[1]
        return gaps * np.where(rng.random(count) < 0.1, 1, self.size * np.exp(1 - 3 * rng.random(count)))

    def propose(self, points: np.ndarray, guide: Guide, rng: Generator) -> Proposal:
        first, second = rng.integers(guide.points.shape[1], size=(2, points.shape[1]))
        gaps = guide.points.take(first, axis=1) - guide.points.take(second, axis=1)
        return points + self._steps(gaps, rng), 0.0


class Coordinates(Differential):
    """The same on a few coordinates, for a discrete column or for many that hardly depend on each other."""

    least_size = 1e-3

    def _steps(self, gaps: np.ndarray, rng: Generator) -> np.ndarray:
        moved = rng.random(gaps.shape) < self.size
        moved[rng.integers(len(gaps), size=gaps.shape[1]), np.arange(gaps.shape[1])] = True
        return gaps * moved * rng.random(gaps.shape[1])
