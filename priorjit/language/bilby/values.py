"""The values in a bilby file: numbers, text, lists and calls. Nothing is imported or run for them."""

from __future__ import annotations

import math
import operator
import re
from typing import Any, NamedTuple

import lark
import numpy as np

from priorjit.language.errors import MOST_COLUMNS, MOST_NESTING, PriorError, Span
from priorjit.language.parser import Source

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "**": pow}
_FUNCTIONS = {
    *("sqrt", "exp", "log", "log10", "log2", "abs", "radians", "degrees", "deg2rad", "rad2deg"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "array", "float64", "float32", "int64"),
}
_CONSTANTS = {"pi": math.pi, "inf": math.inf, "e": math.e, "nan": math.nan}
_WORDS = {"None": None, "True": True, "False": False}


class Reference(NamedTuple):
    """A name that is not a number: another entry, or something in Python."""

    name: str


class Construction(NamedTuple):
    """A call of a class, which is named without its module."""

    name: str
    positional: list[Any]
    keywords: dict[str, Any]
    span: Span | None


def _plain(name: str) -> str:
    return re.sub(r"^(np|numpy|math)\.", "", name)


def class_name(path: str) -> str:
    """A class from elsewhere keeps its module: it may share a name with bilby's and mean something else."""
    return re.sub(r"^(bilby|astropy)\.(.*\.)?", "", path)


def _text(token: str) -> str:
    # bilby undoes escapes once or twice, by the kind of quote, so files spell \xi with 1, 2 or 4 backslashes.
    return re.sub(r"\\+", r"\\", token.lstrip("ru")[1:-1]).replace("\\" + token[-1], token[-1])


def _numbers(value: Any, span: Span) -> np.ndarray:
    try:
        return np.asarray(value).astype(float, casting="safe")
    except (TypeError, ValueError):
        raise PriorError(
            "a number is needed here.", span, "bilby's files cannot use other entries."
        ) from None


def _computed(function: Any, operands: list[Any], span: Span) -> Any:
    arrays = [_numbers(operand, span) for operand in operands]
    try:
        with np.errstate(all="raise", under="ignore"):
            return np.asarray(function(*arrays), float).tolist()
    except (FloatingPointError, TypeError, ValueError) as error:
        raise PriorError(f"this value cannot be computed: {error}.", span) from None


def _linspace(start: Any, stop: Any, num: Any = 50) -> np.ndarray:
    if not 0 < num <= MOST_COLUMNS:
        raise ValueError(f"linspace is limited to {MOST_COLUMNS:,} points")
    return np.linspace(float(start), float(stop), int(num))


def _call(source: Source, name: lark.Token, arguments: list[Any], depth: int) -> Any:
    positional, keywords, span = [], dict[str, Any](), source.span(name)
    for argument in arguments:
        if argument.data != "keyword":
            if keywords:
                raise PriorError("an argument with no name cannot follow one with a name.", span)
            positional.append(value_of(source, argument, depth + 1))
        elif (keyword := argument.children[0]) in keywords:
            raise PriorError(f"`{keyword}` is given twice.", source.span(keyword))
        else:
            keywords[str(keyword)] = value_of(source, argument.children[1], depth + 1)
    if _plain(name) == "linspace" and not keywords:
        return _computed(_linspace, positional, span)
    if _plain(name) in _FUNCTIONS and len(positional) == 1 and not keywords:
        return _computed(getattr(np, _plain(name)), positional, span)
    if name.endswith("Unit") and len(positional) == 1:  # as bilby writes astropy's units
        return positional[0]
    return Construction(class_name(name), positional, keywords, span)


def value_of(source: Source, tree: Any, depth: int = 0) -> Any:
    kind, parts = tree.data, tree.children
    token = next(part for part in parts if isinstance(part, lark.Token))
    span = source.span(token)
    if depth > MOST_NESTING:
        raise PriorError(f"this is nested more than {MOST_NESTING} deep, which is the limit.", span)
    if kind in ("number", "string"):
        return float(token) if kind == "number" else _text(token)
    if kind == "name":
        return _WORDS.get(token, _CONSTANTS.get(_plain(token), Reference(str(token))))
    if kind == "call":
        return _call(source, token, parts[1:], depth)
    if kind == "dict":
        return {_text(p.children[0]): value_of(source, p.children[1], depth + 1) for p in parts[1:]}
    if kind in ("index", "keyword"):
        raise PriorError("this is Python code, which a prior file cannot run.", span)
    items = [value_of(source, part, depth + 1) for part in parts if part is not token]
    if kind == "prefixed":
        return _computed(np.negative if token == "-" else np.positive, items, span)
    if kind == "binary":
        return _computed(_OPERATORS[token], items, span)
    return items[0] if kind == "group" and len(items) == 1 else items


def written(value: Any) -> str:
    """A number or a list in our language, to the last bit."""
    if isinstance(value, list | np.ndarray):
        return f"[{', '.join(map(written, value))}]"
    for multiple, text in [(2, "2*pi"), (1, "pi"), (0.5, "pi/2")]:
        if abs(value) == multiple * math.pi:
            return "-" * bool(value < 0) + text
    return repr(float(value)).removesuffix(".0")
