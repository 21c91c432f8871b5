"""Tables of numbers, in text files and in arrays."""

from __future__ import annotations

import codecs
import csv
import io
import re
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from priorjit.data.headers import (
    BLANK,
    FileLayout,
    bad_line,
    decoded,
    number,
    reader,
    split,
    trimmed,
    without_comment,
)

_SWAP_MARKS = str.maketrans(",.", ".,")
_COMMENT = re.compile(rb"#.*")
_SPACES = [b"\t", "\xa0".encode()]
IN_INDEX = " (index)"  # ends the name of a column that stood in a DataFrame's index


class SampleTable:
    source: Path | str  # for messages
    names: list[str] | None
    width: int
    parameters: list[int] | None = None  # the columns that were sampled, where the writer says
    index_columns: Collection[int] = ()  # they label the rows, and are no samples
    temperature = 1.0

    def read(self, columns: Sequence[int], logs: Collection[int] = ()) -> np.ndarray:
        """An (n, len(columns)) array of finite numbers. The columns in `logs` may also hold -inf."""
        raise NotImplementedError

    def chains(self) -> np.ndarray | None:
        """The number of each row's chain, where several were joined end to end. It follows `read`."""
        return None

    def contents(self) -> str:
        if self.names:
            return f"{self.source} has the columns {', '.join(map(repr, self.names))}"
        return f"{self.source} has {self.width} column(s) and no header that names each"

    def _title(self, column: int) -> str:
        return f"column {repr(self.names[column]) if self.names else column}"


def _are_sound(values: np.ndarray, columns: Sequence[int], logs: Collection[int]) -> np.ndarray:
    sound = np.isfinite(values)
    return sound | ((values < 0) & [column in logs for column in columns]) if logs else sound


class ArrayTable(SampleTable):
    def __init__(self, source: Path | str, names: list[str] | None, columns: Sequence[np.ndarray]) -> None:
        self.source, self.width, self.columns = source, len(columns), columns
        self.names = names and [name.removesuffix(IN_INDEX) for name in names]
        self.index_columns = [k for k, name in enumerate(names or []) if name.endswith(IN_INDEX)]

    def read(self, columns: Sequence[int], logs: Collection[int] = ()) -> np.ndarray:
        for column in columns:
            values = self.columns[column]
            if values.dtype.kind not in "biuf" or values.shape != self.columns[columns[0]].shape[:1]:
                raise ValueError(f"{self._title(column)} of {self.source} must hold one real number a row")
        values = np.column_stack([self.columns[column] for column in columns]).astype(float)
        for row, which in np.argwhere(~_are_sound(values, columns, logs))[:1]:
            raise ValueError(
                f"row {row} of {self.source} has {values[row, which]} in {self._title(columns[which])}"
            )
        return values


def _without_comments(data: bytes) -> bytes:
    """Not the parser's own option, which would also take a spreadsheet's #N/A, and its row with it."""

    def kept(match: re.Match[bytes]) -> bytes:
        before = data[data.rfind(b"\n", 0, match.start()) + 1 : match.start()]
        return without_comment(decoded(before + match[0]))[len(decoded(before)) :].encode()

    return _COMMENT.sub(kept, data) if b"#" in data else data


