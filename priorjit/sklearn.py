"""`fit_regression` as a scikit-learn estimator."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from priorjit.shrinkage import fit_regression

_ACCEPTED: dict[str, Any] = {"accept_sparse": ["csc", "csr", "coo"], "dtype": [np.float64, np.float32]}


class ShrinkageRegressor(RegressorMixin, BaseEstimator):
    """Sparse linear regression that learns its own prior, so that there is no penalty to tune.

    `prior`, `method` and `max_passes` are those of `fit_regression`. With `warm_start`, a fit begins
    at the previous one. Fitting sets `coef_`, `coef_sd_`, `intercept_`, `residual_var_`, `elbo_`,
    `prior_`, `converged_` and `result_`, which is the whole RegressionFit.
    """

    def __init__(
        self, prior: Any = None, *, method: str = "auto", max_passes: int = 10_000, warm_start: bool = False
    ) -> None:
        self.prior = prior
        self.method = method
        self.max_passes = max_passes
        self.warm_start = warm_start

    def fit(self, X: Any, y: Any) -> Self:
        start = getattr(self, "result_", None) if self.warm_start else None
        X, y = validate_data(
            self, X, y, reset=start is None, y_numeric=True, ensure_min_samples=2, **_ACCEPTED
        )
        fit = fit_regression(X, y, self.prior, method=self.method, start=start, max_passes=self.max_passes)
        self.result_, self.prior_, self.converged_ = fit, fit.prior, fit.converged
        self.coef_, self.coef_sd_, self.intercept_ = fit.coef, fit.coef_sd, fit.intercept
        self.residual_var_, self.elbo_ = fit.residual_var, fit.elbo
        return self

    @property
    def lfsr_(self) -> np.ndarray:
        """Each coefficient's local false sign rate."""
        check_is_fitted(self)
        return self.result_.lfsr

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.intercept_ + validate_data(self, X, reset=False, **_ACCEPTED) @ self.coef_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
