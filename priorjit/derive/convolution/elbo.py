"""The slopes of minus the ELBO of a linear model, in which each coefficient is a normal mean."""

from __future__ import annotations

import sympy as sp

from priorjit.derive.functions import Expr

# Of one coefficient, in standard errors: its posterior mean and standard deviation, what shrinking took
# from its estimate, and its column's product with the residual.
coef, sd, shrunk, pull = sp.symbols("coef sd shrunk pull", real=True)
rows, misfit = sp.symbols("rows misfit", positive=True)  # the second is the squared residual over sigma²
_move, _log_sigma, _nudge = sp.symbols("move log_sigma nudge", real=True)  # 0 where slopes are taken


def _term(is_scaled: bool) -> Expr:
    """One coefficient's part, to first order. By Tweedie's formulas, the log marginal's slope in the
    estimate is -shrunk, and the mean's is sd². A scaled prior grows with sigma."""
    estimate, error = coef + shrunk + _move, sp.exp(_log_sigma)
    growth = error if is_scaled else sp.S.One
    moved = estimate / growth - (coef + shrunk)
    mean, log_marginal = growth * (coef + sd**2 * moved) + _nudge, -shrunk * moved - sp.log(growth)
    return -pull * (mean - coef) - log_marginal - sp.log(error) - (estimate - mean) ** 2 / (2 * error**2)


def _slope(value: Expr, variable: Expr) -> Expr:
    slope = sp.expand(value.diff(variable).xreplace(dict.fromkeys([_move, _log_sigma, _nudge], 0)))
    return sp.collect(slope, sd, sp.factor)


def slopes() -> dict[str, Expr]:
    """Under an unscaled prior, the slope in log sigma lacks the part that the prior's kernels give."""
    return {
        "in_mean": _slope(_term(False), _nudge),
        "in_estimate": _slope(_term(False), _move),
        "in_log_sigma": _slope(_term(False), _log_sigma),
        "in_log_sigma_if_scaled": _slope(_term(True), _log_sigma),
        "of_likelihood": _slope(misfit * sp.exp(-2 * _log_sigma) / 2 + rows * _log_sigma, _log_sigma),
    }
