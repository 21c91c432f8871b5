"""A quantile function as a table, made by running the distribution's own solver on many points."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from priorjit.numerics.lookup import BINADE_BITS, BRANCHES, CELLS
from priorjit.numerics.roots import LARGEST
from priorjit.simd.binades import NODES, USUAL_BITS, fitted, near_records, near_tails
from priorjit.simd.elementary import TINY, log_near_one, moved_exp
from priorjit.simd.records import RECORD
from priorjit.tables import densities
from priorjit.tables.layout import CHECKS, quantiles_of_values

Curve = Callable[[np.ndarray, np.ndarray], np.ndarray]
_DEPTH = 15  # by then a cell is one float wide
_TOLERANCE = 1e-13
_FINE_BITS, _MOST_MISSED = 7, 0.01
_MOST_VALUES = 2**17


def _origins(median: float, reach: float, low: float, high: float) -> np.ndarray:
    """What each side's distances are measured from: a bound, where there is one, for relative accuracy."""
    if low >= 0 or high <= 0:
        return np.full(2, low if low >= 0 else high)
    return np.array([low if low > -np.inf else median + reach, high if high < np.inf else median - reach])


def _near_table(
    quantile: Curve, upper: bool, bits: int, tolerance: float, floor: float, clearance: float
) -> tuple[np.ndarray, float]:
    """The quantile as polynomials in the tail's mass, with NaN for any that is not right; and their mass."""
    tail = np.minimum(near_tails(np.r_[NODES, CHECKS], bits), 0.5 - clearance)
    x = quantile(1 - tail, tail) if upper else quantile(tail, 1 - tail)
    records, wanted = near_records(x[:, :RECORD]), x[:, RECORD:]
    error = abs(records @ np.vander(CHECKS, RECORD, increasing=True).T - wanted)
    wrong = ~(error <= tolerance * np.maximum(abs(wanted), floor)).all(axis=1)
    records[wrong] = np.nan
    return records, float(np.ptp(tail[wrong], axis=1).sum())


def _near_tables(quantile: Curve, *accuracy: float) -> list[np.ndarray]:
    """A header, then both tails' records, in cells that are fine enough for nearly all values."""
    for bits in (USUAL_BITS, _FINE_BITS):
        (lower, missed), (upper, more) = (
            _near_table(quantile, side, bits, *accuracy) for side in (False, True)
        )
        if missed + more < _MOST_MISSED:
            break
    header = np.zeros((1, RECORD))
    header[0, :3] = bits, RECORD + lower.size, RECORD + 2 * lower.size
    return [header, lower, upper]


