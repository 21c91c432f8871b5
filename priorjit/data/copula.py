"""The joint density of samples: each column's own marginal, and a normal mixture as the copula between them.

A mixture is fitted on a latent scale. Each column then gets the rising map, or warp, that carries its
marginal to the mixture's. So the support is the marginals', whatever the mixture is.

Stored sampler runs resume through this fit, so a change to any number here is a breaking change.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import rel_entr

from priorjit.data import holdout, mixtures
from priorjit.data.mixtures import NormalMixture, Points
from priorjit.data.smoothing import checked_samples, circular_density, sample_density, wrapped
from priorjit.data.warps import (
    Fit,
    Scale,
    WarpCurve,
    best_match,
    log_product,
    mean_log,
    normal_scores,
    off_the_ends,
    on_scales,
    plain_scales,
)

_MOST_SEARCHED, _MOST_FITTED = 10_000, 40_000  # samples that choose the parts, and that then adjust them
_DRAWS_COMPARED = 2000
_MOST_DIGITS = 11  # beyond these, floats cannot show whether a value was rounded
_WORTH_SPLITTING = 0.02  # in nats, which independent groups must gain for the weak links that they drop
_WORTH_A_PART = 5e-4  # in nats a dimension: of scales that do about as well, the simplest is kept


class ColumnGroup(NamedTuple):
    """Columns that are independent of the rest."""

    columns: list[int]
    scales: Sequence[Scale]
    mixture: NormalMixture  # on those scales
    fit: Fit


def _log_density(groups: Sequence[ColumnGroup], values: np.ndarray) -> np.ndarray:
    return np.sum([group.fit.log_density(values[group.columns]) for group in groups], axis=0)


def _quality(
    groups: list[ColumnGroup], marginals: Sequence[WarpCurve], fitted: Points, held: Points
) -> dict[str, float]:
    """How a fit does on samples that it has not seen.

    `gain` is their mean log density over that of independent columns. `farther` is how often a draw lies
    farther from its nearest fitted sample than one of them does: a half if the two cannot be told apart.
    """
    from scipy.spatial import cKDTree

    def latent(points: Points) -> np.ndarray:
        return np.vstack([group.fit.latent(points.values[group.columns]) for group in groups])

    gains = _log_density(groups, held.values) - log_product(marginals, held.values)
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


def _independent_columns(points: Points, marginals: Sequence[WarpCurve]) -> list[list[int]]:
    """Groups between which no two columns share more information than chance would give."""
    from scipy.sparse.csgraph import connected_components

    cells = int(np.clip(points.effective_size ** (1 / 4), 3, 8))
    ranks = holdout.rank_cells(points, marginals, cells)
    chance = ((cells - 1) ** 2 + 6 * (cells - 1)) / (2 * points.effective_size)
    linked = np.zeros((len(ranks), len(ranks)), bool)
    for i, j in itertools.combinations(range(len(ranks)), 2):
        table = np.bincount(ranks[i] * cells + ranks[j], points.shares, cells**2).reshape(cells, cells)
        linked[i, j] = rel_entr(table, np.outer(table.sum(axis=1), table.sum(axis=0))).sum() > chance + 0.005
    count, labels = connected_components(linked, directed=False)
    return [np.flatnonzero(labels == label).tolist() for label in range(count)]


def _searched(
    columns: list[int], marginals: Sequence[WarpCurve], fitted: Points, held: Points | None
) -> ColumnGroup:
    """The fit of these columns on the scale that predicts the held-out samples best."""
    own, fitted = [marginals[k] for k in columns], fitted.of(columns)
    choices = [tuple(normal_scores(marginal, fitted.effective_size) for marginal in own)]
    held = held.of(columns) if held and len(columns) > 1 else None
    if len(columns) > 1:
        choices += dict.fromkeys(zip(*map(plain_scales, own), strict=True))
    trials = []
    for scales in choices:
        mixture = mixtures.grown(on_scales(scales, fitted), held and on_scales(scales, held))
        if held:  # the marginals have seen every sample, so the modes' masses must too
            sizes = np.array([fitted.effective_size, held.effective_size])
            masses = [
                mixture.posterior(on_scales(scales, part).values)[0] @ part.shares for part in (fitted, held)
            ]
            mixture = mixture._replace(weights=sizes @ masses / sizes.sum())
        trials.append(ColumnGroup(columns, scales, mixture, best_match(own, mixture, scales, fitted)))
    # Each size is validated by now. The fitted samples count too, since they alone may show a small mode.
    parts = [off_the_ends(part, own) for part in (fitted, held) if part]
    logs = [[mean_log(trial.fit.log_density(part.values), part) for part in parts] for trial in trials]
    scores = np.mean(logs, axis=1)
    return trials[np.argmax(scores - [_WORTH_A_PART * trial.mixture.means.size for trial in trials])]


def _fitted(
    values: np.ndarray, shares: np.ndarray, marginals: list[WarpCurve]
) -> tuple[list[ColumnGroup], dict[str, float]]:
    points = holdout.untied(holdout.thinned(values, shares, _MOST_SEARCHED), marginals)
    every_column = list(range(len(marginals)))
    if (is_held := holdout.held_out(points, marginals)) is None:
        return [_searched(every_column, marginals, points, None)], {}

    fitted, held = points.subset(~is_held), points.subset(is_held)
    groups = [_searched(every_column, marginals, fitted, held)]
    # One mixture for several unrelated curves would need the product of their numbers of parts.
    if len(groups[0].mixture.weights) > 1 and len(apart := _independent_columns(points, marginals)) > 1:
        separate = [_searched(columns, marginals, fitted, held) for columns in apart]
        judges = off_the_ends(held, marginals)
        scores = [mean_log(_log_density(choice, judges.values), judges) for choice in (groups, separate)]
        groups = separate if scores[1] > scores[0] + _WORTH_SPLITTING else groups
    quality = _quality(groups, marginals, fitted, held)

    if len(values) > _MOST_SEARCHED:
        points = holdout.untied(holdout.thinned(values, shares, _MOST_FITTED), marginals)
    for number, (columns, scales, mixture, _) in enumerate(groups):
        mixture = mixtures.refined(on_scales(scales, points.of(columns)), mixture, 15)
        fit = best_match([marginals[k] for k in columns], mixture, scales, points.of(columns))
        groups[number] = ColumnGroup(columns, scales, mixture, fit)
    return groups, quality


def _rounding_steps(x: np.ndarray) -> np.ndarray:
    """The last place of each value, if all were written to a few decimals or significant digits. Else 0."""
    decades = 10 ** np.floor(np.log10(np.abs(x).clip(min=1e-30 * np.abs(x).max())))
    for digits in range(1, _MOST_DIGITS):
        for steps in (np.full_like(x, decades.max()) / 10**digits, decades / 10**digits):
            if (np.abs(x / steps - np.round(x / steps)) < 1e-4).all():
                return steps
    return np.zeros_like(x)


def _check_rank(values: np.ndarray, shares: np.ndarray, marginals: Sequence[WarpCurve]) -> None:
    if len(values) <= values.shape[1]:
        raise ValueError(f"`samples` needs more rows than columns, but its shape is {values.shape}")
    lower, middle, upper = np.transpose(
        [marginal.quantile(np.array([0.25, 0.5, 0.75])) for marginal in marginals]
    )
    scaled = ((values - middle) / (upper - lower)).T
    # Far samples count for less, or one alone would make any two long-tailed columns look collinear.
    shares = shares / np.abs(scaled).max(axis=0).clip(1, 1e100) ** 2
    factor = mixtures.triangular_factor(Points(scaled, shares / shares.sum()))[1]
    residuals, sds = np.diag(factor), np.linalg.norm(factor, axis=1)
    collinear = residuals <= 1e-6 * sds
    if not collinear.any() and (thin := residuals < 0.01 * sds).any():
        # A text file's rounding hides an exact relation, such as a sum of 1, and draws would stray from it.
        steps = np.array([_rounding_steps(x) for x in values.T]) / (upper - lower)[:, None]
        noise = np.sqrt(steps**2 @ shares / shares.sum() / 12)
        collinear = thin & (np.linalg.norm(np.linalg.inv(factor) * noise, axis=1) > 0.8)
    for column in np.flatnonzero(collinear)[:1]:
        raise ValueError(
            f"column {column} of `samples` is collinear with the columns before it, to the digits given (or "
            "`weights` leave too few samples): leave it out, and declare it as a derived value"
        )


def fit_joint(
    samples: np.ndarray, weights: np.ndarray | None, low: np.ndarray, high: np.ndarray, periodic: np.ndarray
) -> dict[str, Any]:
    """Built-in types and arrays, which a pickle can hold.

    A warp is its knots and heights. Those of a periodic column start where its circle is cut.
    """
    values, shares = checked_samples(samples.copy(), weights)  # periodic columns are changed in place
    for k in np.flatnonzero(periodic).tolist():
        values[:, k] = wrapped(values[:, k], low[k], high[k] - low[k])
    inside = ((low <= values) & (values <= high)).all(axis=1)
    if not inside.all():
        if inside.sum() < 2:
            raise ValueError("fewer than 2 samples lie between `low` and `high` in every column")
        values, shares = checked_samples(values[inside], shares[inside])
    values, shares = holdout.merged(values, shares)
    marginals = []
    for k, x in enumerate(values.T):
        if periodic[k]:
            marginals.append(WarpCurve(*circular_density(x, shares, low[k], high[k])))
            x[x < marginals[k].knots[0]] += high[k] - low[k]
        else:
            marginals.append(WarpCurve(*sample_density(x, shares, None, low[k], high[k])))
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
