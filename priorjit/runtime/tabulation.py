"""Tables in place of solvers and integrals, for the laws whose shapes are constant."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from priorjit.codegen.source import source
from priorjit.derive.operations import LawValue
from priorjit.families.catalogue import ALL_FAMILIES
from priorjit.language.errors import PriorError
from priorjit.model.graph import Node, Stage, Uneven, range_of
from priorjit.model.laws import Law, LawKey, argument_count
from priorjit.model.model import Model
from priorjit.model.table import Table
from priorjit.runtime.cache import load_module
from priorjit.tables import densities, layout, quantiles

# Each takes tens of milliseconds to build. A model with more distinct laws than this solves for the rest.
MOST_QUANTILE_TABLES, MOST_DENSITY_TABLES = 64, 256
_MOST_CHANGES = 300  # of sign, that are marked in a density; the scan for peaks finds the rest
# A quantile is singular on both sides of each gap, and each part slows the solver that fills its table.
_MOST_GAPS, _MOST_TABULATED_PARTS = 2, 100
# Around each part of a mixture, in units of its spread.
_KNOTS = np.array([-6, -4, -2.5, -1, 0, 1, 2.5, 4, 6])


def packed(tables: Iterable[Table], start: int) -> tuple[list[np.ndarray], dict[Table, float]]:
    """Each distinct table's numbers, and where they begin if the first does so at `start`."""
    positions = {}
    for table in tables:
        if table not in positions:
            positions[table], start = float(start), start + len(table.numbers)
    return [table.numbers for table in positions], positions


def _formulas(key: LawKey, part: str) -> Any:
    def generate() -> str:
        from priorjit.kernel.law_modules import law_module

        return source(law_module(key, part))

    return load_module(repr((part, key)), generate).namespace


def _standardised(law: Law) -> Law:
    """The law at location 0 and scale 1, which one table serves for all."""
    if law.name == "Paneled":
        return law._replace(inner=(_standardised(law.inner[0]),), low=0.0, high=0.0)
    if law.name not in ALL_FAMILIES:
        return law
    family = ALL_FAMILIES[law.name]
    standard = {family.location: 0.0, family.scale: 1.0}
    own = tuple(standard.get(name, value) for name, value in zip(family.arguments, law.own, strict=True))
    return law._replace(own=own, low=0.0, high=0.0)


def _is_constant(law: Law) -> bool:
    return not any(isinstance(value, Node) for value in law.arguments)


def _bound(law: Law, part: str) -> Any:
    """The law's functions by name, with its tables and arguments filled in."""
    arrays, positions = packed([value for value in law.arguments if isinstance(value, Table)], 0)
    operands = [
        np.float64(positions[value] if isinstance(value, Table) else range_of(value)[0])
        for value in law.arguments
    ]
    module, table = _formulas(law.key, part), np.concatenate([*arrays, []])
    return lambda name: functools.partial(getattr(module, name), table=table, operands=operands)


def _density_table(law: Law) -> tuple[Any, ...]:
    function = _bound(law, "density")
    low, high = map(float, function("bounds")())
    changes = [low]
    while len(changes) <= _MOST_CHANGES and changes[-1] < high:
        changes.append(float(function("change_after")(np.float64(changes[-1]))))
    points = [float(point) for point in (*function("points")(), *changes) if low < point < high]
    marks = densities.landmarks(function("log_density"), low, high, points)
    knots, coefficients, log_total = densities.fit_panels(function("log_density"), low, high, marks)
    rise = function("rise")()
    if abs(np.exp(log_total) - rise) > 1e-6 * abs(rise):
        raise ValueError("the CDF jumps; declare a point mass with Mixture.")
    bulk = layout.bulk_of(knots, layout.panel_masses(coefficients))
    return Table(layout.panels(knots, coefficients)), float(log_total), *bulk


def _quantile_table(law: Law) -> Table | None:
    function = _bound(law, "quantile")
    if law.whole:
        numbers = quantiles.whole_table(function("quantile"), function("log_tail"))
        return None if numbers is None else Table(numbers)
    on_panels = any(part.name in ("Paneled", "Panels") for part in law.parts())
    low, high = map(float, function("bounds")())
    return Table(quantiles.smooth_table(function("quantile"), low, high, on_panels))


def _count(law: Law) -> int:
    """The parts of a mixture that it stands for by itself."""
    return int(range_of(law.own[1])[0]) if law.name == "Repeated" else int(not law.inner)


def _knots(law: Law) -> np.ndarray:
    """Points across the bulk of each part, and across its support."""
    if law.name in ("Mixture", "Truncated"):
        return np.concatenate([_knots(part) for part in law.inner])
    if law.name == "Repeated":
        assert isinstance(law.detail, LawKey)
        width = 1 + argument_count(law.detail)
        columns = law.table.numbers[: _count(law) * width].reshape(-1, width).T[1:]
        bulk = _formulas(law.detail, "guide").bulk(None, columns)
    else:
        bulk = _bound(law, "guide")("bulk")()
    centre, spread, low, high = np.reshape(np.broadcast_arrays(*bulk), (4, -1, 1))
    x = np.c_[np.clip(centre + spread * _KNOTS, low, high), low + (high - low) * np.linspace(0, 1, 3)]
    return x[np.isfinite(x)]


