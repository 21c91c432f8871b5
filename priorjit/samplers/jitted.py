"""Checks on a user's jitted likelihood and its data."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from numba import typeof, types
from numba.core.errors import NumbaError
from numba.extending import is_jitted

_HELD_BY_PYTHON = types.DictType, types.ListType, types.ClassInstanceType
_DATA = "an array, a number, or a tuple or namedtuple of them"


def argument_counts(name: str, function: Any, forms: str) -> range:
    """How many arguments the function can be called with, which must be jitted."""
    if not is_jitted(function):
        raise TypeError(f"`{name}` must be a `numba.njit` function: {forms}.")
    parameters = inspect.signature(function.py_func).parameters.values()
    return range(sum(p.default is p.empty for p in parameters), len(parameters) + 1)


def _checked(data: Any) -> Any:
    if isinstance(data, tuple):
        items = [_checked(item) for item in data]
        return type(data)(*items) if hasattr(data, "_fields") else tuple(items)
    if np.ma.is_masked(data):
        raise TypeError("`data` holds a masked array, whose mask Numba would ignore. Leave those values out.")
    value = np.asarray(data) if isinstance(data, list) or hasattr(data, "to_numpy") else data
    if isinstance(value, np.ndarray) and not value.dtype.isnative:  # as from a FITS file
        value = value.astype(value.dtype.newbyteorder("="))
    try:
        if isinstance(typeof(value), (types.Array, types.Number, types.Boolean, *_HELD_BY_PYTHON)):
            return value
    except (ValueError, TypeError, NumbaError):
        pass
    raise TypeError(f"`data` must be {_DATA}, but it holds {data!r:.80}.")


def extra_arguments(data: Any) -> tuple[Any, ...]:
    """What the likelihood takes last: nothing, or the data with lists and tables as arrays."""
    return () if data is None else (_checked(data),)
