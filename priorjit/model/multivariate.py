"""Multivariate distributions, each built from one-dimensional draws in turn."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from priorjit.families.catalogue import FAMILIES
from priorjit.families.family import POSITIVE, REAL, SCALE
from priorjit.language.errors import MOST_COLUMNS
from priorjit.model import laws
from priorjit.model.calls import Call
from priorjit.model.graph import Node, Value

MOST_CORRELATED = 100
_SINGULAR = 2e-15  # relative; rounding alone leaves an eigenvalue or a pivot up to this
Factor = list[list[Value]]  # the rows of a lower triangle


def _draw(call: Call, family: str, *values: Value) -> Node:
    return call.draw(laws.of_family(FAMILIES[family], values))


def _dot(row: Sequence[Value], column: Sequence[Value]) -> Value:
    return sum((a * b for a, b in zip(row, column, strict=False)), 0.0)


def _refuse_singular(call: Call, name: str, correlations: np.ndarray) -> None:
    """Rounding lets some singular matrices through a Cholesky factorisation, with a pivot of pure noise."""
    least, largest = np.linalg.eigvalsh(correlations)[[0, -1]]
    if abs(least) <= _SINGULAR * largest:
        hint = "declare the directions that do vary and derive the rest, or add a little to the diagonal."
        raise call.error(name, "must be positive definite, but it is singular.", hint)


def _cholesky(call: Call, name: str, matrix: np.ndarray) -> Factor:
    size, what = len(matrix), f"`{name}` of {call.title} must be"
    if matrix.dtype != object:
        scale = np.sqrt(abs(np.diag(matrix)))
        call.require(
            (abs(matrix - matrix.T) <= 1e-8 * np.outer(scale, scale)).all(), None, f"{what} symmetric", name
        )
        if call.context.strict and scale.all():
            _refuse_singular(call, name, matrix / scale / scale[:, None])
        try:
            return [row[: i + 1] for i, row in enumerate(np.linalg.cholesky(matrix).tolist())]
        except np.linalg.LinAlgError:
            least = np.linalg.eigvalsh(matrix)[0]
            raise call.error(name, f"must be positive definite, but an eigenvalue is {least:.3g}.") from None
    factor: Factor = []
    for i in range(size):
        row: list[Value] = []
        for j in range(i):
            if matrix[i, j] is not matrix[j, i]:
                alike = abs(matrix[i, j] - matrix[j, i]) <= 1e-8 * abs(matrix[i, j])
                call.require(alike, alike, f"{what} symmetric", name)
            row.append((matrix[i, j] - _dot(row, factor[j])) / factor[j][j])
        rest = matrix[i, i] - _dot(row, row)
        # A pivot that is all rounding error means a singular matrix. One of exactly 0 is a limit.
        clear = rest > _SINGULAR * i * call.context.strict * matrix[i, i]
        call.require(clear, (rest >= 0) & (clear | (rest <= 0)), f"{what} positive definite", name)
        pivot = call.graph.apply("sqrt", rest)
        if isinstance(pivot, Node) and call.context.strict:
            pivot.nonzero = True  # by that check, where intervals may not show it; so its column is free
        factor.append([*row, pivot])
    return factor


def _correlation_factor(call: Call, size: int) -> Factor:
    """From a matrix, or from the correlations below its diagonal, row by row."""
    if np.ndim(call.values["corr"]) == 2:
        matrix = call.array("corr", REAL, size, size)
        for entry in np.diag(matrix).tolist():
            is_one = abs(entry - 1) < 1e-8
            call.require(is_one, is_one, f"`corr` of {call.title} must have 1 on its diagonal", "corr")
        return _cholesky(call, "corr", matrix)
    if isinstance(call.values["corr"], float | Node):
        call.values["corr"] = np.array([call.values["corr"]])
    below = call.array("corr", REAL, size * (size - 1) // 2)
    if (known := call.context.factors.get(tuple(below))) is not None:
        return known
    matrix = np.eye(size).astype(below.dtype)
    matrix[np.tril_indices(size, -1)] = matrix.T[np.tril_indices(size, -1)] = below
    return _cholesky(call, "corr", matrix)


def _mixed(mean: np.ndarray, factor: Factor, draws: Sequence[Node]) -> list[Value]:
    draws[0].graph.require_room(2 * sum(len(row) - row.count(0.0) - 1 for row in factor))
    return [centre + _dot(row, draws) for centre, row in zip(mean.tolist(), factor, strict=True)]


def normal(call: Call) -> list[Value]:
    mean = call.array("mean", REAL, None)
    size, given = len(mean), [name for name in ("cov", "sd", "corr") if call.values[name] is not None]
    if given == ["cov"]:
        factor = _cholesky(call, "cov", call.array("cov", REAL, size, size))
    elif given == ["sd", "corr"]:
        rows = zip(call.array("sd", SCALE, size).tolist(), _correlation_factor(call, size), strict=True)
        factor = [[sd * entry for entry in row] for sd, row in rows]
    else:
        raise call.error("cov", "must be given, or else both `sd=` and `corr=`.")
    return _mixed(mean, factor, [_draw(call, "Normal", 0.0, 1.0) for _ in range(size)])


def student(call: Call) -> list[Value]:
    """Given the earlier ones, each coordinate is a wider t with one more degree of freedom."""
    df, mean = call.number("df", POSITIVE), call.array("mean", REAL, None)
    factor = _cholesky(call, "scale", call.array("scale", REAL, len(mean), len(mean)))
    draws, length = [_draw(call, "StudentT", df, 0.0, 1.0)], call.graph.apply("sqrt", df)
    for k in range(1, len(mean)):
        length = call.graph.apply("hypot", length, draws[-1])
        draws.append(_draw(call, "StudentT", df + k, 0.0, length / call.graph.apply("sqrt", df + k)))
    return _mixed(mean, factor, draws)


def dirichlet(call: Call) -> list[Value]:
    """Breaks a stick. Each break is drawn as odds, so that a tiny piece and a tiny rest are both exact."""
    alpha = call.array("alpha", POSITIVE, None).tolist()
    if not 2 <= len(alpha) <= MOST_COLUMNS:
        raise call.error("alpha", f"must have from 2 to {MOST_COLUMNS:,} entries.")
    rests = [alpha[-1]]
    for entry in alpha[-2:0:-1]:
        rests.append(rests[-1] + entry)
    pieces, stick = [], 1.0
    for entry in alpha[:-1]:
        odds = _draw(call, "BetaPrime", entry, rests.pop())
        pieces.append(call.graph.apply("portion", stick, odds))
        stick = call.graph.apply("leftover", stick, odds)
    return [*pieces, stick]


def lkj(call: Call) -> list[Value]:
    """By partial correlations, which are independent and Beta distributed on (-1, 1)."""
    size, eta, apply = call.count("k", 2, MOST_CORRELATED), call.number("eta", POSITIVE), call.graph.apply
    factor: Factor = [[1.0]]
    correlations = []
    for _ in range(1, size):
        row: list[Value] = []
        room = 1.0
        for j, earlier in enumerate(factor):
            shape = eta + (size - 2 - j) / 2
            angle = 0.5 * apply("log", _draw(call, "BetaPrime", shape, shape))
            row.append(room * apply("tanh", angle))
            room = room / apply("cosh", angle)
            correlations.append(_dot(row, earlier))
        factor.append([*row, room])
    call.context.factors[tuple(correlations)] = factor
    return correlations


def ordered(call: Call) -> list[Value]:
    law, count = call.values["dist"], call.count("k", 1, MOST_COLUMNS)
    if law.has_mass:
        raise call.error("dist", "must be continuous: draws that can tie have no order.")
    draws: list[Value] = [-math.inf]
    for remaining in range(count, 0, -1):
        draws.append(call.draw(laws.least(law, draws[-1], remaining)))
    return draws[1:]


def normal_mixture(
    call: Call, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray
) -> list[Value]:
    """A joint Empirical as pickles of format 1 hold it: each coordinate given the earlier ones."""
    apply, factors = call.graph.apply, np.linalg.cholesky(covariances).tolist()
    log_weights: list[Value] = np.log(weights).tolist()
    residuals: list[list[Value]] = [[] for _ in factors]
    draws = []
    for j, column in enumerate(means.T.tolist()):
        top = functools.reduce(functools.partial(apply, "max"), log_weights)
        shares = [apply("exp", value - top) for value in log_weights]
        total = sum(shares)
        centres = [mean + _dot(z, f[j]) for mean, z, f in zip(column, residuals, factors, strict=True)]
        parts = [
            laws.of_family(FAMILIES["Normal"], (c, f[j][j])) for c, f in zip(centres, factors, strict=True)
        ]
        mixed = laws.mixture(call.graph, parts, [share / total for share in shares])
        draws.append(call.draw(mixed if len(parts) > 1 else parts[0]))
        for k, (centre, factor) in enumerate(zip(centres, factors, strict=True)):
            residuals[k].append(z := (draws[-1] - centre) / factor[j][j])
            log_weights[k] = log_weights[k] - (0.5 * z * z + math.log(factor[j][j]))
    return draws
