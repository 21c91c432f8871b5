"""Running a family's generated kernels from Python."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import register_jitable

from priorjit.codegen.parallel import sharing_source
from priorjit.runtime.cache import load_module
from priorjit.runtime.threads import Balancer, on_threads
from priorjit.shrinkage import checks
from priorjit.shrinkage.jobs import JOBS

BLOCK = 4096  # rows summed together; it is fixed, so that sums do not depend on the number of threads
UNINFORMATIVE = 1e40  # stands for an infinite error, in the prior's own unit
NO_EXTRA = np.zeros(0)

VECTOR, MATRIX = types.float64[::1], types.float64[:, ::1]
INPUT = VECTOR.copy(readonly=True)
_PARALLEL = sharing_source(
    arrays="x, s, extra, table, out, sums",
    types="POINT, POINT, POINT, POINT, float64[:, ::1], float64[:, ::1]",
    count="len(sums)",
    step=1,
    arguments="x, s, extra, table, out, sums, first, last",
)


def signatures(jobs: Sequence[str]) -> dict[str, tuple[Any, ...]]:
    from priorjit.shrinkage.regression import columns

    found = dict.fromkeys(jobs, (*[INPUT] * 4, MATRIX, MATRIX, types.intp, types.intp))
    for storage, design in columns.STORAGE.items():
        found[f"sweep_{storage}"] = (design, *columns.SWEEP_ARGUMENTS)
        found[f"gibbs_{storage}"] = (design, *columns.GIBBS_ARGUMENTS)
    found["draws"] = (INPUT, INPUT, VECTOR, VECTOR, MATRIX, VECTOR)
    found["sweep_knots"] = (VECTOR, MATRIX, types.intp, types.float64, VECTOR, VECTOR, *[MATRIX] * 4)
    return found | {"compiled_table": (INPUT, INPUT), "compiled_chain": (INPUT, MATRIX)}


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
        self.kernel = cache(self.module.kernel)  # the look-up costs as much as a small sweep
        self._balancers: dict[str, Balancer] = {}

    @cached_property
    def make_table(self) -> Callable[..., np.ndarray]:
        return self.module.kernel("compiled_table")

    @cached_property
    def chain(self) -> Callable[..., np.ndarray]:
        return self.module.kernel("compiled_chain")

    def serial(self, job: str) -> Callable[..., Any]:
        kernel = self.module.kernel(job)
        return lambda *arrays: kernel(*arrays, 0, len(arrays[-1]))

    def parallel(self, job: str) -> Callable[..., Any]:
        return on_threads(self.module.kernel(job), _PARALLEL)

    def work_space(self, prior: np.ndarray) -> np.ndarray:
        """What a sweep needs to work on one row, for a prior's table."""
        return np.empty(int(prior[1]) * self.functions.ROOM)

    def run(
        self, job: str, x: np.ndarray, s: np.ndarray, prior: np.ndarray, extra: np.ndarray = NO_EXTRA
    ) -> Outcome:
        """Run a job on contiguous vectors of one length; `prior` is a table."""
        if job not in self._balancers:
            self._balancers[job] = Balancer(self.serial(job), lambda: self.parallel(job))
        count = int(prior[1])
        out = np.empty((JOBS[job].output_rows(count), len(x)))
        sums = np.zeros((-(-len(x) // BLOCK), 3 + count * self.functions.SCORED))
        # Short jobs sit between NumPy's products, whose threads would fight ours.
        work = len(x) * count if len(x) > 8 * BLOCK else 0
        self._balancers[job](work, x, s, extra, prior, out, sums)
        totals = sums[0] if len(sums) == 1 else sums.sum(axis=0)
        if totals[0]:
            checks.estimates_are_valid(x, s)
            self._explain(job, x, s, prior, extra, int(np.flatnonzero(sums[:, 0])[0]) * BLOCK)
        return Outcome(out, float(totals[1]), float(totals[2]), totals[3:].reshape(count, -1))

    def _explain(self, job: str, x: Any, s: Any, prior: np.ndarray, extra: np.ndarray, first: int) -> None:
        out, sums = np.empty((max(int(prior[1]), 5), 1)), np.zeros((1, 3 + len(prior)))
        for row in range(first, len(x)):
            self.serial(job)(x[row : row + 1], s[row : row + 1], extra[row : row + 1], prior, out, sums)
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
