"""A prior whose constraints or factors are too tight for trial, reached by sequential Monte Carlo."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr

from priorjit.language.errors import PriorError
from priorjit.runtime.callers import Caller
from priorjit.runtime.counting import MOST_DIMENSIONS, Mass, log_weights
from priorjit.smc.charts import Axes
from priorjit.smc.checks import problems, until_trusted
from priorjit.smc.draws import Draws
from priorjit.smc.paths import LEAST_MASS, confine, multiply
from priorjit.smc.populations import Lost, Populations

if TYPE_CHECKING:
    from priorjit.runtime.compiled import Compiled

FAR = 8  # a normal score beyond which a formula may overflow without being at fault
_PARTICLES, _PARTICLES_A_DIMENSION = 2048, 64  # for draws, and four times as many for the mass
_MOST_ERROR = 0.25  # of the log mass, and four times as much for draws
_PROBES = 16
_NEAR_THE_END, _ENDED_SHARE = 7, 0.02  # a normal score, and a share of the particles
_HINT = "loosen them, or say the same with Ordered, Truncated or dependent arguments."


def rows_at(caller: Caller, z: np.ndarray) -> np.ndarray:
    """A job's rows, on this thread. A fault raises, except at a point so far out that its row is just NaN."""
    program, z = caller.program, np.ascontiguousarray(z)
    rows = np.empty((len(z), program.outputs))
    if program.batch(program.table, z, rows):
        caller(z[np.isnan(rows[:, -1]) & (np.abs(z).max(axis=1) < FAR)])
    return rows


def axes_of(compiled: Compiled, read: list[int]) -> Axes:
    """For the free columns at these positions. One is uniform if it, or its log, is linear in the cube."""
    model, z = (
        compiled.model,
        np.random.default_rng(0).standard_normal((_PROBES, compiled.model.free_row.width)),
    )
    rows = compiled.caller("screened_from_normal" if model.constraints else "from_normal")(z, strict=False)
    x, u = rows[:, model.free_row.positions_in(model.row)[read]], ndtr(z[:, read])

    def is_linear(values: np.ndarray) -> np.ndarray:
        first, second = u - u.mean(axis=0), values - values.mean(axis=0)
        return (first * second).sum(axis=0) ** 2 > (1 - 1e-9) * (first**2).sum(axis=0) * (second**2).sum(
            axis=0
        )

    with np.errstate(all="ignore"):
        uniform = np.flatnonzero(is_linear(x) | is_linear(np.log(np.abs(x))))
    periodic = [k for k, (column, _) in enumerate(model.free_row.all_at(read)) if "periodic" in column.notes]
    return Axes(len(read), uniform, np.array(periodic, int))


def _refuse_mass_where_floats_end(populations: Populations, screen: Caller, read: np.ndarray | slice) -> None:
    """The mass of 1 / x looks finite only because floats end, beyond which it is stuck or infinite."""
    z = populations.chart.to_normal(populations.particles.points)[read].T
    z = z[np.abs(z).max(axis=1, initial=0) > _NEAR_THE_END]
    here, near, far = (log_weights(rows_at(screen, scale * z), has_factors=True) for scale in (1, 1.2, 1.4))
    has_ended = (near == np.inf) | ((near == far) & (near > here + 1))
    if has_ended.sum() > _ENDED_SHARE * len(populations.particles.score):
        raise Lost("its mass reaches to where floating-point numbers end")


def lead_to_prior(populations: Populations, compiled: Compiled, whole: bool) -> float:
    """Through the constraints, and then the factors. Returns the log of the allowed share.

    The particles have all coordinates if they are `whole`, or else only those that these read.
    """
    violations, has_factors = compiled.constraints.violations, bool(compiled.model.factors)
    screen = violations.screen
    read = screen.program.axes if whole else slice(None)

    def nearness(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = rows_at(screen, z[read].T)
        violation = np.nan_to_num(np.maximum(violations.total(rows), 1e-300), nan=np.inf)
        return np.zeros(len(rows)), np.where(log_weights(rows, has_factors) > -np.inf, 0.0, -violation)

    def factor(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logs = log_weights(rows_at(screen, z[read].T), has_factors)
        return np.zeros(len(logs)), np.where(logs < np.inf, logs, -np.inf)

    try:
        confine(populations, nearness)
    except (Lost, np.linalg.LinAlgError) as lost:
        message = (
            f"the constraints allow none of the prior, or less than can be found (about {LEAST_MASS:g})."
        )
        raise PriorError(message, hint=_HINT) from lost
    log_allowed = populations.mass().log
    try:
        if has_factors:
            multiply(populations, factor)
            _refuse_mass_where_floats_end(populations, screen, read)
    except Lost as lost:
        raise PriorError(f"the factors cannot be normalised, and may grow without end: {lost}.") from None
    return log_allowed


class Restricted:
    """Its seed is fixed, so it is the same every time."""

    def __init__(self, compiled: Compiled, precise: bool) -> None:
        self._read = compiled.constraints.violations.screen.program.axes.tolist()
        if len(self._read) > MOST_DIMENSIONS:
            raise PriorError(
                f"constraints and factors this tight may read up to {MOST_DIMENSIONS} free columns, "
                f"but these read {len(self._read):,}.",
                hint=f"{_HINT} pj.samplers.nutpie takes factors of any size.",
            )
        axes, rng, log_allowed = axes_of(compiled, self._read), np.random.default_rng(0), 0.0

        def attempt(particles: int, most_runs: int) -> Populations:
            nonlocal log_allowed
            populations = Populations(axes, particles, most_runs, rng)
            log_allowed = lead_to_prior(populations, compiled, whole=False)
            return populations

        particles = max(_PARTICLES, _PARTICLES_A_DIMENSION * axes.ndim) * (4 if precise else 1)
        most_error = _MOST_ERROR * (1 if precise else 4)
        try:
            self._populations = until_trusted(attempt, particles, most_error)
            found = problems(self._populations, most_error)
        except Lost as lost:
            found = [str(lost)]
        if found:
            raise PriorError(f"the sampler of these constraints and factors failed: {found[0]}.", hint=_HINT)
        self.mass = Mass(*self._populations.mass(), log_allowed)

    @cached_property
    def _draws(self) -> Draws:
        with np.errstate(all="ignore"):
            return Draws(self._populations)

    def normal_draws(self, count: int, ndim: int, rng: np.random.Generator) -> np.ndarray:
        """Rows of normal scores, for all free columns."""
        z = rng.standard_normal((count, ndim))
        z[:, self._read] = self._draws(count, rng)
        return z
