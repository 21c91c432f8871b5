"""A piecewise-linear density from samples of one quantity.

The range is cut into cells, each with a straight line fitted to its samples. A cell is divided while its line
is at odds with them. Ramps then join the lines, and a slight tilt gives the samples' mean and variance.

Stored sampler runs resume through this map, so a change to any number here is a breaking change.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

MAX_BINS = 100_000
_FEW_SAMPLES = 30  # below this, the width cannot be kept within the samples' own range
_SIGNIFICANT = 1.6  # misfit in a cell, in units of its sampling noise
_REACH = 0.1  # how far a sample spreads into an empty stretch, in standard deviations
_STIFFNESS = 0.01  # about the share of an error in the moments that the tilt leaves
_ARCS = 64  # places where a circle may be cut
_NEGLIGIBLE = 1e-9  # share of the mass and variance


def _shares(weights: ArrayLike, count: int) -> np.ndarray:
    shares = _finite_array(weights, "weights")
    if shares.shape != (count,):
        raise ValueError(f"`weights` needs one value for each of {count} samples, not {shares.shape}")
    for row in np.flatnonzero(shares < 0)[:1]:
        raise ValueError(f"`weights` must not be negative, but row {row} is {shares[row]} (a logarithm?)")
    if not shares.any():
        raise ValueError("`weights` are all zero")
    shares = shares / shares.max()  # the plain sum could overflow
    return shares / shares.sum()


def checked_samples(samples: ArrayLike, weights: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Samples, (n,) or (n, d), and weights that sum to 1. Rows of zero weight are left out."""
    values = _finite_array(samples, "samples")
    if values.ndim not in (1, 2):
        raise ValueError(f"`samples` must have the shape (n,) or (n, d), but it has {values.shape}")
    if len(values) < 2 or values.size == 0:
        raise ValueError(f"`samples` needs at least 2 rows of values, but its shape is {values.shape}")
    shares = np.full(len(values), 1 / len(values)) if weights is None else _shares(weights, len(values))
    if not shares.all():
        values, shares = values[shares > 0], shares[shares > 0]
    if shares.max() > 1 - _NEGLIGIBLE:
        raise ValueError("`weights` put everything on one sample, and at least 2 are needed")
    columns = values.reshape(len(values), -1)
    for column in np.flatnonzero((columns == columns[0]).all(axis=0))[:1]:
        where = f"column {column} of " if values.ndim == 2 else ""
        raise ValueError(f"all values in {where}`samples` are equal to {columns[0, column]}: use a constant")
    return values, shares


