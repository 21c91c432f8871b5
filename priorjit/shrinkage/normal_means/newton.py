"""Newton's method and a search over starts, for a likelihood with a few parameters and perhaps many peaks.

A small fit takes microseconds, which a call of SciPy's optimisers would multiply many times. So these
functions can be compiled, once for all priors, and then reach a prior's kernels by their addresses.
Otherwise they run as Python, where the kernels can use threads and be interrupted.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload, register_jitable

from priorjit.kernel.mixture.jobs import Role
from priorjit.simd.addresses import call_batch
from priorjit.simd.inlining import called

MOST_PEAKS = 4
MOST_COMPILED, _JACOBI_SWEEPS = 6, 8  # parameters, and the sweeps that so many need
_LONGEST_STEP = 2.0  # in `wmod`; for a location, in spreads of the data
_MOST_STEPS = 300
_DIFFERENCE = 1e-5  # in `wmod`; for a location, in standard errors
ROUGH = 1e-2  # of log-likelihood: how near a start is taken to its peak, before the best is chosen
_SAME_PEAK = 0.7  # in `wmod`
_WIDTH_RATIO, _MOST_WIDTHS = 2.2, 20
_PROPORTION, _LOCATION, _SCALE, _UNKNOWN = map(
    int, (Role.PROPORTION, Role.LOCATION, Role.SCALE, Role.UNKNOWN)
)
# The rows of `Problem.vectors`.
W, SHORT, LONG, STEP, TRIAL, TRIAL_SLOPES, START, SLOPES, ROWS = range(9)


class Problem(NamedTuple):
    """The log-likelihood of normal means with the penalty for the point mass, and room to work on it."""

    kernels: Any  # natural, unconstrained, pullback, fill_table, gradient, chain_rule, features
    x: np.ndarray
    s: np.ndarray
    fixed: np.ndarray
    limits: np.ndarray
    roles: np.ndarray
    pseudocount: float  # the null weight less 1
    error: float  # a typical one, and the data's spread: a location's short and long units
    spread: float
    table: np.ndarray
    sums: np.ndarray
    scores: np.ndarray
    features: np.ndarray
    vectors: np.ndarray
    hessian: np.ndarray
    axes: np.ndarray


def invoke(kernel: Any, arguments: tuple[Any, ...]) -> Any:
    return kernel(*arguments)


@overload(invoke, inline="always", strict=False)
def _by_address(kernel: types.Type, arguments: types.Type) -> Any:
    return lambda kernel, arguments: call_batch(kernel, arguments)


@called
def _by_jacobi(matrix: np.ndarray, axes: np.ndarray) -> None:
    """Numba's own `eigh` takes seconds to compile, and longer to call than a small fit's likelihood."""
    size = len(matrix)
    for i in range(size):
        for j in range(size):
            axes[i, j] = i == j
    for _ in range(1 if size < 3 else _JACOBI_SWEEPS):
        for i in range(size):
            for j in range(i):
                angle = 0.5 * math.atan(2.0 * matrix[i, j] / (matrix[i, i] - matrix[j, j]))
                if not abs(angle) > 1e-17:
                    continue
                c, s = math.cos(angle), math.sin(angle)
                for k in range(size):
                    a, b, u, v = matrix[k, i], matrix[k, j], axes[k, i], axes[k, j]
                    matrix[k, i], matrix[k, j] = c * a + s * b, c * b - s * a
                    axes[k, i], axes[k, j] = c * u + s * v, c * v - s * u
                for k in range(size):
                    a, b = matrix[i, k], matrix[j, k]
                    matrix[i, k], matrix[j, k] = c * a + s * b, c * b - s * a


def diagonalise(matrix: np.ndarray, axes: np.ndarray) -> None:
    """Leave a symmetric matrix's eigenvalues on its diagonal, and its eigenvectors as columns of `axes`."""
    if len(matrix) <= MOST_COMPILED:  # so that a fit is the same to the last bit, compiled or not
        _by_jacobi(matrix, axes)
    else:
        values, axes[:] = np.linalg.eigh(matrix)
        np.fill_diagonal(matrix, values)


