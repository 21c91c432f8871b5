"""Shrinkage priors, and the fits that learn them: normal means, regression and trend filtering."""

from typing import Any

from priorjit.shrinkage.custom import ShrinkagePrior
from priorjit.shrinkage.normal_means import ConvergenceWarning, GridWarning, NormalMeansFit, fit_normal_means
from priorjit.shrinkage.posteriors import Posterior, posterior
from priorjit.shrinkage.priors import Ash, PointNormal
from priorjit.shrinkage.regression import RegressionFit, fit_regression, regression_objective
from priorjit.shrinkage.trend import TrendFit, fit_trend


def __getattr__(name: str) -> Any:
    """`DeclaredPrior` loads on first use, since it needs the whole compiler."""
    if name != "DeclaredPrior":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from priorjit.shrinkage.declared import DeclaredPrior

    return DeclaredPrior


__all__ = [
    "Ash",
    "ConvergenceWarning",
    "GridWarning",
    "NormalMeansFit",
    "PointNormal",
    "Posterior",
    "RegressionFit",
    "ShrinkagePrior",
    "TrendFit",
    "fit_normal_means",
    "fit_regression",
    "fit_trend",
    "posterior",
    "regression_objective",
]
