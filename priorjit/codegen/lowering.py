"""Moves work out of loops: constants into the table, and what a solver does not vary into its operands."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import sympy as sp
from sympy.logic.boolalg import Boolean

from priorjit.codegen.printer import assignments, indented, temporaries
from priorjit.derive.functions import INF, NAN, Expr
from priorjit.derive.operators import Annotated, Operator


def _rebuilt(expr: Expr, parts: Sequence[Expr]) -> Expr:
    return expr if all(new is old for new, old in zip(parts, expr.args, strict=True)) else expr.func(*parts)


@functools.lru_cache(maxsize=2**16)
def bare(expr: Expr) -> Expr:
    """Without the annotations that only derivatives need."""
    return (
        bare(expr.args[0])
        if isinstance(expr, Annotated)
        else _rebuilt(expr, [bare(part) for part in expr.args])
    )


@functools.lru_cache(maxsize=2**16)
def free_symbols(expr: Expr) -> frozenset[Expr]:
    """As SymPy's, but quick on a formula that repeats large parts."""
    if expr.is_Symbol:
        return frozenset({expr} - {INF, NAN})
    found = frozenset().union(*map(free_symbols, expr.args))
    return found - set(expr.variables) if isinstance(expr, sp.Lambda) else found


def hoisting(fixed: frozenset[Expr], name: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    """A rewrite that puts `name(part)` for each largest part whose symbols are all `fixed`."""

    @functools.cache
    def rewrite(expr: Expr) -> Expr:
        symbols = free_symbols(expr)
        if not symbols & fixed:
            return expr
        is_number = expr.is_Symbol or not isinstance(expr, Boolean | sp.Tuple | sp.Lambda)
        if symbols <= fixed and is_number:
            return name(expr)
        if expr.is_Add or expr.is_Mul:
            steady, varying = sp.sift(expr.args, lambda part: free_symbols(part) <= fixed, binary=True)
            return expr.func(rewrite(expr.func(*steady)), *map(rewrite, varying))
        return _rebuilt(expr, [rewrite(part) for part in expr.args])

    return rewrite


class Helpers:
    """Turns the Lambdas in formulas into functions of a variable and a tuple of operands."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self.lowered = functools.cache(self._lowered)

    def _lowered(self, expr: Expr) -> Expr:
        if not (isinstance(expr, Operator) and isinstance(expr.args[0], sp.Lambda | sp.Tuple)):
            return _rebuilt(expr, [self.lowered(part) for part in expr.args])
        functions = expr.args[0].args if isinstance(expr.args[0], sp.Tuple) else expr.args[:1]
        operands: dict[Expr, Expr] = {}
        rewrite = hoisting(
            free_symbols(expr.args[0]),
            lambda part: operands.setdefault(part, sp.Symbol(f"given{len(operands)}", real=True)),
        )
        x = sp.Symbol("x", real=True)
        bodies = [rewrite(function.expr).xreplace({function.variables[0]: x}) for function in functions]
        names = [sp.Symbol(self._define(body, list(operands.values()))) for body in bodies]
        return expr.func(*names, sp.Tuple(*map(self.lowered, operands)), *map(self.lowered, expr.args[1:]))

    def _define(self, body: Expr, operands: list[Expr]) -> str:
        text = "\n".join(indented(self.body(operands, body)))
        return self._names.setdefault(text, f"helper{len(self._names)}")

    def lines(self, targets: Sequence[tuple[str, Expr]], prefix: str = "t") -> list[str]:
        return assignments(
            [(name, self.lowered(bare(sp.S(value)))) for name, value in targets], temporaries(prefix)
        )

    def body(self, operands: Sequence[Expr], result: Expr) -> list[str]:
        """A function's lines: they unpack `operands`, and return the result."""
        unpack = [f"({', '.join(map(str, operands))},) = operands"] if operands else []
        *lines, last = self.lines([("result", result)])
        return [*unpack, *lines, "return " + last.removeprefix("result = ")]

    def source(self) -> list[str]:
        return [f"@inlined\ndef {name}(x, operands):\n{text}" for text, name in self._names.items()]
