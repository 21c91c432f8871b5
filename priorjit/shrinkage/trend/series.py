"""A trend's input: values with gaps, at places that may be uneven, repeated or out of order."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from priorjit.shrinkage import checks, labels

_ISO_DATE, _OTHER_DATE = r"\d{4}([-/])\d\d\1\d\d", r"\d\d?([-/.])\d\d?\1\d\d"


class Series(NamedTuple):
    """`points` are the distinct places in order, with a mean spacing of 1, and `places` gives each row's."""

    x: np.ndarray
    y: np.ndarray
    points: np.ndarray
    places: np.ndarray
    axes: tuple[Any, ...] | None


def _as_array(x: Any) -> np.ndarray:
    """Numbers, or NumPy's dates or durations."""
    if labels.is_pandas(x) and x.ndim == 1 or hasattr(x, "inferred_type"):
        import pandas

        x = pandas.Index(x)
        if isinstance(x, pandas.PeriodIndex):
            x = x.to_timestamp()
        elif x.inferred_type in ("date", "datetime", "datetime64"):
            x = pandas.to_datetime(x, utc=True).tz_localize(None)
        elif x.inferred_type == "string" and x.str.match(_ISO_DATE).all():
            x = pandas.to_datetime(x, utc=True, format="ISO8601").tz_localize(None)
        elif x.dtype == object:
            x = x.infer_objects()
    array = np.asarray(x)
    if array.dtype == object and array.size and hasattr(array.flat[0], "toordinal"):
        array = array.astype("datetime64[us]")
    return array


def _index_as_places(index: Any) -> np.ndarray:
    x = _as_array(index)
    if index.inferred_type == "string" and x.dtype.kind != "M" and index.str.match(_OTHER_DATE).all():
        raise ValueError(
            f"the index of `y` holds dates as text, such as {index[0]!r}, where day and month could be "
            "either way round; convert it with `pandas.to_datetime`, or pass `y.to_numpy()` for even spacing"
        )
    if x.dtype.kind not in "iufMm":  # names say nothing about spacing
        return np.arange(len(x))
    if x.dtype.kind in "iu" and not (index.is_monotonic_increasing or index.is_monotonic_decreasing):
        raise ValueError(
            "the index of `y` holds whole numbers out of order, which may or may not be its places; "
            "pass `x=y.index` if they are, or `y.to_numpy()` for even spacing"
        )
    return x


def _distances(x: np.ndarray) -> np.ndarray:
    """From the least. Subtracting first keeps the digits of dates and of large whole numbers."""
    if x.dtype.kind in "Mm":
        checks.require("x", np.full(len(x), np.nan), ~np.isnat(x), "a date")
        x = x.astype(np.int64)
    if x.dtype.kind not in "iu" or x.itemsize < 8:
        x = checks.vector("x", x)
    return (x - x.min()).astype(np.float64)


def read_series(y: Any, x: Any, least_points: int) -> Series:
    values = checks.vector("y", y, allows_nan=True).copy()
    if x is not None:
        x = _as_array(labels.aligned_rows("x", x, "y", y))
    else:
        x = _index_as_places(y.index) if labels.is_pandas(y) else np.arange(len(values))
    if x.shape not in (values.shape, (len(values), 1)):
        raise ValueError(
            f"`x` must have a place for each of the {len(values)} values of `y`, not shape {x.shape}"
        )
    x = x.ravel().copy()
    distances = _distances(x) if len(x) else np.zeros(0)
    points, places = np.unique(distances, return_inverse=True)
    # Places that differ only by rounding, as 0.1 + 0.2 and 0.3 do, are one.
    is_new = np.diff(points, prepend=-np.inf) > 1e-13 * points.max(initial=0.0)
    points, places = points[is_new], (np.cumsum(is_new) - 1)[places]
    seen = len(np.unique(places[~np.isnan(values)]))
    if seen < least_points:
        raise ValueError(f"a trend of this degree needs at least {least_points} points, but `y` has {seen}")
    axes = (y.index,) if labels.is_pandas(y) else None
    return Series(x, values, points / (points[-1] / (len(points) - 1)), places, axes)
