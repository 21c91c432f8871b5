"""Empirical Bayes for normal means. Pickles name `NormalMeansFit` in this module."""

from priorjit.shrinkage.normal_means.fit import ConvergenceWarning, NormalMeansFit, fit_normal_means
from priorjit.shrinkage.normal_means.grids import GridWarning

__all__ = ["ConvergenceWarning", "GridWarning", "NormalMeansFit", "fit_normal_means"]
