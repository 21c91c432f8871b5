"""A shrinkage prior's kernels with its grid and bounds bound in, for users' own `@njit` code."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numba import njit

from priorjit.shrinkage.jobs import JOBS
from priorjit.shrinkage.kernels import BLOCK, FamilyKernels
from priorjit.shrinkage.parameters import Space


class Kernels:
    """`w` is an array laid out as the prior's `w`. A row with a NaN or a negative `s` gives NaN."""

    def __init__(self, family: FamilyKernels, fixed: np.ndarray, space: Space, size: int) -> None:
        self._family, self._fixed, self._space, self._size = family, fixed, space, size

    def _runner(self, job: str) -> Any:
        kernel, functions = self._family.module.kernel(job), self._family.functions
        make_table, scored, fixed, size = functions.make_table, functions.SCORED, self._fixed, self._size
        outputs = len(JOBS[job].outputs)

        @njit(nogil=True)
        def run(x: np.ndarray, s: np.ndarray, w: np.ndarray) -> Any:
            if len(x) != len(s) or len(w) != size:
                raise ValueError("`x` and `s` must have one length, and `w` that of the prior's `w`")
            prior = make_table(w, fixed)
            count = int(prior[1])
            out, sums = np.empty((outputs, len(x))), np.zeros((-(-len(x) // BLOCK), 3 + count * scored))
            kernel(np.ascontiguousarray(x), np.ascontiguousarray(s), prior, prior, out, sums, 0, len(sums))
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
