"""Arrays laid out as `numerics.lookup` reads them."""

from __future__ import annotations

import math

import numpy as np

from priorjit.numerics.lookup import squashed
from priorjit.numerics.roots import TIE
from priorjit.simd.elementary import TINY
from priorjit.simd.records import RECORD

CHECKS = np.array([0.015, 0.5, 0.985])
_MOST_GUIDE_CELLS = 2**16


def _joined(*parts: np.ndarray) -> np.ndarray:
    """The parts after their positions, each on a cache line and with room to read a record past its end."""
    padded = [np.pad(np.ravel(part), (0, RECORD + -np.size(part) % RECORD)) for part in parts]
    starts = RECORD + np.cumsum([0, *map(len, padded[:-1])])
    return np.concatenate([np.pad(starts, (0, RECORD - len(starts))), *padded])


def _search(keys: np.ndarray, places: np.ndarray | None = None) -> np.ndarray:
    """`places` are the keys on the scale of the guide's cells, if that is not their own."""
    places = keys if places is None else places
    cells = min(max(8 * len(keys), 1024), _MOST_GUIDE_CELLS)
    start, width = (places[0], places[-1] - places[0]) if len(keys) else (0.0, 0.0)
    scale = cells / width if 1e-300 < width < np.inf else 0.0
    cell_of_key = np.rint(np.minimum((places - start) * scale, cells)) if scale else np.zeros(len(keys))
    guide = np.searchsorted(cell_of_key, np.arange(cells + 2))
    counts = np.diff(guide, append=guide[-1])
    pivots = np.select([counts == 0, counts == 1], [np.inf, np.r_[keys, 0][guide]], np.nan)
    return np.concatenate([[start, scale, cells, 4 + 2 * len(guide)], np.c_[guide, pivots].ravel(), keys])


def tails_of(masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mass below and above each boundary, each summed from its own end."""
    return np.cumsum(np.r_[0, masses]), np.cumsum(np.r_[0, masses[::-1]])[::-1]


def _by_signed_tail(through: np.ndarray, beyond: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Keys for items from the masses through and beyond each: the upper half, then the lower.

    Gives also the item between each pair of keys, and whether it is of the lower half.
    """
    middle = int(np.argmax(beyond <= 0.5))
    upper, lower = np.maximum(beyond[middle:-1], TINY), np.maximum(through[:middle], TINY)
    items = np.r_[middle : len(through), : middle + 1]
    return np.maximum.accumulate(np.r_[-upper, 0, lower]), items, np.arange(len(items)) > len(upper)


def _value_parts(values: np.ndarray, through: np.ndarray, beyond: np.ndarray) -> list[np.ndarray]:
    keys, items, _ = _by_signed_tail(through * (1 + TIE), beyond * (1 - TIE))
    return [_search(keys), values[items]]


def quantiles_of_values(values: np.ndarray, through: np.ndarray, beyond: np.ndarray) -> np.ndarray:
    """For `listed_quantile` alone."""
    return _joined(*_value_parts(values, through, beyond))


def listed(values: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Distinct increasing values with positive masses that sum to 1."""
    below, above = tails_of(masses)
    slack = np.spacing(abs(values))
    with np.errstate(divide="ignore"):
        logs = np.log(np.minimum([np.r_[0, masses], below, above], 1))
    records = np.c_[np.r_[-np.inf, values + slack], logs.T]
    return _joined(*_value_parts(values, below[1:], above[1:]), _search(values - slack), records)


def _panel_parts(knots: np.ndarray, coefficients: np.ndarray) -> list[np.ndarray]:
    below, above = tails_of(panel_masses(coefficients))
    mirror = np.array([[(-1) ** k * math.comb(n, k) for k in range(RECORD)] for n in range(RECORD)], float)
    records = np.c_[knots[:-1], knots[1:], below[:-1], above[1:]]
    lower, centre, upper = knots[len(knots) * np.arange(3, 6) // 8]
    per_width = 1 / np.clip(upper / 2 - lower / 2, 1e-300, 1e300)
    with np.errstate(over="ignore"):
        search = _search(knots[1:-1], squashed(knots[1:-1], centre, per_width))
    return [np.r_[centre, per_width, search], records, coefficients, coefficients @ mirror]


def panels(knots: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """A density that is, between knots, a polynomial: mass per unit of s, as s goes from 0 to 1."""
    return _joined(*[np.empty(0)] * 2, *_panel_parts(knots, coefficients))  # `linear` fills the first two


def linear(x: np.ndarray, density: np.ndarray) -> np.ndarray:
    """Panels for a density that is straight between knots, and its exact quantile. A repeated x is a jump."""
    wide = np.diff(x) > 0
    knots, heights = np.unique(x), np.c_[density[:-1], density[1:]][wide] / density.max()
    heights *= (np.diff(knots) / (knots[-1] - knots[0]))[:, None]
    heights /= heights.sum() / 2
    coefficients = np.pad(np.c_[heights[:, 0], np.diff(heights)], ((0, 0), (0, RECORD - 2)))

    held = heights.mean(axis=1) > TINY
    heights, ends = heights[held], np.c_[knots[:-1], knots[1:]][held]
    masses = heights.mean(axis=1)
    below, above = tails_of(masses)
    keys, items, lower = _by_signed_tail(below[1:], above[1:])
    (origin, end), (outer, inner) = (
        np.where(lower, pairs[items].T, pairs[items].T[::-1]) for pairs in (ends, heights / masses[:, None])
    )
    before = np.where(lower, below[items], above[items + 1])
    records = np.c_[origin, end - origin, before, 1 / masses[items], outer, 2 * (inner - outer)]
    return _joined(_search(keys), records, *_panel_parts(knots, coefficients))


def curve(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For increasing x. A knot belongs to the piece that it starts, and the last to that which it ends."""
    keys = np.r_[np.nextafter(x[:-1], -np.inf), x[-1]]
    records = np.c_[np.r_[x[0], x], np.r_[y[0], y], np.r_[0, np.diff(y) / np.diff(x), 0], np.r_[y, y[-1]]]
    return _joined(_search(keys), records)


def normal_parts(weights: np.ndarray, means: np.ndarray, whiteners: np.ndarray) -> np.ndarray:
    """A normal mixture, for `numerics.joint`. A whitener is the inverse of a covariance's Cholesky factor."""
    columns = [np.log(weights)]
    for k in range(means.shape[1]):
        factors = whiteners[:, k, : k + 1]
        columns += [np.log(factors[:, k]), -np.sum(factors * means[:, : k + 1], axis=1), *factors.T]
    numbers = np.r_[len(weights), len(columns), np.column_stack(columns).ravel()]
    return np.pad(numbers, (0, -len(numbers) % RECORD))


def panel_masses(coefficients: np.ndarray) -> np.ndarray:
    return coefficients @ (1 / np.arange(1, RECORD + 1))


def bulk_of(knots: np.ndarray, masses: np.ndarray) -> tuple[float, float]:
    """A rough median and spread, where solvers start, from the masses between knots."""
    below = tails_of(masses)[0]
    low, middle, high = np.interp([0.16, 0.5, 0.84], below / below[-1], knots)
    return float(middle), float((high - low) / 2)
