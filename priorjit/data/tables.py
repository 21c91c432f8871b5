"""Tables of numbers in text files, as samplers, spreadsheets and people write them."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

_LINES_INSPECTED = 200
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
# A spreadsheet's #N/A or #DIV/0! is a bad value: as a comment, its row would vanish unseen.
_BEFORE_COMMENT = re.compile(r'((?:"[^"]*"|[^"])*?)(?<![^\s\d])#(?!N/A|[A-Z/0]+[!?])')
# Fortran writes 1.5D+03, and drops the letter before an exponent of three digits: 0.46-309.
_FORTRAN_NUMBER = re.compile(r"([-+]?\d*\.\d+)(?:[dD]|(?=[-+]\d{3}$))([-+]?\d+)")
_COMMA_NUMBER = re.compile(r"[-+\u2212]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2},\d{3}")
_INTEGER = re.compile(r"-?\d+")
_NO_PAIR_OF_INTEGERS = re.compile(r"^[^,]*$|,0\d|^[-\u2212]0,")
_BAD_VALUE = re.compile(r"^#|\d\W\d")
_SWAP_MARKS = str.maketrans(",.", ".,")


class TextTable:
    """The layout of a text file, found from a few of its lines; `read` converts the columns asked for.

    Of several lines that could be the header, the one with most of `expected_names` (lower case) is taken.
    `expects_several` says that the caller needs more than one column.
    """

    def __init__(self, path: Path, expected_names: Collection[str], expects_several: bool) -> None:
        self.path = path
        # Only names can hold other than ASCII, so a stray byte need not stop the numbers being read.
        text = path.read_text(encoding="utf-8-sig", errors="replace")
        if "\0" in text:
            raise ValueError(f"{path} is not UTF-8 text: save it as CSV (UTF-8) or as .npy")
        raw_lines = text.split("\n")
        self._lines = [_without_comment(line) if "#" in line else line for line in raw_lines]
        filled = [index for index, line in enumerate(self._lines) if line.strip(' \t\xa0,;|"')]
        inspected = [self._lines[index] for index in filled[:: len(filled) // _LINES_INSPECTED + 1]]

        self._separator = _separator(inspected)
        self._find_columns(inspected)
        self._first_row = self._find_first_row(filled)
        header = self._find_header(raw_lines, expected_names)
        above = [self._lines[index] for index in filled if index < self._first_row]
        below = [self._lines[index] for index in filled[len(above) + 1 :][:_LINES_INSPECTED]]
        could_be_one = above and len(header or []) < 2 and not expects_several
        if could_be_one and self._has_decimal_commas(above, below, expected_names):
            self._separator = ";"
            self._find_columns(inspected)
            header = self._find_header(raw_lines, expected_names)
        if not header:
            self._skip_numbered_header(below)
        self.names = header
        self.width = len(self._columns)
        if self._has_text_for_a_number(self._cells(filled[-1])):
            raise self._bad_line(filled[-1], "is not a row of numbers: remove it, or start it with #")

    def read(self, columns: list[int]) -> np.ndarray:
        """The given columns, as an (n, len(columns)) array of finite numbers."""
        positions = [self._columns[column] for column in columns]
        cells = [row[position] for _, row in self._rows() for position in positions]
        written = [cell.translate(_SWAP_MARKS) for cell in cells] if self._decimal_comma else cells
        values = np.array([_number(cell) for cell in written], dtype=float)  # None becomes NaN

        for position in np.flatnonzero(~np.isfinite(values))[:1]:
            row_index, which = divmod(int(position), len(columns))
            cell, column = cells[position].strip(), columns[which]
            name = repr(self.names[column]) if self.names else column
            fault = f"has {cell!r} in column {name}, not a finite number"
            if not cell:
                fault = f"has no value in column {name}"
            elif "," in cell or (self._decimal_comma and "." in cell):
                fault += " (write one kind of decimal mark, and no thousands separator: 1,234 is ambiguous)"
            raise self._bad_line(next(islice(self._rows(), row_index, None))[0], fault)
        return values.reshape(-1, len(columns))

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row below the header, with the index of its line."""
        end = self._columns[-1] + 1
        first_name = self.names[0] if self.names else None
        separator = None if self._separator == " " else self._separator
        lines = enumerate(self._lines[self._first_row :], self._first_row)
        for index, line in lines:
            row = line.split(separator)  # what the csv module gives where nothing is quoted, but faster
            if '"' in line:
                try:  # a quoted cell may run on over the next lines
                    record = chain([line], (following for _, following in lines))
                    row = next(_reader(record, self._separator, strict=True))
                except csv.Error as error:
                    raise self._bad_line(index, f"has a misplaced quote ({error})") from None
            if len(row) != end or not row[-1].strip() or row[0] == first_name:
                cells = _trimmed(row)
                if not cells or cells == self.names:  # files joined end to end repeat their header
                    continue
                if len(cells) > end or (len(row) < end and separator is None):
                    raise self._bad_line(index, f"has {len(cells)} values where other rows have {end}")
                row += [""] * (end - len(row))
            yield index, row

    def _find_columns(self, inspected: list[str]) -> None:
        rows = [row for line in inspected if any(map(_is_number, row := _split(line, self._separator)))]
        if not rows:
            raise ValueError(f"{self.path} has no rows of numbers")
        # The last rows settle a tie, as titles come first.
        widths = Counter(map(len, reversed(rows)))
        end = widths.most_common(1)[0][0]
        rows = [row + [""] * (end - len(row)) for row in rows]
        margin = min(next(index for index, cell in enumerate(row) if cell) for row in rows)
        self._columns = range(margin, end)
        self._numeric = [c for c in self._columns if 2 * sum(_is_number(row[c]) for row in rows) > len(rows)]
        self._decimal_comma = any(
            _COMMA_NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for row in rows for cell in row
        )

    def _find_first_row(self, filled: list[int]) -> int:
        """Index of the first line of data. A damaged row above it must not pass for a title."""
        doubtful = None
        for index in filled:
            cells = self._cells(index)
            numbers = sum(map(_is_number, cells))
            full = len(cells) > max(self._numeric, default=0)
            if numbers and full and not self._has_text_for_a_number(cells):
                break
            if len(self._columns) == 1 and index > filled[0] and _BAD_VALUE.search(self._lines[index]):
                damaged = True  # no neighbour shows whether this is a name or a bad value
            else:
                damaged = not any(map(_is_text, cells)) or (numbers > 0 and len(cells) == self._columns.stop)
            doubtful = index if damaged else None
        if doubtful is not None:
            raise self._bad_line(doubtful, "is neither a header of names nor a full row of numbers")
        return index

    def _find_header(self, raw_lines: list[str], expected_names: Collection[str]) -> list[str] | None:
        # The last columns may be named but mostly empty.
        room = len(next(_reader([self._lines[self._first_row]], self._separator))) - self._columns.start
        candidates = []
        for index in range(self._first_row):
            commented = not self._lines[index].strip()
            line = raw_lines[index].lstrip("# \t") if commented else self._lines[index]
            # np.savetxt(header="a b", delimiter=",") separates the names unlike the numbers.
            for separator in (self._separator, " ", ",") if commented else (self._separator,):
                names = _split(line, separator)[self._columns.start :]
                if not commented and len(names) == len(self._columns) - 1 > 0 and self._has_row_names():
                    names = ["", *names]
                fits = len(self._columns) <= len(names) <= max(room, len(self._columns))
                if fits and not any(_is_number(name) and not name.isalpha() for name in names):
                    expected = sum(name.casefold() in expected_names for name in names)
                    candidates.append((expected, not commented, index, names))
        if not candidates:
            return None
        names = max(candidates)[-1]
        self._columns = range(self._columns.start, self._columns.start + len(names))
        return names

    def _has_row_names(self) -> bool:
        """R's write.table starts rows with a quoted name, and pandas with a count, under no heading."""
        lines = self._lines[self._first_row : self._first_row + 3]
        counts = [_split(line, self._separator)[:1] for line in lines] == [["0"], ["1"], ["2"]]
        indented = any(line.startswith(" ") for line in self._lines[: self._first_row][-1:])
        return all(line.startswith('"') and not line.endswith('"') for line in lines) or (counts and indented)

    def _has_decimal_commas(
        self, above: list[str], below: list[str], expected_names: Collection[str]
    ) -> bool:
        """Whether rows like `1,5` are one column under its name, and not two under a title."""
        rows = [line.strip() for line in [self._lines[self._first_row], *below]]
        if self._separator != "," or not all(map(_is_number, rows)) or not any("," in row for row in rows):
            return False
        is_named = any(line.strip(' \t"').casefold() in expected_names for line in above)
        if is_named or any(_NO_PAIR_OF_INTEGERS.search(row) for row in rows):
            return True
        raise self._bad_line(
            self._first_row,
            "is ambiguous, as one number with a decimal comma or as two columns: "
            "choose the one by its name with `column=`, or give the two a header",
        )

    def _skip_numbered_header(self, below: list[str]) -> None:
        """pandas heads unnamed columns 0, 1, 2, and leaves a gap above its row numbers."""
        cells = self._cells(self._first_row)[self._columns.start :]
        has_row_numbers = cells[:1] == [""]
        if not below or cells[has_row_numbers:] != [
            str(k) for k in range(len(self._columns) - has_row_numbers)
        ]:
            return
        rows = [_split(line, self._separator)[self._columns.start :] for line in below]
        are_whole = [
            {bool(_INTEGER.fullmatch(c)) for c in column if c} for column in zip(*rows, strict=False)
        ]
        if not has_row_numbers:
            if {True, False} in are_whole:  # pandas writes each column in one way
                return
            if len(cells) < 3 or {False} not in are_whole:
                raise self._bad_line(
                    self._first_row,
                    "is ambiguous, as data or as the header that pandas gives to unnamed columns: "
                    "remove it, or put a header of names above it",
                )
        self._first_row += 1
        self._columns = self._columns[has_row_numbers:]

    def _has_text_for_a_number(self, cells: list[str]) -> bool:
        return any(_is_text(cells[column]) for column in self._numeric if column < len(cells))

    def _cells(self, index: int) -> list[str]:
        return _split(self._lines[index], self._separator)

    def _bad_line(self, index: int, fault: str) -> ValueError:
        return ValueError(f"line {index + 1} of {self.path} {fault}: {self._lines[index].strip()[:80]!r}")