def smooth_table(quantile: Curve, low: float, high: float, on_panels: bool) -> np.ndarray:
    """The log distance y from an origin, as polynomials in t = -log(2 p), split until they are right."""
    tolerance = densities.TOLERANCE if on_panels else _TOLERANCE
    levels = np.array([0.5, 0.25, 1e-2, 1e-4, 1e-12, 1e-304])
    below, above = np.clip([quantile(levels, 1 - levels), quantile(1 - levels, levels)], -LARGEST, LARGEST)
    # The interquartile range, unless a point mass holds both quartiles.
    median, reach = below[0], next((gap for gap in (above - below)[1:] if gap > 0), TINY)
    origins = _origins(median, max(reach, 1e-8 * abs(median)), low, high)
    offsets = median - origins
    inward = np.where(origins <= low, 1.0, np.where(origins >= high, -1.0, np.sign(offsets)))
    # The size keeps exp(y) a float from the median to the last quantile, which may be 1e600 apart.
    distances = np.maximum(abs(np.array([[below[-1], above[-1]], [median, median]]) - origins), TINY)
    least = np.maximum(1e-150 * min(high - low, 1.0), 1e-304 * distances.max(axis=0))
    sizes = inward * np.maximum(np.minimum(abs(offsets), 1e304 * distances.min(axis=0)), least)
    starts = np.where(sizes == offsets, median, origins + sizes)
    floor = reach if low < 0 < high else TINY

    # Two parts of equal weight leave a gap at the median, and the cube's centre is not to fall into it.
    # Unlike a slope, a gap is as wide across a narrow band of levels as across a wider one.
    bands = 0.5 + tolerance * np.array([[-10, 10], [-1000, 1000]])
    narrow, wide = (np.ptp(quantile(band, 1 - band)) for band in bands)
    clearance = 20 * tolerance * (narrow > min(1e-3 * reach, 0.9 * wide))

    binade, step = np.divmod(np.tile(np.arange(CELLS), 2), 2**BINADE_BITS)
    width = 2.0 ** (binade - BINADE_BITS)
    begin, side = 2.0**binade + step * width - 1, np.repeat([0, 1], CELLS)
    blocks = [np.r_[np.c_[sizes, starts, origins].ravel(), 0, 0][None]]
    for depth in range(_DEPTH + 1):
        t = begin[:, None] + width[:, None] * np.r_[NODES, CHECKS]
        tail, upper = np.exp(-np.maximum(t, clearance)) / 2, side[:, None] == 1
        x = quantile(np.where(upper, 1 - tail, tail), np.where(upper, tail, 1 - tail))
        if np.isnan(x).any():
            raise ValueError("it has no mass, or is undefined, at these arguments.")
        x = np.clip(x, -LARGEST, LARGEST)
        size, start, origin = sizes[side, None], starts[side, None], origins[side, None]
        y = np.clip(
            log_near_one(np.maximum(abs(x - origin), TINY) / abs(size), (x - start) / size), -746, 709.7
        )
        records = fitted(y[:, :RECORD])

        found = moved_exp(records @ np.vander(CHECKS, RECORD, increasing=True).T, size, start, origin)
        wanted = moved_exp(y[:, RECORD:], size, start, origin)
        # Many cells to split means noise in the solver's answers, which no split removes.
        allowed = tolerance * max(1, depth and len(t) / 800) ** 4 * np.maximum(abs(wanted), floor) + TINY
        allowed *= np.where(on_panels & (t[:, RECORD:] > -densities.FAINT - 10), densities.LOOSER, 1)
        rounding = (
            5e-16 * (1 + t[:, RECORD:]) * np.abs(np.gradient(x[:, :RECORD], axis=1)).min(axis=1)[:, None]
        )
        allowed += 20 * rounding / width[:, None] + 4e-16 * abs(y[:, RECORD:] * (wanted - origin))
        split = ~(abs(found - wanted) <= allowed).all(axis=1) & (depth < _DEPTH)
        first_child = sum(map(len, blocks)) + len(records) + BRANCHES * np.arange(split.sum())
        records[split, 0], records[split, 1] = np.nan, RECORD * first_child
        blocks.append(records)
        if not split.any():
            break
        begin = (begin[split, None] + width[split, None] * np.arange(BRANCHES) / BRANCHES).ravel()
        width, side = np.repeat(width[split] / BRANCHES, BRANCHES), np.repeat(side[split], BRANCHES)
    return np.concatenate([*_near_tables(quantile, tolerance, floor, clearance), *blocks]).ravel()


def whole_table(quantile: Curve, log_tail: Curve) -> np.ndarray | None:
    """Every whole number that a float's u can reach, unless they are too many."""
    ends = np.broadcast_to(quantile(np.array([0, 2 * TINY, 1]), np.array([1, 1, 2 * TINY])), 3)
    if not ends[2] - ends[1] < _MOST_VALUES:
        return None
    values = np.unique(np.r_[ends[0], np.arange(ends[1], ends[2] + 1)])
    through, beyond = (np.exp(log_tail(values, np.full(len(values), side))) for side in (-1.0, 1.0))
    return quantiles_of_values(values, through, beyond)
