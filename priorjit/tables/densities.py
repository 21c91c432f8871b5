"""Any density with constant arguments, as polynomial panels that are halved until they fit."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from priorjit.numerics.quadrature import FARTHEST
from priorjit.simd.binades import NODES
from priorjit.simd.records import RECORD
from priorjit.tables.layout import CHECKS, panel_masses

LogDensity = Callable[[np.ndarray], np.ndarray]
TOLERANCE = 1e-11
_NEAREST = 1e-305
_NO_MASS = -740.0  # in logs, against the largest panel
FAINT, LOOSER = -60.0, 100  # likewise; so far out a looser fit keeps the tables small
_SCAN, _MOST_PEAKS, _MOST_PANELS = 2**18, 1000, 400_000


class Panels(NamedTuple):
    knots: np.ndarray
    coefficients: np.ndarray
    log_total: float


def _inner_ends(low: float, high: float) -> np.ndarray:
    ends = np.array([low, high])
    inner = ends + [1, -1] * np.maximum(256 * np.spacing(abs(ends)), _NEAREST)
    inner = np.where(np.isfinite(ends), inner, np.sign(ends) * FARTHEST)
    if not inner[1] - inner[0] > 256 * np.spacing(abs(inner).max()):
        raise ValueError("`low` and `high` are too close together, or too large, for floats.")
    return inner


def _sampled(log_density: LogDensity, x: np.ndarray) -> np.ndarray:
    """The log density, taken a little to one side of an isolated 0/0 or pole."""
    values = np.array(np.broadcast_to(log_density(x), x.shape), float)
    if (singular := ~(values < np.inf)).any():
        values[singular] = log_density(x[singular] * (1 + 4e-16) + 1e-100)
    return values


def _ray(
    log_density: LogDensity, origin: float, sign: int, first: float, last: float, scan: int
) -> np.ndarray:
    """Points at every distance from the origin, and close together where most of the mass lies."""
    x = origin + sign * np.geomspace(_NEAREST, FARTHEST, 2000)
    if not len(x := x[(x >= first) & (x <= last)]):
        return x
    masses = np.nan_to_num(
        _sampled(log_density, x) + np.log(abs(x - origin)), nan=-np.inf, posinf=-np.inf, neginf=-np.inf
    )
    bulk = abs(x[np.argmax(masses)] - origin) if masses.max() > -np.inf else 1.0
    return np.r_[x, origin + sign * bulk * np.geomspace(1e-10, 1e10, scan // 2)]


def landmarks(
    log_density: LogDensity, low: float, high: float, points: list[float], scan: int = _SCAN
) -> np.ndarray:
    """Knots at the density's peaks and at the ends of its range, found on a fine grid."""
    first, last = _inner_ends(low, high)
    origins = {end for end in (low, high, 0.0) if np.isfinite(end)}
    grid = [_ray(log_density, origin, sign, first, last, scan) for origin in origins for sign in (-1, 1)]
    x = np.concatenate([*grid, points, np.linspace(first, last, scan + 1)])
    x = np.unique(x[(x >= first) & (x <= last)])
    values = _sampled(log_density, x)
    defined = np.flatnonzero(np.isfinite(values))
    if not len(defined) and not np.isnan(values).any():
        raise ValueError("the density is 0 everywhere that was tried; mark a narrow peak with `points=`.")
    # An overflow may spoil a formula far out, where the density has long been negligible.
    weights = values + np.log(np.gradient(x))
    start, stop = 0, len(x)
    if len(defined):
        faint = weights[defined[[0, -1]]] < weights[defined].max() - 70
        start, stop = defined[0] if faint[0] else 0, defined[-1] + 1 if faint[1] else len(x)
    if np.isnan(values[start:stop]).any():
        where = x[start:stop][np.isnan(values[start:stop])]
        raise ValueError(f"the density is negative or undefined at {np.median(where):.6g}.")
    rise = np.diff(values)
    # Against a rounding error's worth, so that noise on a flat density makes no peaks.
    turns = np.flatnonzero((rise[:-1] > 0) & ~(rise[1:] > 0) & (rise[:-1] - rise[1:] > 1e-12)) + 1
    # A faint bump on a slope makes no peak, but it bends the curve more than its neighbours do.
    bend = np.nan_to_num(
        abs(np.diff(np.diff(values) / np.diff(x))) * np.minimum(np.diff(x)[1:], np.diff(x)[:-1])
    )
    sharp = np.flatnonzero((bend[10:-10] > 1e-7) & (bend[10:-10] > 100 * (bend[20:] + bend[:-20]))) + 11
    marks = np.concatenate([kind[np.argsort(-weights[kind])[:_MOST_PEAKS]] for kind in (turns, sharp)])
    return np.r_[x[[start, stop - 1]], x[marks], np.clip(points, x[start], x[stop - 1])]


