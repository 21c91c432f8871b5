"""SciPy's distributions as tables of our own, so that no kernel calls Python."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from priorjit.language.python.draws import DrawCall, is_foreign
from priorjit.language.python.expression import Expression, is_sympy
from priorjit.language.units import has_unit
from priorjit.model.distributions import PANELS
from priorjit.numerics.quadrature import FARTHEST
from priorjit.tables import densities, layout

_LEVELS = np.r_[0.01, np.linspace(0.05, 0.95, 19), 0.99]
_NEGLIGIBLE = -745.0
_ACCOUNTED = 1e-9  # a table whose mass is this near 1 has left nothing out
_MOST_SEARCHES, _MOST_GAPS = 4, 50
# How far from 1 a mass may stay. Some of SciPy's own densities are only sound to a few digits, and their
# CDFs have shown by then that no part is missing. A user's CDF may be an integral that misses it too.
_STOCK_TOLERANCE, _OWN_TOLERANCE = 1e-4, 1e-7


def _reach(log_density: Any, start: float, step: float, bound: float, least: float = _NEGLIGIBLE) -> float:
    """How far out the density is sound and matters. A formula may turn to noise where it underflows."""
    if abs(bound - start) <= 1e3 * abs(step):
        return bound
    step = np.copysign(max(abs(step), 2**22 * np.spacing(abs(start))), step)
    x = start + step * 2.0 ** np.arange(1100)
    x = np.r_[x[abs(x - start) < min(abs(bound - start), FARTHEST)], bound]
    previous = np.inf
    for place in x[:-1]:
        value = float(log_density(place))
        if not least < value + np.log(abs(place - start)) < np.inf or (value >= previous and value < -30):
            return place
        previous = value
    return bound


def _support(distribution: Any) -> tuple[float, float]:
    # The von Mises density repeats along the whole line.
    if getattr(getattr(distribution, "dist", None), "name", "") == "vonmises":
        return -np.pi, np.pi
    low, high = distribution.support()
    if np.ndim(low) or not low <= high:
        raise ValueError("its parameters must be single numbers inside their domain.")
    return float(low), float(high)


def _quantiles(distribution: Any, levels: np.ndarray) -> np.ndarray:
    values = (getattr(distribution, "ppf", None) or distribution.icdf)(levels)
    return values[np.isfinite(values)]


def _is_discrete(distribution: Any) -> bool:
    if "ContinuousDistribution" in [kind.__name__ for kind in type(distribution).__mro__]:
        return False  # these have a `pmf` too, which may never return
    if hasattr(distribution, "components") or not hasattr(getattr(distribution, "dist", distribution), "pmf"):
        return False
    return distribution.pmf(distribution.median()) > 0


def _is_stock(family: Any) -> bool:
    return type(family).__module__.startswith("scipy.")


class _Table:
    """Panels over all of a distribution's mass, a far or narrow part of it included."""

    def __init__(self, distribution: Any) -> None:
        self.distribution, self.whole = distribution, _is_discrete(distribution)
        self.low, self.high = _support(distribution)
        self.log_density = distribution.logpmf if self.whole else distribution.logpdf

    def _around(self, part: Any, levels: np.ndarray) -> np.ndarray:
        """The quantiles at these levels, and how far the density reaches on each side of them."""
        marks, (low, high) = _quantiles(part, levels), _support(part)
        if not len(marks):
            return marks
        if self.whole and marks[0] % 1:
            raise ValueError(
                "its values are not whole numbers; add the fraction to `pj.draw(distribution)` instead."
            )
        log_density = part.logpmf if self.whole else part.logpdf
        step = 1.0 if self.whole else np.ptp(marks[len(marks) // 5 : len(marks) - len(marks) // 5]) or 1.0
        first = _reach(log_density, marks[0], -step, low)
        last = _reach(log_density, marks[-1], step, high, -50 if self.whole else _NEGLIGIBLE)
        return np.r_[first, last, marks]

    def _fit(self, marks: np.ndarray) -> densities.Panels:
        if self.whole:
            return densities.whole_panels(self.log_density, np.clip(np.floor(marks), -(2**52), 2**52))
        return densities.fit_panels(self.log_density, self.low, self.high, marks)

    def _missed(self, panels: densities.Panels) -> list[np.ndarray]:
        """Marks inside the stretches that hold more by the distribution's CDF than by the table."""
        masses = np.r_[0, layout.panel_masses(panels.coefficients), 0] * np.exp(panels.log_total)
        # The CDF may be slow, so it is asked only at the knots of the bulk, and a hundred others.
        below = np.cumsum(masses)[:-1]
        asked = np.r_[np.searchsorted(below, _LEVELS * below[-1]), np.linspace(0, len(below) - 1, 100)]
        asked = np.unique(asked.astype(int))
        asked = asked[abs(panels.knots[asked]) < FARTHEST / 10]
        true = np.r_[0, self.distribution.cdf(panels.knots[asked] - self.whole), 1]
        found = np.diff(np.r_[0, below[asked], below[-1]])
        missing = np.nan_to_num(np.diff(true) - found)
        gaps = [k for k in np.argsort(-missing)[:_MOST_GAPS] if missing[k] > _ACCOUNTED]
        return [self._around(self.distribution, true[k] + _LEVELS * (true[k + 1] - true[k])) for k in gaps]

    def panels(self) -> densities.Panels:
        parts = getattr(self.distribution, "components", [self.distribution])
        marks = [self._around(part, _LEVELS) for part in parts]
        panels = self._fit(np.concatenate(marks))
        for _ in range(_MOST_SEARCHES):
            if panels.log_total > -_ACCOUNTED or not (missed := self._missed(panels)):
                break
            marks += missed
            panels = self._fit(np.concatenate(marks))
        family = getattr(self.distribution, "dist", self.distribution)
        if not abs(panels.log_total) < (_STOCK_TOLERANCE if _is_stock(family) else _OWN_TOLERANCE):
            total = "masses up to 2**52 sum" if self.whole else "density integrates"
            raise ValueError(
                f"its {total} to {np.exp(panels.log_total):.9g}, not 1. Normalise it, or if a far or narrow "
                "part was missed, declare the parts in pj.Mixture."
            )
        return panels


def _arguments(distribution: Any) -> tuple[Any, ...]:
    """Those of the call that draws from it, before any location and scale."""
    if hasattr(listed := getattr(distribution, "dist", distribution), "xk"):
        return "Categorical", listed.pk, listed.xk + (_support(distribution)[0] - listed.xk[0])
    table = _Table(distribution)
    knots, coefficients, _ = table.panels()
    return PANELS, knots, coefficients, table.low, table.high, table.whole


class ScipyTables:
    """One declaration's distributions. Those that differ only in location and scale share a table."""

    def __init__(self) -> None:
        self._tables: dict[Any, tuple[Any, DrawCall]] = {}  # with the distribution, to hold its id

    def draw(self, distribution: Any) -> DrawCall:
        """Raises ValueError with the cause, if there is none."""
        if not is_foreign(distribution) or getattr(distribution, "shapes", None):
            raise ValueError(
                "it must be a distribution with its parameters given, such as scipy.stats.gamma(2.5)."
            )
        given = [*getattr(distribution, "args", ()), *getattr(distribution, "kwds", {}).values()]
        if any(isinstance(v, Expression) or (is_sympy(v) and not v.is_number) or has_unit(v) for v in given):
            raise ValueError(
                "its parameters must be numbers; only priorjit's own families take draws or units."
            )
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            if hasattr(getattr(distribution, "dist", None), "pdf"):
                return self._placed(distribution)
            table = self._table(id(distribution), distribution, lambda: distribution)
        return DrawCall(PANELS, *table.operands, 0, 1) if table.family == PANELS else table

    def _table(self, key: Any, source: Any, standard: Callable[[], Any]) -> DrawCall:
        if key not in self._tables:
            self._tables[key] = source, DrawCall(*_arguments(standard()))
        return self._tables[key][1]

    def _placed(self, frozen: Any) -> DrawCall:
        """In standard form a pole sits at 0 or 1, where SciPy's formula has no rounding of x to magnify."""
        from scipy import stats

        family = frozen.dist
        if np.ndim(low := frozen.support()[0]) or np.isnan(low):
            raise ValueError("its parameters must be single numbers inside their domain.")
        shapes, loc, scale = family._parse_args(*frozen.args, **frozen.kwds)
        is_named = type(getattr(stats, str(family.name), None)) is type(family)
        key = (family.name, *map(float, shapes)) if is_named else id(frozen)
        return DrawCall(PANELS, *self._table(key, frozen, lambda: family(*shapes)).operands, loc, scale)
