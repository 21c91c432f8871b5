"""emcee's stretch move, for an ensemble in which some axes are circles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from emcee.moves import StretchMove

from priorjit.prior import Prior
from priorjit.samplers.functions import positions
from priorjit.samplers.structure import Supports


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


class PhaseStretchMove(CircularStretchMove):
    """The same for circles that move or grow with other columns: it works on each one's share of a turn."""

    def __init__(self, axes: Sequence[int], supports: Supports) -> None:
        super().__init__(axes, np.zeros(len(axes)), np.ones(len(axes)))
        self._supports = supports

    def _phases(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, period = self._supports(x)
        phases = x.copy()
        phases[:, self._axes] = (x[:, self._axes] - low) / period
        return phases, period

    def get_proposal(self, walkers: np.ndarray, others: list[np.ndarray], random: Any) -> Any:
        axes, (start, period) = self._axes, self._phases(walkers)
        proposal, factors = super().get_proposal(start, [self._phases(np.concatenate(others))[0]], random)
        phases = proposal[:, axes]
        proposal[:, axes] = walkers[:, axes]
        with np.errstate(all="ignore"):
            for _ in axes:  # one circle may depend on another, and each pass settles at least one more
                low, new_period = self._supports(proposal)
                values = low + phases * new_period
                if np.array_equal(values, proposal[:, axes], equal_nan=True):
                    break
                proposal[:, axes] = np.where(np.isfinite(values), values, proposal[:, axes])
            factors = factors + np.log(new_period / period).sum(axis=1)  # the Jacobian of the phases
        valid = np.isfinite(values).all(axis=1) & np.isfinite(factors)
        return np.where(valid[:, None], proposal, walkers), np.where(valid, factors, -np.inf)


def periodic_move(prior: Prior) -> CircularStretchMove:
    axes = positions(prior.periodic, prior.free)
    supports = Supports(prior, axes)
    if supports.moves:
        return PhaseStretchMove(axes, supports)
    (low,), (period,) = supports(np.zeros((1, prior.ndim)))
    return CircularStretchMove(axes, low, low + period)
