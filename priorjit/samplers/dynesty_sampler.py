"""dynesty under constraints. Checkpoints name these classes.

dynesty starts every run, batch and reset from a block of random points of the cube. Those come from the
allowed region alone, so that region is its unit of volume. Then nothing has to carry the allowed mass, which
`merge_runs`, `jitter_run` and `resample_run` would drop, and nothing has to measure it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from dynesty import DynamicNestedSampler

from priorjit.prior import Prior
from priorjit.runtime.counting import log_weights
from priorjit.runtime.sampling import VALUES_AT_ONCE
from priorjit.samplers.functions import UNDEFINED, cube_mass, transformer

_ZERO_LIKELIHOOD = -1e300  # what dynesty stores for -inf


class AllowedGenerator(np.random.Generator):
    """A generator whose blocks of points of the cube hold no forbidden one."""

    def __init__(self, bit_generator: np.random.BitGenerator, prior: Prior) -> None:
        super().__init__(bit_generator)
        self.prior = prior

    def __reduce__(self) -> tuple[Any, ...]:
        return AllowedGenerator, (self.bit_generator, self.prior)

    def random(self, size: Any = None, *arguments: Any, **options: Any) -> Any:  # type: ignore[override]
        prior = self.prior
        if not isinstance(size, tuple) or size[1:] != (prior.ndim,):
            return super().random(size, *arguments, **options)
        wanted, screened = size[0], transformer(prior.compiled).quick
        rows = 1 + int(
            min(1.2 * wanted / np.exp(cube_mass(prior).log_allowed), VALUES_AT_ONCE / len(prior.names))
        )
        points = np.empty((0, prior.ndim))
        while len(points) < wanted:
            block = super().random((rows, prior.ndim))
            points = np.vstack(
                [points, block[log_weights(screened(block), bool(prior.compiled.model.factors)) > -np.inf]]
            )
        return points[:wanted]


def refuse_forbidden(prior: Prior, points: Any) -> None:
    if not np.all(prior.allowed(points)) or np.any(np.equal(points, UNDEFINED)):
        raise ValueError(
            "a first live point breaks a constraint (`require`), which would make the evidence wrong. "
            "Leave `live_points` out, or draw them from the allowed region alone."
        )


class DynamicSampler(DynamicNestedSampler):
    def sample_initial(self, *arguments: Any, live_points: Any = None, **options: Any) -> Any:
        if live_points is not None and isinstance(self.rstate, AllowedGenerator):
            refuse_forbidden(self.rstate.prior, live_points[1])
        return super().sample_initial(*arguments, live_points=live_points, **options)

    def sample_batch(self, *arguments: Any, logl_bounds: Any = None, **options: Any) -> Any:
        """A batch starts above any points of zero likelihood: dynesty would give its own the wrong volume."""
        if self.saved_run["logl"][0] <= _ZERO_LIKELIHOOD:
            low, high = (_ZERO_LIKELIHOOD, np.inf) if logl_bounds is None else logl_bounds
            logl_bounds = max(low, _ZERO_LIKELIHOOD), high
        return super().sample_batch(*arguments, logl_bounds=logl_bounds, **options)
