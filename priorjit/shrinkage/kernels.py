"""Running a family's generated kernels, from Python and from users' compiled code."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.extending import register_jitable

from priorjit.runtime.cache import load_module
from priorjit.runtime.threads import Balancer
from priorjit.shrinkage import checks, columns
from priorjit.shrinkage.parameters import Space

BLOCK = 4096  # rows summed together; it is fixed, so that sums do not depend on the number of threads
UNINFORMATIVE = 1e40  # stands for an infinite error, in the prior's own unit
NO_EXTRA = np.zeros(0)

VECTOR, MATRIX = types.float64[::1], types.float64[:, ::1]
INPUT = VECTOR.copy(readonly=True)
_OUTPUTS = {"gradient": 0, "pullback": 0, "mean": 1, "log_marginal": 1, "null": 1}
_OUTPUTS |= {"moments": 2, "tails": 2, "kept_mean": 3}


def signatures(jobs: Sequence[str]) -> dict[str, tuple[Any, ...]]:
    found = {job + twin: (*[INPUT] * 4, MATRIX, MATRIX) for job in jobs for twin in ("", "_parallel")}
    for storage, design in columns.STORAGE.items():
        found[f"sweep_{storage}"] = (design, *columns.SWEEP_ARGUMENTS)
    found["sweep_knots"] = (VECTOR, types.intp, types.float64, VECTOR, VECTOR, *[MATRIX] * 4)
    return found


@register_jitable
def table(unit: float, entries: np.ndarray) -> np.ndarray:
    """`entries` has each component's weight and slots. Loops compile ten times faster than slices."""
    count, width = entries.shape
    result = np.empty(2 + count * (width + 1))
    result[0], result[1] = unit, count
    for k in range(count):
        at, weight = 2 + k * (width + 1), entries[k, 0]
        result[at], result[at + 1] = weight, math.log(weight) if weight > 0 else -math.inf
        for column in range(1, width):
            result[at + 1 + column] = entries[k, column]
    return result


class Outcome(NamedTuple):
    rows: np.ndarray  # a row for each of the job's outputs
    loglik: float
    error_score: float  # the slope in the logarithm of all the standard errors
    scores: np.ndarray  # slopes in each component's weight and slots


class NotFiniteError(ValueError):
    """The prior's formulas overflow or are undefined at some row."""