def _guide(law: Law) -> Table | None:
    """For a mixture that no table of polynomials suits: its CDF as straight lines, to start its solver."""
    count = sum(map(_count, law.parts()))
    if law.whole or count <= _MOST_GAPS + 1:
        return None
    x = np.unique(np.clip(_knots(law), *law.bounds))
    if len(x) < 2:
        return None
    masses = np.maximum(np.diff(np.exp(_bound(law, "guide")("log_tail")(x, -1.0))), 0)
    density = masses / np.diff(x)
    peaks = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    gaps = np.count_nonzero(np.diff((density < 1e-4 * peaks).astype(int)) > 0)
    if not masses.sum() > 0 or (gaps <= _MOST_GAPS and count <= _MOST_TABULATED_PARTS):
        return None
    return Table(layout.linear(x.repeat(2)[1:-1], density.repeat(2)))


def _has_no_cdf(law: Law) -> bool:
    if law.name in ALL_FAMILIES:
        return ALL_FAMILIES[law.name].cdf is None
    return law.name in ("FromPdf", "FromCdf")


class Tabulator:
    def __init__(self) -> None:
        self._densities: dict[Law, tuple[Any, ...]] = {}
        self._quantiles: dict[Law, Table | None] = {}
        self._needs_no_table = functools.cache(
            lambda key: not hasattr(_formulas(key, "quantile"), "quantile")
        )

    def tabulated(self, law: Law, with_quantiles: bool) -> Law:
        law = self.with_panels(law)
        return self.with_quantiles(law) if with_quantiles else law

    def evaluated(self, step: LawValue, tables: Sequence[Table], x: Any, *numbers: Any) -> Any:
        def generate() -> str:
            from priorjit.kernel.law_modules import value_module

            return source(value_module(step))

        arrays, positions = packed(tables, 0)
        point, *operands = np.broadcast_arrays(*map(np.float64, (x, *numbers)))
        operands += [np.array(positions[table]) for table in tables]
        return load_module(repr(step), generate).namespace.value(
            point, np.concatenate([*arrays, []]), operands
        )

    def gains_by_element(self, law: Law) -> bool:
        """Whether a plate's shapes are constants with so few values that each could have its table."""
        law = law.inner[0] if law.name == "Least" else law
        shapes = [value for value in _standardised(law).arguments if isinstance(value, Node)]
        if not shapes or any(shape.stage is not Stage.FIXED for shape in shapes):
            return False
        lacks_cdf = any(map(_has_no_cdf, law.parts()))
        if not lacks_cdf and self._needs_no_table(law.key):
            return False
        most = MOST_DENSITY_TABLES if lacks_cdf else MOST_QUANTILE_TABLES
        if any(len(np.unique(shape.values[: 4 * most])) > most for shape in shapes):
            return False
        return len(np.unique(np.column_stack([shape.values for shape in shapes]), axis=0)) <= most

    def with_panels(self, law: Law) -> Law:
        """Panels for each part that has only a density. A constant window limits them, however far out."""
        inner = law
        if law.name == "Truncated" and _has_no_cdf(law.inner[0]) and _is_constant(law._replace(inner=())):
            inner = law._replace(name="Windowed")
        elif not _has_no_cdf(law):
            return law._replace(inner=tuple(map(self.with_panels, law.inner)))
        standard = _standardised(inner)
        if standard not in self._densities:
            if not _is_constant(standard) or len(self._densities) >= MOST_DENSITY_TABLES:
                return law
            self._densities[standard] = _density_table(standard)
        return law._replace(name="Paneled", own=self._densities[standard], inner=(inner,), detail=None)

    def with_quantiles(self, law: Law) -> Law:
        standard = _standardised(law)
        if law.name in ("Least", "Placed") or (law.name == "Truncated" and not _is_constant(standard)):
            return law._replace(inner=(self.with_quantiles(law.inner[0]),))
        # A table cannot hold the flat stretches of jumps that are neither listed nor whole.
        steps_unknown = not law.whole and any(p.has_mass and not (p.inner or p.atoms) for p in law.parts())
        if not _is_constant(standard) or steps_unknown:
            return law
        if guide := _guide(law):
            return law._replace(name="Guided", own=(guide,), inner=(law,), detail=None)
        if self._needs_no_table(law.key):
            return law
        if standard not in self._quantiles and len(self._quantiles) < MOST_QUANTILE_TABLES:
            self._quantiles[standard] = _quantile_table(standard)
        table = self._quantiles.get(standard)
        return law._replace(name="Tabled", own=(table,), inner=(law,), detail=None) if table else law


def tabulated_laws(model: Model, tabulator: Tabulator, lenient: bool) -> dict[Node, Law]:
    """Each draw's law as its kernel computes it. The laws that are drawn from most get their tables first."""
    draws = [owner.draw for owner in model.owners]
    titles = {node.drawn.law: node.drawn for node in reversed(draws)}
    uses, laws = Counter[Law](), {}
    for node in draws:
        uses[node.drawn.law] += node.size or 1
        if node.size and not lenient and tabulator.gains_by_element(node.drawn.law):
            raise Uneven([node], optional=True)
    for law, _ in uses.most_common():
        try:
            laws[law] = tabulator.tabulated(law, with_quantiles=True)
        except ValueError as error:
            draw, problem = titles[law], str(error)
            if any(part.name == "FromCdf" for part in law.parts()):
                problem = problem.replace(
                    "the density is negative or undefined", "the CDF is falling, or is undefined,"
                )
            raise PriorError(f"in {draw.title}: {problem}", draw.span) from None
    return {node: laws[node.drawn.law] for node in draws}
