"""Where the names and the numbers stand in a text table, found from a few of its lines."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

_LINES_INSPECTED = 40  # near the top, and as many again from all through
BLANK = ' \t\xa0,;|"'
_MISSING = {"", "na", "n/a", "#n/a", "null", "none"}
# A spreadsheet's #N/A or #DIV/0! is a bad value: as a comment, its row would vanish unseen.
_BEFORE_COMMENT = re.compile(r'((?:"[^"]*"|[^"])*?)(?<![^\s\d])#(?!N/A|[A-Z/0]+[!?])')
# Fortran writes 1.5D+03, and drops the letter before an exponent of three digits: 0.46-309.
_FORTRAN_NUMBER = re.compile(r"([-+]?\d*\.\d+)(?:[dD]|(?=[-+]\d{3}$))([-+]?\d+)")
_COMMA_NUMBER = re.compile(r"[-+\u2212]?\d*,\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2},\d{3}")
_ROW = re.compile(r'(^|[,;|\t])[\s"]*[-+\u2212]?[.,]?\d|\s[-+\u2212]?\d[-+.,\deE]*\s*$')
_INTEGER = re.compile(r"-?\d+")
_NO_PAIR_OF_INTEGERS = re.compile(r"^[^,]*$|,0\d|^[-\u2212]0,")
_BAD_VALUE = re.compile(r"^#|\d\W\d")


class FileLayout:
    """Of several lines that could be the header, the one with most of `expected_names` (lower case) is taken.

    `expects_several` says that the caller needs more than one column.
    """

    def __init__(
        self, path: Path, data: bytes, expected_names: Collection[str], expects_several: bool
    ) -> None:
        self.path = path
        raw_lines = _first_lines(data)
        self._lines = [without_comment(line) for line in raw_lines]
        filled = [index for index, line in enumerate(self._lines) if _is_filled(line)]
        inspected = [self._lines[index] for index in filled[-_LINES_INSPECTED:]]
        if len(filled) > _LINES_INSPECTED:
            inspected += filter(_is_filled, map(without_comment, _spread_lines(data)))

        self.separator = _separator(inspected)
        self._find_columns(inspected)
        self.first_row = self._find_first_row(filled)
        header = self._find_header(raw_lines, expected_names)
        above = [self._lines[index] for index in filled if index < self.first_row]
        below = [self._lines[index] for index in filled[len(above) + 1 :][:_LINES_INSPECTED]]
        could_be_one = above and len(header or []) < 2 and not expects_several
        if could_be_one and self._has_decimal_commas(above, below, expected_names):
            self.separator = ";"
            self._find_columns(inspected)
            header = self._find_header(raw_lines, expected_names)
        if not header:
            self._skip_numbered_header(below)
        self.names = header
        rows = [*inspected, self._lines[self.first_row]]
        self.most_cells = max(self.columns.stop, *(len(next(reader([row], self.separator))) for row in rows))

    def _find_columns(self, inspected: list[str]) -> None:
        rows = [row for line in inspected if any(map(_is_number, row := split(line, self.separator)))]
        if not rows:
            raise ValueError(f"{self.path} has no rows of numbers")
        # The last rows settle a tie, as titles come first.
        widths = Counter(map(len, reversed(rows)))
        end = widths.most_common(1)[0][0]
        rows = [row + [""] * (end - len(row)) for row in rows]
        margin = min(next(index for index, cell in enumerate(row) if cell) for row in rows)
        self.columns = range(margin, end)
        self._numeric = [c for c in self.columns if 2 * sum(_is_number(row[c]) for row in rows) > len(rows)]
        self.decimal_comma = any(
            _COMMA_NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for row in rows for cell in row
        )

    def _find_first_row(self, filled: list[int]) -> int:
        """Index of the first line of data. A damaged row above it must not pass for a title."""
        doubtful = None
        for index in filled:
            cells = self._cells(index)
            numbers = sum(map(_is_number, cells))
            full = len(cells) > max(self._numeric, default=0)
            if numbers and full and not self.has_text_for_a_number(cells):
                break
            if len(self.columns) == 1 and index > filled[0] and _BAD_VALUE.search(self._lines[index]):
                damaged = True  # no neighbour shows whether this is a name or a bad value
            else:
                damaged = not any(map(_is_text, cells)) or (numbers > 0 and len(cells) == self.columns.stop)
            doubtful = index if damaged else None
        if doubtful is not None:
            raise self._bad_line(doubtful, "is neither a header of names nor a full row of numbers")
        return index

    def _find_header(self, raw_lines: list[str], expected_names: Collection[str]) -> list[str] | None:
        # The last columns may be named but mostly empty.
        room = len(next(reader([self._lines[self.first_row]], self.separator))) - self.columns.start
        candidates: list[tuple[int, bool, int, list[str]]] = []
        for index in range(self.first_row):
            commented = not self._lines[index].strip()
            line = raw_lines[index].lstrip("# \t") if commented else self._lines[index]
            # np.savetxt(header="a b", delimiter=",") separates the names unlike the numbers.
            for separator in (self.separator, " ", ",") if commented else (self.separator,):
                names = split(line, separator)[self.columns.start :]
                if not commented and len(names) == len(self.columns) - 1 > 0 and self._has_row_names():
                    names = ["", *names]
                fits = len(self.columns) <= len(names) <= max(room, len(self.columns))
                is_labels = (
                    names[:1] == ["labels"] and candidates and not candidates[-1][-1][0]
                )  # anesthetic's
                if (
                    fits
                    and not is_labels
                    and not any(_is_number(name) and not name.isalpha() for name in names)
                ):
                    expected = sum(name.casefold() in expected_names for name in names)
                    candidates.append((expected, not commented, index, names))
        if not candidates:
            return None
        *_, index, names = max(candidates)
        for below in range(index + 1, self.first_row):
            # Under several rows of column names, pandas names the index. anesthetic keeps its weights there.
            cells = self._cells(below)[self.columns.start :]
            if len(cells) <= len(names) and not any(names[: len(cells)]):
                names[: len(cells)] = cells
        self.columns = range(self.columns.start, self.columns.start + len(names))
        return names

    def _has_row_names(self) -> bool:
        """R's write.table starts rows with a quoted name, and pandas with a count, under no heading."""
        lines = self._lines[self.first_row : self.first_row + 3]
        counts = [split(line, self.separator)[:1] for line in lines] == [["0"], ["1"], ["2"]]
        indented = any(line.startswith(" ") for line in self._lines[: self.first_row][-1:])
        return all(line.startswith('"') and not line.endswith('"') for line in lines) or (counts and indented)

    def _has_decimal_commas(
        self, above: list[str], below: list[str], expected_names: Collection[str]
    ) -> bool:
        """Whether rows like `1,5` are one column under its name, and not two under a title."""
        rows = [line.strip() for line in [self._lines[self.first_row], *below]]
        if self.separator != "," or not all(map(_is_number, rows)) or not any("," in row for row in rows):
            return False
        is_named = any(line.strip(' \t"').casefold() in expected_names for line in above)
        if is_named or any(_NO_PAIR_OF_INTEGERS.search(row) for row in rows):
            return True
        raise self._bad_line(
            self.first_row,
            "is ambiguous, as one number with a decimal comma or as two columns: "
            "choose the one by its name with `column=`, or give the two a header",
        )

    def _skip_numbered_header(self, below: list[str]) -> None:
        """pandas heads unnamed columns 0, 1, 2, and leaves a gap above its row numbers."""
        cells = self._cells(self.first_row)[self.columns.start :]
        has_row_numbers = cells[:1] == [""]
        if not below or cells[has_row_numbers:] != [
            str(k) for k in range(len(self.columns) - has_row_numbers)
        ]:
            return
        rows = [split(line, self.separator)[self.columns.start :] for line in below]
        are_whole = [
            {bool(_INTEGER.fullmatch(c)) for c in column if c} for column in zip(*rows, strict=False)
        ]
        if not has_row_numbers:
            if {True, False} in are_whole:  # pandas writes each column in one way
                return
            if len(cells) < 3 or {False} not in are_whole:
                raise self._bad_line(
                    self.first_row,
                    "is ambiguous, as data or as the header that pandas gives to unnamed columns: "
                    "remove it, or put a header of names above it",
                )
        self.first_row += 1
        self.columns = self.columns[has_row_numbers:]

    def has_text_for_a_number(self, cells: list[str]) -> bool:
        return any(_is_text(cells[column]) for column in self._numeric if column < len(cells))

    def _cells(self, index: int) -> list[str]:
        return split(self._lines[index], self.separator)

    def _bad_line(self, index: int, fault: str) -> ValueError:
        return bad_line(self.path, index, self._lines[index], fault)


