"""Kalman filtering of a piecewise polynomial, observed with noise of variance 1.

The state z is a value and its first two backward divided differences. A knot adds its coefficient, times
the point's `kick`, to each of those that the degree uses. What some points say about z is kept as three
weighted equations of triangular form, updated by Gentleman's rotations:

    z0 + a z1 + b z2 = r0,    z1 + c z2 = r1,    z2 = r2.

Covariances would not do: at degree 2 they span n⁵, and lose every digit by n = 4,000.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba.extending import register_jitable

Vector = tuple[float, float, float]
Equations = tuple[float, ...]  # three weights; a, b and c; three right-hand sides

# The columns of `steps`, which has a row for each point and one more: how many observations it has (`y` is
# their mean); the distances by which its first and second differences divide, or 0 if unused; and its kick.
COUNT, GAP, SPAN, KICK = range(4)

FLAT, PINNED = 1e-60, 1e100  # the weights of knowing nothing, and of a difference that is not in use
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
compiled: Any = register_jitable(**_OPTIONS)
inlined: Any = register_jitable(**_OPTIONS, forceinline=True)


@inlined
def kick_at(steps: np.ndarray, t: int) -> Vector:
    return steps[t, KICK], steps[t, KICK + 1], steps[t, KICK + 2]


@inlined
def no_points(steps: np.ndarray) -> Equations:
    kick = kick_at(steps, 0)
    return FLAT, FLAT if kick[1] else PINNED, FLAT if kick[2] else PINNED, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0


@inlined
def _rotation(pivot: float, weight: float, entry: float) -> tuple[float, float, float, float]:
    """Fold an equation's leading `entry` into a pivot: both new weights, and the shares of each."""
    total = pivot + weight * entry * entry
    per_total = 1.0 / total
    return total, weight * (pivot * per_total), pivot * per_total, weight * entry * per_total


@inlined
def forward(known: Equations, gap: float, span: float) -> Equations:
    """The same equations in terms of the next point's state."""
    w0, w1, w2, a, b, c, r0, r1, r2 = known
    return w0, w1, w2, a - gap, b - a * span, c - span, r0, r1, r2


@inlined
def backward(known: Equations, gap: float, span: float) -> Equations:
    w0, w1, w2, a, b, c, r0, r1, r2 = known
    return w0, w1, w2, a + gap, b + (a + gap) * span, c + span, r0, r1, r2


@inlined
def observed(known: Equations, y: float, count: float) -> Equations:
    w0, w1, w2, a, b, c, r0, r1, r2 = known
    w0, weight, keep, take = _rotation(w0, count, 1.0)
    x1, x2, miss, a, b, r0 = -a, -b, y - r0, keep * a, keep * b, keep * r0 + take * y
    w1, weight, keep, take = _rotation(w1, weight, x1)
    x2, miss, c, r1 = x2 - x1 * c, miss - x1 * r1, keep * c + take * x2, keep * r1 + take * miss
    w2, _, keep, take = _rotation(w2, weight, x2)
    return w0, w1, w2, a, b, c, r0, r1, keep * r2 + take * miss


@inlined
def _loadings(known: Equations, kick: Vector) -> Vector:
    """How a coefficient enters each equation."""
    return kick[0] + known[3] * kick[1] + known[4] * kick[2], kick[1] + known[5] * kick[2], kick[2]


@compiled
def blurred(known: Equations, kick: Vector, centre: float, variance: float) -> Equations:
    """The equations for z + kick * b, with b drawn from N(centre, variance)."""
    w0, w1, w2, a, b, c, r0, r1, r2 = known
    g0, g1, g2 = _loadings(known, kick)
    r0, r1, r2 = r0 + g0 * centre, r1 + g1 * centre, r2 + g2 * centre
    if variance > 0.0:
        # b gets an equation of its own, which takes it out of the others, last to first.
        pivot, w2, _, p2 = _rotation(1.0 / variance, w2, g2)
        pivot, w1, keep, p1 = _rotation(pivot, w1, g1)
        side = p2 * r2
        c, r1, p2, side = c - g1 * p2, r1 - g1 * side, keep * p2 + p1 * c, keep * side + p1 * r1
        _, w0, _, _ = _rotation(pivot, w0, g0)
        a, b, r0 = a - g0 * p1, b - g0 * p2, r0 - g0 * side
    return w0, w1, w2, a, b, c, r0, r1, r2


