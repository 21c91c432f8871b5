"""The joint density of samples: each column's own marginal, and a normal mixture as the copula between them.

A mixture is fitted on a latent scale. Each column then gets the rising map, or warp, that carries its
marginal to the mixture's. So the support is the marginals', whatever the mixture is.

Stored sampler runs resume through this fit, so a change to any number here is a breaking change.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, rel_entr

from priorjit.data import mixtures
from priorjit.data.mixtures import Mixture, Points
from priorjit.data.smoothing import checked_samples, circular_density, sample_density, wrapped
from priorjit.numerics import lookup
from priorjit.tables import layout

_MOST_SEARCHED, _MOST_FITTED = 10_000, 40_000  # samples that choose the parts, and that then adjust them
_FEWEST_TO_HOLD_OUT = 50
_BLOCKS, _HELD_EVERY = 60, 5
_DRAWS_COMPARED = 2000
_WORTH_SPLITTING = 0.02  # in nats, which independent groups must gain for the weak links that they drop
_WORTH_A_PART = 5e-4  # in nats a dimension: of scales that do about as well, the simplest is kept
_FARTHEST = 6.7  # the normal score of a warp's ends, beyond which lies a mass of 1e-11
_SLACK, _WORTH_SLACK = 2.0, 0.008  # in standard errors of the CDF, and the nats a dimension that it must gain


class Curve:
    """A density that is straight between knots, read as the kernels read it."""

    def __init__(self, knots: np.ndarray, heights: np.ndarray) -> None:
        self.knots, self.heights = knots, heights
        self._table = layout.linear(knots, heights)

    def cdf(self, x: np.ndarray) -> np.ndarray:
        return lookup.panel_cdf(self._table, 0.0, x.clip(*self.knots[[0, -1]]))

    def quantile(self, u: np.ndarray) -> np.ndarray:
        return lookup.linear_quantile(self._table, 0.0, u.clip(0, 1), 1 - u.clip(0, 1))

    def log_density(self, x: np.ndarray) -> np.ndarray:
        return lookup.panel_log_density(self._table, 0.0, x.clip(*self.knots[[0, -1]]))


class Scale(NamedTuple):
    """A column's way to the latent scale, and back."""

    latent: Callable[[np.ndarray], np.ndarray]
    value: Callable[[np.ndarray], np.ndarray]


class Fit(NamedTuple):
    warps: list[Curve]  # the CDF of each is its column's latent coordinate
    mixture: Mixture

    def latent(self, values: np.ndarray) -> np.ndarray:
        return np.array([warp.cdf(x) for warp, x in zip(self.warps, values, strict=True)])

    def log_density(self, values: np.ndarray) -> np.ndarray:
        return self.mixture.log_density(self.latent(values)) + _log_product(self.warps, values)


def _log_product(curves: Sequence[Curve], values: np.ndarray) -> np.ndarray:
    return np.sum([curve.log_density(x) for curve, x in zip(curves, values, strict=True)], axis=0)


def _normal_scores(marginal: Curve, size: float) -> Scale:
    edge = 0.5 / (size + 1)  # the extreme samples lie on the marginal's very ends
    return Scale(lambda x: ndtri(marginal.cdf(x).clip(edge, 1 - edge)), lambda y: marginal.quantile(ndtr(y)))


def _plain_scales(marginal: Curve) -> tuple[Scale, Scale]:
    """The column as it is; and its log or asinh, where that is much nearer to normal.

    Normal scores close the gap between modes, and their noise bends a thin ridge. These do neither.
    """
    x = marginal.quantile((np.arange(2000) + 0.5) / 2000)
    centre, width = x[1000], (x[1500] - x[500]) / 2
    linear = Scale(lambda x: (x - centre) / width, lambda y: centre + width * y)
    arcsinh = Scale(lambda x: np.arcsinh(linear.latent(x)), lambda y: linear.value(np.sinh(y)))
    log_slopes = [(linear, 0.1 - math.log(width)), (arcsinh, -np.log(np.hypot(x - centre, width)).mean())]
    if marginal.knots[0] >= 0:
        logarithm = Scale(lambda v: np.log(np.maximum(v, x[0] / 100) / centre), lambda y: centre * np.exp(y))
        log_slopes.append((logarithm, -np.log(x).mean()))
    return linear, max(log_slopes, key=lambda pair: pair[1] - np.log(pair[0].latent(x).std()))[0]


