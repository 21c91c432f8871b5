"""`priorjit shrink`: a table of estimates in, and the same rows with their posteriors out."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from priorjit.data.files import column_index
from priorjit.data.headers import bad_line, decoded, is_missing, number, reader, trimmed
from priorjit.data.tables import TextTable, text_of
from priorjit.display.export import csv_rows

_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")
_SUMMARY = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?", re.IGNORECASE)
_QUOTED = re.compile(r'(?<![^,;|\t\n])"(?:[^"]|"")*+"(?![^,;|\t\n])')
_DELIMITED = re.compile(r"\s*[^#\s].*[,;|\t]")
_LINE_BREAK = "\ue000"  # stands for one inside a quoted cell, so that a row is a line
_ROWS_AT_ONCE = 2**13


class EstimateTable(NamedTuple):
    values: np.ndarray  # a row for each of the chosen columns, with NaN for a missing value
    other_names: list[str]
    others: list[list[str]]  # each row's remaining cells


def _with_row_names_headed(lines: list[str], names: set[str]) -> list[str]:
    """R's write.table gives the column of row names no cell in the header."""
    for separator in "\t;," if len(lines) > 2 else "":
        header, *rows = reader(lines[:3], separator)
        is_named = names <= {cell.strip().casefold() for cell in header}
        if is_named and all(len(trimmed(row)) == len(header) + 1 for row in rows):
            return [separator + lines[0], *lines[1:]]
    return lines


class _EstimateTable(TextTable):
    """Unlike a table of samples, it may have missing values, and its other columns are kept."""

    def __init__(self, path: Path, names: set[str]) -> None:
        try:
            text = text_of(path).decode()
        except UnicodeError:
            raise ValueError(f"{path} is not UTF-8 text: save it as CSV (UTF-8).") from None
        text = _QUOTED.sub(lambda cell: cell[0].replace("\n", _LINE_BREAK), text) if '"' in text else text
        self._lines = _with_row_names_headed(text.split("\n"), names)
        # Labels such as "lot #2" are common, so in a delimited line only a leading # may start a comment.
        plain = (
            line[0] + line[1:].replace("#", "_").replace("_N/A", "#N/A")
            if "#" in line and _DELIMITED.match(line)
            else line
            for line in self._lines
        )
        super().__init__(path, "\n".join(plain).encode(), names, True)
        if self._layout.separator == " ":
            self._lines = decoded(self._data).split("\n")

    def _rows(self, least: int) -> Iterator[tuple[int, list[str]]]:
        """Each line's index and cells. Those under the header count, even before the first with a number.

        A row needs `least` cells, filled or not.
        """
        layout, start, end = self._layout, self._layout.first_row, self._layout.columns.stop
        for index, cells in enumerate(reader(self._lines[:start], layout.separator)):
            if trimmed(cells)[layout.columns.start :] == self.names:
                start = index + 1
        for index, line in enumerate(self._lines[start:], start):
            is_marked = line.lstrip().startswith("#")
            try:
                row = next(reader([line], layout.separator, strict=not is_marked))
            except csv.Error as error:
                raise self._bad(index, f"has a misplaced quote ({error})") from None
            cells = trimmed(row)
            if is_marked and (len(row) != end or all(number(cell) is None for cell in cells)):
                continue  # a comment
            is_short = len(cells) < end if layout.separator == " " else len(row) < least
            if len(cells) > end or (cells and is_short and index >= layout.first_row):
                raise self._bad(index, f"has {len(cells)} values where other rows have {end}")
            if (cells or len(row) == end) and cells[layout.columns.start :] != self.names:
                yield index, (cells + [""] * end)[layout.columns.start : end]

    def _bad(self, index: int, fault: str) -> ValueError:
        return bad_line(self._path, index, self._lines[index], fault)

    def _value(self, cell: str, index: int, column: int) -> float:
        value = self._number(cell)
        if value != value and not is_missing(cell) and cell.casefold() != "nan":
            hint = " (write one kind of decimal mark, and no thousands separator)" * (
                "," in cell or "." in cell
            )
            raise self._bad(index, f"has {cell!r} in {self._title(column)}, which is not a number{hint}")
        return value

    def _with_point(self, cell: str) -> str:
        is_number = self._layout.decimal_comma and "," in cell and not np.isnan(self._number(cell))
        return cell.replace(".", "").replace(",", ".") if is_number else cell

    def estimates(self, chosen: Sequence[int]) -> EstimateTable:
        """The first two columns are estimates and their standard errors."""
        kept = [column for column in range(self.width) if column not in chosen]
        values, others = [], []
        for index, cells in self._rows(self._layout.columns[max(chosen)] + 1):
            estimate = cells[chosen[0]]
            if (
                index < self._layout.first_row
                and not is_missing(estimate)
                and np.isnan(self._number(estimate))
            ):
                continue  # such as a row of units
            if kept and not any(cells):
                continue  # without other columns, only its place identifies a row
            row = [self._value(cells[column], index, column) for column in chosen]
            if abs(row[0]) == np.inf or row[1] < 0:
                fault = "an infinite estimate" if abs(row[0]) == np.inf else "a negative standard error"
                raise self._bad(index, f"has {fault}")
            values.append(row)
            others.append([self._with_point(cells[column]) for column in kept])
        if others and any(_SUMMARY.fullmatch(cell) for cell in others[-1][:1]):
            raise self._bad(index, "looks like a summary of the rows above: remove it")
        columns = np.array(values).reshape(-1, len(chosen)).T
        for column, numbers in zip(chosen, columns, strict=True):
            if np.isnan(numbers).all():
                raise ValueError(f"{self._title(column)} of {self._path} holds no number.")
        names = [self.names[column] if self.names else str(column) for column in kept]
        return EstimateTable(columns, names, others)


def read_estimates(path: Path, columns: dict[str, str]) -> EstimateTable:
    """`columns` maps each option to its column's name, or to its position from 0."""
    table = _EstimateTable(path, {name.casefold() for name in columns.values()})
    chosen = [
        column_index(table, int(name) if name.isdecimal() else name, option)
        for option, name in columns.items()
    ]
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"{' and '.join(columns)} must name different columns.")
    return table.estimates(chosen)


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = len(cell) > 1 and cell.startswith(_FORMULA_MARKS) and number(cell) is None
    return (f"'{cell}" if is_formula else cell).replace(_LINE_BREAK, "\n")


def write_results(file: IO[bytes], given: EstimateTable, results: Any) -> None:
    """`results` is a fit's table, which follows the input's other columns."""
    names = [f"{name}_given" if name in results else name for name in given.other_names]
    rows = itertools.chain([[*names, *results]], _joined(given.others, results.to_numpy()))
    while some := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        kept = len(names)
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(
            [*map(_as_text, row[:kept]), *row[kept:]] for row in some
        )
        file.write(text.getvalue().encode())


def _joined(others: Sequence[list[str]], numbers: np.ndarray) -> Iterator[list[str]]:
    for first in range(0, len(numbers), _ROWS_AT_ONCE):
        lines = (
            csv_rows(numbers[first : first + _ROWS_AT_ONCE]).tobytes().decode().replace("nan", "").split("\n")
        )
        for cells, line in zip(others[first : first + _ROWS_AT_ONCE], lines, strict=False):
            yield cells + line.split(",")
