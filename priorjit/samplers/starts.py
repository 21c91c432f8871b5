"""Starting points for Hamiltonian Monte Carlo, from short chains of it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Density = Callable[[np.ndarray, np.ndarray], float]

_WINDOW, _LEAST_WINDOWS, _MOST_WINDOWS = 12, 6, 60  # trajectories between two updates of the scales
_MOST_LEAPS = 40
_WANTED_RATE = 0.7
_DIVERGENCE = 1000  # of the energy


class _State(NamedTuple):
    z: np.ndarray
    value: float
    gradient: np.ndarray


def _trajectory(
    density: Density, start: _State, steps: np.ndarray, rng: np.random.Generator
) -> tuple[_State, float]:
    """Its end, and the chance to accept that.

    It stops at the foot of a steep descent, and before a forbidden point. No exact sampler could.
    """
    state, momentum, chance = start, rng.standard_normal(len(start.z)), 0.0
    energy = 0.5 * momentum @ momentum - start.value
    for _ in range(rng.integers(_MOST_LEAPS) + 1):
        momentum += 0.5 * steps * state.gradient
        z, gradient = state.z + steps * momentum, np.empty(len(steps))
        value = density(z, gradient)
        momentum += 0.5 * steps * gradient
        if state.value > max(value, start.value + 10 + len(z)):
            return state, 1.0
        if value == -np.inf:
            break
        state, error = _State(z, value, gradient), float(0.5 * momentum @ momentum - value - energy)
        if value > start.value + 10 + len(z):
            chance = 1.0
        elif error < _DIVERGENCE:
            chance = math.exp(-max(error, 0.0))
        else:
            return start, 0.0
    return state, chance


def warmed_up(density: Density, z: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Where a chain from `z` is once its density has stopped rising, and the level at which it has.

    An optimiser would be quicker, but the mode of a hierarchical model lies far from its mass.
    """
    gradient = np.empty(len(z))
    state = _State(z, density(z, gradient), gradient)
    scales, step, levels = (1 + np.abs(gradient)) ** -0.5, 0.1, list[float]()
    for window in range(_MOST_WINDOWS):
        visited = []
        for _ in range(_WINDOW):
            end, chance = _trajectory(density, state, step * scales, rng)
            state = end if rng.random() < chance and np.isfinite(end.gradient).all() else state
            step = min(step * math.exp(chance - _WANTED_RATE), 1.0)
            visited.append(state)
        points, values, gradients = map(np.array, zip(*visited, strict=True))
        # For a normal coordinate this is its standard deviation, however little of it the chain has seen.
        found = np.sqrt(points.std(axis=0) / gradients.std(axis=0))
        if len(set(values)) > 2:
            scales = np.where((found > 0) & (found < np.inf), found, scales)
        levels.append(float(values.mean()))
        if window >= _LEAST_WINDOWS and levels[-1] < levels[window * 2 // 3 - 1] + 0.5:
            break
    return state.z, levels[-1]


def typical_points(density: Density, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One from each draw. A chain that is stuck far below the best starts again from where that one is."""
    with np.errstate(all="ignore"):
        ends, levels = zip(*(warmed_up(density, z, rng) for z in draws), strict=True)
        best, least = ends[np.argmax(levels)], max(levels) - 10 - draws.shape[1]
        pairs = zip(ends, levels, strict=True)
        return np.array([z if level > least else warmed_up(density, best, rng)[0] for z, level in pairs])
