"""Points and batches as users pass them: arrays, dicts, or any table whose columns have names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from priorjit.model.columns import Row


def real_numbers(name: str, value: object) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"`{name}` must be an array, but its rows differ in length.") from None
    if array.dtype.kind not in "fiub" or np.ma.is_masked(value):
        raise ValueError(f"`{name}` must hold real numbers, with none masked, but its type is {array.dtype}.")
    return array


def names_in(table: Any) -> Sequence[str]:
    """Of its columns. An array has none."""
    if isinstance(table, Mapping):
        return list(table)
    if hasattr(table, "iloc") and table.ndim == 1:  # one row of a DataFrame
        return list(table.index)
    fields = getattr(getattr(table, "dtype", None), "names", None)
    return list(fields or getattr(table, "column_names", None) or getattr(table, "columns", ()))


def _entries(row: Row, labels: set[str]) -> Iterator[tuple[str, np.ndarray, np.ndarray | None]]:
    """What to look for in a table: its name, the places that it fills, and their indices if it is a plate."""
    for column, places in zip(row.columns, row.places, strict=True):
        stem, bracket, index = column.name.partition("[")
        if (
            column.label() in labels
            or stem not in labels
            or column.suffix
            or not (bracket or column.node.size)
        ):
            yield from (
                (label, np.array([place]), None) for label, place in zip(column.labels(), places, strict=True)
            )
        elif column.indices is not None:
            yield stem, np.array(places), column.indices
        elif index.endswith("]") and index[:-1].replace(",", "").isdigit():
            yield stem, np.array(places), np.array([index[:-1].split(",")], int)
        else:
            yield column.name, np.array(places), None


def _elements(name: str, label: str, array: np.ndarray, indices: np.ndarray | None) -> np.ndarray:
    """With the places along the last axis."""
    rank = 0 if indices is None else indices.shape[1]
    if array.ndim - rank not in (0, 1) or (
        indices is not None and (indices >= array.shape[array.ndim - rank :]).any()
    ):
        wanted = "be a number" if indices is None else "hold the whole plate"
        raise ValueError(
            f"`{label}` in `{name}` must {wanted}, or one for each row, but its shape is {array.shape}."
        )
    return array[..., None] if indices is None else array[(..., *indices.T)]


def _by_name(name: str, table: Any, row: Row, labels: set[str]) -> np.ndarray:
    entries = list(_entries(row, labels))
    if missing := [label for label, _, _ in entries if label not in labels]:
        found = "some" if len(missing) < len(entries) else "none"
        raise ValueError(f"`{name}` has {found} of the prior's columns by name, but not `{missing[0]}`.")
    arrays = {label: real_numbers(f"{name}[{label!r}]", table[label]) for label, _, _ in entries}
    parts = [_elements(name, label, arrays[label], indices) for label, _, indices in entries]
    lengths: dict[int, str] = {}
    for part, (label, _, _) in zip(parts, entries, strict=True):
        if part.ndim == 2:
            lengths.setdefault(len(part), label)
    if len(lengths) > 1:
        (one, first), (other, second), *_ = lengths.items()
        raise ValueError(f"in `{name}`, `{first}` has {one} rows, but `{second}` has {other}.")
    rows = np.empty((*lengths, row.width))
    for part, (_, places, _) in zip(parts, entries, strict=True):
        rows[..., places if len(places) > 1 else slice(places[0], places[0] + 1)] = part
    return rows


def checked_rows(name: str, given: object, free: Row, full: Row) -> np.ndarray:
    """A point or a batch of the free columns, or else of the full row. Names outrank their order."""
    if labels := set(names_in(given)):
        found = [label in labels for label, _, _ in _entries(full, labels)]
        if any(found) or isinstance(given, Mapping):
            return _by_name(name, given, full if all(found) else free, labels)
    array, widths = real_numbers(name, given), dict.fromkeys([free.width, full.width])
    if array.ndim not in (1, 2) or array.shape[-1] not in widths:
        shapes = " or ".join(f"({width},) or (n, {width})" for width in widths)
        raise ValueError(f"`{name}` must have the shape {shapes}, but it has {array.shape}.")
    return array
