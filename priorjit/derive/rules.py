"""What one step of a kernel computes, and its derivatives."""

from __future__ import annotations

from collections.abc import Sequence

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive import operators as op
from priorjit.derive.expressions import applied, condition, number, of_shape
from priorjit.derive.formulas import Formulas, of_family
from priorjit.derive.functions import INF, Expr
from priorjit.derive.inverse_steps import REPAIRS, inverse_rule
from priorjit.derive.law_values import law_rule
from priorjit.derive.laws import standard_formulas
from priorjit.derive.operations import (
    Applied,
    Arithmetic,
    Derived,
    Inverse,
    LawValue,
    LogJacobian,
    OfLaw,
    Repair,
    Term,
)
from priorjit.derive.quantiles import from_cube, from_normal
from priorjit.derive.rule import VALUE, Rule, flat
from priorjit.derive.stable import log_size, unlogged
from priorjit.derive.trees import parts_of_kind
from priorjit.families.catalogue import FAMILIES
from priorjit.model.graph import Stage


def _cdf(law: Formulas, x: Expr) -> Rule:
    """A point mass maps to the middle of its stretch of the cube."""
    u = fn.minimum(unlogged(law.log_tail(x, -1)), 1) - unlogged(law.log_mass(x)) / 2
    on_support = law.log_probability(x) > -INF if law.mass and not law.density else law.covers(x)
    return Rule(u, valid=on_support & (VALUE <= INF))


def _density(law: Formulas, x: Expr) -> Rule:
    term = law.log_probability(x)
    sound = sp.And(*(total <= INF for total in parts_of_kind(term, op.normaliser)))
    return Rule(term=fn.where(sound, term, 0), sound=sound)


def _of_formula(formula: Arithmetic, operands: Sequence[Expr]) -> Rule:
    result = of_shape(_nested(formula.expression), operands, as_written=True)
    if formula.role == "check":
        return Rule(valid=condition(result))
    if formula.role == "factor":
        term = fn.grouped(number(result))
        return Rule(term=fn.where(term < INF, term, 0), sound=term < INF, pulled=term)
    return Rule(number(result), valid=VALUE <= INF if formula.role == "column" else sp.true)


def _nested(term: Term) -> object:
    return (term.function, *map(_nested, term.operands)) if isinstance(term, Applied) else term


def _of_law(step: OfLaw, x: Expr, arguments: Sequence[Expr], varies: bool) -> Rule:
    if step.quantity == "from_cube":
        return from_cube(step.law, x, arguments, varies)
    if step.quantity == "from_normal":
        return from_normal(step.law, x, arguments, varies)
    if step.quantity == "from_score":
        term = of_family(FAMILIES["Normal"], (sp.S.Zero, sp.S.One)).log_density(x)
        return from_normal(step.law, x, arguments, varies)._replace(term=term)
    law = standard_formulas(step.law, arguments).placed()
    if step.quantity == "off_mass":
        return Rule(fn.where(law.log_mass(x) > -INF, 0, 1))
    if step.quantity == "atom_below":
        through, beyond = (fn.exponential(law.log_tail(x, side)) for side in (-1, 1))
        return Rule(law.quantile(through, beyond), slope=flat)
    return _cdf(law, x) if step.quantity == "cdf" else _density(law, x)


def rule_for(step: Derived, operands: Sequence[Expr], stages: Sequence[Stage]) -> Rule:
    match step:
        case Arithmetic():
            return _of_formula(step, operands)
        case LawValue():
            return law_rule(step, *operands)
        case Inverse():
            return inverse_rule(step, operands)
        case Repair():
            return REPAIRS[step.rule](*operands)
        case LogJacobian():
            weight, *parts = operands
            slope = fn.without_cancellation(applied(step.function, *parts).diff(parts[step.position]))
            return Rule(term=-fn.times(weight, log_size(slope)))
    return _of_law(step, operands[0], operands[1:], max(stages[1:], default=0) > Stage.FIXED)