@overload(diagonalise, inline="always", strict=False)
def _compiled_diagonalise(matrix: types.Type, axes: types.Type) -> Any:
    return lambda matrix, axes: _by_jacobi(matrix, axes)


@called
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@called
def _describe(problem: Problem, wmod: np.ndarray) -> None:
    w = problem.vectors[W]
    invoke(problem.kernels[0], (problem.limits, wmod, w))
    invoke(problem.kernels[6], (w, problem.fixed, problem.features))


@called
def likelihood(problem: Problem, wmod: np.ndarray, slopes: np.ndarray) -> float:
    """Also fills `slopes`. The value is -inf where the formulas overflow."""
    _, _, pullback, fill_table, gradient, chain_rule, _ = problem.kernels
    w, table, sums, scores = problem.vectors[W], problem.table, problem.sums, problem.scores
    _describe(problem, wmod)
    invoke(fill_table, (w, problem.fixed, table))
    invoke(gradient, (problem.x, problem.s, table, table, sums, sums, np.intp(0), np.intp(1)))
    for k in range(len(scores)):
        for column in range(scores.shape[1]):
            scores[k, column] = sums[0, 3 + k * scores.shape[1] + column]
    invoke(chain_rule, (w, problem.fixed, scores, slopes))
    value = sums[0, 1] + problem.pseudocount * problem.features[0]
    for index in range(len(slopes)):
        slopes[index] += problem.pseudocount * problem.features[2 + index]
    invoke(pullback, (problem.limits, w, slopes))
    is_sound = sums[0, 0] == 0.0 and math.isfinite(value)
    for index in range(len(slopes)):
        is_sound = is_sound and math.isfinite(slopes[index])
    if is_sound:
        return value
    for index in range(len(slopes)):
        slopes[index] = 0.0
    return -math.inf


@called
def _length(problem: Problem, wmod: np.ndarray, index: int) -> tuple[float, float]:
    """The place that a location sets or the log of the width that a scale does, and its slope in `wmod`."""
    given, nudge = wmod[index], 1e-3 * (1.0 + abs(wmod[index]))
    here = there = 0.0
    for turn in range(2):
        wmod[index] = given if turn else given + nudge
        _describe(problem, wmod)
        length = problem.features[2 + len(wmod) + index]
        if problem.roles[index] != _LOCATION:
            length = math.log(length) if length > 0.0 else math.nan
        there, here = here, length
    return here, (there - here) / nudge


@called
def set_units(problem: Problem, wmod: np.ndarray) -> None:
    """Short and long steps in `wmod`. They are 1, except that a location has the data's units."""
    short, long = problem.vectors[SHORT], problem.vectors[LONG]
    for index in range(len(wmod)):
        short[index] = long[index] = 1.0
        if problem.roles[index] == _LOCATION:
            slope = abs(_length(problem, wmod, index)[1]) + 1e-300
            is_bounded = problem.limits[0, index] > -math.inf or problem.limits[1, index] < math.inf
            most = 1.0 if is_bounded else math.inf
            short[index] = min(problem.error / slope, most)
            long[index] = min(problem.spread / slope, most)


@called
def measure_curvature(problem: Problem, wmod: np.ndarray, slopes: np.ndarray) -> None:
    set_units(problem, wmod)
    vectors, hessian, size = problem.vectors, problem.hessian, len(wmod)
    short, long, nudged, changed = vectors[SHORT], vectors[LONG], vectors[TRIAL], vectors[TRIAL_SLOPES]
    for i in range(size):
        _copy(wmod, nudged)
        nudged[i] += _DIFFERENCE * short[i]
        likelihood(problem, nudged, changed)
        for j in range(size):
            hessian[i, j] = (changed[j] - slopes[j]) * long[j] * (long[i] / short[i]) / _DIFFERENCE
    for i in range(size):
        for j in range(i):
            hessian[i, j] = hessian[j, i] = 0.5 * (hessian[i, j] + hessian[j, i])
    diagonalise(hessian, problem.axes)


