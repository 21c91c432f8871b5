"""Compiled moves of the Markov chain over a regression's coefficients.

Given all the others, a coefficient is a normal mean, so `draw` and `log_marginal` are the prior's own
generated functions of one row. `labels` says which of the prior's components each coefficient came from.
"""

from __future__ import annotations

import math
from typing import Any

from priorjit.shrinkage.regression.columns import add, dot
from priorjit.simd.lanes import inlined

_WORTH_MOVING = 1.5  # standard errors; a smaller effect dies and is born again often enough


@inlined
def _is_surely_null(null: float, z: float, pick: float) -> bool:
    """Whether `draw` would pick the point mass. No component beats its density by more than exp(z² / 2)."""
    return pick < null and pick * (null + (1.0 - null) * math.exp(0.5 * z * z)) < null


@inlined
def gibbs_sweep(
    draw: Any, model: Any, null: float, table: Any, work: Any,
    visited: Any, uniforms: Any, theta: Any, state: Any,
) -> None:  # fmt: skip
    """Draw each visited coefficient given the others. `theta` gets the estimates that the draws rested on.
    `null` is the weight of the first component if that is a point mass at 0, and otherwise 0."""
    (design, columns, norms, sigma), (coef, labels, residual) = model, state
    for at in range(len(visited)):
        j = visited[at]
        theta[j] = coef[j] + dot(design, columns[j], residual) / (norms[j] * norms[j])
        error, pick = sigma / norms[j], uniforms[0, at]
        if _is_surely_null(null, theta[j] / error, pick):
            drawn, labels[j] = 0.0, 0
        else:
            drawn, labels[j] = draw(theta[j], error, table, work, pick, uniforms[1, at])
        if drawn != coef[j]:
            add(design, columns[j], coef[j] - drawn, residual)
            coef[j] = drawn


@inlined
def gibbs_swaps(
    draw: Any,
    log_marginal: Any,
    model: Any,
    table: Any,
    work: Any,
    pairs: Any,
    products: Any,
    uniforms: Any,
    state: Any,
) -> None:
    """Offer the larger effect of each pair of correlated columns to the other, by Metropolis-Hastings.

    The smaller coefficient changes column, and the larger is drawn afresh in its place. It is integrated
    out on both sides, so the prior's density is never needed. `products` are the pairs' inner products.
    """
    (design, columns, norms, sigma), (coef, labels, residual) = model, state
    for at in range(len(pairs)):
        old, new = pairs[at, 0], pairs[at, 1]
        if abs(coef[old]) < abs(coef[new]):
            old, new = new, old
        if abs(coef[old]) * norms[old] <= _WORTH_MOVING * sigma:
            continue
        large, small, product = coef[old] / sigma, coef[new] / sigma, products[at]
        # Each column's product with what the other columns leave of y, in units of sigma.
        old_pull = dot(design, columns[old], residual) / sigma + large * norms[old] ** 2 + small * product
        new_pull = dot(design, columns[new], residual) / sigma + small * norms[new] ** 2 + large * product
        old_z, new_z = (old_pull - small * product) / norms[old], (new_pull - small * product) / norms[new]
        old_error, new_error = sigma / norms[old], sigma / norms[new]
        log_odds = small * (old_pull - new_pull - 0.5 * small * (norms[old] ** 2 - norms[new] ** 2))
        log_odds += 0.5 * (new_z - old_z) * (new_z + old_z) + math.log(new_error / old_error)
        log_odds += log_marginal(new_z * new_error, new_error, table, work)
        log_odds -= log_marginal(old_z * old_error, old_error, table, work)
        if not math.log(uniforms[2, at]) < log_odds:
            continue
        drawn, label = draw(new_z * new_error, new_error, table, work, uniforms[0, at], uniforms[1, at])
        # The move is reversible only if the way back would be offered too.
        if abs(drawn) > abs(coef[new]) and abs(drawn) * norms[new] > _WORTH_MOVING * sigma:
            add(design, columns[old], coef[old] - coef[new], residual)
            add(design, columns[new], coef[new] - drawn, residual)
            coef[old], labels[old] = coef[new], labels[new]
            coef[new], labels[new] = drawn, label