def bad_line(path: Path, index: int, line: str, fault: str) -> ValueError:
    return ValueError(f"line {index + 1} of {path} {fault}: {line.strip()[:80]!r}")


def decoded(line: bytes) -> str:
    # Only names can hold other than ASCII, so a stray byte need not stop the numbers being read.
    return line.decode(errors="replace").removesuffix("\n")


def _is_filled(line: str) -> bool:
    return bool(line.strip(BLANK))


def _first_lines(data: bytes) -> list[str]:
    """Whatever stands above the numbers, and enough rows of them."""
    lines, rows = [], 0
    for line in map(decoded, io.BytesIO(data)):
        lines.append(line)
        rows += bool(_ROW.search(without_comment(line)))
        if rows > 2 * _LINES_INSPECTED:
            break
    return lines


def _spread_lines(data: bytes) -> Iterator[str]:
    """Lines from all through the file."""
    file = io.BytesIO(data)
    while line := file.readline():
        yield decoded(line)
        file.seek(max(len(data) // _LINES_INSPECTED - len(line), 0) - 1, io.SEEK_CUR)
        file.readline()


def without_comment(line: str) -> str:
    match = _BEFORE_COMMENT.match(line) if "#" in line else None
    return match[1] if match else line


def _separator(lines: list[str]) -> str:
    lines = [re.sub(r'"[^"]*"', "0", line) for line in lines if re.search(r"\d", line)]
    for separator, pattern in ((";", ";"), ("|", r"\|"), ("\t", r"[^,\s] *\t+ *\S")):
        if 2 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines):
            return separator

    def share_of_numbers(separator: str) -> tuple[float, int]:
        cells = [cell for line in lines for cell in split(line, separator) if cell]
        return sum(map(_is_number, cells)) / max(len(cells), 1), len(cells)

    # A comma may be a decimal mark, and a space may be padding.
    by_comma = share_of_numbers(",")
    return "," if by_comma[0] == 1 or by_comma >= share_of_numbers(" ") else " "


def reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def split(line: str, separator: str) -> list[str]:
    if separator != " " and '"' not in line:  # a reader for each line is slow to make
        return trimmed(line.split(separator))
    return trimmed(next(reader([line], separator)))


def trimmed(row: list[str]) -> list[str]:
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def number(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        if "\u2212" in cell:  # the typeset minus sign
            return number(cell.replace("\u2212", "-"))
        fortran = _FORTRAN_NUMBER.fullmatch(cell.strip())
        return float(f"{fortran[1]}e{fortran[2]}") if fortran else None


def _is_number(cell: str) -> bool:
    return number(cell) is not None or bool(_COMMA_NUMBER.fullmatch(cell))


def _is_text(cell: str) -> bool:
    return not _is_number(cell) and not is_missing(cell)


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING
