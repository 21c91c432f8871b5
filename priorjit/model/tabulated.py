"""Distributions that are given as a table: of a density, of quantiles, or of what other code computes."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import numpy as np

from priorjit.data import files
from priorjit.families.family import BOUND, NON_NEGATIVE, ORDERED, REAL
from priorjit.language.errors import MOST_TABLE_ROWS
from priorjit.model import laws
from priorjit.model.calls import Call
from priorjit.model.sampled import column_choice, linear, stored
from priorjit.tables import layout
from priorjit.tables.black_box import panels_of


class Given(NamedTuple):
    """One of the caller's functions, as an argument."""

    name: str
    function: Callable[..., Any] | None  # a pickle holds the table in its place


def _of_panels(call: Call, knots: np.ndarray, coefficients: np.ndarray, bounds: Any, whole: bool) -> laws.Law:
    if id(knots) not in call.context.laws:
        bulk = layout.bulk_of(knots, layout.panel_masses(coefficients))
        call.context.laws[id(knots)] = laws.tabled(
            "Panels", layout.panels(knots, coefficients), bounds, bulk, whole
        )
    return call.context.laws[id(knots)]


def _of_function(call: Call, given: Given) -> laws.Law:
    for name, end in ("low", -inf), ("high", inf):
        call.values[name] = end if call.values[name] is None else call.values[name]
        if not isinstance(call.values[name], float):
            raise call.error(name, "must be a constant number, since the function is tabulated once.")
    bounds = {name: call.number(name, BOUND) for name in ("low", "high")}
    call.relate(ORDERED, bounds)
    points = np.zeros(0) if call.values["points"] is None else call.array("points", None, None)

    def tabulate(name: str, low: float, high: float, marks: np.ndarray) -> tuple[Any, ...]:
        assert given.function
        return tuple(panels_of(given.function, low, high, marks.tolist()))

    knots, coefficients, _ = stored(call, "function", tabulate, given.name, *bounds.values(), points)
    return _of_panels(call, knots, coefficients, bounds.values(), False)


def _first_column(call: Call, name: str) -> np.ndarray:
    if len(column := call.array(name, None, None)) > MOST_TABLE_ROWS:
        raise call.error(name, f"is limited to {MOST_TABLE_ROWS:,} numbers.", "take every tenth row, say.")
    return column


def from_quantiles(call: Call) -> laws.Law:
    levels = _first_column(call, "levels")
    values = call.array("values", REAL, len(levels))
    if not (levels[0] == 0 and levels[-1] == 1 and (np.diff(levels) > 0).all()):
        raise call.error("levels", "must increase from 0 to 1.", "give the least and greatest values too.")
    if values.dtype != object:
        for k in np.flatnonzero(np.diff(values) <= 0)[:1]:
            raise call.error("values", f"must increase, but {values[k + 1]:.15g} follows {values[k]:.15g}.")
        return linear(call, values.repeat(2)[1:-1], (np.diff(levels) / np.diff(values)).repeat(2))
    if len(values) > laws.MOST_PARTS + 1:
        raise call.error("values", f"is limited to {laws.MOST_PARTS + 1} that depend on other parameters.")
    for below, above in zip(values[:-1].tolist(), values[1:].tolist(), strict=True):
        call.require(below < above, below <= above, f"`values` of {call.title} must increase", "values")
    return laws.Law("Quantiles", (*levels.tolist(), *values.tolist()), values.item(0), values.item(-1))


def tabulated(call: Call) -> laws.Law:
    is_function = isinstance(call.values["x"], Given)
    for name in ("density", "column") if is_function else ("low", "high", "points"):
        if call.values[name] is not None:
            raise call.error(name, "is not for a function." if is_function else "is only for a function.")
    if is_function:
        return _of_function(call, call.values["x"])
    is_file = isinstance(path := call.values["x"], str)
    if call.context.strict and call.values[unused := "density" if is_file else "column"] is not None:
        raise call.error(unused, "is not for a file." if is_file else "is only for a file.")
    if is_file:
        column = column_choice(call, "column")
        read = stored(
            call, "table", lambda name, c: files.read_density(call.context.folder.file(name), c), path, column
        )
        call.values["x"], call.values["density"] = read
        call.trees["density"] = call.trees["x"]
    x = _first_column(call, "x")
    density = call.array("density", None, len(x))
    call.array("x", REAL, None), call.array("density", NON_NEGATIVE, None)
    if (np.diff(x) <= 0).all():
        x, density = x[::-1], density[::-1]
    if (falls := np.diff(x) < 0).any():
        raise call.error("x", f"must be in increasing order, but it falls after {x[np.argmax(falls)]:.15g}.")
    return linear(call, x, density)


def panels(call: Call) -> laws.Law:
    """A SciPy distribution, as the Python form tabulated it."""
    knots, coefficients, low, high, whole, location, scale = call.values.values()
    law = _of_panels(call, knots, coefficients, (low, high), bool(whole))
    if (location, scale) == (0, 1):
        return law
    return laws.Law("Placed", (location, scale), location + scale * low, location + scale * high, (law,))
