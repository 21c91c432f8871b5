"""emcee's stretch move, for an ensemble in which some axes are circles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from emcee.moves import StretchMove


class CircularStretchMove(StretchMove):
    """Stretches along the shorter arc to the partner, so walkers cross the seam and stay in range."""

    def __init__(self, axes: Sequence[int], low: np.ndarray, high: np.ndarray) -> None:
        super().__init__()
        self._axes, self._low, self._period = axes, low, high - low

    def get_proposal(self, walkers: np.ndarray, others: list[np.ndarray], random: Any) -> Any:
        axes, low, period = self._axes, self._low, self._period
        candidates = np.concatenate(others)
        partners = candidates[random.randint(len(candidates), size=len(walkers))]
        stretch = (1 + (self.a - 1) * random.rand(len(walkers))) ** 2 / self.a
        offsets = walkers - partners
        offsets[:, axes] -= period * np.round(offsets[:, axes] / period)
        offsets *= stretch[:, None]
        proposal = partners + offsets
        proposal[:, axes] = low + (proposal[:, axes] - low) % period
        # Past half a turn the other arc is the shorter, so no move would lead back.
        reversible = (np.abs(offsets[:, axes]) < period / 2).all(axis=1)
        return proposal, np.where(reversible, (walkers.shape[1] - 1) * np.log(stretch), -np.inf)
