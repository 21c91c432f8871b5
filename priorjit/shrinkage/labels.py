"""pandas input, matched by label. pandas is imported only if the caller has done so."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np


def is_pandas(values: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, pandas.Series | pandas.DataFrame)


def _positions(name: str, offered: Any, other: str, wanted: Any) -> np.ndarray:
    way_out = f"to match them by position, pass `{name}.to_numpy()`"
    if not offered.is_unique:
        label = offered[offered.duplicated()].tolist()[0]
        raise ValueError(
            f"`{name}` repeats the label {label!r}, and its index differs from `{other}`'s; {way_out}"
        )
    positions = offered.get_indexer(wanted)
    if (positions < 0).any():
        label = wanted[positions < 0].tolist()[0]
        raise ValueError(f"`{name}` lacks the label {label!r}, which the index of `{other}` has; {way_out}")
    return positions


def aligned_rows(name: str, values: Any, other: str, leader: Any) -> Any:
    """`values` with its rows in the order of `leader`'s, if both have labels."""
    if not (is_pandas(values) and is_pandas(leader)) or values.index.equals(leader.index):
        return values
    return values.iloc[_positions(name, values.index, other, leader.index)]


def aligned(name: str, values: Any, other: str, leader: Any) -> Any:
    """The same on every axis. Beside a DataFrame, a Series holds a value for each column or for each row."""
    if not (is_pandas(values) and is_pandas(leader)):
        return values
    if leader.ndim == 1:
        return aligned_rows(name, values, other, leader)
    if values.ndim == 2:
        by_column = (
            aligned_rows(name, values.T, other, leader.iloc[:0].T) if values.shape[1] > 1 else values.T
        )
        return aligned_rows(name, by_column.T, other, leader)
    if leader.columns.isin(values.index).all() and not values.index.equals(leader.index):
        return aligned_rows(name, values, other, leader.iloc[:0].T)
    if values.index.equals(leader.columns):
        return values
    return aligned_rows(name, values, other, leader).to_frame()


def axes_of(*candidates: Any) -> tuple[Any, ...] | None:
    """The index, and any columns, of the first candidate that has them and the shape of the very first."""
    shape = np.shape(candidates[0]) if any(map(is_pandas, candidates)) else None
    return next((tuple(each.axes) for each in candidates if is_pandas(each) and each.shape == shape), None)


def like(values: np.ndarray, axes: tuple[Any, ...]) -> Any:
    import pandas

    return pandas.Series(values, *axes) if len(axes) == 1 else pandas.DataFrame(values, *axes)


def frame(columns: dict[str, Any], axes: tuple[Any, ...] | None, shape: tuple[int, ...]) -> Any:
    """A DataFrame with a row for each entry of an array of `shape`."""
    try:
        import pandas
    except ImportError as error:
        raise ImportError("a table needs pandas: pip install pandas") from error
    if len(shape) > 1:
        levels = [axis.to_flat_index() for axis in axes] if axes else [range(size) for size in shape]
        index = pandas.MultiIndex.from_product(levels)
    elif axes:
        index = axes[0] if isinstance(axes[0], pandas.Index) else pandas.Index(axes[0])
    else:
        index = None
    return pandas.DataFrame({name: np.ravel(values) for name, values in columns.items()}, index=index)
