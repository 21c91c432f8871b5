"""A distribution's density, CDF or quantile as a value."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from priorjit.derive import functions as fn
from priorjit.derive.derivatives import derivative
from priorjit.derive.functions import INF, NAN, Expr
from priorjit.derive.laws import standard_formulas
from priorjit.derive.operations import LawValue
from priorjit.derive.quantiles import from_cube, from_normal
from priorjit.derive.rule import Rule
from priorjit.derive.stable import unlogged


def _arguments(step: LawValue, operands: Sequence[Expr]) -> list[Expr]:
    """In the law's own order."""
    tables, numbers = iter(operands[len(operands) - sum(step.are_tables) :]), iter(operands)
    return [next(tables if is_table else numbers) for is_table in step.are_tables]


def law_rule(step: LawValue, x: Expr, *operands: Expr) -> Rule:
    """Its value is NaN where x is."""
    arguments = _arguments(step, operands)
    if step.quantity == "normal quantile":
        rule = from_normal(step.law, x, arguments, True)
        return Rule(fn.where(x <= INF, rule.value, NAN), slope=rule.slope)
    if step.quantity == "quantile":
        rule = from_cube(step.law, x, arguments, True)
        return Rule(fn.where((x >= 0) & (x <= 1), rule.value, NAN), slope=rule.slope)
    law = standard_formulas(step.law, arguments).placed()
    if step.quantity == "cdf":
        value = fn.minimum(unlogged(law.log_tail(x, -1)), 1)
    else:
        value = (
            law.log_probability(x) if step.quantity == "logpdf" else fn.exponential(law.log_probability(x))
        )
    return Rule(fn.where(x <= INF, value, NAN), slope=functools.partial(derivative, value))
