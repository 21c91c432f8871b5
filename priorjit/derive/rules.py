"""What one step of a kernel computes, and its derivatives, from the step's shape.

A shape is `(kind, detail, varies)`; `varies` says which of the step's operands change from row to row.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive import operators as op
from priorjit.derive import undoing
from priorjit.derive.expressions import applied, condition, number, of_shape
from priorjit.derive.formulas import Formulas
from priorjit.derive.functions import INF, Expr
from priorjit.derive.laws import standard_formulas
from priorjit.derive.quantiles import from_cube, from_normal
from priorjit.derive.rule import VALUE, Rule, flat
from priorjit.derive.stable import log_size, unlogged
from priorjit.derive.trees import parts_of_kind


def _cdf(law: Formulas, x: Expr) -> Rule:
    """A point mass maps to the middle of its stretch of the cube."""
    u = fn.minimum(unlogged(law.log_tail(x, -1)), 1) - unlogged(law.log_mass(x)) / 2
    on_support = law.log_probability(x) > -INF if law.mass and not law.density else law.covers(x)
    return Rule(u, valid=on_support & (VALUE <= INF))


def _density(law: Formulas, x: Expr) -> Rule:
    term = law.log_probability(x)
    sound = sp.And(*(total <= INF for total in parts_of_kind(term, op.normaliser)))
    return Rule(term=fn.where(sound, term, 0), sound=sound)


def rule_for(shape: Any, operands: Sequence[Expr]) -> Rule:
    kind, detail, varies = shape
    if kind in ("value", "column"):
        value = number(of_shape(detail, operands, as_written=True))
        return Rule(value, valid=VALUE <= INF if kind == "column" else sp.true)
    if kind == "check":
        return Rule(valid=condition(of_shape(detail, operands, as_written=True)))
    if kind in undoing.RULES:
        return undoing.RULES[kind](*detail, *operands)
    if kind == "stretch":
        operation, position = detail
        weight, *parts = operands
        slope = fn.without_cancellation(applied(operation, *parts).diff(parts[position]))
        return Rule(term=-fn.times(weight, log_size(slope)))
    x, arguments = operands[0], operands[1:]
    if kind in ("from_cube", "from_normal"):
        return (from_cube if kind == "from_cube" else from_normal)(detail, x, arguments, any(varies[1:]))
    law = standard_formulas(detail, arguments).placed()
    if kind == "off_mass":
        return Rule(fn.where(law.log_mass(x) > -INF, 0, 1))
    if kind == "atom_below":
        through, beyond = (fn.exponential(law.log_tail(x, side)) for side in (-1, 1))
        return Rule(law.quantile(through, beyond), slope=flat)
    return _cdf(law, x) if kind == "cdf" else _density(law, x)
