"""Samples and tabulated densities from files: which columns hold what."""

import csv
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from priorjit.data.tables import TextTable

Column = str | int

_WEIGHT_NAMES = ("weight", "weights")
# Not a capital P, which is more often a period or a pressure.
_DENSITY_NAME = re.compile(r"p|(?i:pdf|prob|probability|(probability[ _])?density|[pnf]\(\w+\))")
_MAYBE_WEIGHTS = re.compile(r"(log|ln)[_ ]?w(t|eights?)?|wt|(.*[_ ])?weights?(_*|\s*[(\[].*)", re.IGNORECASE)


def read_samples(
    path: Path, column: Column | Sequence[Column] | None = None, weights: Column | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Samples, (n,) for one column and (n, d) for a list or several, and their weights if they have any.

    With no `column`, every column is read but the weights and an unnamed index.
    """
    asked = _as_list(column)
    expects_several = len(asked) > 1 or isinstance(weights, int) or asked == [1]
    table = _open(path, [*asked, weights, *_WEIGHT_NAMES], expects_several)
    chosen = [_index(table, entry, "column") for entry in asked]
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"`column` lists a column twice: {asked}")
    weight_column = _weight_column(table, weights, chosen)
    if column is None:
        chosen = [index for index in _named_columns(table) if index != weight_column]
    if not chosen:
        raise ValueError(f"`column` and `weights` leave no column of samples in {path}")

    values = table.read(chosen if weight_column is None else [*chosen, weight_column])
    is_one_column = len(chosen) == 1 and (column is None or np.ndim(column) == 0)
    samples = values[:, 0] if is_one_column else values[:, : len(chosen)]
    return samples.copy(), None if weight_column is None else values[:, -1].copy()


def read_density(
    path: Path, column: Column | Sequence[Column] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The columns x and density. `column` is both, or the density alone where x is the first other."""
    asked = _as_list(column)
    table = _open(path, asked, expects_several=True)
    available = _named_columns(table)
    chosen = available if column is None else [_index(table, entry, "column") for entry in asked]
    if column is None and table.names:
        names = table.names
        chosen = sorted(chosen, key=lambda index: bool(_DENSITY_NAME.fullmatch(names[index])))
    elif column is not None and len(chosen) == 1:
        chosen = [*[index for index in available if index != chosen[0]][:1], *chosen]
    if len(chosen) != 2 or chosen[0] == chosen[1]:
        raise ValueError(
            f"a density needs two different columns, and {_contents(table)}: "
            "choose them with `column=[x, density]`"
        )
    x, density = table.read(chosen).T.copy()
    if column is None and chosen != available:
        # "density" or "p" may also be the quantity, such as a star's density. Only x need be in order.
        if _is_ordered(x) and _is_ordered(density):
            raise ValueError(f"{_contents(table)}, and either could be x: give `column=[x, density]`")
        x, density = (x, density) if _is_ordered(x) else (density, x)
    return x, density


def _is_ordered(x: np.ndarray) -> bool:
    return bool((np.diff(x) >= 0).all() or (np.diff(x) <= 0).all())


class _ArrayTable:
    """A .npy file, with the members of a TextTable."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise ValueError(f"{path} is not a .npy file of plain numbers: {error}") from None
        self.names = list(array.dtype.names) if array.dtype.names else None
        if array.size == 0 or array.ndim not in (1, 2):
            raise ValueError(f"{path} must hold rows of numbers, but its shape is {array.shape}")
        self._columns = (
            [array[name] for name in self.names] if self.names else array.reshape(len(array), -1).T
        )
        self.width = len(self._columns)

    def read(self, columns: list[int]) -> np.ndarray:
        for column in columns:
            values = self._columns[column]
            if values.dtype.kind not in "biuf" or values.ndim != 1:
                raise ValueError(f"column {column} of {self.path} must hold one real number a row")
            for row in np.flatnonzero(~np.isfinite(values))[:1]:
                raise ValueError(f"row {row} of {self.path} has {values[row]} in column {column}")
        return np.column_stack([self._columns[column] for column in columns]).astype(float)


_Table = TextTable | _ArrayTable


def _open(path: Path, expected: Sequence[Column | None], expects_several: bool) -> _Table:
    path = Path(path)
    try:
        if path.suffix.lower() == ".npy":
            return _ArrayTable(path)
        return TextTable(
            path, {name.casefold() for name in expected if isinstance(name, str)}, expects_several
        )
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    except csv.Error as error:
        raise ValueError(f"{path} is not a table: {error}") from None


def _as_list(column: Column | Sequence[Column] | None) -> list[Column]:
    if column is None:
        return []
    return [column] if isinstance(column, str) or not np.iterable(column) else list(column)  # type: ignore


def _named_columns(table: _Table) -> list[int]:
    """Every column, but for the row numbers that pandas and R write under an empty name."""
    return [index for index in range(table.width) if not table.names or table.names[index]]


def _index(table: _Table, column: Column, argument: str) -> int:
    if isinstance(column, bool) or not isinstance(column, str | int | np.integer):
        raise ValueError(f"`{argument}` must be a name or an index from 0, but it is {column!r}")
    if not isinstance(column, str):
        if not 0 <= column < table.width:
            raise ValueError(f"`{argument}` is {column}, but indices start at 0 and {_contents(table)}")
        return int(column)

    names = table.names or []
    matches = [index for index, name in enumerate(names) if name == column] or [
        index for index, name in enumerate(names) if name.casefold() == column.strip().casefold()
    ]
    if len(matches) > 1:
        raise ValueError(f"`{argument}` {column!r} fits columns {matches} of {table.path}: give an index")
    if not matches:
        hint = "".join(f"; did you mean {name!r}?" for name in get_close_matches(column, names, n=1))
        raise ValueError(f"`{argument}` is {column!r}, but {_contents(table)}{hint}")
    return matches[0]


def _weight_column(table: _Table, weights: Column | None, chosen: list[int]) -> int | None:
    if isinstance(weights, str) and weights.casefold() == "equal":
        return None
    if weights is not None:
        return _index(table, weights, "weights")
    if table.width == 1:
        return None
    if not table.names:
        raise ValueError(
            f"{_contents(table)}, so one could hold weights: "
            'give `weights=` its index, or `weights="equal"` if there is none'
        )
    # A column that is asked for as the samples is a quantity, such as a body's weight.
    others = {index: name for index, name in enumerate(table.names) if index not in chosen}
    candidates = [index for index, name in others.items() if _MAYBE_WEIGHTS.fullmatch(name)]
    certain = [index for index in candidates if others[index].casefold() in _WEIGHT_NAMES]
    if len(certain) == 1:
        return certain[0]
    if candidates:
        raise ValueError(
            f"{[others[index] for index in candidates]} in {table.path} could hold weights: give `weights=` "
            'the column of weights (not their logarithms), or `weights="equal"` if there is none'
        )
    return None


def _contents(table: _Table) -> str:
    if table.names:
        return f"{table.path} has the columns {', '.join(map(repr, table.names))}"
    return f"{table.path} has {table.width} column(s) and no header that names each"