def _without_comment(line: str) -> str:
    match = _BEFORE_COMMENT.match(line)
    return match[1] if match else line


def _separator(lines: list[str]) -> str:
    lines = [re.sub(r'"[^"]*"', "0", line) for line in lines if re.search(r"\d", line)]
    for separator, pattern in ((";", ";"), ("|", r"\|"), ("\t", r"[^,\s] *\t+ *\S")):
        if 2 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines):
            return separator

    def share_of_numbers(separator: str) -> tuple[float, int]:
        cells = [cell for line in lines for cell in _split(line, separator) if cell]
        return sum(map(_is_number, cells)) / max(len(cells), 1), len(cells)

    # A comma may be a decimal mark, and a space may be padding.
    return max(", ", key=share_of_numbers)


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _split(line: str, separator: str) -> list[str]:
    return _trimmed(next(_reader([line], separator)))


def _trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        if "\u2212" in cell:  # the typeset minus sign
            return _number(cell.replace("\u2212", "-"))
        fortran = _FORTRAN_NUMBER.fullmatch(cell.strip())
        return float(f"{fortran[1]}e{fortran[2]}") if fortran else None


def _is_number(cell: str) -> bool:
    return _number(cell) is not None or bool(_COMMA_NUMBER.fullmatch(cell))


def _is_text(cell: str) -> bool:
    return not _is_number(cell) and cell.casefold() not in _MISSING
