"""`fit_regression` as a scikit-learn estimator."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

from priorjit.shrinkage import fit_regression
from priorjit.shrinkage.regression.columns import TYPES
from priorjit.shrinkage.regression.designs import matrix, product

_ACCEPTED: dict[str, Any] = {"accept_sparse": ["csc", "csr", "coo"], "dtype": list(map(np.dtype, TYPES))}


class ShrinkageRegressor(RegressorMixin, BaseEstimator):
    """Sparse linear regression that learns its own prior, so that there is no penalty to tune.

    `prior`, `method`, `null_weight` and `max_passes` are those of `fit_regression`, and `random_state` seeds
    its chain. `unshrunk` lists columns, by position or name, to take as covariates. With `warm_start`,
    a fit begins at the previous one. Fitting sets `coef_`, `coef_sd_`, `intercept_`, `residual_var_`,
    `elbo_`, `prior_`, `converged_` and `result_`, which is the whole RegressionFit.
    """

    # For estimators that were pickled before they had these.
    null_weight: float | None = None
    unshrunk: Any = None
    random_state: Any = 0

    def __init__(
        self,
        prior: Any = None,
        *,
        method: str = "auto",
        null_weight: float | None = None,
        unshrunk: Any = None,
        random_state: Any = 0,
        max_passes: int = 10_000,
        warm_start: bool = False,
    ) -> None:
        self.prior = prior
        self.method = method
        self.null_weight = null_weight
        self.unshrunk = unshrunk
        self.random_state = random_state
        self.max_passes = max_passes
        self.warm_start = warm_start

    def _unshrunk_positions(self) -> list[int]:
        places: dict[Any, int] = {name: j for j, name in enumerate(getattr(self, "feature_names_in_", ()))}
        places |= {j: j % self.n_features_in_ for j in range(-self.n_features_in_, self.n_features_in_)}
        wanted = [] if self.unshrunk is None else np.atleast_1d(np.array(self.unshrunk, object)).tolist()
        for column in wanted:
            if column not in places or isinstance(column, bool | np.bool_):
                raise ValueError(f"`unshrunk` must list positions or names of columns of `X`, not {column!r}")
        return sorted({places[column] for column in wanted})

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the prior and the coefficients, and return the estimator."""
        start = getattr(self, "result_", None) if self.warm_start else None
        X, y = validate_data(
            self, X, y, reset=start is None, y_numeric=True, ensure_min_samples=2, **_ACCEPTED
        )
        # These columns stay in X, where their being covariates too gives them the coefficient 0.
        free, covariates = self._unshrunk_positions(), None
        if free:
            covariates = X.tocsc()[:, free].toarray() if sparse.issparse(X) else X[:, free]
        options = {name: getattr(self, name) for name in ("method", "null_weight", "max_passes")}
        seed = check_random_state(self.random_state).randint(2**31 - 1)
        fit = fit_regression(X, y, self.prior, covariates=covariates, seed=seed, start=start, **options)
        self.result_, self.prior_, self.converged_ = fit, fit.prior, fit.converged
        self.coef_, self.coef_sd_, self.intercept_ = fit.coef.copy(), fit.coef_sd.copy(), fit.intercept
        if free:
            self.coef_[free], self.coef_sd_[free] = fit.covariate_coef, fit.covariate_sd
        self.residual_var_, self.elbo_ = fit.residual_var, fit.elbo
        return self

    def _for_shrunk_columns(self, name: str) -> np.ndarray:
        check_is_fitted(self)
        values = getattr(self.result_, name).copy()
        values[self._unshrunk_positions()] = np.nan
        return values

    @property
    def lfsr_(self) -> np.ndarray:
        """Each coefficient's local false sign rate; NaN for an unshrunk one."""
        return self._for_shrunk_columns("lfsr")

    @property
    def pip_(self) -> np.ndarray:
        """Each column's posterior inclusion probability; NaN for an unshrunk one."""
        return self._for_shrunk_columns("pip")

    def predict(self, X: Any) -> np.ndarray:
        """The intercept plus `X` times the coefficients' posterior means."""
        check_is_fitted(self)
        return self.intercept_ + product(matrix(validate_data(self, X, reset=False, **_ACCEPTED)), self.coef_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
