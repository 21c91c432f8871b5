"""Multivariate distributions, each built from one-dimensional draws in turn."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from priorjit.families.catalogue import FAMILIES
from priorjit.families.family import POSITIVE, REAL, SCALE, Domain
from priorjit.language.errors import MOST_UNROLLED, PriorError
from priorjit.model import laws, plates
from priorjit.model.arrays import as_array
from priorjit.model.calls import Call, Context
from priorjit.model.cholesky import Factor, dot, factor_of_nodes, factor_of_numbers
from priorjit.model.graph import Node, Value
from priorjit.model.views import WHOLE_FROM, Result, View, items_of, shape_of

MOST_CORRELATED = 100


def _draw(call: Call, family: str, *values: Value) -> Node:
    return call.draw(laws.of_family(FAMILIES[family], values))


def _constant_factor(call: Call, name: str, matrix: np.ndarray) -> np.ndarray:
    try:
        return factor_of_numbers(matrix, f"`{name}` of {call.title}", call.context.strict)
    except PriorError as error:
        raise PriorError(error.message, call.place(name), error.hint) from None


def _cholesky(call: Call, name: str, matrix: np.ndarray) -> Factor:
    if matrix.dtype != object:
        return [row[: i + 1] for i, row in enumerate(_constant_factor(call, name, matrix).tolist())]
    factor, conditions = factor_of_nodes(call.graph, matrix, call.context.strict)
    for strict, loose, text in conditions:
        call.require(strict, loose, f"`{name}` of {call.title} must be {text}", name)
    return factor


def known_factor(context: Context, value: Result) -> Factor | None:
    """The Cholesky factor, if the value is the correlations of an LKJ, or their matrix."""
    if not (context.factors and isinstance(value, np.ndarray) and value.dtype == object):
        return None
    if value.ndim == 2 and len(value) == len(value.T):
        below = value[np.tril_indices(len(value), -1)]
        return context.factors.get(tuple(below)) if items_of(corr_matrix(below)) == items_of(value) else None
    return context.factors.get(tuple(value)) if value.ndim == 1 else None


def is_matrix_beside(count: int, other: tuple[int, ...]) -> bool:
    """Whether so many correlations stand for their matrix in arithmetic with a value of the other shape."""

    def fits(*shape: int) -> bool:
        return all(1 in pair or pair[0] == pair[1] for pair in zip(shape, other[::-1], strict=False))

    size = (1 + math.isqrt(1 + 8 * count)) // 2
    if len(other) == 2 and fits(size, size) and fits(count):
        raise PriorError(
            "beside this matrix, the correlations of an LKJ could be their list or their matrix.",
            hint="write corr_matrix(rho) for the matrix, or 1 * rho for the list.",
        )
    return len(other) == 2 and fits(size, size)


def corr_matrix(below: Result) -> np.ndarray:
    """From the correlations below its diagonal, row by row."""
    items = items_of(below)
    size = (1 + math.isqrt(1 + 8 * len(items))) // 2
    if len(shape_of(below)) > 1 or size * (size - 1) // 2 != len(items):
        raise PriorError(
            f"corr_matrix needs a list of 1, 3, 6, ... correlations, but its shape is {shape_of(below)}."
        )
    matrix = np.eye(size).astype(as_array(items).dtype)
    matrix[np.tril_indices(size, -1)] = matrix.T[np.tril_indices(size, -1)] = as_array(items)
    return matrix


def _correlations(call: Call, size: int) -> np.ndarray:
    """The matrix, from itself or from the correlations below its diagonal, row by row."""
    if len(shape_of(call.values["corr"])) == 2:
        matrix = call.array("corr", REAL, size, size)
        for entry in np.diag(matrix).tolist():
            is_one = abs(entry - 1) < 1e-8
            call.require(is_one, is_one, f"`corr` of {call.title} must have 1 on its diagonal", "corr")
        return matrix
    if isinstance(call.values["corr"], float | Node):
        call.values["corr"] = np.array([call.values["corr"]])
    return corr_matrix(call.array("corr", REAL, size * (size - 1) // 2))


def _correlation_factor(call: Call, size: int) -> Factor:
    matrix = _correlations(call, size)
    known = call.context.factors.get(tuple(matrix[np.tril_indices(size, -1)]))
    return known or _cholesky(call, "corr", matrix)


def _mixed(mean: np.ndarray, factor: Factor, draws: Sequence[Node]) -> list[Value]:
    draws[0].graph.require_room(2 * sum(len(row) - row.count(0.0) - 1 for row in factor))
    return [centre + dot(row, draws) for centre, row in zip(mean.tolist(), factor, strict=True)]


def _whole_vector(call: Call, name: str, rule: Domain, size: int) -> Value:
    value = call.values[name]
    if isinstance(value, View) and value.shape == (size,):
        return call.checked(name, rule, value.joined())
    return call.graph.constant(call.array(name, rule, size))


def _whole_factor(call: Call, size: int) -> Node:
    matrix = call.values["cov"]
    if isinstance(matrix, View) and matrix.shape == (size, size):
        factor = plates.cholesky(matrix.plate())
        holds = plates.take(factor, 0) > 0
        call.require(holds, holds, f"`cov` of {call.title} must be symmetric and positive definite", "cov")
        return factor
    name = "corr" if matrix is None else "cov"
    matrix = _correlations(call, size) if matrix is None else call.array("cov", REAL, size, size)
    return call.graph.fixed_plate(_constant_factor(call, name, matrix).ravel())


def _whole_normal(call: Call, size: int) -> Result:
    mean, factor = _whole_vector(call, "mean", REAL, size), _whole_factor(call, size)
    sd = 1.0 if call.values["sd"] is None else _whole_vector(call, "sd", SCALE, size)
    draws = call.draw(laws.of_family(FAMILIES["Normal"], (0.0, 1.0)), size)
    return View.of(call.graph, mean + sd * plates.product(factor, draws, is_factor=True), [size])


def normal(call: Call) -> Result | list[Value]:
    given = [name for name in ("cov", "sd", "corr") if call.values[name] is not None]
    if len(shape := shape_of(call.values["mean"])) != 1 or not shape[0]:
        raise call.error("mean", "must be a list of numbers.")
    if given not in (["cov"], ["sd", "corr"]):
        raise call.error("cov", "must be given, or else both `sd=` and `corr=`.")
    if known_factor(call.context, call.values["cov"]):
        call.values |= {"cov": None, "sd": np.ones(shape), "corr": call.values["cov"]}
        call.trees |= dict.fromkeys(given := ["sd", "corr"], call.trees["cov"])
    (size,), arrays = shape, call.context.arrays
    is_whole = arrays.can_be_whole(size, [call.values[name] for name in ("mean", *given)])
    if is_whole and size >= WHOLE_FROM and not (arrays.turns or isinstance(call.values["corr"], View)):
        return _whole_normal(call, size)
    mean = call.array("mean", REAL, None)
    if given == ["cov"]:
        factor = _cholesky(call, "cov", call.array("cov", REAL, size, size))
    else:
        rows = zip(call.array("sd", SCALE, size).tolist(), _correlation_factor(call, size), strict=True)
        factor = [[sd * entry for entry in row] for sd, row in rows]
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
    if not 2 <= len(alpha) <= MOST_UNROLLED:
        raise call.error("alpha", f"must have from 2 to {MOST_UNROLLED:,} entries.")
    rests = [alpha[-1]]
    for entry in alpha[-2:0:-1]:
        rests.append(rests[-1] + entry)
    pieces: list[Value] = []
    stick: Value = 1.0
    for entry in alpha[:-1]:
        odds = _draw(call, "BetaPrime", entry, rests.pop())
        pieces.append(call.graph.apply("portion", stick, odds))
        stick = call.graph.apply("leftover", stick, odds)
    return [*pieces, stick]


def zero_sum_normal(call: Call) -> list[Value]:
    """Given the earlier ones, each is normal about an even share of what must still be made up."""
    sigma, count = call.number("sigma", SCALE), call.count("k", 2, MOST_UNROLLED)
    draws: list[Value] = []
    owed: Value = 0.0
    for remaining in range(count, 1, -1):
        draws.append(_draw(call, "Normal", owed / float(remaining), sigma * math.sqrt(1 - 1 / remaining)))
        owed = owed - draws[-1]
    return [*draws, owed]


def lkj(call: Call) -> list[Value]:
    """By partial correlations, which are independent and Beta distributed on (-1, 1)."""
    size, eta, apply = call.count("k", 2, MOST_CORRELATED), call.number("eta", POSITIVE), call.graph.apply
    factor: Factor = [[1.0]]
    correlations = []
    for _ in range(1, size):
        row: list[Value] = []
        room: Value = 1.0
        for j, earlier in enumerate(factor):
            shape = eta + (size - 2 - j) / 2
            angle = 0.5 * apply("log", _draw(call, "BetaPrime", shape, shape))
            row.append(room * apply("tanh", angle))
            room = room / apply("cosh", angle)
            correlations.append(dot(row, earlier))
        factor.append([*row, room])
    call.context.factors[tuple(correlations)] = factor
    return correlations


def ordered(call: Call) -> list[Value]:
    law, count = call.values["dist"], call.count("k", 1, MOST_UNROLLED)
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
    draws: list[Value] = []
    for j, column in enumerate(means.T.tolist()):
        top = functools.reduce(functools.partial(apply, "max"), log_weights)
        shares = [apply("exp", value - top) for value in log_weights]
        total = sum(shares)
        centres = [mean + dot(z, f[j]) for mean, z, f in zip(column, residuals, factors, strict=True)]
        parts = [
            laws.of_family(FAMILIES["Normal"], (c, f[j][j])) for c, f in zip(centres, factors, strict=True)
        ]
        mixed = laws.mixture(call.graph, parts, [share / total for share in shares])
        draws.append(call.draw(mixed if len(parts) > 1 else parts[0]))
        for k, (centre, factor) in enumerate(zip(centres, factors, strict=True)):
            residuals[k].append(z := (draws[-1] - centre) / factor[j][j])
            log_weights[k] = log_weights[k] - (0.5 * z * z + math.log(factor[j][j]))
    return draws
