"""Checks of users' arrays, with errors that name the argument and the row."""

from __future__ import annotations

from typing import Any

import numpy as np


def numbers(name: str, values: Any, by_column: bool = False) -> np.ndarray:
    """`values` as float64, copied only if need be. `by_column` asks for Fortran order and keeps float32."""
    if np.ma.is_masked(values):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cMm":
            raise TypeError(f"it holds {array.dtype}")
        if by_column:
            return np.asarray(array, np.float32 if array.dtype == np.float32 else np.float64, order="F")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{name}` must hold real numbers: {error}") from None


def require(name: str, values: np.ndarray, holds: Any, rule: str) -> None:
    if not np.all(holds):
        at = np.unravel_index(np.argmin(holds), values.shape)
        place = f" in row {at[0]}" + "".join(f", column {index}" for index in at[1:]) if at else ""
        raise ValueError(f"`{name}` must be {rule}, but is {values[at]:g}{place}")


def vector(name: str, values: Any) -> np.ndarray:
    """A finite vector; a table with one column counts as one."""
    array = numbers(name, values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"`{name}` must have one dimension, but has shape {array.shape}")
    require(name, array, np.isfinite(array), "finite")
    return np.ascontiguousarray(array)


def number(name: str, value: Any, low: float, high: float, rule: str) -> float:
    array = numbers(name, value)
    if array.ndim:
        raise ValueError(f"`{name}` must be one number, but has shape {array.shape}")
    require(name, array, low <= array <= high, rule)
    return float(array)


def estimates(x: Any, s: Any) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """`x` and `s` as contiguous vectors, and the shape of `x`. The kernels look at the values."""
    x, s = numbers("x", x), numbers("s", s)
    try:
        errors = s if s.shape == x.shape else np.broadcast_to(s, x.shape)
    except ValueError:
        raise ValueError(
            f"`s` must be one number or have the shape of `x`, {x.shape}, but has {s.shape}"
        ) from None
    return x.ravel(), errors.ravel(), x.shape


def estimates_are_valid(x: np.ndarray, s: np.ndarray) -> None:
    require("x", x, np.isfinite(x), "finite")
    require("s", s, s >= 0, "a standard error, from 0 to inf")
