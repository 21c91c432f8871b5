"""Sparse linear regression. Pickles name `RegressionFit` in this module."""

from priorjit.shrinkage.regression.fit import fit_regression, regression_objective
from priorjit.shrinkage.regression.result import RegressionFit

__all__ = ["RegressionFit", "fit_regression", "regression_objective"]