@inlined
def advanced(predicted: Equations, steps: np.ndarray, sites: np.ndarray, t: int, y: float) -> Equations:
    """From the prediction for point t, before its coefficient, to that for the next point."""
    if sites[t, 0] != 0.0 or sites[t, 1] != 0.0:
        predicted = blurred(predicted, kick_at(steps, t), sites[t, 0], sites[t, 1])
    return forward(observed(predicted, y, steps[t, COUNT]), steps[t + 1, GAP], steps[t + 1, SPAN])


@inlined
def load(messages: np.ndarray, t: int) -> Equations:
    m = messages[t]
    return m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7], m[8]


@compiled
def send_back(
    y: np.ndarray, steps: np.ndarray, sites: np.ndarray, messages: np.ndarray, low: int, high: int
) -> None:
    """Fill in what the points from t on say about the state at t, for t from `low` up to `high`."""
    message = load(messages, high)
    for t in range(high - 1, low - 1, -1):
        if sites[t + 1, 0] != 0.0 or sites[t + 1, 1] != 0.0:
            message = blurred(message, kick_at(steps, t + 1), -sites[t + 1, 0], sites[t + 1, 1])
        message = observed(backward(message, steps[t + 1, GAP], steps[t + 1, SPAN]), y[t], steps[t, COUNT])
        for index in range(9):
            messages[t, index] = message[index]


@inlined
def joined(
    predicted: Equations, message: Equations, kick: Vector
) -> tuple[float, float, float, float, Vector]:
    """What all the points say at one of them.

    That is the score and precision of its coefficient; the curve's variance given that coefficient,
    and how far the curve follows it; and the mean state if the coefficient is 0.
    """
    w0, w1, w2, a, b, c, r0, r1, r2 = predicted
    v0, v1, v2, ma, mb, mc, m0, m1, m2 = message
    g0, g1, g2 = _loadings(message, kick)
    w0, v0, keep, take = _rotation(w0, v0, 1.0)
    x1, a = ma - a, keep * a + take * ma
    x2, b = mb - b, keep * b + take * mb
    m0, r0 = m0 - r0, keep * r0 + take * m0
    h0 = take * g0
    w1, v1, keep, take = _rotation(w1, v1, 1.0)
    y2, m1, c, r1, h1 = mc - c, m1 - r1, keep * c + take * mc, keep * r1 + take * m1, take * g1
    w1, v0, keep, take = _rotation(w1, v0, x1)
    x2, c = x2 - x1 * c, keep * c + take * x2
    m0, r1, g0, h1 = m0 - x1 * r1, keep * r1 + take * m0, g0 - x1 * h1, keep * h1 + take * g0
    score = precision = h2 = 0.0
    for weight, entry, loading, side in ((v2, 1.0, g2, m2), (v1, y2, g1, m1), (v0, x2, g0, m0)):
        w2, weight, keep, take = _rotation(w2, weight, entry)
        loading, h2 = loading - entry * h2, keep * h2 + take * loading
        side, r2 = side - entry * r2, keep * r2 + take * side
        score, precision = score + weight * loading * side, precision + weight * loading * loading
    corner, slope = a * c - b, r1 - c * r2
    variance = 1.0 / w0 + a * a / w1 + corner * corner / w2
    return (
        score,
        precision,
        variance,
        kick[0] - (h0 - a * h1 + corner * h2),
        (r0 - a * slope - b * r2, slope, r2),
    )


@inlined
def precision_ahead(message: Equations, kick: Vector) -> float:
    """Of a coefficient, given the state just before it."""
    g0, g1, g2 = _loadings(message, kick)
    return message[0] * g0 * g0 + message[1] * g1 * g1 + message[2] * g2 * g2


@inlined
def best_coefficient(
    state: Vector, message: Equations, kick: Vector, centre: float, variance: float
) -> float:
    """The mean of a coefficient, given the state just before it."""
    w0, w1, w2, a, b, c, r0, r1, r2 = message
    (g0, g1, g2), (z0, z1, z2) = _loadings(message, kick), state
    score = w0 * g0 * (r0 - z0 - a * z1 - b * z2) + w1 * g1 * (r1 - z1 - c * z2) + w2 * g2 * (r2 - z2)
    return (centre + variance * score) / (1.0 + variance * precision_ahead(message, kick))
