"""The two ways to make a prior."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from priorjit.language.errors import MOST_CHARACTERS, PriorError
from priorjit.language.folder import Folder
from priorjit.prior import Prior
from priorjit.runtime.storage import Declaration


def compile(
    declaration: str | Mapping[Any, Any],
    data: Mapping[str, Any] | None = None,
    *,
    require: Iterable[Any] = (),
    periodic: Iterable[str] = (),
    labels: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
) -> Prior:
    """A prior from text, whose names may also come from `data`, or from a dict of SymPy expressions."""
    if isinstance(declaration, str):
        if any(option not in ((), [], None, {}) for option in (require, periodic, labels, units)):
            raise PriorError(
                "constraints and annotations go in the text.", hint="write `require a < b` or {periodic}."
            )
        return Prior(Declaration(declaration, {} if data is None else data))
    if not isinstance(declaration, Mapping):
        raise PriorError(
            f"a declaration is text or a dict, not a {type(declaration).__name__}.",
            hint="for a file, use pj.load.",
        )
    if data:
        raise PriorError("`data` is for text.", hint="in a dict, use the arrays themselves.")
    from priorjit.model.symbolic import converted

    return Prior(
        Declaration(
            *converted(
                declaration,
                () if require is None else require,
                () if periodic is None else periodic,
                labels or {},
                units or {},
            )
        )
    )


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(MOST_CHARACTERS + 1)
    except UnicodeError:
        raise PriorError(f"{path} is not UTF-8 text.", hint="save it with the UTF-8 encoding.") from None


def load(path: str | os.PathLike[str], data: Mapping[str, Any] | None = None, *, extra: str = "") -> Prior:
    """A prior from a file, which is in bilby's format if its name ends in `.prior`.

    `extra` is more statements. A path in either is relative to the file.
    """
    path = Path(path)
    if path.suffix.lower() in (".prior", ".priors"):
        return load_bilby(path, data, extra=extra)
    return Prior(
        Declaration(f"{read_text(path)}\n{extra}", {} if data is None else data, Folder(path.parent))
    )


def load_bilby(path: Path, data: Mapping[str, Any] | None = None, *, extra: str = "") -> Prior:
    from priorjit.language.bilby import translate

    translation = translate(read_text(path), folder := Folder(path.parent), extra)
    try:
        return Prior(Declaration(translation.text, {} if data is None else data, folder))
    except PriorError as error:
        raise translation.located(error) from None
