"""The coefficients' posterior, as the Markov chain found it. Pickles name this module."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from priorjit.shrinkage import checks, labels
from priorjit.shrinkage.regression.sampling import Sampled
from priorjit.shrinkage.summaries import Summaries

_FEW_DRAWS = 20
_CHUNK = 2**20  # values of the draws that are made dense at a time


class SampledPosterior(Summaries):
    """Intervals, `cdf` and `sample` read the stored draws; the rest is averaged over every sweep."""

    _stored = (
        "prior",
        "mean",
        "_sd",
        "_rates",
        "_values",
        "_places",
        "_starts",
        "_names",
        "_background",
        "_background_size",
        "sweeps",
    )

    def __init__(self, sampled: Sampled, columns: np.ndarray, width: int, names: Any) -> None:
        """`columns` are those that were sampled; any other has the coefficient 0."""
        self._prior, self.sweeps, self._names = sampled.prior, sampled.sweeps, names
        self.mean, self._sd, self._rates = np.zeros(width), np.zeros(width), np.ones((3, width))
        self.mean[columns], self._sd[columns] = sampled.mean, sampled.sd
        self._rates[:, columns] = sampled.rates
        self._background, self._background_size = None, 0.0
        if sampled.background:
            self._background, self._background_size = np.zeros((2, width)), sampled.background.size
            self._background[:, columns] = sampled.background.mean, sampled.background.sd
        draws = sampled.draws
        self._values, self._starts = draws.data, draws.indptr
        self._places = columns.astype(np.int32)[draws.indices]

    @property
    def draws(self) -> Any:
        """Joint draws of the coefficients, in the chain's order: a sparse array with a row for each."""
        from scipy import sparse

        shape = (len(self._starts) - 1, len(self.mean))
        return sparse.csr_array((self._values, self._places, self._starts), shape=shape, copy=True)

    @property
    def sd(self) -> np.ndarray:
        """Each coefficient's posterior standard deviation."""
        return self._sd

    @property
    def lfsr(self) -> np.ndarray:
        """The local false sign rate: the smaller of P(effect <= 0) and P(effect >= 0)."""
        return self._rates[1:].min(axis=0)

    def _null(self) -> np.ndarray:
        return self._rates[0].copy()

    def _signs(self) -> np.ndarray:
        null, below, above = self._rates
        return np.clip([below - null, above - null], 0.0, 1.0)

    def _by_columns(self) -> Iterator[tuple[slice, np.ndarray]]:
        draws = self.draws.tocsc()
        step = max(_CHUNK // draws.shape[0], 1)
        for first in range(0, len(self.mean), step):
            part = slice(first, first + step)
            yield part, draws[:, part].toarray()

    def interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of equal-tailed credible intervals, widened to hold also if no
        coefficient is exactly 0."""
        from scipy.special import ndtri

        tail, ends = (1 - checks.level("level", level)) / 2, np.empty((4, len(self.mean)))
        # Beyond the last few draws, the tails are taken to be at least as long as a normal's.
        resolved = max(tail, min(_FEW_DRAWS / len(self._starts), 0.025))
        for part, draws in self._by_columns():
            # At Weibull's positions, k / (n + 1), even a few draws cover at the stated rate.
            ends[:, part] = np.quantile(
                draws, [tail, 1 - tail, resolved, 1 - resolved], axis=0, method="weibull"
            )
        beyond = (ndtri(resolved) - ndtri(tail)) * self._sd
        low, high = np.minimum(ends[0], ends[2] - beyond), np.maximum(ends[1], ends[3] + beyond)
        if self._background is None:
            return low, high
        (mean, sd), z = self._background, -ndtri(tail)
        # A large effect that wanders among correlated columns inflates `sd`, and the draws have that in hand.
        most = 2 * z * self._background_size
        wide = np.clip([mean - z * sd, mean + z * sd], *self._prior._reach(float(sd.max())))
        return np.clip(wide[0], low - most, low), np.clip(wide[1], high, high + most)

    def _interval_at(self, chosen: np.ndarray, level: float) -> np.ndarray:
        return np.array(self.interval(level))[:, chosen]

    def cdf(self, threshold: Any) -> np.ndarray:
        """P(coefficient <= threshold), for one threshold or one for each column."""
        threshold = checks.thresholds(threshold, self.mean, self._axes)
        return np.concatenate(
            [np.mean(draws <= threshold[part], axis=0) for part, draws in self._by_columns()]
        )

    def sample(self, n: int, seed: Any = None) -> np.ndarray:
        """`n` of the stored joint draws, in rows. They repeat only once all have been used."""
        order = np.random.default_rng(seed).permutation(len(self._starts) - 1)
        return self.draws[np.resize(order, checks.count("n", n, 0))].toarray()

    @property
    def _axes(self) -> tuple[Any, ...] | None:
        return self._names and (self._names,)

    def table(self) -> Any:
        """A DataFrame with ashr's columns, and a row for each column of X."""
        return labels.frame(self._columns(), self._axes, self.mean.shape)

    def __repr__(self) -> str:
        return (
            f"<Posterior of {len(self.mean)} coefficients from {self.sweeps} sweeps, under {self._prior!r}>"
        )
