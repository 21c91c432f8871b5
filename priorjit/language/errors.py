"""The error for a mistake in a declaration, and the limits that a declaration must keep to."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import NamedTuple

from priorjit.language.guesses import GUESSES

MOST_CHARACTERS = 2_000_000
MOST_NESTING = 100
MOST_COLUMNS = 4_000_000
MOST_UNROLLED = 100_000  # turns of a recurrence, entries of a Dirichlet
MOST_OPERATIONS = 1_000_000
MOST_DIMENSIONS = 8
MOST_TABLE_ROWS = 2_000_000
TOO_DEEP = f"this is nested more than {MOST_NESTING} deep, which is the limit."
TOO_MANY_DIMENSIONS = f"an array is limited to {MOST_DIMENSIONS} dimensions."
_NEAR = 0.75  # the share of letters that match
_SHOWN = 60  # characters on each side of the caret


class Span(NamedTuple):
    """A place in a declaration. One made in Python has line 0, and its name as the text."""

    line: int
    column: int
    text: str

    def __str__(self) -> str:
        if not self.line:
            return f"  in `{self.text}`"
        start = max(0, self.column - 1 - _SHOWN)
        shown = "".join(c if c.isprintable() else " " for c in self.text[start : self.column + _SHOWN])
        label = f"  line {self.line} "
        return f"{label}| {shown}\n{' ' * len(label)}| {' ' * (self.column - 1 - start)}^"


class PriorError(ValueError):
    """A mistake in a declaration, with its place (`span`) and a way out (`hint`) where there is one."""

    def __init__(self, message: str, span: Span | None = None, hint: str | None = None) -> None:
        super().__init__(message)
        self.message, self.span, self.hint = message, span, hint

    def __str__(self) -> str:
        parts = [self.message, self.span, self.hint and f"  hint: {self.hint}"]
        return "\n".join(str(part) for part in parts if part)


def _folded(word: str) -> str:
    return word[:100].lower().replace("_", "")


def nearest(word: str, known: Iterable[str]) -> str | None:
    """A hint that names the known word that was meant, if one is near enough or is a common translation."""
    by_form = {_folded(name): name for name in known}
    meant = [name for name in GUESSES.get(_folded(word), ()) if by_form.get(_folded(name)) == name]
    as_long = [form for form in by_form if abs(len(form) - len(_folded(word))) <= max(len(word) // 4, 1)]
    near = difflib.get_close_matches(_folded(word), as_long, n=1, cutoff=_NEAR)
    matches = [*meant, *(by_form[form] for form in near)]
    return f"did you mean `{matches[0]}`?" if matches else None