def sample_density(
    samples: ArrayLike,
    weights: ArrayLike | None = None,
    bins: ArrayLike | None = None,
    low: float | None = None,
    high: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Knots, and a density (not normalised) that is linear between them; a repeated knot is a jump.

    A finite `low` or `high` is an end of the range, and samples beyond it are left out.
    """
    values, shares = checked_samples(samples, weights)
    if values.size != len(values):
        raise ValueError(f"`samples` must be one column here, but its shape is {values.shape}")
    values = values.ravel()
    low, high = -np.inf if low is None else float(low), np.inf if high is None else float(high)
    if not low < high:
        raise ValueError(f"`low` must be below `high`, but they are {low} and {high}")
    inside = (low <= values) & (values <= high)
    if not inside.all():
        if not inside.any() or np.ptp(values[inside]) == 0:
            raise ValueError(f"fewer than 2 different samples lie between `low` ({low}) and `high` ({high})")
        values, shares = checked_samples(values[inside], shares[inside])
    if bins is not None:
        return _histogram(values, shares, bins, low, high)

    # This origin takes out an offset but costs small values no digits; the unit keeps squares in range.
    ends = np.array([values.min(), values.max()])
    origin = np.clip(0, *ends)
    unit = 2.0 ** (np.frexp(np.abs(ends - origin).max())[1] - 1)
    scaled = values - origin
    scaled /= unit
    x, density = _smooth(_summarise(scaled, shares, (low - origin) / unit, (high - origin) / unit))
    knots = origin + x * unit
    # Rounding must not leave an extreme sample just outside.
    knots[[0, -1]] = np.where(x[[0, -1]] == (ends - origin) / unit, ends, knots[[0, -1]])
    return knots.clip(max(low, knots[0]), min(high, knots[-1])), density / density.max()


def wrapped(values: np.ndarray, start: float, period: float) -> np.ndarray:
    outside = (values < start) | (values >= start + period)
    return np.where(outside, start + np.mod(values - start, period), values).clip(max=start + period)


def circular_density(
    samples: ArrayLike, weights: ArrayLike | None, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """As `sample_density`, once round the circle from where its samples are sparsest. The two ends meet."""
    values, shares = checked_samples(samples, weights)
    period = high - low
    values = wrapped(values.ravel(), low, period)
    masses = np.bincount(((values - low) / period * _ARCS).astype(int) % _ARCS, shares, _ARCS)
    # Each arc's neighbourhood, under a kernel whose tails find the middle of an empty stretch.
    nearness = 1 / (
        1.01 - np.cos(2 * np.pi * np.subtract.outer(np.arange(_ARCS), np.arange(_ARCS) + 0.5) / _ARCS)
    )
    cut = low + period * np.argmin(nearness**2 @ masses) / _ARCS
    x, density = sample_density(
        np.where(values < cut, values + period, values), shares, None, cut, cut + period
    )
    ramps = np.array([min(x[1], cut + period / _ARCS), max(x[-2], x[-1] - period / _ARCS)])
    knots = np.union1d(x, ramps)
    density = np.interp(knots, x, density)
    density[[0, -1]] = density[[0, -1]].mean()
    return knots, density


def periodic_density(
    samples: ArrayLike, weights: ArrayLike | None, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    """`circular_density`, from `low` to `high`."""
    x, density = circular_density(samples, weights, low, high)
    before, beyond, seam = x < high, x > high, np.interp(high, x, density)
    knots = np.r_[low, (x[beyond] - (high - low)).clip(low, x[0]), x[before], high]
    return knots, np.r_[seam, density[beyond], density[before], seam]


def _finite_array(data: ArrayLike, argument: str) -> np.ndarray:
    try:
        if np.iscomplexobj(data):
            raise ValueError("it is complex")
        array: np.ndarray = np.ma.filled(np.ma.asarray(data, dtype=float), np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{argument}` must be an array of real numbers: {error}") from None
    for place in np.argwhere(~np.isfinite(np.atleast_1d(array)))[:1]:
        value = np.atleast_1d(array)[tuple(place)]
        fault = "NaN" if np.isnan(value) else value
        raise ValueError(f"`{argument}` must be finite, but row {place[0]} has {fault}")
    return np.asarray(array)


def _histogram(
    values: np.ndarray, shares: np.ndarray, bins: ArrayLike, low: float, high: float
) -> tuple[np.ndarray, np.ndarray]:
    edges = _finite_array(bins, "bins")
    if edges.ndim == 0:
        if edges % 1 or not 1 <= edges <= MAX_BINS:
            raise ValueError(f"`bins` must be a whole number from 1 to {MAX_BINS}, but it is {edges:g}")
        start, stop = low if low > -np.inf else values.min(), high if high < np.inf else values.max()
        edges = np.linspace(start, stop, int(edges) + 1)
    if edges.ndim != 1 or len(edges) < 2 or (np.diff(edges) <= 0).any():
        raise ValueError("`bins` must give at least 2 edges, each above the one before")
    edges = np.unique(edges.clip(low, high))
    # Not np.histogram, whose differences of a running sum lose the bins of small weight.
    inside = (edges[0] <= values) & (values <= edges[-1])
    if len(edges) < 2 or not inside.any():
        raise ValueError(f"no sample lies within `bins`, which run from {edges[0]} to {edges[-1]}")
    bin_of = np.searchsorted(edges[1:-1], values[inside], side="right")
    mass = np.bincount(bin_of, shares[inside], len(edges) - 1)
    return np.repeat(edges, 2)[1:-1], np.repeat(mass / np.diff(edges), 2)


class _Slices(NamedTuple):
    """The sorted samples in slices too thin to matter, so that fitting does not grow with their number."""

    edges: np.ndarray
    first: np.ndarray  # the smallest sample of each slice
    last: np.ndarray
    mass: np.ndarray
    noise: np.ndarray  # the variance of the mass
    spread: np.ndarray  # the share of the samples' variance
    mean: float
    sd: float
    tolerance: float  # on the CDF


def _negligible_count(mass: np.ndarray, spread: np.ndarray) -> int:
    """How many of the first samples hold next to none of either."""
    return 0 if mass[0] > _NEGLIGIBLE else int(np.argmax(np.cumsum(mass + spread) > _NEGLIGIBLE))


def _mode_ends(values: np.ndarray, outermost: np.ndarray, side: int, reach: float) -> np.ndarray:
    """A mode ends about as far past its last sample as its samples are apart."""
    inward = outermost - 4 * side
    spacing = np.abs(values[outermost] - values.take(inward, mode="clip")) / 4
    has_enough = (inward >= 0) & (inward < len(values))
    return values[outermost] + side * np.where(has_enough, np.minimum(reach, spacing), reach)


def _summarise(values: np.ndarray, shares: np.ndarray, low: float, high: float) -> _Slices:
    tolerance = float(np.sqrt(np.sum(shares**2)))
    # Merged, a value that a chain repeats counts as one heavy sample and not as a significant peak.
    if shares.min() == shares.max():  # a plain sort is several times quicker
        values, counts = np.unique(values, return_counts=True)
        mass = np.cumsum(shares[: counts.max()])[counts - 1]
    else:
        values, position = np.unique(values, return_inverse=True)
        mass = np.bincount(position, shares)
    middle = values[np.searchsorted(np.cumsum(mass), 0.5)]
    mean = middle + np.sum(mass * (values - middle))
    squares = mass * (values - mean) ** 2
    sd = np.sqrt(squares.sum())
    if mass.max() > 1 - _NEGLIGIBLE:
        raise ValueError("`weights` put everything on one value of `samples`: use a constant")
    spread = squares / squares.sum()

    # Nested sampling starts with far points of no weight, which say nothing about the range.
    kept = slice(_negligible_count(mass, spread), len(values) - _negligible_count(mass[::-1], spread[::-1]))
    values, mass, spread = values[kept], mass[kept], spread[kept]
    gaps = np.diff(values)
    noise = mass**2
    padding = 0.5 if noise.sum() * _FEW_SAMPLES > 1 else 0.0
    start = low if low > -np.inf else values[0] - min(padding * gaps[0], sd)
    stop = high if high < np.inf else values[-1] + min(padding * gaps[-1], sd)

    # The arcsine makes slices thinner towards the tails, down to single samples.
    rank = np.cumsum(mass)
    np.arcsin(np.sqrt(rank.clip(0, 1, out=rank), out=rank), out=rank)  # in place: fresh memory is slow
    rank *= 20
    rank /= tolerance
    np.floor(rank, out=rank)
    reach = _REACH * sd
    if 2 * np.count_nonzero(gaps > reach) >= len(gaps):
        reach = np.clip(np.median(gaps), reach, sd / 2)
    cuts = np.flatnonzero((rank[1:] > rank[:-1]) | (gaps > reach))
    cuts = cuts[gaps[cuts] > 8 * np.spacing(np.abs(values[cuts + 1]))]
    below, above = values[cuts], values[cuts + 1]
    wide = above - below > 3 * reach  # such a stretch gets an empty slice of its own
    tops = np.nextafter(_mode_ends(values, np.r_[cuts[wide], len(values) - 1], 1, reach), np.inf)
    bottoms = _mode_ends(values, np.r_[0, cuts[wide] + 1], -1, reach)
    inner = [(below + above)[~wide] / 2, tops[:-1], bottoms[1:]]
    ends = [end for end in (bottoms[0], tops[-1]) if start + reach < end < stop - reach]
    edges = np.unique(np.concatenate([[start, stop], ends, *inner]))

    bounds = np.concatenate([[0], np.searchsorted(values, edges[1:-1]), [len(values)]])
    slice_of = np.repeat(np.arange(len(edges) - 1), np.diff(bounds))
    filled = np.diff(bounds) > 0
    first = np.where(filled, values[bounds[:-1].clip(max=len(values) - 1)], edges[:-1])
    last = np.where(filled, values[bounds[1:] - 1], edges[1:])
    totals = [np.bincount(slice_of, term, len(edges) - 1) for term in (mass, noise, spread)]
    return _Slices(edges, first, last, totals[0], totals[1], totals[2], mean, sd, tolerance)


def _smooth(slices: _Slices) -> tuple[np.ndarray, np.ndarray]:
    cumulative = np.concatenate([[0], np.cumsum(slices.mass)])
    cuts = np.array([0, len(slices.mass)])  # the cells' edges, as indices into the slices' edges
    while True:
        x, density = _lines(slices, cuts)
        divisible = np.diff(cuts) > 1
        excess = _moments(slices, x, density)[2, ::2] - np.add.reduceat(slices.spread, cuts[:-1])
        too_wide = excess > max(slices.tolerance, 0.05)
        coarse = divisible & (too_wide | _misfits(slices, cumulative, cuts, x, density))
        if not coarse.any():
            x, density = _joined(slices, cuts, x, density)
            density = _with_moments(slices, x, density)
            below = _cdf(x, density, slices.last) - cumulative[:-1]
            above = cumulative[1:] - _cdf(x, density, slices.first)
            distance = np.maximum.reduceat(np.maximum(below, above), cuts[:-1])
            coarse = distance > 0.99 * slices.tolerance
            _, shift, variance = _moments(slices, x, density).sum(axis=1)
            if max(abs(shift), abs(variance - 1) / 2) > 0.002 + 0.04 * slices.tolerance:
                coarse[np.argmax(np.abs(excess) * divisible)] = True
            coarse &= divisible
            if not coarse.any():
                return x, density
        cells = zip(cuts[:-1][coarse], cuts[1:][coarse], strict=True)
        cuts = np.union1d(cuts, [cut for cell in cells for cut in _division(slices, cumulative, *cell)])


def _division(slices: _Slices, cumulative: np.ndarray, left: int, right: int) -> list[int]:
    """Where to divide a cell: around an empty stretch that fills much of it, or else at its median."""
    empty_widths = np.diff(slices.edges[left : right + 1]) * (slices.mass[left:right] == 0)
    widest = left + int(np.argmax(empty_widths))
    if empty_widths.max() > 0.1 * (slices.edges[right] - slices.edges[left]):
        return [widest, widest + 1]
    # Not at the worst misfit, which would fence in chance clumps as spikes.
    median = np.searchsorted(cumulative, (cumulative[left] + cumulative[right]) * (0.5 - _NEGLIGIBLE))
    return [int(np.clip(median, left + 1, right - 1))]


def _lines(slices: _Slices, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In each cell, the line with its samples' mass and, as far as it can stay positive, their mean."""
    edges = slices.edges[cuts]
    widths = np.diff(edges)
    farthest = np.maximum(slices.mean - edges[:-1], edges[1:] - slices.mean) / slices.sd
    mass = np.add.reduceat(slices.mass, cuts[:-1])
    # No sample is not no probability: a part of one, and less far out, where it would add variance.
    mass = np.where(mass > 0, mass, 0.5 * slices.tolerance**2 / (1 + farthest**2))
    centres = np.repeat(edges[:-1] + widths / 2, np.diff(cuts))
    lean = np.add.reduceat(slices.mass * ((slices.first - centres) + (slices.last - centres)) / 2, cuts[:-1])
    rise = (6 * lean / (mass * widths)).clip(-0.9, 0.9)
    return np.repeat(edges, 2)[1:-1], (mass / widths * [1 - rise, 1 + rise]).T.ravel()


def _misfits(
    slices: _Slices, cumulative: np.ndarray, cuts: np.ndarray, x: np.ndarray, density: np.ndarray
) -> np.ndarray:
    """Which cells' lines miss their samples by more than chance."""
    starts = cuts[:-1]
    residual = (_cdf(x, density, slices.edges) - cumulative)[:-1]
    swing = np.maximum.reduceat(residual, starts) - np.minimum.reduceat(residual, starts)
    return swing > _SIGNIFICANT * _noise(slices, cuts)


def _joined(
    slices: _Slices, cuts: np.ndarray, x: np.ndarray, density: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lines, with a ramp for each jump. A ramp moves little mass across, so a sharp edge stays sharp."""
    if len(x) == 2:  # the tilt needs a third knot to change the width
        return np.linspace(x[0], x[1], 3), np.linspace(density[0], density[1], 3)
    widths = np.diff(x)[::2]
    noise = _noise(slices, cuts)
    movable = np.minimum(noise[:-1], noise[1:])
    jumps = np.abs(np.diff(density)[1::2])
    room = 0.4 * np.minimum(widths[:-1], widths[1:])
    half_ramps = np.concatenate([[0], room / np.maximum(1, jumps * room / (2 * movable)), [0]])
    inwards = np.column_stack([half_ramps[:-1], -half_ramps[1:]]).ravel()
    return x + inwards, density + inwards / np.repeat(widths, 2) * np.repeat(np.diff(density)[::2], 2)


def _noise(slices: _Slices, cuts: np.ndarray) -> np.ndarray:
    """The sampling error of each cell's mass, no less than equal weights would give."""
    own, mass = (np.add.reduceat(term, cuts[:-1]) for term in (slices.noise, slices.mass))
    return np.sqrt(np.maximum(own, (mass + 0.01 * slices.tolerance**2) * slices.tolerance**2))


def _cdf(x: np.ndarray, density: np.ndarray, at: np.ndarray) -> np.ndarray:
    at_knots = np.concatenate([[0], np.cumsum(np.diff(x) * (density[:-1] + density[1:]))])
    piece = np.searchsorted(x[1:-1], at, side="right")
    return (at_knots[piece] + (at - x[piece]) * (density[piece] + np.interp(at, x, density))) / at_knots[-1]


def _moments(slices: _Slices, x: np.ndarray, density: np.ndarray) -> np.ndarray:
    """The integrals of 1, z and z² over each piece, z being the standard score. Simpson's rule is exact."""
    z = (x - slices.mean) / slices.sd
    powers = np.arange(3)[:, None]
    at_knots = density * z**powers
    at_middles = (density[:-1] + density[1:]) / 2 * ((z[:-1] + z[1:]) / 2) ** powers
    return np.diff(x) * (at_knots[:, :-1] + 4 * at_middles + at_knots[:, 1:]) / 6


def _with_moments(slices: _Slices, x: np.ndarray, density: np.ndarray) -> np.ndarray:
    """The density times exp(a + bz + cz²), with the samples' mean and variance, by Newton's method."""
    # Held level beyond the samples, or a distant bound would attract the correction.
    filled = slices.mass > 0
    z = (x.clip(slices.first[filled][0], slices.last[filled][-1]) - slices.mean) / slices.sd
    terms = z ** np.arange(3)[:, None]
    # Without a price on b and c, two tight clusters would be bent far for the last bit of variance.
    price = np.diag([0, _STIFFNESS, _STIFFNESS])
    coefficients = np.zeros(3)
    for _ in range(30):
        tilted = density * np.exp(coefficients @ terms)
        shortfall = [1, 0, 1] - _moments(slices, x, tilted).sum(axis=1) - price @ coefficients
        slopes = np.column_stack([_moments(slices, x, tilted * term).sum(axis=1) for term in terms])
        step = np.linalg.solve(slopes + price, shortfall)
        change = np.abs(step @ terms).max()
        if change < _NEGLIGIBLE:
            break
        coefficients += step / max(1, change)
    return tilted
