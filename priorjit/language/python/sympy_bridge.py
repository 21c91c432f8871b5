"""For users of SymPy's functions: our expressions as opaque values, and SymPy's results read back."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any

import sympy as sp

from priorjit.functions.catalogue import CALLED, VALUES, is_logical
from priorjit.language.errors import PriorError, nearest
from priorjit.language.python.expression import Expression, Operand, Protocols, Text, apply

_CHAINS = {sp.Add: "add", sp.And: "and", sp.Or: "or", sp.Max: "max", sp.Min: "min"}
_RENAMED = {
    **{"Abs": "abs", "ceiling": "ceil", "loggamma": "lgamma", "Mod": "mod", "Not": "not"},
    **{"StrictLessThan": "lt", "LessThan": "le", "StrictGreaterThan": "gt", "GreaterThan": "ge"},
    **{"Equality": "eq", "Unequality": "ne", "ITE": "where"},
}
_EXTREME = 1e100  # a factor of exp(x) beyond this, or its inverse, goes back into the exponent


class _Label(sp.Dummy):
    expression: Expression


class opaque(sp.Function):
    """An expression of ours. As a symbol, SymPy would differentiate by it and find the others constant."""

    is_real = True

    def _eval_subs(self, old: Any, new: Any) -> None:
        if isinstance(old, opaque) and self.args[0].expression.operands:
            hint = "write the formula as a Python function, and call it with the other value."
            raise PriorError("SymPy cannot substitute for a draw inside an expression.", hint=hint)


def to_sympy(expression: Expression) -> Any:
    if expression.stand_in is None:
        expression.stand_in = _Label("draw")
        expression.stand_in.expression = expression
    value = opaque(expression.stand_in)
    return sp.Ne(value, 0) if is_logical(expression.operation) else value


def is_closed(expr: Any) -> bool:
    """Whether its only unknowns are expressions of ours."""
    return all(isinstance(symbol, _Label) for symbol in expr.free_symbols)


def _number(expr: Any) -> float:
    try:
        number = float(expr)
    except (TypeError, OverflowError):
        number = math.nan
    if math.isnan(number):
        raise PriorError(f"{expr} is not a real number.")
    if expr.is_finite and expr.is_nonzero and not sys.float_info.min <= abs(number) < math.inf:
        raise PriorError(
            f"SymPy has made the number {sp.N(expr, 3)!s} of this formula, and no float can hold it.",
            hint="write the formula with pj.exp, pj.log and so on, which leave arithmetic as it is written.",
        )
    return number


def _ratio(product: Any) -> tuple[list[Any], list[Any]]:
    """The factors above and below the line. SymPy holds k / 49 as k * (1/49), whose floor is another."""
    coefficient, factors = product.as_coeff_Mul()[0], list(sp.Mul.make_args(product.as_coeff_Mul()[1]))
    growth = next((factor for factor in factors if isinstance(factor, sp.exp)), None)
    if growth is not None and coefficient.is_Float and not 1 / _EXTREME < abs(coefficient) < _EXTREME:
        # SymPy turns exp(x - 700.0) into 1e-304 * exp(x), which overflows where the first does not.
        exponent = growth.args[0] + sp.log(abs(coefficient))
        factors[factors.index(growth)] = sp.exp(exponent, evaluate=False)
        coefficient = sp.sign(coefficient)
    is_small_fraction = coefficient.is_Rational and coefficient.q < 2**53
    top, bottom = coefficient.as_numer_denom() if is_small_fraction else (coefficient, sp.S.One)
    above, below = [top], [bottom]
    for factor in factors:
        if factor.is_Pow and factor.exp is sp.S.NegativeOne:
            below.append(factor.base)
        else:
            above.append(factor)
    return [v for v in above if v is not sp.S.One], [v for v in below if v is not sp.S.One]


def _parts(expr: Any) -> list[Any]:
    if isinstance(expr, opaque) or expr.is_number:
        return []
    if expr.is_Mul:
        return [factor for side in _ratio(expr) for factor in side]
    if isinstance(expr, sp.Piecewise):
        return [part for pair in expr.args for part in pair.args]
    return list(expr.args)


def _combined(expr: Any, parts: list[Operand]) -> Operand:
    if isinstance(expr, opaque):
        return expr.args[0].expression
    if expr.is_Symbol:
        return Text("name", expr.name)
    if expr is sp.true or expr is sp.false:
        return float(bool(expr))
    if expr.is_number:
        return _number(expr)
    if expr.is_Mul:
        count = len(_ratio(expr)[0])
        above = functools.reduce(functools.partial(apply, "mul"), parts[:count] or [1.0])
        return functools.reduce(functools.partial(apply, "div"), parts[count:], above)
    if isinstance(expr, sp.Piecewise):
        if expr.args[-1].cond is not sp.true:
            raise PriorError("a Piecewise needs a last piece whose condition is True.")
        value = parts[-2]
        for chosen, condition in zip(parts[-4::-2], parts[-3::-2], strict=True):
            value = apply("where", condition, chosen, value)
        return value
    if type(expr) in _CHAINS:
        return functools.reduce(functools.partial(apply, _CHAINS[type(expr)]), parts)
    name = "pow" if expr.is_Pow else _RENAMED.get(type(expr).__name__, type(expr).__name__)
    if name not in VALUES:
        raise PriorError(f"there is no function `{name}` in a declaration.", None, nearest(name, CALLED))
    return apply(name, *parts)


def from_sympy(root: Any) -> Operand:
    """Depth first with a stack of our own, since a recurrence may be deeper than Python's."""
    done: dict[Any, Operand] = {}
    pending = [root]
    while pending:
        parts = _parts(expr := pending[-1])
        if waiting := [part for part in parts if part not in done]:
            pending += waiting
        elif pending.pop() not in done:
            done[expr] = _combined(expr, [done[part] for part in parts])
    return done[root]


Protocols.to_sympy, Protocols.from_sympy = to_sympy, from_sympy
