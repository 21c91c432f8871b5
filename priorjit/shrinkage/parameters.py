"""The maps between a prior's parameters `w` and the unconstrained `wmod` that optimisers move."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from priorjit.runtime.mixture_kernels import parameter_map


class Space:
    """`limits` is laid out as `kernel.mixture.parameter_maps` reads it."""

    def __init__(self, bounds: np.ndarray, simplices: Iterable[range] = (), rate: float = 1.0) -> None:
        """Row 0 of `bounds` holds the lower ones and row 1 the upper."""
        self.limits = np.zeros((5, bounds.shape[1]))
        self.limits[:2], self.limits[4] = bounds, rate
        for members in simplices:
            self.limits[2:4, members] = [[members.start], [members.stop]]

    def _mapped(self, name: str, values: np.ndarray, out: np.ndarray) -> np.ndarray:
        parameter_map(name)(self.limits, values, out)
        return out

    def natural(self, wmod: np.ndarray) -> np.ndarray:
        return self._mapped("natural", np.ascontiguousarray(wmod), np.empty(len(wmod)))

    def free(self, w: np.ndarray) -> np.ndarray:
        return self._mapped("unconstrained", w, np.empty(len(w)))

    def pullback(self, w: np.ndarray, gradient: Any) -> np.ndarray:
        """A gradient in `w`, as one in `wmod`."""
        return self._mapped("pullback", w, np.array(gradient, np.float64))


@functools.lru_cache(maxsize=64)
def simplex(size: int, rate: float) -> Space:
    return Space(np.repeat([[0.0], [1.0]], size, axis=1), [range(size)], rate)
