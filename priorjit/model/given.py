"""The caller's data, of which a prior keeps only what its declaration uses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from priorjit.data.formats import named_columns
from priorjit.data.tables import ArrayTable
from priorjit.language.errors import PriorError


class GivenData:
    def __init__(self, data: Mapping[str, Any]) -> None:
        self._data = data
        self.used: dict[str, Any] = {}
        self._numbers: dict[str, float | np.ndarray] = {}

    def table(self, name: str) -> ArrayTable | None:
        """A pickle holds a table's columns under a key that is no name, beside any use of it as an array."""
        key = f"{name} by column"
        if key not in self.used:
            columns = self._data[key] if key in self._data else named_columns(self._data.get(name))
            if columns is None:
                return None
            self.used[key] = columns
        names, columns = zip(*self.used[key], strict=True)
        return ArrayTable(f"`{name}`", list(names), columns)

    def is_boolean(self, name: str) -> bool:
        """Of an array that has been read."""
        return getattr(self.used.get(name), "dtype", float) == np.bool_

    def numbers(self, name: str) -> float | np.ndarray:
        if name not in self.used:
            try:
                array = np.asarray(self._data[name])
                if array.dtype.names:
                    array = np.stack([array[field] for field in array.dtype.names], axis=-1)
                kind = bool if array.dtype == bool and array.ndim else float
                array = array.astype(kind, casting="unsafe" if array.dtype == object else "same_kind")
            except (TypeError, ValueError):
                raise PriorError(f"the data `{name}` must be a number or an array of numbers.") from None
            if np.ma.is_masked(self._data[name]):
                raise PriorError(f"the data `{name}` has masked entries.", hint="pass its .compressed().")
            if not array.ndim and np.isnan(array):
                raise PriorError(f"the data `{name}` is NaN.")
            self.used[name] = array if array.ndim else float(array)
        if name not in self._numbers:
            value = self.used[name]
            self._numbers[name] = value.astype(float) if self.is_boolean(name) else value
        return self._numbers[name]
