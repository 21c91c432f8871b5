"""Our own sampler: tempered sequential Monte Carlo on a prior's kernels and a jitted likelihood."""

from __future__ import annotations

import contextlib
import threading
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit, typeof, types
from numba.core.errors import TypingError

from priorjit.prior import Prior
from priorjit.runtime.counting import MOST_DIMENSIONS, log_weights
from priorjit.runtime.progress import progress_bar
from priorjit.runtime.restricted import FAR, axes_of, lead_to_prior, rows_at
from priorjit.runtime.sampling import VALUES_AT_ONCE
from priorjit.samplers.functions import check_free
from priorjit.samplers.jitted import argument_counts, extra_arguments
from priorjit.samplers.workers import Workers
from priorjit.simd.borrowing import guarded
from priorjit.smc.chains import Target
from priorjit.smc.checks import problems, until_trusted
from priorjit.smc.paths import multiply
from priorjit.smc.populations import Lost, Populations, TooFew

_FORMS = "`f(x)`, or with `data` `f(x, data)`, which returns one number"
_PARTICLES, _PARTICLES_A_DIMENSION, _LEAST_PARTICLES = 4096, 128, 512


@dataclass(frozen=True, repr=False, eq=False)
class SmcResult:
    """The result of `smc`. Do not trust it if it has `problems`. Pickles name this module.

    `logz` is the log evidence, and `logz_error` its standard error. `samples` are rows of all columns, in
    the order of `names` and with equal weights, and `loglike` has the log-likelihood of each.
    `calls` counts those of the likelihood.
    """

    logz: float
    logz_error: float
    samples: np.ndarray
    names: tuple[str, ...]
    loglike: np.ndarray
    calls: int
    problems: tuple[str, ...]

    @property
    def converged(self) -> bool:
        """Whether the run passed all its checks."""
        return not self.problems

    def frame(self) -> Any:
        """The samples as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(self.samples, columns=self.names)

    def __repr__(self) -> str:
        verdict = "".join(f"; FAILED: {problem}" for problem in self.problems)
        counts = f"{len(self.samples):,} samples, {self.calls:,} calls"
        return f"<SmcResult: logz = {self.logz:.3f} ± {self.logz_error:.3f}, {counts}{verdict}>"


@njit(nogil=True)
def _each_row(loglike: Any, rows: Any, width: int, extra: Any, base: Any, out: Any) -> None:
    for k in range(len(rows)):
        out[k] = guarded(loglike, (rows[k, :width],) + extra) if base[k] > -np.inf else -np.inf


class _Scorer:
    """The prior's kernel and then the likelihood, on points of the standard-normal space."""

    def __init__(self, prior: Prior, loglike: Any, data: Any, workers: Workers) -> None:
        self._prior, self._loglike, self._workers = prior, loglike, workers
        self._extra, self._width = extra_arguments(data), len(prior.names)
        if 1 + len(self._extra) not in argument_counts("loglike", loglike, _FORMS):
            raise TypeError(f"`loglike` must be {_FORMS}, but it takes other arguments.")
        vector = types.float64[::1]
        arrays = types.float64[:, ::1], types.intp, typeof(self._extra), vector, vector
        try:
            self._each_row = _each_row.compile((typeof(loglike), *arrays))
        except TypingError as error:
            raise TypeError(f"`loglike` must compile as {_FORMS}. Numba's reason is above.") from error
        self._caller = prior.compiled.caller("screened_from_normal" if prior.constrained else "from_normal")
        self._counting, self.calls = threading.Lock(), 0

    def columns(self, z: np.ndarray) -> np.ndarray:
        return self._caller(z)[:, : self._width]

    def _fill(self, z: np.ndarray, base: np.ndarray, score: np.ndarray) -> None:
        prior, rows = self._prior, rows_at(self._caller, z)
        if prior.constrained:
            base[:] = log_weights(rows, bool(prior.compiled.model.factors))
            base[~(base < np.inf)] = -np.inf
        else:
            base[:] = np.where(np.isnan(rows[:, -1]), -np.inf, 0.0)
        self._each_row(self._loglike, rows, self._width, self._extra, base, score)
        for row in np.flatnonzero(~(score < np.inf)):
            if np.abs(z[row]).max() < FAR:
                point = dict(zip(prior.names[:8], self.columns(z[row, None])[0].tolist(), strict=False))
                raise ValueError(
                    f"`loglike` returned {score[row]} at {point}. Return -inf to rule a point out."
                )
            score[row] = -np.inf

    def __call__(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        base, score = np.empty((2, z.shape[1]))

        def fill(rows: slice) -> None:
            self._fill(np.ascontiguousarray(z[:, rows].T), base[rows], score[rows])

        self._workers.share(fill, len(base), max(8, VALUES_AT_ONCE // self._width))
        with self._counting:
            self.calls += int(np.count_nonzero(base > -np.inf))
        return base, score


def _particle_count(prior: Prior, particles: int | None) -> int:
    if prior.ndim > MOST_DIMENSIONS:
        raise ValueError(
            f"smc takes up to {MOST_DIMENSIONS} free columns, but this prior has {prior.ndim:,}. "
            "Use pj.samplers.nutpie, which follows the gradient."
        )
    if particles is None:
        return max(_PARTICLES, _PARTICLES_A_DIMENSION * prior.ndim)
    least = max(_LEAST_PARTICLES, 16 * prior.ndim)
    if not isinstance(particles, int | float | np.number) or particles % 1 != 0 or particles < least:
        raise ValueError(f"`particles` must be a whole number, at least {least}, but it is {particles!r}.")
    return int(particles)


def smc(
    prior: Prior,
    loglike: Any,
    data: Any = None,
    *,
    particles: int | None = None,
    max_error: float = 0.25,
    rng: Any = None,
    progress: bool | None = None,
) -> SmcResult:
    """The evidence and samples of the posterior, for a jitted `loglike(x)` or `loglike(x, data)`.

    `x` holds all columns, in the order of `prior.names`. `rng` is a seed or a Generator.
    It runs again with more than `particles` if its checks fail, or if the error of `logz` exceeds
    `max_error`. If the third run fails too, it warns, and the result has `problems`.
    """
    check_free(prior)
    count, generator = _particle_count(prior, particles), np.random.default_rng(rng)
    if not max_error > 0:
        raise ValueError(f"`max_error` must be positive, but it is {max_error!r}.")
    with contextlib.closing(Workers()) as workers, progress_bar("smc", progress, "calls") as bar:
        posterior = _Scorer(prior, loglike, data, workers)
        axes = axes_of(prior.compiled, list(range(prior.ndim)))

        def report(target: Target) -> None:
            stage = f"power {target.power:.2g}" if target.power else f"above {target.floor:.4g}"
            bar.set_postfix_str(stage if target.evaluate is posterior else "finding the prior", refresh=False)
            bar.update(posterior.calls - bar.n)

        def attempt(count: int, most_runs: int) -> Populations:
            populations = Populations(axes, count, most_runs, generator, workers.map, report)
            if prior.constrained:
                lead_to_prior(populations, prior.compiled, whole=True)
                populations.restart_mass()
            multiply(populations, posterior)
            return populations

        try:
            populations = until_trusted(attempt, count, max_error)
            mass, found = populations.mass(), problems(populations, max_error)
            with np.errstate(all="ignore"):
                populations.pool()
        except TooFew as few:
            raise ValueError(
                f"`loglike` is above -inf at {few} points of the prior. Narrow the prior."
            ) from None
        except Lost as lost:
            raise ValueError(f"smc cannot reach this posterior, which may be improper: {lost}.") from None

    points, _, scores = populations.particles.take(generator.permutation(len(populations.particles.score)))
    if populations.met_plateau and not prior.discrete:
        found.append(
            "the likelihood is flat at its highest, and a narrow spike on such a plateau cannot be seen"
        )
    if found:
        warnings.warn(f"smc cannot vouch for its result: {'; '.join(found)}.", RuntimeWarning, stacklevel=2)
    samples = np.ascontiguousarray(posterior.columns(populations.chart.to_normal(points).T))
    return SmcResult(mass.log, mass.error, samples, prior.names, scores, posterior.calls, tuple(found))
