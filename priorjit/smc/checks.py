"""Running again with more particles and longer chains, until a run can be trusted."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from priorjit.smc.populations import Lost, Populations

_ATTEMPTS, _FIRST_RUNS = 3, 25
_LEAST_GROWTH, _MOST_GROWTH = 2, 4  # of the particles, from one attempt to the next
_MOST_CORRELATION = 0.5


def problems(populations: Populations, most_error: float) -> list[str]:
    found = []
    if not (error := populations.mass().error) <= most_error:
        found.append(
            f"its populations disagree: the error is {error:.2g}, above the {most_error:g} asked for"
        )
    if populations.correlation > _MOST_CORRELATION:
        found.append(f"its chains did not mix: one stage left a correlation of {populations.correlation:.2f}")
    if populations.missed_mass:
        found.append("it kept finding peaks, or mass, that its particles had missed")
    return found


def until_trusted(
    attempt: Callable[[int, int], Populations], particles: int, most_error: float
) -> Populations:
    """`attempt(particles, most_runs)` makes one run. The last is returned, even if it has `problems`."""
    for number in range(_ATTEMPTS):
        with np.errstate(all="ignore"):
            try:
                populations = attempt(particles, _FIRST_RUNS * 2**number)
            except np.linalg.LinAlgError as error:
                raise Lost("the particles collapsed onto a line or a point") from error
        if not problems(populations, most_error):
            break
        growth = 1.5 * (populations.mass().error / most_error) ** 2
        particles = int(particles * np.clip(growth, _LEAST_GROWTH, _MOST_GROWTH))
    return populations
