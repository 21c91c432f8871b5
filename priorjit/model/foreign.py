"""SciPy's distributions and shrinkage priors as requests of our own, so that no kernel calls Python."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from priorjit.model.distributions import PANELS
from priorjit.model.draws import Request
from priorjit.numerics.quadrature import FARTHEST
from priorjit.tables import densities

_LEVELS = np.r_[0.01, np.linspace(0.05, 0.95, 19), 0.99]
_NEGLIGIBLE = -745.0
_MULTIVARIATE = {
    "multivariate_normal_frozen": lambda d: Request("MultivariateNormal", d.mean, d.cov),
    "multivariate_t_frozen": lambda d: Request("MultivariateStudentT", d.df, d.loc, d.shape),
    "dirichlet_frozen": lambda d: Request("Dirichlet", d.alpha),
}


def is_foreign(value: Any) -> bool:
    return (
        hasattr(value, "normal_components")
        or hasattr(value, "support")
        or type(value).__name__ in _MULTIVARIATE
    )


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


def _continuous(frozen: Any, low: float, high: float, marks: np.ndarray) -> Request:
    step = (marks[-5] - marks[4]) or 1.0
    ends = _reach(frozen.logpdf, marks[0], -step, low), _reach(frozen.logpdf, marks[-1], step, high)
    knots, coefficients, log_total = densities.fit_panels(frozen.logpdf, low, high, np.r_[ends, marks])
    if not abs(log_total) < 1e-4:
        raise ValueError(f"its density integrates to {np.exp(log_total):.6g}, not 1.")
    return Request(PANELS, knots, coefficients, low, high, 0, 0, 1)


def _discrete(frozen: Any, low: float, high: float, marks: np.ndarray) -> Request:
    if hasattr(listed := getattr(frozen, "dist", frozen), "xk"):
        return Request("Categorical", listed.pk, listed.xk + (low - listed.xk[0]))
    if marks[0] % 1:
        raise ValueError(
            "its values are not whole numbers; add the fraction to `pj.draw(distribution)` instead."
        )
    ends = _reach(frozen.logpmf, marks[0], -1.0, low), _reach(frozen.logpmf, marks[-1], 1.0, high, least=-50)
    knots, coefficients, log_total = densities.whole_panels(
        frozen.logpmf, np.clip(np.floor(np.r_[ends, marks]), -(2**52), 2**52)
    )
    if not abs(log_total) < 1e-4:
        raise ValueError(f"its masses up to 2**52 sum to {np.exp(log_total):.6g}, not 1.")
    return Request(PANELS, knots, coefficients, low, high, 1, 0, 1)


def _is_discrete(distribution: Any, median: float) -> bool:
    if "ContinuousDistribution" in [kind.__name__ for kind in type(distribution).__mro__]:
        return False  # these have a `pmf` too, which may never return
    return hasattr(getattr(distribution, "dist", distribution), "pmf") and distribution.pmf(median) > 0


def _support(distribution: Any) -> tuple[float, float]:
    given = [*getattr(distribution, "args", ()), *getattr(distribution, "kwds", {}).values()]
    if any(getattr(value, "free_symbols", None) for value in given):
        raise ValueError("its parameters must be numbers; only priorjit's own families take draws.")
    low, high = distribution.support()
    if np.ndim(low) or not low <= high:
        raise ValueError("its parameters must be single numbers inside their domain.")
    return float(low), float(high)


def _tabulated(distribution: Any) -> Request:
    # The von Mises density repeats along the whole line.
    is_circular = getattr(getattr(distribution, "dist", None), "name", "") == "vonmises"
    low, high = (-np.pi, np.pi) if is_circular else _support(distribution)
    marks = (getattr(distribution, "ppf", None) or distribution.icdf)(_LEVELS)
    tabulate = _discrete if _is_discrete(distribution, marks[len(marks) // 2]) else _continuous
    return tabulate(distribution, low, high, marks[np.isfinite(marks)])


class Foreigners:
    """One declaration's distributions. Those that differ only in location and scale share a table."""

    def __init__(self) -> None:
        self._tables: dict[Any, tuple[Any, Request]] = {}  # with the distribution, to hold its id

    def request(self, distribution: Any) -> Request:
        """Raises ValueError with the cause, if there is none."""
        if hasattr(distribution, "normal_components"):
            weights, sds = distribution.normal_components()
            return Request("Mixture", [Request("Normal", 0, sd) if sd else 0 for sd in sds], weights)
        if type(distribution).__name__ in _MULTIVARIATE:
            return _MULTIVARIATE[type(distribution).__name__](distribution)
        if not is_foreign(distribution) or getattr(distribution, "shapes", None):
            raise ValueError(
                "it must be a distribution with its parameters given, such as scipy.stats.gamma(2.5)."
            )
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            if hasattr(getattr(distribution, "dist", None), "pdf"):
                return self._placed(distribution)
            return self._table(id(distribution), distribution, lambda: distribution)

    def _table(self, key: Any, source: Any, standard: Callable[[], Any]) -> Request:
        if key not in self._tables:
            self._tables[key] = source, _tabulated(standard())
        return self._tables[key][1]

    def _placed(self, frozen: Any) -> Request:
        """In standard form a pole sits at 0 or 1, where SciPy's formula has no rounding of x to magnify."""
        from scipy import stats

        _support(frozen)
        family = frozen.dist
        shapes, loc, scale = family._parse_args(*frozen.args, **frozen.kwds)
        is_stock = type(getattr(stats, str(family.name), None)) is type(family)
        key = (family.name, *map(float, shapes)) if is_stock else id(frozen)
        table = self._table(key, frozen, lambda: family(*shapes))
        return Request(PANELS, *table.arguments[:-2], loc, scale)
