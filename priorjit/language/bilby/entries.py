"""A bilby prior's entries by key, from each form that users keep it in."""

from __future__ import annotations

import json
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

from priorjit.language.bilby.values import Construction, Reference, class_name, value_of
from priorjit.language.errors import MOST_CHARACTERS, MOST_NESTING, PriorError, Span
from priorjit.language.parser import Source

_RESERVED = ("require", "for", "in", "and", "or", "not", "pi", "inf")
_OURS = "priorjit.samplers."


class Entries(NamedTuple):
    values: dict[str, Any]
    spans: dict[str, Span]


def _check_key(key: Any, span: Span) -> None:
    if not isinstance(key, str) or not key.isidentifier() or key in _RESERVED:
        raise PriorError(f"`{key!s:.60}` cannot be a parameter's name.", span, "rename it.")


def from_text(text: str) -> Entries:
    """As in bilby, a repeated key keeps its first place and takes its last value."""
    source, trees, spans = Source(text), {}, {}
    for key, tree in (entry.children for entry in source.parsed("bilby.lark").children):  # type: ignore[union-attr]
        _check_key(str(key), source.span(key))
        if key != "condition_func":  # an entry that uses it is refused
            trees[str(key)], spans[str(key)] = tree, source.span(key)
    return Entries({key: value_of(source, tree) for key, tree in trees.items()}, spans)


def _decoded(value: Any, span: Span, depth: int = 0) -> Any:
    """What a `.prior` file would give for this part of bilby's JSON."""
    if depth > MOST_NESTING:
        raise PriorError(f"this is nested more than {MOST_NESTING} deep, which is the limit.", span)
    if isinstance(value, list):
        return [_decoded(item, span, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    parts = {key: _decoded(item, span, depth + 1) for key, item in value.items()}
    path = f"{parts.get('__module__')}.{parts.get('__name__')}"
    if path.startswith(_OURS):
        hint = "use the prior that was given to pj.samplers.bilby, or that a column's prior() returns."
        raise PriorError("this entry is a column of a priorjit prior.", span, hint)
    if "__prior__" in parts and isinstance(parts.get("kwargs"), dict):
        return Construction(class_name(path), [], parts["kwargs"], span)
    if "__cosmology__" in parts:
        model = parts.get("cosmology")
        name = model.name if isinstance(model, Reference) else str(parts.get("__name__"))
        notes = ("cosmology", "name", "meta")
        numbers = {key: item for key, item in parts.items() if key[:1] != "_" and key not in notes}
        return Construction(class_name(name), [], numbers, span)
    for marker, field in (
        ("__array__", "content"),
        ("__astropy_quantity__", "value"),
        ("__astropy_unit__", "unit"),
    ):
        if marker in parts:
            return parts.get(field)
    return Reference(path) if "__function__" in parts or "__class__" in parts else parts


def _from_descriptions(descriptions: Mapping[str, Any], conversion: str | None) -> Entries:
    spans = {key: Span(0, 0, str(key)) for key in descriptions}
    for key, span in spans.items():
        _check_key(key, span)
    values = {key: _decoded(description, spans[key]) for key, description in descriptions.items()}
    return Entries(values | ({"conversion_function": Reference(conversion)} if conversion else {}), spans)


def from_json(text: str) -> Entries:
    """What `PriorDict.to_json` writes."""
    if len(text) > MOST_CHARACTERS:
        raise PriorError(
            f"a prior file is limited to {MOST_CHARACTERS:,} characters.",
            hint="for a result, use pj.load(bilby.read_in_result(path).priors).",
        )
    try:
        document = json.loads(text, parse_int=float)
    except json.JSONDecodeError as error:
        line = text.split("\n")[error.lineno - 1]
        raise PriorError(f"this is not JSON: {error.msg}.", Span(error.lineno, error.colno, line)) from None
    except RecursionError:
        raise PriorError(f"this is nested more than {MOST_NESTING} deep, which is the limit.") from None
    if isinstance(document, dict) and "__prior_dict__" not in document:
        document = document.get("priors")  # a result
    if not isinstance(document, dict) or "__prior_dict__" not in document:
        raise PriorError("this JSON holds no bilby prior.", hint="write one with PriorDict.to_json.")
    descriptions = {key: value for key, value in document.items() if not key.startswith("__")}
    return _from_descriptions(descriptions, f"{document.get('__module__', 'bilby')}.")


def _described(entry: Any) -> Any:
    if not hasattr(entry, "to_json"):
        return float(entry) if isinstance(entry, Real) else None
    kind = type(entry)
    if not kind.__module__.startswith("bilby."):  # its arguments may be anything, and no one reads them
        return {"__prior__": True, "__module__": kind.__module__, "__name__": kind.__name__, "kwargs": {}}
    return json.loads(entry.to_json(), parse_int=float)


def from_dict(priors: Mapping[str, Any]) -> Entries:
    """A `PriorDict`, or a plain dict of bilby's priors, as it is now."""
    conversion = getattr(priors, "conversion_function", None)
    home = conversion and f"{getattr(conversion, '__module__', '')}."
    return _from_descriptions({key: _described(entry) for key, entry in priors.items()}, home)
