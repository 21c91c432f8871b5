"""Shrinkage priors, and the fits that learn them: normal means, regression and trend filtering."""

from priorjit.shrinkage.custom import ShrinkagePrior
from priorjit.shrinkage.normal_means import ConvergenceWarning, GridWarning, NormalMeansFit, fit_normal_means
from priorjit.shrinkage.posteriors import Posterior, posterior
from priorjit.shrinkage.priors import Ash, PointNormal
from priorjit.shrinkage.regression import RegressionFit, fit_regression, regression_objective
from priorjit.shrinkage.trend import TrendFit, fit_trend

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
