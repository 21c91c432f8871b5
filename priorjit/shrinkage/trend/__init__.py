"""Trend filtering. Pickles name `TrendFit` in this module."""

from priorjit.shrinkage.trend.fit import TrendFit, fit_trend

__all__ = ["TrendFit", "fit_trend"]