def _through(x: np.ndarray, y: np.ndarray) -> Curve:
    """The slope of a rising quadratic spline through the points, with one more knot between each two."""
    widths = np.diff(x) / (x[-1] - x[0])
    secants = np.diff(y) / widths
    left, right = widths[:-1], widths[1:]
    inner = (left + right) / (right / secants[:-1] + left / secants[1:])
    inner = np.minimum(inner, 1.8 * np.minimum(secants[:-1], secants[1:]))
    ends = secants[[0, -1]] * (secants[[0, -1]] / inner[[0, -1]]).clip(0.2, 1.8)
    slopes = np.r_[ends[0], inner, ends[1]]
    knots, heights = np.empty((2, 2 * len(x) - 1))
    knots[::2], knots[1::2] = x, x[:-1] + np.diff(x) / 2
    heights[::2], heights[1::2] = slopes, 2 * secants - (slopes[:-1] + slopes[1:]) / 2
    return Curve(knots, heights)


def _warp(
    marginal: Curve, weights: np.ndarray, means: np.ndarray, sds: np.ndarray, scale: Scale, slack: float
) -> tuple[Curve, float, float]:
    """The map from a column to its mixture of one dimension, and the ends of its range.

    It follows `scale` as far as that leaves the CDF within `slack` times sqrt(u (1 - u)) of the marginal's.
    """

    def cdf(y: np.ndarray) -> np.ndarray:
        return ndtr((y[:, None] - means) / sds) @ weights

    grid = np.unique(means + sds * np.linspace(-7.5, 7.5, max(31, 600 // len(weights)))[:, None])
    scores = np.maximum.accumulate(ndtri(cdf(grid).clip(1e-15, 1 - 1e-15)))
    wanted = np.r_[np.linspace(-_FARTHEST, _FARTHEST, 135), ndtri(np.arange(1, 80) / 80)]
    wanted = np.r_[wanted, ndtri(marginal.cdf(marginal.knots)).clip(-_FARTHEST, _FARTHEST)]
    y = np.interp(wanted, scores, grid)
    y = np.unique(np.r_[y, np.linspace(y.min(), y.max(), 40)])
    u = cdf(y)
    u = ((u - u[0]) / (u[-1] - u[0])).clip(0, 1)
    room = np.minimum(slack * np.sqrt(u * (1 - u)), 0.9 * np.minimum(u, 1 - u))
    x = np.clip(scale.value(y), marginal.quantile(u - room), marginal.quantile(u + room))
    x[[0, -1]] = marginal.knots[[0, -1]]

    # Knots must be far enough apart for floats to give the slope between them.
    x, kept = np.maximum.accumulate(x).clip(max=x[-1]), [0]
    least_x, least_y = (16 * np.spacing(np.abs(x))).clip(min=1e-100 * np.ptp(x)), 1e-10 * np.ptp(y)
    for k in np.flatnonzero((x[-1] - x > least_x) & (y[-1] - y > least_y)):
        if x[k] - x[kept[-1]] > least_x[k] and y[k] - y[kept[-1]] > least_y:
            kept.append(k)
    if len(kept) < 2:
        raise ValueError("a column of `samples` varies only in its last digits: subtract its offset")
    return _through(x[[*kept, -1]], y[[*kept, -1]]), y[0], y[-1]


def _matched(marginals: Sequence[Curve], mixture: Mixture, scales: Sequence[Scale], slack: float) -> Fit:
    columns = zip(marginals, mixture.means.T, mixture.sds.T, scales, strict=True)
    found = [
        _warp(marginal, mixture.weights, mean, sd, scale, slack) for marginal, mean, sd, scale in columns
    ]
    warps, *ends = zip(*found, strict=True)
    low, high = np.array(ends)
    return Fit(list(warps), mixture.moved(-low / (high - low), np.diag(1 / (high - low))))


def _on(scales: Sequence[Scale], points: Points) -> Points:
    latent = [scale.latent(x) for scale, x in zip(scales, points.values, strict=True)]
    return Points(np.array(latent), points.shares)


def _score(logs: np.ndarray, points: Points) -> float:
    """The mean, less the sway of each column's extreme samples, which lie on the very ends of its warp."""
    extremes = min(0.1, 2 * len(points.values) / len(logs))
    return float(logs.clip(min=np.quantile(logs, extremes)) @ points.shares)


def _best_match(marginals: Sequence[Curve], mixture: Mixture, scales: Sequence[Scale], points: Points) -> Fit:
    """With the marginals exactly, unless their noise would blur a ridge that is thinner than it."""
    exact = _matched(marginals, mixture, scales, 0)
    if len(marginals) == 1:
        return exact
    loose = _matched(marginals, mixture, scales, _SLACK / math.sqrt(points.effective_size))
    # The samples moved a little with the warps, so the parts follow them.
    latent = Points(exact.latent(points.values), points.shares)
    followed = _matched(marginals, mixtures.refined(latent, exact.mixture, 3), scales, 0)
    fits = exact, followed, loose
    scores = np.array([_score(fit.log_density(points.values), points) for fit in fits])
    return fits[np.argmax(scores - [0, 0, _WORTH_SLACK * len(marginals)])]


def _merged(values: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A repeated row as one heavy sample, so that a chain that sticks makes no mode.

    Where there are few different rows, they repeat because the values are coarse, and each still counts.
    """
    if len(np.unique(values[:, 0])) == len(values):
        return values, shares
    keys = np.ascontiguousarray(values).view(f"V{values[0].nbytes}").ravel()
    _, first, position = np.unique(keys, return_index=True, return_inverse=True)
    if len(first) < _FEWEST_TO_HOLD_OUT:
        return values, shares
    order = np.argsort(first)  # the order of bytes depends on the units
    return values[first[order]], np.bincount(position, shares)[order]


def _thinned(values: np.ndarray, shares: np.ndarray, most: int) -> Points:
    """At most `most` rows, in their order."""
    if len(values) > most:
        # Systematic resampling, shuffled, or a regular stride could meet only some of an ensemble's walkers.
        order = np.random.RandomState(0).permutation(len(values))  # the generator whose stream NumPy freezes
        picks = np.searchsorted(np.cumsum(shares[order]), (np.arange(most) + 0.5) / most)
        rows, counts = np.unique(order[picks], return_counts=True)
        values, shares = values[rows], counts / most
    points = Points(values.T, shares)
    return points.subset(points.shares > 1e-4 / len(points.shares))


def _untied(points: Points, marginals: Sequence[Curve]) -> Points:
    """A value that many samples share is spread as its marginal is, or a part would collapse on it."""
    values, random = points.values.copy(), np.random.RandomState(0)
    for x, marginal in zip(values, marginals, strict=True):
        _, position, counts = np.unique(x, return_inverse=True, return_counts=True)
        masses = np.bincount(position, points.shares)
        tied = ((counts > 2) & (masses > 0.2 / math.sqrt(points.effective_size)))[position]
        levels = np.cumsum(masses)[position] - masses[position] * random.random_sample(len(x))
        x[tied] = marginal.quantile(levels[tied])
    return Points(values, points.shares)


def _held_out(points: Points) -> np.ndarray | None:
    """Which points to hold out. They come in blocks, since neighbours in a chain are alike."""
    if points.effective_size < max(_FEWEST_TO_HOLD_OUT, 3 * len(points.values)):
        return None
    steps = np.diff(points.values)
    is_sorted = ((steps >= 0).all(axis=1) | (steps <= 0).all(axis=1)).any()
    order = np.random.RandomState(0).permutation(len(points.shares)) if is_sorted else slice(None)
    held = np.empty(len(points.shares), bool)
    middles = np.cumsum(points.shares[order]) - points.shares[order] / 2
    held[order] = np.floor(middles * _BLOCKS) % _HELD_EVERY == _HELD_EVERY // 2
    return held if held.any() else None


class Group(NamedTuple):
    """Columns that are independent of the rest."""

    columns: list[int]
    scales: Sequence[Scale]
    mixture: Mixture  # on those scales
    fit: Fit


def _log_density(groups: Sequence[Group], values: np.ndarray) -> np.ndarray:
    return np.sum([group.fit.log_density(values[group.columns]) for group in groups], axis=0)


def _quality(
    groups: list[Group], marginals: Sequence[Curve], fitted: Points, held: Points
) -> dict[str, float]:
    """How a fit does on samples that it has not seen.

    `gain` is their mean log density over that of independent columns. `farther` is how often a draw lies
    farther from its nearest fitted sample than one of them does: a half if the two cannot be told apart.
    """
    from scipy.spatial import cKDTree

    def latent(points: Points) -> np.ndarray:
        return np.vstack([group.fit.latent(points.values[group.columns]) for group in groups])

    gains = _log_density(groups, held.values) - _log_product(marginals, held.values)
    mean, factor = mixtures.triangular_factor(Points(known := latent(fitted), fitted.shares))
    whitener, random = np.linalg.pinv(factor), np.random.RandomState(0)
    drawn = np.vstack([group.fit.mixture.draws(_DRAWS_COMPARED, random) for group in groups])
    known, unseen, drawn = ((y.T - mean) @ whitener.T for y in (known, latent(held), drawn))
    tree = cKDTree(known[:: len(known) // 4000 + 1])
    nearer = np.searchsorted(np.sort(tree.query(drawn)[0]), tree.query(unseen)[0]) / len(drawn)
    return {
        "held_out": held.effective_size,
        "gain": float(gains.clip(min=-20) @ held.shares),
        "farther": float(1 - nearer @ held.shares),
        "error": math.sqrt((1 / held.effective_size + 1 / len(drawn)) / 12),
    }


def _independent_columns(points: Points, marginals: Sequence[Curve]) -> list[list[int]]:
    """Groups between which no two columns share more information than chance would give."""
    from scipy.sparse.csgraph import connected_components

    cells = int(np.clip(points.effective_size ** (1 / 4), 3, 8))
    ranks = [
        (m.cdf(x) * cells).astype(int).clip(max=cells - 1)
        for m, x in zip(marginals, points.values, strict=True)
    ]
    chance = ((cells - 1) ** 2 + 6 * (cells - 1)) / (2 * points.effective_size)
    linked = np.zeros((len(ranks), len(ranks)), bool)
    for i, j in itertools.combinations(range(len(ranks)), 2):
        table = np.bincount(ranks[i] * cells + ranks[j], points.shares, cells**2).reshape(cells, cells)
        linked[i, j] = rel_entr(table, np.outer(table.sum(axis=1), table.sum(axis=0))).sum() > chance + 0.005
    count, labels = connected_components(linked, directed=False)
    return [np.flatnonzero(labels == label).tolist() for label in range(count)]


def _searched(columns: list[int], marginals: Sequence[Curve], fitted: Points, held: Points | None) -> Group:
    """The fit of these columns on the scale that predicts the held-out samples best."""
    own, fitted = [marginals[k] for k in columns], fitted.of(columns)
    choices = [tuple(_normal_scores(marginal, fitted.effective_size) for marginal in own)]
    held = held.of(columns) if held and len(columns) > 1 else None
    if held:
        choices += dict.fromkeys(zip(*map(_plain_scales, own), strict=True))
    trials = []
    for scales in choices:
        mixture = mixtures.grown(_on(scales, fitted), held and _on(scales, held))
        trials.append(Group(columns, scales, mixture, _best_match(own, mixture, scales, fitted)))
    if held is None:
        return trials[0]
    scores = np.array([_score(trial.fit.log_density(held.values), held) for trial in trials])
    return trials[np.argmax(scores - [_WORTH_A_PART * trial.mixture.means.size for trial in trials])]


def _fitted(
    values: np.ndarray, shares: np.ndarray, marginals: list[Curve]
) -> tuple[list[Group], dict[str, float]]:
    points = _untied(_thinned(values, shares, _MOST_SEARCHED), marginals)
    every_column = list(range(len(marginals)))
    if (is_held := _held_out(points)) is None:
        return [_searched(every_column, marginals, points, None)], {}

    fitted, held = points.subset(~is_held), points.subset(is_held)
    groups = [_searched(every_column, marginals, fitted, held)]
    # One mixture for several unrelated curves would need the product of their numbers of parts.
    if len(groups[0].mixture.weights) > 1 and len(apart := _independent_columns(points, marginals)) > 1:
        separate = [_searched(columns, marginals, fitted, held) for columns in apart]
        scores = [_score(_log_density(choice, held.values), held) for choice in (groups, separate)]
        groups = separate if scores[1] > scores[0] + _WORTH_SPLITTING else groups
    quality = _quality(groups, marginals, fitted, held)

    if len(values) > _MOST_SEARCHED:
        points = _untied(_thinned(values, shares, _MOST_FITTED), marginals)
    for number, (columns, scales, mixture, _) in enumerate(groups):
        mixture = mixtures.refined(_on(scales, points.of(columns)), mixture, 15)
        fit = _best_match([marginals[k] for k in columns], mixture, scales, points.of(columns))
        groups[number] = Group(columns, scales, mixture, fit)
    return groups, quality


def _check_rank(values: np.ndarray, shares: np.ndarray, marginals: Sequence[Curve]) -> None:
    if len(values) <= values.shape[1]:
        raise ValueError(f"`samples` needs more rows than columns, but its shape is {values.shape}")
    lower, middle, upper = np.transpose(
        [marginal.quantile(np.array([0.25, 0.5, 0.75])) for marginal in marginals]
    )
    scaled = ((values - middle) / (upper - lower)).T
    # Far samples count for less, or one alone would make any two long-tailed columns look collinear.
    shares = shares / np.abs(scaled).max(axis=0).clip(1, 1e100) ** 2
    factor = mixtures.triangular_factor(Points(scaled, shares / shares.sum()))[1]
    for column in np.flatnonzero(np.diag(factor) <= 1e-6 * np.linalg.norm(factor, axis=1))[:1]:
        raise ValueError(
            f"column {column} of `samples` is collinear with the columns before it (or `weights` leave too "
            "few samples): leave it out, and declare it as a derived value"
        )


def fit_joint(
    samples: np.ndarray, weights: np.ndarray | None, low: np.ndarray, high: np.ndarray, periodic: np.ndarray
) -> dict[str, Any]:
    """Built-in types and arrays, which a pickle can hold.

    A warp is its knots and heights. Those of a periodic column start where its circle is cut.
    """
    values, shares = checked_samples(samples.copy(), weights)  # periodic columns are changed in place
    for k in np.flatnonzero(periodic):
        values[:, k] = wrapped(values[:, k], low[k], high[k] - low[k])
    inside = ((low <= values) & (values <= high)).all(axis=1)
    if not inside.all():
        if inside.sum() < 2:
            raise ValueError("fewer than 2 samples lie between `low` and `high` in every column")
        values, shares = checked_samples(values[inside], shares[inside])
    values, shares = _merged(values, shares)
    marginals = []
    for k, x in enumerate(values.T):
        if periodic[k]:
            marginals.append(Curve(*circular_density(x, shares, low[k], high[k])))
            x[x < marginals[k].knots[0]] += high[k] - low[k]
        else:
            marginals.append(Curve(*sample_density(x, shares, None, low[k], high[k])))
    _check_rank(values, shares, marginals)
    with np.errstate(all="ignore"):
        groups, quality = _fitted(values, shares, marginals)
    plain = [
        {
            "columns": columns,
            "warps": [(w.knots, w.heights) for w in fit.warps],
            "mixture": tuple(fit.mixture),
        }
        for columns, _, _, fit in groups
    ]
    return {"groups": plain, "quality": quality}
