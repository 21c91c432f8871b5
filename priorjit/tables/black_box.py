"""A density that only Python can compute, as panels."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from priorjit.tables import densities

_SCAN = 2**13  # fewer points than for a formula, since each may take an integral of its own


def _numbers(result: Any) -> np.ndarray:
    """Of a quantity, as everywhere, only the number is read."""
    return np.asarray(result if isinstance(result, np.ndarray) else getattr(result, "value", result), float)


def _one_by_one(function: Callable[..., Any], x: np.ndarray) -> np.ndarray:
    heights = np.full(len(x), np.nan)
    for k, point in enumerate(x.tolist()):
        with contextlib.suppress(ArithmeticError):  # as NumPy would give NaN or infinity
            heights[k] = _numbers(function(point)).item()
    return heights


def _takes_arrays(function: Callable[..., Any], x: np.ndarray) -> bool:
    try:
        together = _numbers(function(x.copy()))
    except Exception:
        return False
    try:
        return together.shape == x.shape and np.allclose(together, _one_by_one(function, x), 1e-6, 0, True)
    except (TypeError, AttributeError, IndexError):  # it takes nothing else
        return together.shape == x.shape


def panels_of(
    function: Callable[..., Any], low: float, high: float, points: Sequence[float]
) -> densities.Panels:
    """Raises ValueError with the cause, if the function is no density."""
    start = max(low, min(0.0, high - 1))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        takes_arrays = _takes_arrays(function, start + min(high - start, 1.0) * np.array([0.7, 0.2, 0.4]))

        def log_density(x: np.ndarray) -> np.ndarray:
            flat = x.flatten()
            heights = _numbers(function(flat)) if takes_arrays and flat.size else _one_by_one(function, flat)
            return np.log(heights).reshape(x.shape)

        marks = densities.landmarks(log_density, low, high, [*points], _SCAN)
        return densities.fit_panels(log_density, low, high, marks)
