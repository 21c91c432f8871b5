"""The two ways to make a prior."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from priorjit.language.errors import MOST_CHARACTERS, PriorError
from priorjit.language.folder import Folder
from priorjit.model.distributions import CALLABLE
from priorjit.model.external import as_pair
from priorjit.prior import Prior
from priorjit.runtime.storage import Declaration


def compile(
    declaration: str | Mapping[Any, Any],
    data: Mapping[str, Any] | None = None,
    *,
    functions: Mapping[str, Any] | None = None,
    require: Iterable[Any] = (),
    factors: Iterable[Any] = (),
    periodic: Iterable[str] = (),
    labels: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
) -> Prior:
    """A prior from text, or from a dict of draws or bilby's priors.

        prior = pj.compile("scale = LogUniform(0.1, 10) \\n x = Normal(0, scale)")
        prior = pj.compile({"scale": (scale := pj.LogUniform(0.1, 10)), "x": pj.Normal(0, scale)})

    For text:
        data: numbers, arrays or tables, by the names that the text uses.
        functions: `@njit` functions that the text calls, each alone or in a pair with its gradient.

    For a dict (text says these itself):
        require: conditions that the prior must meet, such as `[a < b]`.
        factors: terms to add to the log density.
        periodic: the names of the columns that wrap around.
        labels, units: text for plots and tables, by name.

    A mistake raises `PriorError`. Each method of the prior compiles its kernel on its first call.
    """
    options = {"require": require, "factors": factors, "periodic": periodic, "labels": labels, "units": units}
    options = {name: value for name, value in options.items() if _is_given(value)}
    if isinstance(declaration, str):
        if options:
            hint = "write `require a < b`, `factor a ~ N(0, 1)` or {periodic}."
            raise PriorError("constraints and annotations go in the text.", hint=hint)
        prior = Prior(Declaration(declaration, {} if data is None else data, functions=_checked(functions)))
    elif not isinstance(declaration, Mapping):
        hint = "for a file, use pj.load."
        raise PriorError(f"a declaration is text or a dict, not a {type(declaration).__name__}.", hint=hint)
    elif _holds_bilby_priors(declaration):
        if options:
            hint = 'add statements with pj.load(priors, extra="require a < b").'
            raise PriorError("bilby's priors bring their own constraints and annotations.", hint=hint)
        return load_bilby(declaration, data, functions=functions)
    else:
        prior = _from_python(declaration, data, functions, options)
    if not prior.ndim:  # only a file, such as one of injection values, may be all constants
        raise PriorError("this declaration draws nothing.", hint="write, say, x = Normal(0, 1).")
    return prior


def _from_python(declaration: Mapping[Any, Any], data: Any, functions: Any, options: dict[str, Any]) -> Prior:
    if data:
        raise PriorError("`data` is for text.", hint="in a dict, use the arrays themselves.")
    if functions:
        raise PriorError("`functions` is for text.", hint="in a dict, call pj.function(f).")
    from priorjit.language.python.statements import converted

    statements, arrays, called = converted(declaration, **options)
    return Prior(Declaration(statements, arrays, functions=called))


def _is_given(option: Any) -> bool:
    return option is not None and not (isinstance(option, tuple | list | dict) and not option)


def _checked(functions: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(functions, Mapping | None):
        raise PriorError("`functions` must be a dict by name.", hint='write, say, {"radius": radius}.')
    for name, given in (functions or {}).items():
        if name in (*CALLABLE, "logpdf"):  # `factor x ~ dist` calls the last
            raise PriorError(f"`{name}` is built in, so no function can have that name.")
        if not callable(as_pair(given)[0]):
            raise PriorError(f"`{name}` in `functions` is no function.", hint="pass numbers in data=.")
    return dict(functions or {})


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
    functions: Mapping[str, Any] | None = None,
) -> Prior:
    """A prior from a file, which is bilby's if its name ends in `.prior` or `.json`, or from a `PriorDict`.

    Any other file is UTF-8 text in priorjit's language. `extra` is more statements in that language, and
    a path in either is relative to the file. `data` and `functions` are as for `compile`.
    """
    if isinstance(path, Mapping):
        return load_bilby(path, data, extra=extra, functions=functions)
    path = Path(path)
    if path.suffix.lower() in (".prior", ".priors", ".json"):
        return load_bilby(path, data, extra=extra, functions=functions)
    return Prior(
        Declaration(
            f"{read_text(path)}\n{extra}",
            {} if data is None else data,
            Folder(path.parent),
            functions=_checked(functions),
        )
    )


def load_bilby(
    source: Path | Mapping[str, Any],
    data: Mapping[str, Any] | None = None,
    *,
    extra: str = "",
    functions: Mapping[str, Any] | None = None,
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
        return Prior(Declaration(translation.text, data, folder, functions=_checked(functions)))
    except PriorError as error:
        raise translation.located(error) from None
