"""A shrinkage prior's kernels with its grid and bounds bound in, for users' own `@njit` code."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numba import njit

from priorjit.kernel.mixture.jobs import BLOCK, JOBS
from priorjit.runtime.mixture_kernels import MixtureKernels, parameter_map
from priorjit.shrinkage.parameters import Space


class UpdateKernels:
    """`w` is an array laid out as the prior's `w`. A row with a NaN or a negative `s` gives NaN."""

    def __init__(self, family: MixtureKernels, fixed: np.ndarray, space: Space) -> None:
        self._family, self._fixed, self._limits = family, fixed, space.limits

    def _runner(self, job: str) -> Any:
        kernel, fill_table = map(self._family.kernel, (job, "fill_table"))
        functions, fixed, size = self._family.functions, self._fixed, self._limits.shape[1]
        count, stride, scored = functions.COMPONENTS or size, functions.STRIDE, functions.SCORED
        outputs = len(JOBS[job].outputs)

        @njit(nogil=True)
        def run(x: np.ndarray, s: np.ndarray, w: np.ndarray) -> Any:
            if len(x) != len(s) or len(w) != size:
                raise ValueError("`x` and `s` must have one length, and `w` that of the prior's `w`")
            table = np.empty(2 + count * stride)
            fill_table(np.ascontiguousarray(w), fixed, table)
            out, sums = np.empty((outputs, len(x))), np.zeros((-(-len(x) // BLOCK), 3 + count * scored))
            kernel(np.ascontiguousarray(x), np.ascontiguousarray(s), table, table, out, sums, 0, len(sums))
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
        run, chain_rule, fixed = self._scores, self._family.kernel("chain_rule"), self._fixed

        @njit(nogil=True)
        def gradient(x: np.ndarray, s: np.ndarray, w: np.ndarray) -> tuple[float, np.ndarray]:
            (_, loglik, scores), slopes = run(x, s, w), np.empty(len(w))
            chain_rule(np.ascontiguousarray(w), fixed, scores, slopes)
            return loglik, slopes

        return gradient

    @functools.cached_property
    def em_step(self) -> Any:
        """`em_step(x, s, w)`: the parameters after one step of EM."""
        if not self._family.functions.HAS_EM:
            raise ValueError(
                "EM has no closed update for any of this prior's parameters; use `gradient_step`"
            )
        run, update, fixed, limits = self._scores, self._family.kernel("em_update"), self._fixed, self._limits

        @njit(nogil=True)
        def em_step(x: np.ndarray, s: np.ndarray, w: np.ndarray) -> np.ndarray:
            updated = w.copy()
            update(np.ascontiguousarray(w), fixed, limits, run(x, s, w)[2], updated)
            return updated

        return em_step

    @functools.cached_property
    def gradient_step(self) -> Any:
        """`gradient_step(x, s, w, rate)`: the parameters after `wmod` moves by `rate` times its gradient."""
        gradient, limits = self.gradient, self._limits
        natural, unconstrained, pullback = map(parameter_map, ("natural", "unconstrained", "pullback"))

        @njit(nogil=True)
        def gradient_step(x: np.ndarray, s: np.ndarray, w: np.ndarray, rate: float) -> np.ndarray:
            slopes, updated, wmod = gradient(x, s, w)[1], w.copy(), np.empty(len(w))
            pullback(limits, updated, slopes)
            unconstrained(limits, updated, wmod)
            natural(limits, wmod + rate * slopes, updated)
            return updated

        return gradient_step
