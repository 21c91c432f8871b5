"""Columns that are not shrunk. They are projected out of X and y, as centring does for the intercept."""

from __future__ import annotations

from typing import Any

import numpy as np

from priorjit.shrinkage import checks, labels


def read_covariates(covariates: Any, X: Any, rows: int) -> np.ndarray:
    if covariates is None:
        return np.zeros((rows, 0))
    if hasattr(covariates, "toarray"):
        covariates = covariates.toarray()
    values = checks.numbers("covariates", labels.aligned_rows("covariates", covariates, "X", X))
    if values.ndim not in (1, 2) or len(values) != rows:
        raise ValueError(f"`covariates` must have the {rows} rows of `X`, but has shape {values.shape}")
    checks.require("covariates", values, np.isfinite(values), "finite")
    return values[:, None] if values.ndim == 1 else values


class Covariates:
    """`basis` has orthonormal, centred columns, and `to_coef` turns coordinates in it into coefficients.

    Covariates that repeat each other or the intercept, as a full set of dummies does, share their effect.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.means = values.mean(axis=0)
        varies = np.ptp(values, axis=0) > 0
        centred = values - self.means
        centred -= centred.mean(axis=0)  # the first round's rounding
        scales = np.where(varies, np.abs(centred).max(axis=0), np.inf)
        left, singular, right = np.linalg.svd(centred / scales, full_matrices=False)
        kept = singular > 1e-9 * singular.max(initial=0.0)
        self.basis = left[:, kept]
        self.to_coef = right[kept].T / singular[kept] / scales[:, None]
