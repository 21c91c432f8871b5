"""SymPy's formulas as a kernel's expressions and statements."""

from __future__ import annotations

import functools
import importlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import sympy as sp

from priorjit.derive.functions import Defined
from priorjit.derive.operators import Operator, bare, rarely
from priorjit.derive.trees import Expr, free_symbols, rebuilt, substituted
from priorjit.kernel import library
from priorjit.kernel.code import (
    Assign,
    Body,
    Definition,
    Expression,
    Invocation,
    Name,
    Number,
    Operation,
    Return,
    call,
    operation,
    parts,
)
from priorjit.kernel.hoisting import hoisting, with_names
from priorjit.simd.elementary import HUGE, TINY

_LIMITS = {TINY: "TINY", HUGE: "HUGE", math.inf: "inf"}
_ELEMENTARY = ("priorjit.simd.elementary", "priorjit.simd.lanes", "priorjit.numerics.normal")
_LONGEST_STATEMENT, _SHORTEST_PART = 12, 3  # names, numbers and operations
_RENAMED = {
    "Abs": "abs",
    "absolute": "abs",
    "exponential": "exp",
    "loggamma": "log_gamma",
    "ceiling": "ceil",
}
_LARGEST_WRITTEN_POWER = 64


class UnsupportedFunctionError(ValueError):
    """A formula calls a function that kernels do not have."""


def _number(value: float) -> Expression:
    if value < 0:
        return operation("-", _number(-value))
    if math.isnan(value):
        return Name("nan")
    return Name(_LIMITS[value]) if value in _LIMITS else Number(value)


def _value_of(expr: Expr) -> float | None:
    """The float that a formula with no symbols comes to."""
    if not (isinstance(expr, sp.Expr) and expr.is_number) or expr.has(sp.core.function.AppliedUndef):
        return None
    value = expr.evalf(20) if expr.is_finite else expr
    if value is sp.zoo:
        return math.nan
    return float(value) if value.is_Number else None


def _is_plain_number(expr: Expr) -> bool:
    return bool(expr.is_number and expr.is_finite and expr.evalf().is_Number)


def _folded(operator: str, operands: Iterable[Expression]) -> Expression:
    return functools.reduce(functools.partial(operation, operator), operands)


def _product(expr: Expr, negated: bool = False) -> Expression:
    """Numeric factors fold into one, and negative powers become a division."""
    numbers, rest = sp.sift(expr.args, _is_plain_number, binary=True)
    coefficient = float(sp.Mul(*numbers).evalf(20))
    divisors, factors = sp.sift(rest, lambda f: bool(f.is_Pow and f.exp.is_Rational and f.exp < 0), True)
    above = [expression(factor) for factor in factors]
    if abs(coefficient) != 1 or not above:
        above.insert(0, _number(abs(coefficient)))
    below = [expression(sp.Pow(divisor.base, -divisor.exp)) for divisor in divisors]
    if (coefficient < 0) != negated:
        above[0] = operation("-", above[0])
    return _folded("/", [_folded("*", above), *below])


def _sum(expr: Expr) -> Expression:
    numbers, others = sp.sift(expr.args, _is_plain_number, binary=True)
    first, *terms = [sp.Add(*numbers).evalf(20), *others] if numbers else others
    total = expression(first)
    for term in terms:
        if term.as_coeff_Mul()[0] < 0:
            total = operation("-", total, _product(term, negated=True) if term.is_Mul else expression(-term))
        else:
            total = operation("+", total, expression(term))
    return total


def _power(base: Expr, exponent: Expr) -> Expression:
    if not exponent.is_Rational or exponent.q > 2 or abs(exponent) > _LARGEST_WRITTEN_POWER:
        return call("power", expression(base), expression(exponent))
    product = factor = call("sqrt", expression(base)) if exponent.q == 2 else expression(base)
    for bit in bin(abs(exponent.p))[3:]:
        product = call("square", product)
        product = operation("*", product, factor) if bit == "1" else product
    return product if exponent > 0 else operation("/", Number(1.0), product)


def _choice(pieces: Sequence[Expr]) -> Expression:
    result: Expression = Name("nan")
    for value, condition in reversed(pieces):
        is_last = condition == sp.true
        result = (
            expression(value) if is_last else call("where", expression(condition), expression(value), result)
        )
    return result


def _evaluated(expr: Expr) -> Expr:
    """An elementary function of numbers is its value."""
    name = type(expr).__name__
    if not (isinstance(expr, Defined) and all(part.is_Number for part in expr.args)):
        return expr
    if name == "grouped":
        return expr.args[0] if expr.args[0].is_finite else expr
    if (home := library.HOMES.get(name := _RENAMED.get(name, name))) not in _ELEMENTARY:
        return expr
    with np.errstate(all="ignore"):
        value = float(getattr(importlib.import_module(home), name)(*map(np.float64, expr.args)))
    return sp.Rational(value) if value % 1 == 0 else sp.Float(value, 17) if math.isfinite(value) else expr


def _shortened(value: Expression, names: Iterator[Name], earlier: list[Assign]) -> Expression:
    """An expression that fits on a line. Assignments that name its long parts are added to `earlier`."""
    if not isinstance(value, Invocation | Operation):
        return value
    operands = [_shortened(operand, names, earlier) for operand in value.operands]
    sizes = [len(list(parts(operand))) for operand in operands]
    while sum(sizes) > _LONGEST_STATEMENT and max(sizes) > _SHORTEST_PART:
        k = sizes.index(max(sizes))
        earlier.append(Assign(name := next(names), operands[k]))
        operands[k], sizes[k] = name, 1
    return replace(value, operands=tuple(operands))


