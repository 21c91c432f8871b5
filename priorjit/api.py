"""The two ways to make a prior."""

from __future__ import annotations

import os
import sys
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
    """A prior from text, whose names may also come from `data`, or from a dict of draws or bilby's priors."""
    if isinstance(declaration, Mapping) and _holds_bilby_priors(declaration):
        if _any_given(require, periodic, labels, units):
            hint = 'add statements with pj.load(priors, extra="require a < b").'
            raise PriorError("bilby's priors bring their own constraints and annotations.", hint=hint)
        return load_bilby(declaration, data)
    prior = _declared(declaration, data, require, periodic, labels, units)
    if not prior.ndim:  # only a file, such as one of injection values, may be all constants
        raise PriorError("this declaration draws nothing.", hint="write, say, x = Normal(0, 1).")
    return prior


def _declared(
    declaration: str | Mapping[Any, Any],
    data: Mapping[str, Any] | None,
    require: Iterable[Any],
    periodic: Iterable[str],
    labels: Mapping[str, str] | None,
    units: Mapping[str, str] | None,
) -> Prior:
    if isinstance(declaration, str):
        if _any_given(require, periodic, labels, units):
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
    from priorjit.language.python.statements import converted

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


def _any_given(*options: Any) -> bool:
    return any(option not in ((), [], None, {}) for option in options)


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(MOST_CHARACTERS + 1)
    except UnicodeError:
        raise PriorError(f"{path} is not UTF-8 text.", hint="save it with the UTF-8 encoding.") from None


def _holds_bilby_priors(entries: Mapping[Any, Any]) -> bool:
    bilby = sys.modules.get("bilby.core.prior")  # no one has its priors without having imported it
    return bilby is not None and (
        isinstance(entries, bilby.PriorDict) or any(isinstance(v, bilby.Prior) for v in entries.values())
    )


def load(
    path: str | os.PathLike[str] | Mapping[str, Any],
    data: Mapping[str, Any] | None = None,
    *,
    extra: str = "",
) -> Prior:
    """A prior from a file, which is bilby's if its name ends in `.prior` or `.json`, or from a `PriorDict`.

    `extra` is more statements. A path in either is relative to the file.
    """
    if isinstance(path, Mapping):
        return load_bilby(path, data, extra=extra)
    path = Path(path)
    if path.suffix.lower() in (".prior", ".priors", ".json"):
        return load_bilby(path, data, extra=extra)
    return Prior(
        Declaration(f"{read_text(path)}\n{extra}", {} if data is None else data, Folder(path.parent))
    )


def load_bilby(
    source: Path | Mapping[str, Any], data: Mapping[str, Any] | None = None, *, extra: str = ""
) -> Prior:
    from priorjit.language.bilby import entries
    from priorjit.language.bilby.translation import translate

    if isinstance(source, Mapping):
        found, folder = entries.from_dict(source), Folder()
    else:
        read = entries.from_json if source.suffix.lower() == ".json" else entries.from_text
        found, folder = read(read_text(source)), Folder(source.parent)
    data = {} if data is None else data
    translation = translate(found, folder, extra, data.keys())
    try:
        return Prior(Declaration(translation.text, data, folder))
    except PriorError as error:
        raise translation.located(error) from None