@called
def newton_step(problem: Problem, slopes: np.ndarray) -> float:
    """Set an uphill step: Newton's, with each curvature taken as downward and each move limited.
    The result is its product with the slopes."""
    step, long, axes, gain = problem.vectors[STEP], problem.vectors[LONG], problem.axes, 0.0
    for i in range(len(step)):
        step[i] = 0.0
    for axis in range(len(step)):
        along = 0.0
        for i in range(len(step)):
            along += axes[i, axis] * slopes[i] * long[i]
        move = along / max(abs(problem.hessian[axis, axis]), abs(along) / _LONGEST_STEP + 1e-300)
        gain += move * along
        for i in range(len(step)):
            step[i] += long[i] * axes[i, axis] * move
    return gain


@called
def _is_near(problem: Problem, wmod: np.ndarray, value: float, peaks: np.ndarray) -> bool:
    """Whether the next step leads close to a higher peak that is known."""
    for peak in range(len(peaks)):
        is_near = peaks[peak, len(wmod)] >= value
        for i in range(len(wmod)):
            distance = abs(wmod[i] + problem.vectors[STEP, i] - peaks[peak, i])
            is_near = is_near and distance < _SAME_PEAK * problem.vectors[SHORT, i]
        if is_near:
            return True
    return False


@called
def climb(problem: Problem, wmod: np.ndarray, gap: float, peaks: np.ndarray) -> tuple[float, float]:
    """Move `wmod` to the nearest peak. The results are its height, which is -inf if it is one of `peaks`,
    and what Newton's method still expected to gain."""
    vectors = problem.vectors
    slopes, trial, trial_slopes = vectors[SLOPES], vectors[TRIAL], vectors[TRIAL_SLOPES]
    value, gain = likelihood(problem, wmod, slopes), math.inf
    for turn in range(_MOST_STEPS if value > -math.inf else 0):
        # The curvature costs a gradient for each parameter, so it is kept while it serves.
        before = gain
        if turn:
            gain = newton_step(problem, slopes)
        if not gain < 0.02 * before:
            measure_curvature(problem, wmod, slopes)
            gain = newton_step(problem, slopes)
        if _is_near(problem, wmod, value, peaks):
            return -math.inf, gain
        if gap >= ROUGH and gain <= gap:
            break
        least, there, length = value - 1e-14 * (abs(value) + len(problem.x)), -math.inf, 1.0
        while length > 1e-6 and not there >= least:
            for i in range(len(wmod)):
                trial[i] = wmod[i] + length * vectors[STEP, i]
            there, length = likelihood(problem, trial, trial_slopes), 0.5 * length
        if not there >= least:
            break
        _copy(trial, wmod)
        _copy(trial_slopes, slopes)
        value = there
        if gain <= gap:
            break
    return value, gain


@called
def _aim(problem: Problem, wmod: np.ndarray, index: int, target: float) -> None:
    """Make a parameter's `_length` the target, as far as its bounds allow."""
    is_boxed = problem.limits[0, index] > -math.inf and problem.limits[1, index] < math.inf
    has_bound = problem.limits[0, index] > -math.inf or problem.limits[1, index] < math.inf
    is_straight = not is_boxed and not (has_bound and problem.roles[index] == _LOCATION)
    for _ in range(1 if is_straight else 12):
        here, slope = _length(problem, wmod, index)
        move = (target - here) / slope if slope != 0.0 else 0.0
        if math.isfinite(move):
            wmod[index] += move if is_straight else min(max(move, -3.0), 3.0)
            wmod[index] = min(max(wmod[index], -12.0), 12.0) if is_boxed else wmod[index]


@called
def _scan(
    problem: Problem, wmod: np.ndarray, index: int, places: np.ndarray, extent: tuple[float, float]
) -> float:
    """Set one parameter to the best of the values that its role suggests, and give the likelihood there.
    `extent` has the logs of the least and the greatest width that the data could show."""
    role, (least, most) = problem.roles[index], extent
    if role == _LOCATION:
        count = len(places)
    elif role == _UNKNOWN:
        # It may be a variance or a precision, so its logarithm can lie twice as far either way.
        most = 2.0 * max(abs(least), abs(most)) + 8.0
        least, count = -most, int(most) + 1
    else:
        count = min(int((most - least) / math.log(_WIDTH_RATIO)) + 2, _MOST_WIDTHS)
    best, chosen = -math.inf, wmod[index]
    for at in range(count):
        target = places[at] if role == _LOCATION else least + (most - least) * at / (count - 1)
        if role == _UNKNOWN:
            wmod[index] = target
        else:
            _aim(problem, wmod, index, target)
        value = likelihood(problem, wmod, problem.vectors[SLOPES])
        if value > best:
            best, chosen = value, wmod[index]
    wmod[index] = chosen
    return best


