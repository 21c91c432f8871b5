"""The steps from a free column back to its draw, with a bound on the rounding error on the way.

A large offset leaves a draw few digits. The bound says when a value that came back just outside the
support, or just off a point mass, was on it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive import operators as op
from priorjit.derive.derivatives import derivative
from priorjit.derive.expressions import applied
from priorjit.derive.formulas import clipped
from priorjit.derive.functions import Expr
from priorjit.derive.inversion import solutions
from priorjit.derive.operations import Inverse
from priorjit.derive.rule import VALUE, Rule, flat
from priorjit.functions.catalogue import FUNCTIONS
from priorjit.simd.elementary import TINY

_ROUNDING = 2e-15  # relative, of one operation and its inverse
_LAST_PLACE = 1 / 16  # of that


def inverse_of(
    operation: str, position: int, kind: str, y: Expr, offset: Expr, sign: Expr, others: Sequence[Expr]
) -> Expr:
    """The operand from the result, on the `Branch` of this kind, offset and sign."""
    unknown = sp.Dummy(real=True)
    if kind == "odd":
        return fn.sign(y) * fn.absolute(y) ** (1 / others[0])
    inverse = next(solutions(applied(operation, *others[:position], unknown, *others[position:]), unknown, y))
    return inverse if kind == "only" else offset + sign * inverse


def _within(x: Expr, error: Expr, margin: Expr, low: Expr, high: Expr) -> Expr:
    """x in its range, and with `margin` a last place inside it, where a density is neither 0 nor infinite."""
    inset = fn.times(margin, fn.minimum(_LAST_PLACE * error, (high - low) / 4))
    return clipped(x, low + inset, high - inset)


def _is_near(x: Expr, error: Expr, low: Expr, high: Expr) -> Expr:
    held = clipped(x, low, high)
    return sp.Eq(held, x) | (fn.absolute(held - x) <= error)


def _inverted(operation: str, position: int, kind: str, *operands: Expr) -> tuple[Expr, Expr, Expr]:
    """The operand, the bound on its error, and whether the result is one that the operation can give."""
    result, error, margin, offset, sign, low, high, *others = operands
    y, error = sp.Dummy(real=True), error + _ROUNDING * fn.absolute(result)
    inverse, possible = inverse_of(operation, position, kind, y, offset, sign, others), sp.true
    if not FUNCTIONS[operation].is_arithmetic:
        possible = _is_near(result, error, low, high)
        result = op.rounded(_within(result, _ROUNDING * fn.absolute(result), margin, low, high), result)
    operand = fn.grouped(inverse.xreplace({y: result}))
    slope = derivative(inverse, y).xreplace({y: result})
    return operand, fn.times(error, fn.absolute(slope)) + _ROUNDING * fn.absolute(operand), possible


def inverse_rule(step: Inverse, operands: Sequence[Expr]) -> Rule:
    which = step.function, step.position, step.branch
    if step.gives == "error":
        return Rule(_inverted(*which, *operands)[1], slope=flat)
    low, high, *operands = operands
    result, _, margin, offset, sign, _, _, *others = operands
    if step.gives == "operand":
        y = sp.Dummy(real=True)
        return Rule(inverse_of(*which, y, offset, sign, others).xreplace({y: result}))
    operand, error, possible = _inverted(*which, *operands)
    return Rule(
        _within(operand, error, margin, low, high),
        valid=possible & _is_near(operand, error, low, high),
        slope=functools.partial(derivative, operand),
    )


def _settle(x: Expr, error: Expr, margin: Expr, low: Expr, high: Expr) -> Rule:
    """Into bounds that depend on other parameters."""
    value = fn.where(_is_near(x, error, low, high), _within(x, error, margin, low, high), x)
    return Rule(value, slope=functools.partial(derivative, x))


def _last_share(remainder: Expr, given: Expr, previous: Expr, slack: Expr) -> Rule:
    """A simplex's last share: as `given` if the others agree, since their remainder has lost a tiny one.

    Shares that sum to 1 but for rounding leave a sliver, so that their density is finite.
    """
    agrees = (given > 0) & (fn.absolute(given - remainder) <= slack)
    value = fn.where(agrees, given, fn.maximum(remainder, fn.maximum(1e-17 * previous, TINY)))
    return Rule(
        value, valid=(remainder >= -slack) & (VALUE > 0), slope=functools.partial(derivative, remainder)
    )


REPAIRS: dict[str, Callable[..., Rule]] = {
    "settle": _settle,
    "last_share": _last_share,
    "discrete": lambda x: Rule(x, slope=flat),
}
