"""dynesty's dynamic sampler, made to cope with forbidden points. Checkpoints name this class."""

from __future__ import annotations

from typing import Any

from dynesty import DynamicNestedSampler

_FORBIDDEN = -1e300  # what dynesty stores for -inf


class DynamicSampler(DynamicNestedSampler):
    def sample_batch(self, *arguments: Any, logl_bounds: Any = None, **options: Any) -> Any:
        """A batch starts above the forbidden points: dynesty would merge its own with the wrong volume."""
        low, high = (_FORBIDDEN, float("inf")) if logl_bounds is None else logl_bounds
        return super().sample_batch(*arguments, logl_bounds=(max(low, _FORBIDDEN), high), **options)
