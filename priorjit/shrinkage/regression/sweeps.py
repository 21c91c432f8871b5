"""Many sweeps of a regression's Markov chain in one compiled call.

A small sweep takes microseconds, which Python between sweeps would multiply ten times. This is compiled once
for all priors, and reaches a prior's kernels by their addresses.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from priorjit.kernel.mixture.jobs import BLOCK
from priorjit.runtime.fixed_kernels import Kernel, fixed_kernel
from priorjit.shrinkage.regression.columns import STORAGE, add, dot, gram
from priorjit.simd.addresses import call_batch
from priorjit.simd.entry_points import MATRIX, VECTOR
from priorjit.simd.fortran import routine
from priorjit.simd.inlining import called
from priorjit.simd.memory import pointer

_NEGLIGIBLE_COUNT = 1e-5  # of coefficients expected from a component; kernels skip a weight of 0
_LEAST_BLOCK, _MOST_BLOCK = 32, 200
_BLOCK_INTERVAL = 8  # sweeps, as long as no clear effect has a correlated partner
_SHARP = 1e-3  # of a standard error: under so little noise, the marginal is the prior's own density
_SLICE_TRIALS = 5  # more would find the blur that `_SHARP` leaves around a point mass
_potrf, _trsv = routine("lapack", "dpotrf"), routine("blas", "dtrsv")
_PLAIN, _TRANSPOSED, _LOWER = map(ord, "NTL")


class Data(NamedTuple):
    """As in `designs.Columns`. `pairs` are correlated columns, and `products` their inner products."""

    design: Any
    columns: np.ndarray
    norms: np.ndarray
    basis: np.ndarray
    pairs: np.ndarray
    products: np.ndarray
    least_sigma: float


class Model(NamedTuple):
    """The prior. A sweep may change `w`, and rescale `fixed` and `sds`."""

    fill_table: int  # the addresses of its kernels, or 0 for one that is not needed
    gibbs: int
    summarise: int
    log_marginal: int
    w: np.ndarray
    fixed: np.ndarray
    table: np.ndarray
    work: np.ndarray
    sds: np.ndarray  # of its components, or empty unless all are centred normals
    pseudocounts: np.ndarray  # the Dirichlet prior of `w`, or empty if `w` is not to be drawn
    typical: float  # the standard deviation of the normal that stands in for any other prior
    is_scaled: bool
    starts_with_null: bool  # whether `w[0]` is the weight of the first component, a point mass at 0


class Position(NamedTuple):
    theta: np.ndarray
    coef: np.ndarray
    labels: np.ndarray
    residual: np.ndarray  # in the form that `columns` describes


class Averages(NamedTuple):
    """Of each coefficient's posterior given the others. The rows are its mean, its mean square, and any
    further outputs of the job. Moments are about `origin` and in `units`."""

    origin: np.ndarray
    units: np.ndarray
    latest: np.ndarray
    sums: np.ndarray


class Room(NamedTuple):
    """Work space. Functions that allocate nothing compile several times faster."""

    uniforms: np.ndarray  # for the visited columns
    pairs: np.ndarray  # those that are offered a swap, with their products and their uniforms
    products: np.ndarray
    swap_uniforms: np.ndarray
    rows: np.ndarray  # a job's estimates, errors and extra values, then its outputs and its sums
    out: np.ndarray
    sums: np.ndarray
    block: np.ndarray  # places among the varying columns, then among all
    which: np.ndarray
    to_mean: np.ndarray  # from a block's coefficients to their mean under a normal prior
    noise: np.ndarray
    column: np.ndarray
    precision: np.ndarray


def new_room(at: Position, visited: int, pairs: int, outputs: int) -> Room:
    width, offers = len(at.coef), 2 * min(2 * pairs, visited + 100)  # on average, half are made
    block = min(max(math.isqrt(width), _LEAST_BLOCK), _MOST_BLOCK)
    return Room(
        uniforms=np.empty((2, visited)),
        pairs=np.empty((offers, 2), np.intp),
        products=np.empty(offers),
        swap_uniforms=np.empty((3, offers)),
        rows=np.zeros((3, width)),
        out=np.empty((1, max(outputs, 1) * width)),
        sums=np.empty((width // BLOCK + 1, 3)),
        block=np.empty(width, np.intp),
        which=np.empty(block, np.intp),
        to_mean=np.empty(block),
        noise=np.empty(block),
        column=np.empty(len(at.residual)),
        precision=np.empty((block, block)),
    )


@called
def _project(data: Data, residual: np.ndarray) -> None:
    """Leave only what the intercept and the covariates do not explain."""
    (rows, covariates), total = data.basis.shape, 0.0
    for i in range(rows):
        total += residual[i]
    for i in range(len(residual)):
        residual[i] = residual[i] - total / rows if i < rows else 0.0
    for k in range(covariates):
        along = 0.0
        for i in range(rows):
            along += data.basis[i, k] * residual[i]
        for i in range(rows):
            residual[i] -= along * data.basis[i, k]
    for i in range(rows):
        residual[rows] += residual[i]


@called
def _draw_each(
    data: Data, model: Model, at: Position, room: Room, sigma: float, visited: Any, rng: Any
) -> None:
    """Draw the visited coefficients in turn; then offer effects to correlated columns."""
    for place in range(len(visited)):
        room.uniforms[0, place], room.uniforms[1, place] = rng.random(), rng.random()
    # The number is random: copies of a column accept every offer, so an even number would do nothing.
    offers = int(rng.random() * (len(room.pairs) + 1))
    for offer in range(offers):
        chosen = int(rng.random() * len(data.pairs))
        room.pairs[offer, 0], room.pairs[offer, 1] = data.pairs[chosen, 0], data.pairs[chosen, 1]
        room.products[offer] = data.products[chosen]
        for row in range(3):
            room.swap_uniforms[row, offer] = rng.random()
    null = model.w[0] if model.starts_with_null else 0.0
    moves = visited, room.pairs[:offers], room.products, room.uniforms, room.swap_uniforms
    given = data.design, data.columns, data.norms, sigma, null, model.table, model.work, moves
    call_batch(model.gibbs, (*given, at.theta, at.coef, at.labels, at.residual))
    _project(data, at.residual)


@called
def _run_job(job: int, table: np.ndarray, room: Room, size: int) -> float:
    """The log-likelihood of the room's first rows, or NaN if one is faulty."""
    rows, blocks, loglik = room.rows, -(-size // BLOCK), 0.0
    call_batch(job, (rows[0][:size], rows[1], rows[2], table, room.out, room.sums, np.intp(0), blocks))
    for block in range(blocks):
        loglik += math.nan if room.sums[block, 0] else room.sums[block, 1]
    return loglik


@called
def _add_summaries(
    data: Data, model: Model, at: Position, room: Room, sigma: float, visited: Any, averages: Averages
) -> bool:
    """Whether the prior's formulas held. A column that was not visited counts with its latest values."""
    (origin, units, latest, sums), out, size = averages, room.out[0], len(visited)
    for place in range(size):
        j = visited[place]
        room.rows[0, place], room.rows[1, place] = at.theta[j], sigma / data.norms[j]
    loglik = _run_job(model.summarise, model.table, room, size)
    for place in range(size):
        j = visited[place]
        mean, sd = (out[place] - origin[j]) / units[j], out[size + place] / units[j]
        latest[0, j], latest[1, j] = mean, mean * mean + sd * sd
        for row in range(2, len(latest)):
            latest[row, j] = out[row * size + place]
    for row in range(len(latest)):
        for j in range(len(origin)):
            sums[row, j] += latest[row, j]
    return not math.isnan(loglik)


@called
def _prior_sd(model: Model, at: Position, j: int) -> float:
    if len(model.sds):
        return model.sds[at.labels[j]]
    return model.typical if at.coef[j] != 0.0 else 0.0


@called
def _choose_block(data: Data, model: Model, at: Position, room: Room, sigma: float, rng: Any) -> int:
    """List the coefficients whose prior is wider than two standard errors, or a random choice of them.
    The result is their number."""
    count, kept, most = 0, 0, len(room.which)
    for j in range(len(at.coef)):
        if _prior_sd(model, at, j) * data.norms[j] > 2 * sigma:
            room.block[count] = j
            count += 1
    if not len(model.sds):  # a small block moves further
        most = min(int(most ** rng.random()) + 1, most)
    for place in range(count):  # Knuth's selection sampling
        if rng.random() * (count - place) < most - kept:
            room.block[kept], room.which[kept] = room.block[place], data.columns[room.block[place]]
            kept += 1
    return kept


@called
def _move_at(room: Room, k: int, angle: float) -> float:
    """Along the ellipse from the present value, at 0, through a draw under the normal prior, at pi / 2."""
    return (1.0 - math.cos(angle)) * room.to_mean[k] + math.sin(angle) * room.noise[k]


@called
def _departure(
    data: Data, model: Model, at: Position, room: Room, sigma: float, size: int, angle: float
) -> float:
    """How far the log prior is above that of the normal that stands in for it. NaN outside its support."""
    excess = 0.0
    for k in range(size):
        j = room.block[k]
        value = at.coef[j] + _move_at(room, k, angle)
        room.rows[0, k], room.rows[1, k] = value, _SHARP * sigma / data.norms[j]
        excess += (value / model.typical) ** 2 / 2
    return excess + _run_job(model.log_marginal, model.table, room, size)


@called
def _slice_angle(
    data: Data, model: Model, at: Position, room: Room, sigma: float, size: int, rng: Any
) -> float:
    """Elliptical slice sampling. Accepting or refusing the normal's draw would stick in the prior's tails."""
    floor = _departure(data, model, at, room, sigma, size, 0.0) + math.log(rng.random())
    angle = high = 2 * math.pi * rng.random()
    low = high - 2 * math.pi
    for _ in range(_SLICE_TRIALS):
        if _departure(data, model, at, room, sigma, size, angle) > floor:
            return angle
        low, high = (angle, high) if angle < 0.0 else (low, angle)
        angle = low + (high - low) * rng.random()
    return 0.0


@called
def _draw_block(data: Data, model: Model, at: Position, room: Room, sigma: float, rng: Any) -> None:
    """Draw the coefficients with the widest normal priors together. One at a time, nearly collinear
    columns would creep along their ridge. For any other prior, a normal one guides the move."""
    size = _choose_block(data, model, at, room, sigma, rng)
    if size < 2:
        return
    block, which, to_mean, precision = room.block, room.which, room.to_mean, room.precision
    gram(data.design, which[:size], room.column, precision)
    # In units of each coefficient's standard error, so that the Gram matrix holds correlations.
    for k in range(size):
        j, norm = block[k], data.norms[block[k]]
        for other in range(size):
            precision[k, other] /= norm * data.norms[block[other]]
        shrinkage = (sigma / norm / _prior_sd(model, at, j)) ** 2
        precision[k, k] += shrinkage
        to_mean[k] = (dot(data.design, which[k], at.residual) / norm - shrinkage * at.coef[j] * norm) / sigma
    root, stride = pointer(precision), len(precision)
    if _potrf((_LOWER, size, root, stride, 0)):  # copies of one column, under a prior too wide to part them
        return
    _trsv((_LOWER, _PLAIN, _PLAIN, size, root, stride, pointer(to_mean), 1))
    for k in range(size):
        room.noise[k] = rng.standard_normal()
    for vector in (to_mean, room.noise):
        _trsv((_LOWER, _TRANSPOSED, _PLAIN, size, root, stride, pointer(vector), 1))
        for k in range(size):
            vector[k] *= sigma / data.norms[block[k]]
    angle = math.pi / 2 if len(model.sds) else _slice_angle(data, model, at, room, sigma, size, rng)
    for k in range(size):
        move = _move_at(room, k, angle)
        at.coef[block[k]] += move
        add(data.design, which[k], -move, at.residual)
    _project(data, at.residual)


@called
def _draw_weights(model: Model, labels: np.ndarray, rng: Any) -> None:
    w, total, kept = model.w, 0.0, 0.0
    for k in range(len(w)):
        w[k] = model.pseudocounts[k]
    for j in range(len(labels)):
        w[labels[j]] += 1.0
    for k in range(len(w)):
        w[k] = rng.standard_gamma(w[k])
        total += w[k]
    for k in range(len(w)):
        w[k] = 0.0 if w[k] < _NEGLIGIBLE_COUNT * min(total, 1.0) else w[k]
        kept += w[k]
    for k in range(len(w)):
        w[k] /= kept


@called
def _draw_noise(data: Data, model: Model, at: Position, sigma: float, rng: Any) -> float:
    """Under a flat prior on sigma. With more columns than rows, 1 / sigma would not integrate."""
    rows, covariates = data.basis.shape
    squares, freedom = 0.0, rows - covariates - 2
    for i in range(rows):
        squares += (at.residual[i] / sigma) ** 2
    if model.is_scaled:
        for j in range(len(at.coef)):
            if at.coef[j] != 0.0:
                squares += (at.coef[j] / model.sds[at.labels[j]]) ** 2
                freedom += 1
    chi_squared = 2 * rng.standard_gamma(max(freedom, 1) / 2)
    drawn = max(sigma * math.sqrt(squares / chi_squared), data.least_sigma)
    if model.is_scaled:
        for k in range(len(model.sds)):
            model.sds[k] = model.fixed[k] = model.fixed[k] * (drawn / sigma)
    return drawn


@called
def run_sweeps(
    data_fields: Any, model_fields: Any, position_fields: Any, averages_fields: Any, room_fields: Any,
    sigma: float, visited: Any, first: int, rng: Any, trace: Any,
) -> bool:  # fmt: skip
    """Fill each row of `trace` with the coefficients, `w` and sigma after one more sweep, and say whether the
    prior's formulas held. `first` counts the earlier sweeps. Numba is slow to type a named tuple."""
    data, model, at = Data(*data_fields), Model(*model_fields), Position(*position_fields)
    averages, room, width = Averages(*averages_fields), Room(*room_fields), len(at.coef)
    for sweep in range(len(trace)):
        call_batch(model.fill_table, (model.w, model.fixed, model.table))
        _draw_each(data, model, at, room, sigma, visited, rng)
        if model.summarise and not _add_summaries(data, model, at, room, sigma, visited, averages):
            return False
        if len(data.pairs) or (first + sweep) % _BLOCK_INTERVAL == 0:
            _draw_block(data, model, at, room, sigma, rng)
        if len(model.pseudocounts):
            _draw_weights(model, at.labels, rng)
        sigma = _draw_noise(data, model, at, sigma, rng)
        for j in range(width):
            trace[sweep, j] = at.coef[j]
        for k in range(len(model.w)):
            trace[sweep, width + k] = model.w[k]
        trace[sweep, -1] = sigma
    return True


@functools.cache
def kernel(storage: str) -> Kernel:
    number, positions, pairs = types.float64, types.intp[::1], types.intp[:, ::1]
    groups = (
        (STORAGE[storage], positions, VECTOR, MATRIX, pairs, VECTOR, number),
        (*[types.intp] * 4, *[VECTOR] * 6, number, types.boolean, types.boolean),
        (VECTOR, VECTOR, positions, VECTOR),
        (VECTOR, VECTOR, MATRIX, MATRIX),
        (MATRIX, pairs, VECTOR, *[MATRIX] * 4, positions, positions, *[VECTOR] * 3, MATRIX),
    )
    rest = number, positions, types.intp, types.NumPyRandomGeneratorType("NumPyRandomGeneratorType"), MATRIX
    return fixed_kernel(run_sweeps, (*map(types.BaseTuple.from_types, groups), *rest))