class FamilyKernels:
    def __init__(self, key: str, generate: Callable[[], str]) -> None:
        self.module = load_module(f"shrinkage {key}", generate)
        self.functions = self.module.namespace
        self._balancers: dict[str, Balancer] = {}

    def run(
        self, job: str, x: np.ndarray, s: np.ndarray, prior: np.ndarray, extra: np.ndarray = NO_EXTRA
    ) -> Outcome:
        """Run a job on contiguous vectors of one length; `prior` is a table."""
        if job not in self._balancers:
            parallel = functools.partial(self.module.kernel, f"{job}_parallel")
            self._balancers[job] = Balancer(self.module.kernel(job), parallel)
        count = int(prior[1])
        out = np.empty((_OUTPUTS.get(job, count), len(x)))
        sums = np.zeros((-(-len(x) // BLOCK), 3 + count * self.functions.SCORED))
        # Short jobs sit between NumPy's products, whose threads would fight ours.
        work = len(x) * count if len(x) > 8 * BLOCK else 0
        self._balancers[job](work, x, s, extra, prior, out, sums)
        totals = sums.sum(axis=0)
        if totals[0]:
            checks.estimates_are_valid(x, s)
            self._explain(job, x, s, prior, extra, int(np.flatnonzero(sums[:, 0])[0]) * BLOCK)
        return Outcome(out, float(totals[1]), float(totals[2]), totals[3:].reshape(count, -1))

    def _explain(self, job: str, x: Any, s: Any, prior: np.ndarray, extra: np.ndarray, first: int) -> None:
        out, sums = np.empty((max(int(prior[1]), 3), 1)), np.zeros((1, 3 + len(prior)))
        for row in range(first, len(x)):
            self.module.kernel(job)(
                x[row : row + 1], s[row : row + 1], extra[row : row + 1], prior, out, sums
            )
            if sums[0, 0]:
                raise NotFiniteError(
                    f"the prior's marginal overflows or is undefined at row {row} "
                    f"(x = {x[row]:g}, s = {s[row]:g})"
                )


_families: dict[str, FamilyKernels] = {}


def family_kernels(key: str, describe: Callable[[], Any]) -> FamilyKernels:
    """The kernels of the family that `key` determines. `describe` builds it in SymPy, if none are cached."""

    def generate() -> str:
        from priorjit.shrinkage.generate import module_source

        return module_source(describe())

    if key not in _families:
        _families[key] = FamilyKernels(key, generate)
    return _families[key]


class Kernels:
    """A prior's update kernels, for `@njit` code. `w` is an array laid out as the prior's `w`.

    The grid and the bounds are bound in. A row with a NaN or a negative `s` gives NaN.
    """

    def __init__(self, family: FamilyKernels, fixed: np.ndarray, space: Space, size: int) -> None:
        self._family, self._fixed, self._space, self._size = family, fixed, space, size

    def _runner(self, job: str) -> Any:
        kernel, functions = self._family.module.kernel(job), self._family.functions
        make_table, scored, fixed, size = functions.make_table, functions.SCORED, self._fixed, self._size
        outputs = _OUTPUTS[job]

        @njit(nogil=True)
        def run(x: np.ndarray, s: np.ndarray, w: np.ndarray) -> Any:
            if len(x) != len(s) or len(w) != size:
                raise ValueError("`x` and `s` must have one length, and `w` that of the prior's `w`")
            prior = make_table(w, fixed)
            count = int(prior[1])
            out, sums = np.empty((outputs, len(x))), np.zeros((-(-len(x) // BLOCK), 3 + count * scored))
            kernel(np.ascontiguousarray(x), np.ascontiguousarray(s), prior, prior, out, sums)
            loglik, scores = 0.0, np.zeros((count, scored))
            for block in range(len(sums)):
                spoilt = math.nan if sums[block, 0] else 0.0
                loglik += sums[block, 1] + spoilt
                for at in range(count * scored):
                    scores[at // scored, at % scored] += sums[block, 3 + at] + spoilt
            return out, loglik, scores

        return run

    @functools.cached_property
    def _scores(self) -> Any:
        return self._runner("gradient")

    @functools.cached_property
    def log_marginal(self) -> Any:
        """`log_marginal(x, s, w)`: each row's log marginal density."""
        run = self._runner("log_marginal")
        return njit(lambda x, s, w: run(x, s, w)[0][0], nogil=True)

    @functools.cached_property
    def shrink(self) -> Any:
        """`shrink(x, s, w)`: each row's posterior mean."""
        run = self._runner("mean")
        return njit(lambda x, s, w: run(x, s, w)[0][0], nogil=True)

    @functools.cached_property
    def gradient(self) -> Any:
        """`gradient(x, s, w)`: the log-likelihood and its gradient in `w`."""
        run, chain = self._scores, self._family.functions.chain

        @njit(nogil=True)
        def gradient(x: np.ndarray, s: np.ndarray, w: np.ndarray) -> tuple[float, np.ndarray]:
            _, loglik, scores = run(x, s, w)
            return loglik, chain(w, scores)

        return gradient

    @functools.cached_property
    def em_step(self) -> Any:
        """`em_step(x, s, w)`: the parameters after one step of EM."""
        if not self._family.functions.HAS_EM:
            raise ValueError("this prior has no mixing proportion for EM to update; use `gradient_step`")
        run, update = self._scores, self._family.functions.em_update
        return njit(lambda x, s, w: update(w, run(x, s, w)[2]), nogil=True)

    @functools.cached_property
    def gradient_step(self) -> Any:
        """`gradient_step(x, s, w, rate)`: the parameters after `wmod` moves by `rate` times its gradient."""
        gradient, (setting, natural, free, pullback) = self.gradient, self._space

        @njit(nogil=True)
        def gradient_step(x: np.ndarray, s: np.ndarray, w: np.ndarray, rate: float) -> np.ndarray:
            return natural(setting, free(setting, w) + rate * pullback(setting, w, gradient(x, s, w)[1]))

        return gradient_step
