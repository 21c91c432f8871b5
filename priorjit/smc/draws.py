"""Any number of fresh draws of a target that populations have reached."""

from __future__ import annotations

import copy

import numpy as np

from priorjit.smc.chains import WHOLLY_FADED, Chains, Memory, Particles
from priorjit.smc.moves import Differential, Guide
from priorjit.smc.populations import Populations

_TRIAL_CHAINS, _AT_ONCE = 1024, 4096


class Draws:
    """Each is the end of a chain from one of the particles, by moves that made trial chains forget theirs."""

    def __init__(self, populations: Populations) -> None:
        populations.pool()
        assert populations.target is not None
        half, self._particles = populations.halves[0], populations.particles
        self._setting = populations.target, populations.chart, Guide(self._particles.points, half.mixture)
        chains, moved = copy.deepcopy(half.chains), self._starts(_TRIAL_CHAINS, populations.rng)
        chains.history, memory = [], Memory(moved, WHOLLY_FADED)
        for _ in range(populations.most_runs):
            moved = chains.run(moved, memory, *self._setting, whole=True)
            if memory.has_faded:
                break
        self._moves = chains.history

    def _starts(self, count: int, rng: np.random.Generator) -> Particles:
        return self._particles.take(rng.integers(len(self._particles.score), size=count))

    def _block(self, count: int, rng: np.random.Generator) -> np.ndarray:
        start = moved = self._starts(count, rng)
        chains, shuffle = Chains(len(start.points), rng), Differential()
        for move in self._moves:
            moved = chains.step(copy.copy(move), moved, *self._setting)
        while (moved.points == start.points).any() and shuffle.size > shuffle.least_size:
            moved = chains.step(copy.copy(shuffle), moved, *self._setting)
            shuffle.size *= 0.7  # ever shorter, for a point that sits in a corner
        return self._setting[1].to_normal(moved.points).T

    def __call__(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Rows of normal scores."""
        with np.errstate(all="ignore"):
            return np.vstack(
                [self._block(min(_AT_ONCE, count - done), rng) for done in range(0, count, _AT_ONCE)]
            )
