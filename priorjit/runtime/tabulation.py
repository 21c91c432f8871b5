"""Tables in place of solvers and integrals, for the laws whose shapes are constant."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from priorjit.families.catalogue import FAMILIES
from priorjit.language.errors import PriorError
from priorjit.model.graph import Node
from priorjit.model.laws import Law, Table
from priorjit.model.model import Model
from priorjit.runtime.cache import load_module
from priorjit.tables import densities, layout, quantiles

# Each takes tens of milliseconds to build. A model with more distinct laws than this solves for the rest.
MOST_QUANTILE_TABLES, MOST_DENSITY_TABLES = 64, 256
Window = tuple[float, float]
_EVERYWHERE = (-math.inf, math.inf)


def packed(tables: Iterable[Table], start: int) -> tuple[list[np.ndarray], dict[Table, float]]:
    """Each distinct table's numbers, and where they begin if the first does so at `start`."""
    positions = {}
    for table in tables:
        if table not in positions:
            positions[table], start = float(start), start + len(table.numbers)
    return [table.numbers for table in positions], positions


def _formulas(key: Any, part: str) -> Any:
    def generate() -> str:
        from priorjit.codegen.law_modules import law_source

        return law_source(key, part)

    return load_module(repr((part, key)), generate).namespace


def _standardised(law: Law) -> tuple[Law, Any, Any]:
    """The law at location 0 and scale 1, which one table serves for all, and its location and scale."""
    if law.name == "Paneled":
        inner, location, scale = _standardised(law.inner[0])
        return law._replace(inner=(inner,), low=0.0, high=0.0), location, scale
    if law.name not in FAMILIES:
        return law, 0.0, 1.0
    family = FAMILIES[law.name]
    standard = {family.location: 0.0, family.scale: 1.0}
    own = tuple(standard.get(name, value) for name, value in zip(family.arguments, law.own, strict=True))
    return law._replace(own=own, low=0.0, high=0.0), *family.split(law.own)[:2]


def _is_constant(law: Law) -> bool:
    return not any(isinstance(value, Node) for value in law.arguments)


def _bound(law: Law, part: str) -> Any:
    """The law's functions by name, with its tables and arguments filled in."""
    arrays, positions = packed([value for value in law.arguments if isinstance(value, Table)], 0)
    operands = [np.float64(positions.get(value, value)) for value in law.arguments]
    module, table = _formulas(law.key, part), np.concatenate([*arrays, []])
    return lambda name: functools.partial(getattr(module, name), table=table, operands=operands)


def _density_table(law: Law, window: Window) -> tuple[Any, ...]:
    function = _bound(law, "density")
    low, high = np.clip(np.array(function("bounds")(), float), *window)
    points = [float(point) for point in function("points")() if low < point < high]
    marks = densities.landmarks(function("log_density"), low, high, points)
    knots, coefficients, log_total = densities.fit_panels(function("log_density"), low, high, marks)
    rise = function("rise")()
    if window == _EVERYWHERE and abs(np.exp(log_total) - rise) > 1e-6 * abs(rise):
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


class _Tabulator:
    def __init__(self) -> None:
        self._densities: dict[tuple[Law, Window], tuple[Any, ...]] = {}
        self._quantiles: dict[Law, Table | None] = {}
        self._needs_no_table = functools.cache(
            lambda key: not hasattr(_formulas(key, "quantile"), "quantile")
        )

    def with_panels(self, law: Law, window: Window = _EVERYWHERE) -> Law:
        """Panels for each part that has only a density. A constant window limits them, however far out."""
        if law.inner:
            cut = law.name == "Truncated" and not any(isinstance(bound, Node) for bound in law.own)
            return law._replace(
                inner=tuple(self.with_panels(part, law.own if cut else _EVERYWHERE) for part in law.inner)
            )  # type: ignore[arg-type]
        if law.name not in ("FromPdf", "FromCdf") and (law.name not in FAMILIES or FAMILIES[law.name].cdf):
            return law
        standard, location, scale = _standardised(law)
        if isinstance(location, Node) or isinstance(scale, Node):
            if window != _EVERYWHERE:
                return law
        else:
            window = (window[0] - location) / scale, (window[1] - location) / scale
        if (standard, window) not in self._densities:
            if not _is_constant(standard) or len(self._densities) >= MOST_DENSITY_TABLES:
                return law
            self._densities[standard, window] = _density_table(standard, window)
        return law._replace(name="Paneled", own=self._densities[standard, window], inner=(law,), detail=None)

    def with_quantiles(self, law: Law) -> Law:
        standard = _standardised(law)[0]
        if law.name in ("Least", "Placed") or (law.name == "Truncated" and not _is_constant(standard)):
            return law._replace(inner=(self.with_quantiles(law.inner[0]),))
        # A table cannot hold the flat stretches of jumps that are neither listed nor whole.
        steps_unknown = not law.whole and any(p.has_mass and not (p.inner or p.atoms) for p in law.parts())
        if not _is_constant(standard) or steps_unknown or self._needs_no_table(law.key):
            return law
        if standard not in self._quantiles and len(self._quantiles) < MOST_QUANTILE_TABLES:
            self._quantiles[standard] = _quantile_table(standard)
        table = self._quantiles.get(standard)
        return law._replace(name="Tabled", own=(table,), inner=(law,), detail=None) if table else law


def tabulated_laws(model: Model) -> dict[Node, Law]:
    """Each draw's law as its kernel computes it. The laws that are drawn from most get their tables first."""
    tabulator, draws = _Tabulator(), [link.draw for link in model.links]
    titles = {node.draw.law: node.draw for node in reversed(draws)}
    laws = {}
    for law, _ in Counter(node.draw.law for node in draws).most_common():
        try:
            laws[law] = tabulator.with_quantiles(tabulator.with_panels(law))
        except ValueError as error:
            draw, problem = titles[law], str(error)
            if any(part.name == "FromCdf" for part in law.parts()):
                problem = problem.replace(
                    "the density is negative or undefined", "the CDF is falling, or is undefined,"
                )
            raise PriorError(f"in {draw.title}: {problem}", draw.span) from None
    return {node: laws[node.draw.law] for node in draws}
