"""What a regression returns. Pickles name this module."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorjit.shrinkage import labels
from priorjit.shrinkage.posteriors import Posterior, posterior
from priorjit.shrinkage.regression import designs
from priorjit.shrinkage.regression.covariates import read_covariates
from priorjit.shrinkage.regression.credible_sets import CredibleSet
from priorjit.shrinkage.regression.sampled_posterior import SampledPosterior
from priorjit.shrinkage.summaries import UnderPrior


def column_names(table: Any) -> tuple[Any, ...] | None:
    """A DataFrame's labels, unless they repeat or only count the columns."""
    names = tuple(getattr(table, "columns", ()))
    return names if len(set(names)) == len(names) and names != tuple(range(len(names))) else None


def _by_name(argument: str, table: Any, wanted: tuple[Any, ...] | None) -> Any:
    names = tuple(getattr(table, "columns", ()))
    if not names or not wanted or names == wanted or len(set(names)) < len(names):
        return table
    offered = set(names)
    if missing := [name for name in wanted if name not in offered]:
        if not all(isinstance(name, str) for name in (*names, *wanted)):
            return table  # only text is surely meant as a name
        raise ValueError(f"`{argument}` lacks the column {missing[0]!r}, which the fit was given")
    return table[list(wanted)]


@dataclass(repr=False, eq=False)
class RegressionFit(UnderPrior):
    """`coef` and `coef_sd` are posterior means and standard deviations; a constant column's are 0.

    In the variational fit, each coefficient's posterior is that of a normal mean estimated as `theta`,
    with standard error `theta_se`. A sampled fit began at `variational`, whose `theta`, `elbo` and
    `passes` it keeps. `feature_names` are a DataFrame's columns.
    """

    coef: np.ndarray
    coef_sd: np.ndarray
    intercept: float
    residual_var: float
    elbo: float
    prior: Any
    converged: bool
    theta: np.ndarray
    theta_se: np.ndarray
    passes: int
    feature_names: tuple[str, ...] | None
    covariate_coef: np.ndarray | None = None
    covariate_sd: np.ndarray | None = None
    covariate_names: tuple[str, ...] | None = None
    variational: RegressionFit | None = None
    _sampled: SampledPosterior | None = None
    _credible_sets: list[CredibleSet] | None = None
    _stored = tuple(__annotations__)
    _defaults = dict.fromkeys(_stored[_stored.index("covariate_coef") :])

    def __post_init__(self) -> None:
        self._keep_prior()

    @functools.cached_property
    def posterior(self) -> Posterior | SampledPosterior:
        """The coefficients' posterior. If it is variational, correlated columns make it too sure."""
        if self._sampled is not None:
            return self._sampled
        factorised = posterior(self.theta, self.theta_se, self._prior)
        factorised._axes = self.feature_names and (self.feature_names,)
        return factorised

    @property
    def lfsr(self) -> np.ndarray:
        """Each coefficient's local false sign rate: the smaller of P(b <= 0) and P(b >= 0)."""
        return self.posterior.lfsr

    @property
    def pip(self) -> np.ndarray:
        """Each column's posterior inclusion probability: that its coefficient is not 0."""
        return 1 - self.posterior.lfdr

    @property
    def credible_sets(self) -> list[CredibleSet]:
        """Sets of correlated columns that share none, each likely to hold at least one effect."""
        if self._credible_sets is None:
            raise ValueError(
                "credible sets need draws from the posterior, and this fit is only variational; "
                'fit again with method="auto", the default'
            )
        return self._credible_sets

    def table(self) -> Any:
        """A DataFrame with a row for each column of X: ashr's columns, `pip`, and the place of its
        credible set in `credible_sets`, or -1."""
        columns = self.posterior._columns() | {"pip": self.pip}
        if self._credible_sets is not None:
            columns["credible_set"] = np.full(len(self.coef), -1)
            for number, each in enumerate(self._credible_sets):
                columns["credible_set"][each.columns] = number
        return labels.frame(columns, self.posterior._axes, self.coef.shape)

    def plot(self) -> Any:
        """A matplotlib figure of the inclusion probabilities, and of the clearest effects."""
        from priorjit.shrinkage import plots

        return plots.regression(self)

    def predict(self, X: Any, covariates: Any = None) -> np.ndarray:
        """The posterior mean of y for each row of `X`. A DataFrame's columns are matched by name."""
        values = designs.matrix(_by_name("X", X, self.feature_names))
        if values.shape[1] != len(self.coef):
            raise ValueError(f"`X` has {values.shape[1]} columns, but the fit has {len(self.coef)}")
        unshrunk = read_covariates(
            _by_name("covariates", covariates, self.covariate_names), X, values.shape[0]
        )
        weights = np.zeros(0) if self.covariate_coef is None else self.covariate_coef
        if unshrunk.shape[1] != len(weights):
            raise ValueError(
                f"the fit has {len(weights)} `covariates`, but `predict` was given {unshrunk.shape[1]}"
            )
        return self.intercept + designs.product(values, self.coef) + unshrunk @ weights

    def __repr__(self) -> str:
        state = "converged" if self.converged else "NOT converged"
        kind = "variational" if self._sampled is None else "sampled"
        return (
            f"<RegressionFit of {len(self.coef)} coefficients, {kind}, {state}: "
            f"ELBO {self.elbo:.2f}, {self._prior!r}>"
        )