def _middles(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Halfway, but in the log across a wide range, so that 1e-300 is ten splits away and not a thousand."""
    near, far = np.minimum(abs(left), abs(right)), np.maximum(abs(left), abs(right))
    geometric = np.sign(left + right) * np.sqrt(np.maximum(near, _NEAREST / 16)) * np.sqrt(far)
    middles = np.where(far > 4 * near, geometric, left + (right - left) / 2)
    return np.where((left < 0) & (right > 0), 0.0, middles)


def _polynomials(shares: np.ndarray, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the polynomial through its first RECORD points, and its largest error at the rest."""
    powers = shares[..., None] ** np.arange(RECORD)
    coefficients = np.linalg.solve(powers[:, :RECORD], heights[:, :RECORD, None])
    error = abs((powers[:, RECORD:] @ coefficients)[..., 0] - heights[:, RECORD:]).max(axis=1)
    return coefficients[..., 0], error


def _fitted(log_density: LogDensity, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each panel's log scale, polynomial, relative error, least relative value, and changes to and from 0."""
    width = (right - left)[:, None]
    x = np.minimum(left[:, None] + width * np.r_[NODES, CHECKS], right[:, None])
    values = np.nan_to_num(_sampled(log_density, x), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
    top = values.max(axis=1)
    heights = np.nan_to_num(np.exp(values - top[:, None]))
    # Fit where the nodes really fell: near a bound, rounding moves them by much of the panel.
    coefficients, error = _polynomials((x - left[:, None]) / width, heights)
    least = heights.min(axis=1)
    rough = error > 0.1 * least
    coefficients[rough] = np.eye(RECORD)[0] * heights[rough].mean(axis=1)[:, None]
    flickers = np.diff(heights[:, :RECORD] == 0, axis=1).sum(axis=1)
    return top + np.log(width[:, 0]), coefficients, error, least, flickers


def _log_end_mass(log_density: LogDensity, end: float, inner: float) -> float:
    """The mass between the last knot and a bound, where the density is taken as a power law."""
    origin = end if np.isfinite(end) else 0.0
    x = origin + (inner - origin) * np.array([1, 4 if np.isfinite(end) else 0.25])
    log_distance = np.log(abs(x - origin))
    per_log = _sampled(log_density, x) + log_distance
    if not np.isfinite(per_log).all():
        return -np.inf
    decay = (per_log[1] - per_log[0]) / abs(log_distance[1] - log_distance[0])
    return per_log[0] - np.log(decay) if decay > 1e-6 else per_log[0] + 200


def fit_panels(log_density: LogDensity, low: float, high: float, marks: np.ndarray) -> Panels:
    """Panels from `low` to `high`. The density is taken as 0 beyond the outermost marks."""
    inner = _inner_ends(low, high)
    knots = np.unique(np.clip(marks, *inner))
    apart = np.diff(knots) > np.maximum(
        128 * np.spacing(np.maximum(abs(knots[1:]), abs(knots[:-1]))), _NEAREST
    )
    knots = np.r_[knots[:-1][apart], knots[-1]]
    knots[0] = max(np.min(marks), inner[0])
    left, right, parent_error = knots[:-1], knots[1:], np.full(len(knots) - 1, np.inf)
    done, largest, tried = [], -np.inf, 0
    while len(left):
        scale, coefficients, error, least, flickers = _fitted(log_density, left, right)
        tried += len(left)
        even = least > 1 / 16
        # An uneven panel holds at least its peak's height over the width of one float.
        resolution = np.spacing(np.minimum(abs(left), abs(right))) / (right - left)
        largest = max(largest, np.where(even, scale, scale + np.log(resolution)).max())
        share = np.where(scale > -np.inf, scale - largest, -np.inf)
        # A kink is in one half of its parent. Noise is in both, and halving does not shrink it.
        stalled = error > parent_error / 3
        noisy = stalled & ((np.roll(stalled, len(left) // 2) & (error < 1e-6)) | (share < FAINT))
        affordable = 1e-16 * (tried / 4e4) ** 9 if tried > 4e4 else 0.0
        finest = right - left < np.maximum(128 * np.spacing(np.maximum(abs(left), abs(right))), _NEAREST)
        fits = (
            (even & ((error < np.where(share > FAINT, TOLERANCE, LOOSER * TOLERANCE) * least) | noisy))
            | (share < _NO_MASS)
            | finest
        )
        fits |= (share < FAINT) & (flickers > 1)  # a formula whose digits have run out
        fits |= np.exp(share) * error < affordable
        done.append(np.c_[left, scale, coefficients][fits])
        if tried > _MOST_PANELS:
            raise ValueError("the density is too rough to integrate.")
        left, right, middle = left[~fits], right[~fits], _middles(left[~fits], right[~fits])
        left, right, parent_error = np.r_[left, middle], np.r_[middle, right], np.tile(error[~fits], 2)
    rows = np.concatenate(done)
    rows = rows[np.argsort(rows[:, 0])]

    ends = np.clip([low, high], -10 * FARTHEST, 10 * FARTHEST)
    reached = knots[[0, -1]] == inner
    beyond = [_log_end_mass(log_density, *pair) for pair in zip((low, high), inner, strict=True)]
    beyond_rows = np.c_[[ends[0], knots[-1]], np.where(reached, beyond, -np.inf), np.eye(RECORD)[[0, 0]]]
    rows = np.r_[beyond_rows[:1], rows, beyond_rows[1:]]
    top = rows[:, 1].max()
    if top == -np.inf:
        raise ValueError("the density is 0 everywhere that was tried.")
    coefficients = rows[:, 2:] * np.exp(rows[:, 1:2] - top)
    masses, knots = panel_masses(coefficients), np.r_[rows[:, 0], ends[1]]
    total = masses.sum()
    # Mass that is still piling up where floats run out means a pole or a tail with no finite integral.
    unresolved = np.diff(knots) < np.maximum(128 * np.spacing(abs(knots[1:])), 2 * _NEAREST)
    unresolved &= ~coefficients[:, 1:].any(axis=1)
    limits = np.where(unresolved, 1e-4, 1.1)
    limits[[0, -1]] = [0.999999 if np.isfinite(end) else 1e-3 for end in (low, high)]
    if (improper := masses > limits * total).any():
        place = np.r_[low, knots[1:-2], high][np.argmax(improper)]
        raise ValueError(f"the density is improper: its integral does not converge near {place:.6g}.")
    return Panels(knots, coefficients / total, top + np.log(total))


def whole_panels(log_mass: LogDensity, marks: np.ndarray) -> Panels:
    """Masses on the whole numbers as a density with the mass of k on [k, k + 1].

    Thousands of smoothly varying masses share one polynomial, so a heavy tail or a wide range stays small.
    """
    knots = np.unique(np.r_[marks, np.max(marks) + 1])
    left, right, done = knots[:-1], knots[1:], []
    parent_error = np.full(len(left), np.inf)
    while len(left):
        short = right - left <= np.where(np.maximum(log_mass(left), log_mass(right - 1)) > -30, 4096, 256)
        counts = (right - left)[short].astype(int)
        singles = np.repeat(left[short] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        values = np.nan_to_num(log_mass(singles), nan=-np.inf, neginf=-np.inf)
        done.append(np.c_[singles, values, np.eye(RECORD)[[0] * len(singles)]])
        left, right, parent_error = left[~short], right[~short], parent_error[~short]
        k = np.floor(left[:, None] + (right - left - 1)[:, None] * np.r_[NODES, CHECKS])
        values = log_mass(k)
        top = values.max(axis=1, initial=-np.inf)
        heights = np.nan_to_num(np.exp(values - top[:, None]))
        coefficients, error = _polynomials((k + 0.5 - left[:, None]) / (right - left)[:, None], heights)
        noisy = (error > parent_error / 3) & (error < np.where(top > FAINT, 1e-4, 0.1))
        fits = ((error <= 1e-9 * heights.min(axis=1)) | noisy) & (np.ptp(heights, axis=1) < 0.9)
        done.append(np.c_[left, top + np.log(right - left), coefficients][fits])
        left, right = left[~fits], right[~fits]
        middle = np.floor(left + (right - left) / 2)
        left, right, parent_error = np.r_[left, middle], np.r_[middle, right], np.tile(error[~fits], 2)
    rows = np.concatenate(done)
    rows = rows[np.argsort(rows[:, 0])]
    coefficients = rows[:, 2:] * np.exp(rows[:, 1:2])
    total = panel_masses(coefficients).sum()
    return Panels(np.r_[rows[:, 0], knots[-1]], coefficients / total, np.log(total))
