"""Checks of users' arrays, with errors that name the argument and the row."""

from __future__ import annotations

from collections.abc import Container
from typing import Any, Literal

import numpy as np

from priorjit.shrinkage import labels


def numbers(name: str, values: Any, kept: Container[str] = (), order: Literal["F", "K"] = "K") -> np.ndarray:
    """`values` as float64, unless they have one of the `kept` types; copied only if need be."""
    if type(values) is np.ndarray and values.dtype == np.float64 and order == "K":
        return values
    if np.ma.is_masked(values):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
        if array.dtype == object and labels.is_pandas(values):
            array = values.to_numpy(object, na_value=np.nan)
        if array.dtype.kind in "cMm":
            raise TypeError(f"it holds {array.dtype}")
        return np.asarray(array, None if kept and str(array.dtype) in kept else np.float64, order)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{name}` must hold real numbers: {error}") from None


def require(name: str, values: np.ndarray, holds: Any, rule: str) -> None:
    if not np.all(holds):
        at = np.unravel_index(np.argmin(holds), values.shape)
        place = f" in row {at[0]}" + "".join(f", column {index}" for index in at[1:]) if at else ""
        raise ValueError(f"`{name}` must be {rule}, but is {values[at]:g}{place}")


def vector(name: str, values: Any, allows_nan: bool = False) -> np.ndarray:
    """A finite vector; a table with one column counts as one."""
    array = numbers(name, values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"`{name}` must have one dimension, but has shape {array.shape}")
    require(name, array, ~np.isinf(array) if allows_nan else np.isfinite(array), "finite")
    return np.ascontiguousarray(array)


def number(name: str, value: Any, low: float, high: float, rule: str) -> float:
    if type(value) in (float, int) and low <= value <= high:
        return float(value)
    array = numbers(name, value)
    if array.ndim:
        raise ValueError(f"`{name}` must be one number, but has shape {array.shape}")
    require(name, array, low <= array <= high, rule)
    return float(array)


def estimates(x: Any, s: Any) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """`x` and `s` as contiguous vectors, and the shape of `x`. The kernels look at the values."""
    s, x = labels.aligned("s", s, "x", x), numbers("x", x)
    return x.ravel(), for_each_row("s", s, x.shape), x.shape


def for_each_row(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    values = numbers(name, values)
    try:
        return (values if values.shape == shape else np.broadcast_to(values, shape)).ravel()
    except ValueError:
        raise ValueError(
            f"`{name}` must be one number or have the shape of `x`, {shape}, but has {values.shape}"
        ) from None


def without_missing(x: np.ndarray, s: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Checked rows, and which of them hold a NaN, if any. Those become exact zeros, which no fit counts."""
    missing = np.isnan(x) | np.isnan(s)
    if is_any := missing.any():
        x, s = np.where(missing, 0.0, x), np.where(missing, 0.0, s)
    estimates_are_valid(x, s)
    return x, s, missing if is_any else None


def informative_rows(x: np.ndarray, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Checked rows, without those that are missing, exact or of no precision."""
    if len(x) and s.min() > 0 and s.max() < np.inf and np.isfinite(x).all():
        return x, s
    x, s, _ = without_missing(x, s)
    counted = (s > 0) & (s < np.inf)
    if not counted.any():
        raise ValueError("no row has a positive and finite `s`, so there is nothing to learn the prior from")
    return x[counted], s[counted]


def thresholds(threshold: Any, like: np.ndarray, axes: tuple[Any, ...] | None) -> np.ndarray:
    if axes and labels.is_pandas(threshold):
        threshold = labels.aligned("threshold", threshold, "x", labels.like(like, axes))
    threshold = for_each_row("threshold", threshold, like.shape)
    require("threshold", threshold, ~np.isnan(threshold), "a number")
    return threshold


def null_weight(value: Any) -> float:
    return number("null_weight", value, 1, 1e15, "1 or more")


def level(name: str, value: Any) -> float:
    return number(name, value, 1e-300, 1 - 1e-16, "between 0 and 1")


def count(name: str, value: Any, least: int = 1) -> int:
    return int(number(name, value, least, 1e18, f"{least} or more"))


def estimates_are_valid(x: np.ndarray, s: np.ndarray) -> None:
    require("x", x, np.isfinite(x), "finite")
    require("s", s, s >= 0, "a standard error, from 0 to inf")
