"""`interp`: straight lines between the knots of a table, or multilinear on a grid; flat beyond the ends."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from priorjit.functions.function import Branch, Function, Interval, Particular
from priorjit.language.errors import MOST_TABLE_ROWS, PriorError
from priorjit.model.arrays import Arrays, as_listed, rearranged
from priorjit.model.graph import Value
from priorjit.model.table import Table
from priorjit.model.views import Array, Result, View, is_fixed_array, items_of, shape_of
from priorjit.simd.records import RECORD
from priorjit.tables import layout

MOST_AXES = 4
MOST_DEPENDENT_KNOTS = 1000
Named = tuple[str, Result]  # with what a message calls it


def _curve_form(m: Any, x: Any, at: Any, inverse_at: Any) -> Any:
    return m.curve_value(m.TABLE, at, inverse_at, x)


def _entry_form(m: Any, place: Any, at: Any) -> Any:
    return m.grid_entry(m.TABLE, at, place)


class _Curve:
    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self.x, self.y, self._table = x, y, Table(layout.curve(x, y))
        self.operation = functools.cache(self._operation)

    def touched(self, span: Interval) -> tuple[int, int]:
        """The first and last knots of the pieces that the range touches, which may be beyond the ends."""
        return int(np.searchsorted(self.x, span[0], "right")) - 1, int(np.searchsorted(self.x, span[1]))

    def _interval(self, span: Interval) -> Interval:
        first, last = self.touched(span)
        values = np.r_[np.interp(span, self.x, self.y), self.y[first + 1 : last]]
        return float(values.min()), float(values.max())

    def _operation(self, first: int, last: int) -> Particular:
        """It can be inverted if it rises or falls all the way between these knots."""
        x, y = self.x[max(first, 0) : last + 1], self.y[max(first, 0) : last + 1]
        steps = np.diff(y)
        is_monotone = 0 <= first < last < len(self.x) and ((steps > 0).all() or (steps < 0).all())
        order = slice(None, None, 1 if is_monotone and steps[0] > 0 else -1)
        record = Function(
            name="interp",
            arity=1,
            value=lambda point: np.interp(point, self.x, self.y),
            form=_curve_form,
            interval=self._interval,
            branch=lambda *operands: Branch() if is_monotone else None,
            kind="piecewise",
            nonzero_with=() if np.hypot(self.y[1:], self.y[:-1]).all() and self.y[[0, -1]].all() else None,
        )
        inverse = Table(layout.curve(y[order], x[order])) if is_monotone else self._table
        return Particular("interp", record, [self._table, inverse])


def _entries(grid: np.ndarray) -> Particular:
    flat, span = grid.ravel(), (float(grid.min()), float(grid.max()))
    record = Function(
        name="grid",
        arity=1,
        value=lambda place: flat[np.nan_to_num(place).astype(int)],
        form=_entry_form,
        interval=lambda place: span,
        branch=lambda *operands: None,
        kind="piecewise",
    )
    return Particular("grid entry", record, [Table(np.pad(flat, (0, -len(flat) % RECORD)))])


def _require_finite(name: str, table: Result) -> None:
    if isinstance(table, np.ndarray) and is_fixed_array(table):
        for place in np.argwhere(~np.isfinite(table))[:1]:
            entry = ", ".join(map(str, place))
            raise PriorError(f"in interp, {name} must be finite, but entry {entry} is {table[tuple(place)]}.")


def _checked_axis(name: str, knots: Result) -> Array:
    if len(shape := shape_of(knots)) != 1 or shape[0] < 2:
        raise PriorError(f"in interp, {name} must be a list of at least 2 numbers, but its shape is {shape}.")
    if shape[0] > MOST_TABLE_ROWS:
        raise PriorError(f"in interp, {name} is limited to {MOST_TABLE_ROWS:,} numbers.")
    _require_finite(name, knots)
    if isinstance(knots, np.ndarray) and is_fixed_array(knots):
        for k in np.flatnonzero(np.diff(knots) <= 0)[:1]:
            problem = f"in interp, {name} must increase, but {knots[k + 1]:.15g} follows {knots[k]:.15g}."
            raise PriorError(problem, hint="sort the table by it, and drop repeated rows.")
    return as_listed(knots)


class Interpolator:
    """It checks and lays out each table once, however many turns of a loop read it."""

    def __init__(self, arrays: Arrays, knots: dict[Value, list[Value]]) -> None:
        """`knots` gathers those that depend on parameters, by the values that are read from them."""
        self._arrays, self._apply, self._knots = arrays, arrays.apply, knots
        self._made: dict[tuple[object, ...], tuple[Any, ...]] = {}

    def _once(self, make: Any, *tables: Result) -> Any:
        if (key := (make, *map(id, tables))) not in self._made:
            self._arrays.graph.spend(sum(math.prod(shape_of(table)) for table in tables) / 100)
            self._made[key] = make(*tables), tables  # with the tables, to hold their ids
        return self._made[key][0]

    def _on_curve(self, curve: _Curve, x: Result) -> Result:
        def one(value: Value) -> Value:
            span = (value, value) if isinstance(value, float) else value.range
            return self._arrays.graph.apply(curve.operation(*curve.touched(span)), value)

        if not isinstance(x, np.ndarray | View):
            return one(x)
        if is_fixed_array(x):
            return self._apply(curve.operation(0, 0), x)
        if self._arrays.can_be_whole(x.size, [x]):
            return View.of(self._arrays.graph, one(self._arrays.flattened(x, x.shape)), x.shape)
        return self._arrays.each(one, [x], x.shape)

    @staticmethod
    def _numbering(knots: np.ndarray) -> _Curve:
        return _Curve(knots, np.arange(float(len(knots))))

    def _cell(self, x: Result, knots: Array) -> tuple[Result, Result]:
        """The number of x's cell, and how far through it x is."""
        position = self._on_curve(self._once(self._numbering, knots), x)
        cell = self._apply("min", self._apply("floor", position), len(knots) - 2.0)
        return cell, self._apply("sub", position, cell)

    def _between(self, first: Result, last: Result, share: Result) -> Result:
        apply = self._apply
        return apply("add", apply("mul", apply("sub", 1.0, share), first), apply("mul", share, last))

    def _on_grid(self, point: Sequence[Result], axes: Sequence[Array], grid: Array) -> Result:
        apply, entry = self._apply, self._once(_entries, grid)
        cells, shares = zip(*map(self._cell, point, axes), strict=True)
        strides = [float(math.prod(grid.shape[k + 1 :])) for k in range(grid.ndim)]
        start = self._arrays.folded("add", [apply("mul", *pair) for pair in zip(cells, strides, strict=True)])
        corners = itertools.product(*((0.0, stride) for stride in strides))
        values = [apply(entry, apply("add", start, sum(corner))) for corner in corners]
        for share in reversed(shares):
            values = [self._between(a, b, share) for a, b in zip(values[::2], values[1::2], strict=True)]
        return apply("clip", values[0], *entry.record.interval(None))  # so that its range is known

    def _by_pieces(self, x: Result, knots: Array, values: Array) -> Result:
        """For a table that depends on parameters. It is NaN unless its knots increase."""
        if len(knots) > MOST_DEPENDENT_KNOTS:
            raise PriorError(
                f"a table that depends on parameters is limited to {MOST_DEPENDENT_KNOTS:,} rows."
            )
        apply, xs, ys = self._apply, items_of(knots), items_of(values)
        result: Result = ys[0]
        for (x0, x1), (y0, y1) in zip(itertools.pairwise(xs), itertools.pairwise(ys), strict=True):
            slope = apply("div", apply("sub", y1, y0), apply("sub", x1, x0))
            line = apply("add", y0, apply("mul", slope, apply("sub", x, x0)))
            result = apply("where", apply("lt", x, x0), result, line)
        is_sorted = self._arrays.folded("and", [apply("lt", *pair) for pair in itertools.pairwise(xs)])
        if is_sorted == 0:
            raise PriorError("in interp, the knots must increase.")
        result = apply("where", is_sorted, apply("where", apply("gt", x, xs[-1]), ys[-1], result), math.nan)
        self._knots |= dict.fromkeys(result.sources if isinstance(result, View) else items_of(result), xs)
        return result

    def _in_one_dimension(self, x: Result, knots: Array, values: Array) -> Result:
        if is_fixed_array(knots) and is_fixed_array(values):
            return self._on_curve(self._once(_Curve, knots, values), x)
        if not (is_fixed_array(knots) and (isinstance(x, float) or is_fixed_array(x))):
            return self._by_pieces(x, knots, values)
        cell, share = self._cell(x, knots)
        places = np.asarray(cell).astype(int)
        first, last = (rearranged(values, lambda a, k=k: a[places + k]) for k in (0, 1))  # type: ignore[misc]
        return self._between(first, last, share)

    def value(self, point: Sequence[Result], axes: Sequence[Named], table: Named) -> Result:
        if not 1 <= len(axes) <= MOST_AXES or len(point) != len(axes):
            counts = f"there are {len(point)} coordinate(s) and {len(axes)} axes"
            raise PriorError(f"interp takes a coordinate for each of up to {MOST_AXES} axes, but {counts}.")
        name, values = table
        if (key := ("checked", id(values), *(id(axis) for _, axis in axes))) not in self._made:
            lengths = tuple(len(_checked_axis(*axis)) for axis in axes)
            if shape_of(values) != lengths:
                names = " and ".join(title for title, _ in axes)
                raise PriorError(
                    f"in interp, {name} has the shape {shape_of(values)}, but {names} give {lengths}."
                )
            _require_finite(name, values)
            self._made[key] = table, axes
        knots = [as_listed(axis) for _, axis in axes]
        if len(axes) == 1:
            return self._in_one_dimension(point[0], knots[0], as_listed(values))
        if not all(map(is_fixed_array, (*knots, values))):
            raise PriorError("in interp, a grid and its axes cannot depend on other parameters.")
        return self._on_grid(point, knots, as_listed(values))