@called
def _extent(problem: Problem, centre: float) -> tuple[float, float]:
    least, most = math.inf, 0.0
    for row in range(len(problem.x)):
        least, most = min(least, problem.s[row]), max(most, abs(problem.x[row] - centre))
    return math.log(least), math.log(max(0.6 * most, 1.5 * least))


@called
def search_peaks(problem: Problem, w: np.ndarray, places: np.ndarray, gap: float, peaks: np.ndarray) -> float:
    """Fill the rows of `peaks` with `wmod` and the height, and set `w` to the highest, which is climbed to
    within `gap`. The result is the gain that was still expected. `places` are quantiles of the data."""
    size, wmod, roles, limits = len(w), problem.vectors[START], problem.roles, problem.limits
    centre = places[len(places) // 2]
    extent, scanned, proportions = _extent(problem, centre), 0, 0
    for index in range(size):
        scanned += roles[index] >= _LOCATION
        proportions += roles[index] == _PROPORTION
    best, rare = 0, max(math.log(len(problem.x)), 4.0)  # the logit of a part that serves one row
    for start in range(MOST_PEAKS):
        peaks[start, size] = -math.inf
    for start in range(MOST_PEAKS):  # with even, small and large proportions, and then as given
        is_given = start == MOST_PEAKS - 1
        if is_given and scanned + proportions == size and scanned == 1 and peaks[best, size] > -math.inf:
            continue  # the scans have been everywhere
        if start and not is_given and not proportions:
            continue
        invoke(problem.kernels[1], (limits, w, wmod))
        for index in range(size):
            if limits[0, index] > -math.inf and limits[1, index] < math.inf:
                wmod[index] = min(max(wmod[index], -12.0), 12.0)
            elif w[index] == limits[0, index] or w[index] == limits[1, index]:
                wmod[index] = 0.0  # no slope leads away from a bound
            if roles[index] == _PROPORTION and not is_given:
                wmod[index] = (0.0, -rare, rare)[start]
            elif roles[index] == _LOCATION and not is_given:
                _aim(problem, wmod, index, centre)
        for _ in range(0 if is_given else min(scanned, 2)):
            for turn in range(2 * size):  # widths first
                index = turn % size
                is_due = roles[index] >= _SCALE if turn < size else roles[index] == _LOCATION
                if is_due:
                    _scan(problem, wmod, index, places, extent)
        height = climb(problem, wmod, ROUGH, peaks)[0]
        _copy(wmod, peaks[start])
        peaks[start, size] = height
        best = start if height > peaks[best, size] else best
    for index in range(size):
        wmod[index] = peaks[best, index]
    gain = climb(problem, wmod, gap, peaks[:0])[1]
    invoke(problem.kernels[0], (limits, wmod, w))
    return gain


@register_jitable
def new_problem(kernels: Any, arrays: Any, numbers: tuple[float, float, float], sizes: Any) -> Problem:
    """`arrays` and `numbers` are the fields of those kinds. `sizes` are the counts of components,
    and of each component's entries in the table and scores."""
    (x, s, fixed, limits, roles), (count, stride, scored), size = arrays, sizes, len(arrays[4])
    pseudocount, error, spread = numbers
    table, features = np.empty(2 + count * stride), np.empty(2 + 2 * size)
    sums, scores = np.empty((1, 3 + count * scored)), np.empty((count, scored))
    vectors, hessian, axes = np.empty((ROWS, size)), np.empty((size, size)), np.empty((size, size))
    return Problem(
        kernels, x, s, fixed, limits, roles, pseudocount, error, spread,
        table, sums, scores, features, vectors, hessian, axes,
    )  # fmt: skip