class TextTable(SampleTable):
    """pandas parses the body. Only a column that it leaves as text is looked at cell by cell."""

    def __init__(
        self, path: Path, data: bytes, expected_names: Collection[str], expects_several: bool
    ) -> None:
        if b"\0" in data:
            raise ValueError(f"{path} is not UTF-8 text: save it as CSV (UTF-8) or as .npy")
        self.source = self._path = path
        self._layout = layout = FileLayout(path, data, expected_names, expects_several)
        self.names, self.width = layout.names, len(layout.columns)
        self._data = _without_comments(data)
        self._chains: np.ndarray | None = None
        end = len(self._data)
        while not (last := decoded(self._data[(start := self._data.rfind(b"\n", 0, end) + 1) : end])).strip(
            BLANK
        ):
            end = start - 1
        if layout.has_text_for_a_number(split(last, layout.separator)):  # such as a row of totals
            fault = "is not a row of numbers: remove it, or start it with #"
            raise bad_line(path, self._data.count(b"\n", 0, start), last, fault)

    def _parsed(self, positions: Collection[int]) -> Any:
        import pandas

        layout, body = self._layout, io.BytesIO(self._data)
        preamble = b"".join(body.readline() for _ in range(layout.first_row))
        # pandas reads a file on several threads, and bytes on one. Cleaning always shortens the text.
        is_untouched = self._path.stat().st_size == len(self._data)
        by_path = is_untouched and layout.first_row <= 1 and b'"' not in preamble
        cells = range(layout.most_cells + 1)
        is_exact = tuple(map(int, pandas.__version__.split(".")[:2])) >= (3, 1)
        return pandas.read_csv(
            self._path if by_path else body,
            skiprows=layout.first_row if by_path else None,
            compression=None,
            sep=r"\s+" if layout.separator == " " else layout.separator,
            names=cells,
            index_col=False,
            # Of the other cells, it only matters whether they are empty.
            dtype={cell: "S1" if cell in layout.columns else "S8" for cell in cells if cell not in positions},
            decimal="," if layout.decimal_comma and layout.separator != "," else ".",
            keep_default_na=False,
            na_values={position: [""] for position in positions},
            skipinitialspace=True,
            encoding_errors="replace",
            **({} if is_exact else {"float_precision": "round_trip"}),
        )

    def _number(self, cell: str | float) -> float:
        if not isinstance(cell, str):
            return np.nan if isinstance(cell, bool) else cell
        value = number(cell.translate(_SWAP_MARKS) if self._layout.decimal_comma else cell)
        return np.nan if value is None else value

    def read(self, columns: Sequence[int], logs: Collection[int] = ()) -> np.ndarray:
        layout, positions = self._layout, [self._layout.columns[column] for column in columns]
        try:
            # A column may come back as numbers with some text among them, which is dealt with below.
            with warnings.catch_warnings(action="ignore"):
                frame = self._parsed(positions)
        except ValueError as error:
            raise self._first_fault(columns, logs) or ValueError(
                f"{self._path} is not a table: {error}"
            ) from None
        # The parser lets a stray quote swallow the lines up to the next.
        has_lost_lines = b'"' in self._data and len(frame) < self._data.count(b"\n") - layout.first_row
        if has_lost_lines and (fault := self._first_fault(columns, logs)):
            raise fault
        values = np.empty((len(frame), len(columns)), order="F")
        is_header = np.full(len(frame), bool(self.names))  # files joined end to end repeat it
        for which, (column, position) in enumerate(zip(columns, positions, strict=True)):
            if frame[position].dtype.kind in "iuf":
                values[:, which], is_header[:] = frame[position], False
                continue
            listed = frame[position].fillna("").tolist()
            cells = np.array([cell.strip() if isinstance(cell, str) else cell for cell in listed], object)
            values[:, which] = [*map(self._number, cells)]
            is_header &= cells == (self.names[column] if self.names else None)
            frame[position] = np.where(cells == "", np.nan, 0)

        def is_filled(position: int) -> np.ndarray:
            cells = frame[position].to_numpy()
            if position in positions:
                return ~np.isnan(cells)
            filled = cells != b""
            filled[filled] = ~np.isin(cells[filled], _SPACES)
            return filled

        sound = _are_sound(values, columns, logs).all(axis=1)
        for position in range(layout.columns.stop, layout.most_cells + 1):
            sound &= ~is_filled(position)
        if layout.separator == " ":  # with a cell missing, nothing says which
            sound &= is_filled(layout.columns[-1])
        if not sound.all():
            is_row = np.any([is_filled(position) for position in frame], axis=0) & ~is_header
            if (is_row & ~sound).any():
                raise self._first_fault(columns, logs) or ValueError(f"{self._path} is not a table")
            values = values[sound]
        self._chains = (
            np.searchsorted(np.flatnonzero(is_header), np.flatnonzero(sound)) if is_header.any() else None
        )
        return values

    def chains(self) -> np.ndarray | None:
        return self._chains

    def _first_fault(self, columns: Sequence[int], logs: Collection[int]) -> ValueError | None:
        """Goes back over the lines, to name the one that could not be read."""
        layout, lines = self._layout, decoded(self._data).split("\n")
        rows = reader(lines[layout.first_row :], layout.separator, strict=True)
        while (index := layout.first_row + rows.line_num) < len(lines):
            try:
                fault = self._fault(trimmed(next(rows)), columns, logs)
            except csv.Error as error:
                fault = f"has a misplaced quote ({error})"
            if fault:
                return bad_line(self._path, index, lines[index], fault)
        return None

    def _fault(self, cells: list[str], columns: Sequence[int], logs: Collection[int]) -> str | None:
        layout, end = self._layout, self._layout.columns.stop
        if not cells or cells[layout.columns.start :] == self.names:
            return None
        if len(cells) > end or (len(cells) < end and layout.separator == " "):
            return f"has {len(cells)} values where other rows have {end}"
        for column in columns:
            cell = (cells + [""] * end)[layout.columns[column]]
            if not cell:
                return f"has no value in {self._title(column)}"
            if not _are_sound(np.array([self._number(cell)]), [column], logs).all():
                has_marks = "," in cell or (layout.decimal_comma and "." in cell)
                hint = " (write one kind of decimal mark, and no thousands separator: 1,234 is ambiguous)"
                return (
                    f"has {cell!r} in {self._title(column)}, not a finite number{hint if has_marks else ''}"
                )
        return None


def text_of(path: Path) -> bytes:
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
