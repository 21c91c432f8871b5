"""Searching along each axis, into the prior's tails, where a rare part of a mixture lies."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_REACH = 7.0  # a normal score; 1e-12 of the prior lies beyond it
_HALVINGS, _LADDER = 32, 0.6 ** np.arange(44)
_MARGIN = 1.0  # nats


class Found(NamedTuple):
    points: np.ndarray  # a column for each half line
    places: np.ndarray  # each one's normal score on the axis that was searched


def best_along_axes(log_weight: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> Found:
    """The most probable point that is found on each half line from `start`. Points are columns of scores.

    Beside a point mass there is no slope to follow, and a peak may be far too narrow to be met by chance.
    But it lies just inside the edge where the weight first falls below the start's, which bisection finds.
    """
    axes, lines = np.arange(len(start)).repeat(2), np.arange(2 * len(start))

    def points(places: np.ndarray) -> np.ndarray:
        z = np.repeat(start[:, None], places.size, axis=1)
        z[np.resize(axes, places.size), np.arange(places.size)] = places.ravel()
        return z

    inside, outside = start[axes], np.resize([-_REACH, _REACH], len(axes))
    least = log_weight(start[:, None])[0] - _MARGIN
    for _ in range(_HALVINGS):
        middle = (inside + outside) / 2
        holds = log_weight(points(middle)) >= least
        inside, outside = np.where(holds, middle, inside), np.where(holds, outside, middle)
    rungs = inside + _LADDER[:, None] * (start[axes] - inside)
    heights = log_weight(points(rungs)).reshape(rungs.shape) - rungs**2 / 2
    best = rungs[heights.argmax(axis=0), lines]
    return Found(points(best), best)
