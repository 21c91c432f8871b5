"""What every posterior offers, however it was computed."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import numpy as np

from priorjit.shrinkage.base import Prior
from priorjit.shrinkage.priors import as_shrinkage_prior
from priorjit.shrinkage.storage import Stored


def _running_rate(local: np.ndarray) -> np.ndarray:
    """For each row, the mean of the local rates that are no larger than its own."""
    ordered = np.sort(local, axis=None)
    means = np.cumsum(ordered) / np.arange(1, len(ordered) + 1)
    last = np.searchsorted(ordered, local, side="right") - 1
    return np.where(np.isnan(local), np.nan, means[last])


class UnderPrior(Stored):
    """A result whose `prior` its user may update in place. What it works out later, it works out from
    `_prior`, which has the kernels and stays as it was."""

    prior: Any

    @functools.cached_property
    def _prior(self) -> Prior:
        return as_shrinkage_prior(self.prior)

    def _keep_prior(self) -> None:
        if isinstance(self.prior, Prior):  # a compiled prior cannot change
            self._prior = self.prior.copy()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"prior": self._prior._public()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._keep_prior()


class Summaries(UnderPrior):
    mean: np.ndarray

    @functools.cached_property
    def prior(self) -> Any:
        """The prior. For a declaration, it is the compiled prior with the hyper-parameters in use."""
        return self._prior.copy()._public()

    def _null(self) -> np.ndarray:
        raise NotImplementedError

    def _signs(self) -> np.ndarray:
        """The probabilities of a negative and of a positive effect."""
        raise NotImplementedError

    @property
    def sd(self) -> np.ndarray:
        """Each effect's posterior standard deviation."""
        raise NotImplementedError

    @property
    def lfsr(self) -> np.ndarray:
        """The local false sign rate: the smaller of P(effect <= 0) and P(effect >= 0)."""
        raise NotImplementedError

    @functools.cached_property
    def lfdr(self) -> np.ndarray:
        """The local false discovery rate: the probability that the effect is exactly 0."""
        null = self._null()
        if not self._prior._has_mass_at_zero() and not np.nansum(null):
            message = "this prior has no point mass at 0, so the lfdr is 0 whatever the data; use the lfsr"
            warnings.warn(message, stacklevel=3)
        return null

    @property
    def svalue(self) -> np.ndarray:
        """The expected share of wrong signs among this row and all with a smaller lfsr."""
        return _running_rate(self.lfsr)

    @property
    def qvalue(self) -> np.ndarray:
        """The expected share of zeros among this row and all with a smaller lfdr."""
        return _running_rate(self.lfdr)

    def _columns(self) -> dict[str, Any]:
        """Under ashr's names. Those of signs are left out if the prior cannot give them."""
        columns: dict[str, Any] = {}
        if self._prior._family().functions.HAS_TAILS:
            negative, positive = self._signs()
            columns = {
                "NegativeProb": negative,
                "PositiveProb": positive,
                "lfsr": self.lfsr,
                "svalue": self.svalue,
            }
        return columns | {
            "lfdr": self.lfdr,
            "qvalue": self.qvalue,
            "PosteriorMean": self.mean,
            "PosteriorSD": self.sd,
        }
