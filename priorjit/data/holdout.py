"""The rows of joint samples that a fit uses, and those that it holds out."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from priorjit.data.mixtures import Points
from priorjit.data.warps import WarpCurve

_FEWEST_TO_HOLD_OUT = 50
_BLOCKS, _FOLDS, _RANKS_COMPARED = 60, 5, 100


def merged(values: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A repeated row as one heavy sample, so that a chain that sticks makes no mode.

    Where there are few different rows, they repeat because the values are coarse, and each still counts.
    """
    if len(np.unique(values[:, 0])) == len(values):
        return values, shares
    keys = np.ascontiguousarray(values).view(f"V{values[0].nbytes}").ravel()
    _, first, position = np.unique(keys, return_index=True, return_inverse=True)
    if len(first) < _FEWEST_TO_HOLD_OUT:
        return values, shares
    order = np.argsort(first)  # the order of bytes depends on the units
    return values[first[order]], np.bincount(position, shares)[order]


def thinned(values: np.ndarray, shares: np.ndarray, most: int) -> Points:
    """At most `most` rows, in their order."""
    if len(values) > most:
        # Systematic resampling, shuffled, or a regular stride could meet only some of an ensemble's walkers.
        order = np.random.RandomState(0).permutation(len(values))  # the generator whose stream NumPy freezes
        picks = np.searchsorted(np.cumsum(shares[order]), (np.arange(most) + 0.5) / most)
        rows, counts = np.unique(order[picks], return_counts=True)
        values, shares = values[rows], counts / most
    points = Points(values.T, shares)
    return points.subset(points.shares > 1e-4 / len(points.shares))


def untied(points: Points, marginals: Sequence[WarpCurve]) -> Points:
    """A value that many samples share is spread as its marginal is, or a part would collapse on it."""
    values, random = points.values.copy(), np.random.RandomState(0)
    for x, marginal in zip(values, marginals, strict=True):
        _, position, counts = np.unique(x, return_inverse=True, return_counts=True)
        masses = np.bincount(position, points.shares)
        tied = ((counts > 2) & (masses > 0.2 / math.sqrt(points.effective_size)))[position]
        levels = np.cumsum(masses)[position] - masses[position] * random.random_sample(len(x))
        x[tied] = marginal.quantile(levels[tied])
    return Points(values, points.shares)


def rank_cells(points: Points, marginals: Sequence[WarpCurve], cells: int) -> list[np.ndarray]:
    """For each column, which of so many cells of equal mass each point is in."""
    levels = [marginal.cdf(x) for marginal, x in zip(marginals, points.values, strict=True)]
    return [(u * cells).astype(int).clip(max=cells - 1) for u in levels]


def held_out(points: Points, marginals: Sequence[WarpCurve]) -> np.ndarray | None:
    """Which points to hold out. They come in blocks, since neighbours in a chain are alike."""
    if points.effective_size < max(_FEWEST_TO_HOLD_OUT, 3 * len(points.values)):
        return None
    steps = np.diff(points.values)
    is_sorted = ((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)).any()
    order = np.random.RandomState(0).permutation(len(points.shares)) if is_sorted else slice(None)
    folds = np.empty(len(points.shares), int)
    middles = np.cumsum(points.shares[order]) - points.shares[order] / 2
    folds[order] = np.floor(middles * _BLOCKS) % _FOLDS
    # The fold that is most like the rest: another may hold the whole of a mode that a chain met once.
    unlikeness = np.zeros(_FOLDS)
    for ranks in rank_cells(points, marginals, _RANKS_COMPARED):
        cells = folds * _RANKS_COMPARED + ranks
        table = np.bincount(cells, points.shares, _FOLDS * _RANKS_COMPARED).reshape(_FOLDS, -1)
        unlikeness += np.sum((table - table.mean(axis=0)) ** 2, axis=1)
    held = folds == np.argmin(unlikeness)
    return held if held.any() else None
