"""The maps between a prior's parameters `w` and the unconstrained `wmod` that optimisers move.

Kernels call the same functions.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

WEIGHT_FLOOR = 1e-8  # GradVI's: it keeps the logarithm of a zero weight finite
_REACH = 700.0  # exp overflows soon after
_jitable = register_jitable(error_model="numpy")


@_jitable
def softmax(beta: float, free: np.ndarray) -> np.ndarray:
    shares = np.exp(beta * free - np.max(beta * free))
    return shares / np.sum(shares)


@_jitable
def softmax_inverse(beta: float, w: np.ndarray) -> np.ndarray:
    return np.log(w + WEIGHT_FLOOR) / beta


@_jitable
def softmax_pullback(beta: float, w: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    return beta * w * (gradient - np.sum(w * gradient))


@_jitable
def bounded(limits: np.ndarray, free: np.ndarray) -> np.ndarray:
    w = free.copy()
    for i in range(len(w)):
        low, high, grown = limits[0, i], limits[1, i], np.exp(min(max(free[i], -_REACH), _REACH))
        if low > -np.inf:
            w[i] = low + (grown if high == np.inf else (high - low) * (grown / (1 + grown)))
        elif high < np.inf:
            w[i] = high - grown
    return w


@_jitable
def bounded_inverse(limits: np.ndarray, w: np.ndarray) -> np.ndarray:
    free = w.copy()
    for i in range(len(w)):
        low, high = limits[0, i], limits[1, i]
        above, below = np.log(max(w[i] - low, 1e-300)), np.log(max(high - w[i], 1e-300))
        if low > -np.inf:
            free[i] = above if high == np.inf else above - below
        elif high < np.inf:
            free[i] = below
    return free


@_jitable
def bounded_pullback(limits: np.ndarray, w: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    result = gradient.copy()
    for i in range(len(w)):
        low, high = limits[0, i], limits[1, i]
        if low > -np.inf:
            result[i] *= (w[i] - low) * (1.0 if high == np.inf else (high - w[i]) / (high - low))
        elif high < np.inf:
            result[i] *= w[i] - high
    return result


class Space(NamedTuple):
    """Each of the functions takes `setting` first."""

    setting: Any
    natural: Callable[..., np.ndarray]
    free: Callable[..., np.ndarray]
    pullback: Callable[..., np.ndarray]


def simplex(beta: float) -> Space:
    return Space(beta, softmax, softmax_inverse, softmax_pullback)


def box(limits: np.ndarray) -> Space:
    """Row 0 holds the lower limits and row 1 the upper: a logit between two, a logarithm from one."""
    return Space(limits, bounded, bounded_inverse, bounded_pullback)
