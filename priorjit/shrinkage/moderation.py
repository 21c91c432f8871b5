"""Standard errors that are themselves estimates, turned into ones that may be taken as known.

Two steps, of which neither is enough alone. The variances are moderated across the rows (Smyth, 2004),
or a row whose variance came out small by chance looks like a discovery. Then each error is widened until
the normal distribution gives the p-value that Student's t did.
"""

from __future__ import annotations

import math

import numpy as np

from priorjit.shrinkage import checks

_LEAST_ROWS = 3  # to learn the variances' distribution from


def _variance_prior(s: np.ndarray, df: np.ndarray) -> tuple[float, float]:
    """The degrees of freedom and scale of an inverse chi-squared prior, from the moments of log s²."""
    from scipy import optimize, special

    logs = 2 * np.log(s) - special.digamma(df / 2) + np.log(df / 2)
    halves, counts = np.unique(df / 2, return_counts=True)
    excess = logs.var(ddof=1) - np.average(special.polygamma(1, halves), weights=counts)
    most = df.sum() / 2  # the rows cannot know more than all their replicates do
    if excess <= special.polygamma(1, most):
        return 2 * most, float(s.max() * np.sqrt(np.average((s / s.max()) ** 2, weights=df)))
    half = math.exp(
        optimize.brentq(lambda t: special.polygamma(1, math.exp(t)) - excess, -30, math.log(most))
    )
    return 2 * half, math.exp((logs.mean() + special.digamma(half) - math.log(half)) / 2)


def _t_over_z(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """|t| over the normal score that has the same tail."""
    from scipy import special

    t = np.maximum(np.abs(t), 1e-5)  # the ratio is flat at 0, where both vanish
    z = -special.ndtri(special.stdtr(df, -t))
    # Where the tail underflows, its leading term is as good.
    far = ~np.isfinite(z)
    z[far] = np.sqrt(df[far] * np.logaddexp(0.0, 2 * np.log(t[far]) - np.log(df[far])))
    return t / z


def adjusted_errors(
    x: np.ndarray, s: np.ndarray, df: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The errors after both steps; and after the first, with their degrees of freedom.

    `x` is measured from the null value. Rows with a NaN stay missing, and those with df = inf stay as given.
    """
    s = np.where(np.isnan(df), np.nan, s)
    checks.without_missing(x, s)
    is_known = ~np.isnan(x) & (s < np.inf)
    checks.require("df", df, (df > 0) | ~is_known, "positive")
    rows = np.flatnonzero(is_known & (df < np.inf))
    errors, freedom = s[rows], df[rows]
    # One value for all the rows is a pooled estimate already, and has no more freedom for being repeated.
    if np.count_nonzero(errors) >= _LEAST_ROWS and errors.min() < errors.max():
        prior_df, scale = _variance_prior(errors[errors > 0], freedom[errors > 0])
        share = freedom / (freedom + prior_df)
        errors = np.hypot(np.sqrt(share) * errors, np.sqrt(1 - share) * scale)
        freedom = np.minimum(freedom + prior_df, freedom.sum())
    elif not errors.all():
        raise ValueError(
            f"`s` is 0 in row {rows[errors.argmin()]}, and with `df` that is only an estimate; "
            f"it takes {_LEAST_ROWS} rows with a positive `s` to improve on it"
        )
    widened, df = s.copy(), np.full(len(s), np.inf)
    df[rows] = freedom
    s[rows], widened[rows] = errors, errors * _t_over_z(x[rows] / errors, freedom)
    return widened, s, df