def _function(expr: Expr) -> Expression:
    name = type(expr).__name__
    if name == "item":
        return operation("[]", expression(expr.args[0]), Number(int(expr.args[1])))
    if name == "polygamma":
        if expr.args[0] != 0:
            raise UnsupportedFunctionError("kernels have no derivative of the digamma function")
        return call("digamma", expression(expr.args[1]))
    operands = tuple(map(expression, expr.args))
    if name == "grouped":
        return operands[0]
    if name == "Heaviside":
        return operation("+", Number(0.5), operation("*", Number(0.5), call("sign", operands[0])))
    if name in ("Max", "Min"):
        return functools.reduce(lambda rest, first: call(f"{name.lower()}imum", first, rest), operands[::-1])
    name = _RENAMED.get(name, name)
    if name not in library.HOMES and name != "abs" and not getattr(expr, "is_generated", False):
        raise UnsupportedFunctionError(f"kernels have no function `{name}`")
    return Invocation(name, operands)


def expression(expr: Expr) -> Expression:
    """Symbols become names, so those must be identifiers that the generator chose."""
    expr = sp.S(expr)
    if expr.is_Symbol:
        return Name(f"_{expr.name}" if expr.is_Dummy else expr.name)
    if expr is sp.true or expr is sp.false:
        return Number(bool(expr))
    if (value := _value_of(expr)) is not None:
        return _number(value)
    if expr.is_Add:
        return _sum(expr)
    if expr.is_Mul:
        return _product(expr)
    if expr.is_Pow:
        return _power(*expr.args)
    if isinstance(expr, sp.Piecewise):
        return _choice(expr.args)
    if isinstance(expr, sp.ITE):
        return expression(expr.to_nnf())
    if isinstance(expr, sp.Tuple):
        return operation(",", *map(expression, expr.args))
    if isinstance(expr, sp.Not):
        return operation("~", expression(expr.args[0]))
    if expr.is_Relational or isinstance(expr, sp.And | sp.Or):
        operator = expr.rel_op if expr.is_Relational else "&" if isinstance(expr, sp.And) else "|"
        return _folded(operator, map(expression, expr.args))
    return _function(expr)


class Lowering:
    """Lowers the formulas of one module. Each `Lambda` becomes a helper of a variable and operands."""

    def __init__(self) -> None:
        self._helpers: dict[Body, str] = {}
        self._costs: dict[str, int] = {}
        self._closed = functools.cache(self._with_helpers)

    def _with_helpers(self, expr: Expr) -> Expr:
        if not (isinstance(expr, Operator) and isinstance(expr.args[0], sp.Lambda | sp.Tuple)):
            return _evaluated(rebuilt(expr, [self._closed(part) for part in expr.args]))
        functions = expr.args[0].args if isinstance(expr.args[0], sp.Tuple) else expr.args[:1]
        operands: dict[Expr, Expr] = {}

        def name(part: Expr) -> Expr:
            return operands.setdefault(part, sp.Symbol(f"given{len(operands)}", real=True))

        symbols = free_symbols(expr.args[0])
        rewrite = hoisting(symbols, name, once=False)
        if isinstance(expr, rarely):
            rewrite = functools.partial(with_names, symbols=symbols, name=name)
        x = sp.Symbol("x", real=True)
        bodies = [substituted(rewrite(function.expr), {function.variables[0]: x}) for function in functions]
        names = [sp.Symbol(self._helper(body, list(operands.values()))) for body in bodies]
        return expr.func(*names, sp.Tuple(*map(self._closed, operands)), *map(self._closed, expr.args[1:]))

    def _helper(self, result: Expr, operands: list[Expr]) -> str:
        body = self.function_body(operands, result)
        name = self._helpers.setdefault(body, f"helper{len(self._helpers)}")
        self._costs[name] = self.cost(body)
        return name

    def assignments(self, targets: Sequence[tuple[Expression, Expr]], prefix: str = "t") -> Body:
        """Gives each target its value. Shared parts are computed once, as `prefix` and a number."""
        names = (sp.Symbol(f"{prefix}{number}") for number in itertools.count())
        shared, results = sp.cse([self._closed(bare(sp.S(v))) for _, v in targets], names, order="none")
        pairs = [(Name(name.name), value) for name, value in shared]
        own = [(target, value) for (target, _), value in zip(targets, results, strict=True)]
        more = (Name(f"{prefix}{number}") for number in itertools.count(len(shared)))
        body: list[Assign] = []
        for target, value in [*pairs, *own]:
            short = _shortened(expression(value), more, body)
            body.append(Assign(target, short))
        return tuple(body)

    def function_body(self, operands: Sequence[Expr], result: Expr) -> Body:
        """It unpacks the symbols from a tuple called `operands`, and returns the result."""
        unpacking = [Assign(expression(sp.Tuple(*operands)), Name("operands"))] if operands else []
        *shared, last = self.assignments([(Name("result"), result)])
        assert isinstance(last, Assign)
        return *unpacking, *shared, Return(last.value)

    def cost(self, body: Body) -> int:
        return library.cost(body, self._costs)

    def helpers(self) -> list[Definition]:
        return [
            Definition(name, ("x", "operands"), body, Name("inlined")) for body, name in self._helpers.items()
        ]
