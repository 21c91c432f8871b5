"""Small sets of correlated columns, each of which very probably holds an effect. Pickles name this module."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from priorjit.shrinkage.regression.designs import Columns

# A draw's effect counts from this many standard errors. An Ash may scatter effects too small to see
# over many columns, and then any large set would hold one.
_VISIBLE = 1.5
_MOST_FAILURES = 50
_MOST_COLUMNS = 1000


class CredibleSet(NamedTuple):
    """`columns` are positions in X, the likeliest first. `coverage` is the probability that one of them
    has an effect, and `purity` the least absolute correlation between two of them."""

    columns: np.ndarray
    coverage: float
    purity: float
    names: tuple[str, ...] | None


def _grown(
    holds: np.ndarray, correlations: np.ndarray, coverage: float, least_correlation: float
) -> tuple[list[int], float]:
    """From the first column, keep adding the one that has an effect in most of the draws that are left."""
    members, is_allowed = [0], correlations[0] >= least_correlation
    is_left = ~holds[:, 0]
    gains = holds[is_left].sum(axis=0)
    while 1 - is_left.mean() < coverage and (gains * is_allowed).any():
        best = int(np.argmax(gains * is_allowed))
        members.append(best)
        is_allowed &= correlations[best] >= least_correlation
        gains -= holds[is_left & holds[:, best]].sum(axis=0)
        is_left &= ~holds[:, best]
    return members, float(1 - is_left.mean())


def credible_sets(
    design: Columns, draws: Any, sigma: float, coverage: float, least_correlation: float, names: Any
) -> list[CredibleSet]:
    """Sets that share no column, grown greedily from the columns that most often hold an effect."""
    visible = draws.copy()
    visible.data = np.abs(draws.data) * design.norms[draws.indices] > _VISIBLE * sigma
    visible = visible.tocsc()
    shares = visible.sum(axis=0) / draws.shape[0]
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    candidates = design.subset(order)
    is_free, is_tried = np.ones(len(order), bool), np.zeros(len(order), bool)
    found, failures = [], 0
    for seed in range(len(order)):
        if is_tried[seed]:
            continue
        members, covered, purity = np.array([seed]), shares[order[seed]], 1.0
        if covered < coverage:
            strength = np.abs(candidates.products_with(seed)) / candidates.norms / candidates.norms[seed]
            strength[seed] = 0.0
            near = np.append(seed, np.flatnonzero(is_free & (strength >= least_correlation))[:_MOST_COLUMNS])
            if shares[order[near]].sum() >= coverage:
                part = candidates.subset(near)
                correlations = np.abs(part.gram()) / np.outer(part.norms, part.norms)
                chosen, covered = _grown(
                    visible[:, order[near]].toarray(), correlations, coverage, least_correlation
                )
                members, purity = near[chosen], min(correlations[np.ix_(chosen, chosen)].min(), 1.0)
        is_tried[members] = True
        if covered >= coverage:
            is_free[members] = False
            columns = candidates.columns[np.sort(members)]
            found.append(
                CredibleSet(
                    columns, float(covered), float(purity), names and tuple(names[j] for j in columns)
                )
            )
        elif (failures := failures + 1) == _MOST_FAILURES:
            break
    return found
