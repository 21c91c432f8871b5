"""The rising map, or warp, that carries a column's marginal to that of a normal mixture."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from priorjit.data import mixtures
from priorjit.data.mixtures import NormalMixture, Points
from priorjit.numerics import lookup
from priorjit.tables import layout

_FARTHEST = 6.7  # the normal score of a warp's ends, beyond which lies a mass of 1e-11
_SLACK, _WORTH_SLACK = 2.0, 0.008  # in standard errors of the CDF, and the nats a dimension that it must gain
_DRAWS_CHECKED = 10_000


class WarpCurve:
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
    warps: list[WarpCurve]  # the CDF of each is its column's latent coordinate
    mixture: NormalMixture

    def latent(self, values: np.ndarray) -> np.ndarray:
        return np.array([warp.cdf(x) for warp, x in zip(self.warps, values, strict=True)])

    def log_density(self, values: np.ndarray) -> np.ndarray:
        return self.mixture.log_density(self.latent(values)) + log_product(self.warps, values)


def log_product(curves: Sequence[WarpCurve], values: np.ndarray) -> np.ndarray:
    return np.sum([curve.log_density(x) for curve, x in zip(curves, values, strict=True)], axis=0)


def normal_scores(marginal: WarpCurve, size: float) -> Scale:
    edge = 0.5 / (size + 1)  # the extreme samples lie on the marginal's very ends
    return Scale(lambda x: ndtri(marginal.cdf(x).clip(edge, 1 - edge)), lambda y: marginal.quantile(ndtr(y)))


def plain_scales(marginal: WarpCurve) -> tuple[Scale, Scale]:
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


def _through(x: np.ndarray, y: np.ndarray) -> WarpCurve:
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
    return WarpCurve(knots, heights)


def _warp(
    marginal: WarpCurve, weights: np.ndarray, means: np.ndarray, sds: np.ndarray, scale: Scale, slack: float
) -> tuple[WarpCurve, float, float]:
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
    room = slack * np.sqrt(u * (1 - u))
    lowest, highest = u - np.minimum(room, 0.9 * u), u + np.minimum(room, 0.9 * (1 - u))
    x = np.clip(scale.value(y), marginal.quantile(lowest), marginal.quantile(highest))
    x[[0, -1]] = marginal.knots[[0, -1]]

    # Knots must be far enough apart for floats to give the slope between them.
    x, kept = np.maximum.accumulate(x).clip(max=x[-1]), [0]
    spacing = np.spacing(np.abs(x))
    least_x = np.clip(np.ptp(x) / 1000, 16 * spacing, 1024 * spacing).clip(min=1e-100 * np.ptp(x))
    least_y = 1e-10 * np.ptp(y)
    for k in np.flatnonzero((x[-1] - x > least_x) & (y[-1] - y > least_y)).tolist():
        if x[k] - x[kept[-1]] > least_x[k] and y[k] - y[kept[-1]] > least_y:
            kept.append(k)
    if len(kept) < 2:
        raise ValueError("a column of `samples` varies only in its last digits: subtract its offset")
    return _through(x[[*kept, -1]], y[[*kept, -1]]), y[0], y[-1]


def _matched(
    marginals: Sequence[WarpCurve], mixture: NormalMixture, scales: Sequence[Scale], slack: float
) -> Fit:
    columns = zip(marginals, mixture.means.T, mixture.sds.T, scales, strict=True)
    found = [
        _warp(marginal, mixture.weights, mean, sd, scale, slack) for marginal, mean, sd, scale in columns
    ]
    warps, *ends = zip(*found, strict=True)
    low, high = np.array(ends)
    return Fit(list(warps), mixture.moved(-low / (high - low), np.diag(1 / (high - low))))


def on_scales(scales: Sequence[Scale], points: Points) -> Points:
    latent = [scale.latent(x) for scale, x in zip(scales, points.values, strict=True)]
    return Points(np.array(latent), points.shares)


def off_the_ends(points: Points, marginals: Sequence[WarpCurve]) -> Points:
    """Without each column's extreme samples. A warp takes them to its very ends, far off any thin ridge."""
    ends = np.array([marginal.knots[[0, -1]] for marginal in marginals])
    inside = np.asarray(((ends[:, :1] < points.values) & (points.values < ends[:, 1:])).all(axis=0))
    return points.subset(inside) if inside.any() else points


def mean_log(logs: np.ndarray, points: Points) -> float:
    """The mean, less the sway of the samples near the warps' ends, where the density is least sure."""
    extremes = min(0.1, 2 * len(points.values) / len(logs))
    return float(logs.clip(min=np.quantile(logs, extremes)) @ points.shares)


def best_match(
    marginals: Sequence[WarpCurve], mixture: NormalMixture, scales: Sequence[Scale], points: Points
) -> Fit:
    """With the marginals exactly, unless their noise would blur a ridge that is thinner than it."""
    exact = _matched(marginals, mixture, scales, 0)
    if len(marginals) == 1:
        return exact
    loose = _matched(marginals, mixture, scales, _SLACK / math.sqrt(points.effective_size))
    # The samples moved a little with the warps, so the parts follow them.
    # A sample on a warp's very end would count as one at the farthest normal score, and outweigh the rest.
    edge = 0.5 / (points.effective_size + 1)
    ends = np.array([marginal.quantile(np.array([edge, 1 - edge])) for marginal in marginals])
    latent = Points(exact.latent(points.values.clip(ends[:, :1], ends[:, 1:])), points.shares)
    followed = _matched(marginals, mixtures.refined(latent, exact.mixture, 3), scales, 0)
    # An error in a marginal can also hand the edge of one mode to another, in places that no sample shows.
    latent_draws = loose.mixture.draws(_DRAWS_CHECKED, np.random.RandomState(0))
    draws = np.array([warp.quantile(y) for warp, y in zip(loose.warps, latent_draws, strict=True)])
    expected, judges = loose.log_density(draws), off_the_ends(points, marginals)

    def score(fit: Fit) -> float:
        losses = expected - fit.log_density(draws)
        return mean_log(fit.log_density(judges.values), judges) - np.mean(
            losses.clip(max=500) * (losses > 20)
        )

    scores = score(exact), score(followed), score(loose) - _WORTH_SLACK * len(marginals)
    return (exact, followed, loose)[np.argmax(scores)]
