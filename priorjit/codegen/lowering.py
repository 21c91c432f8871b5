"""Moves work out of loops: constants into the table, and what a solver does not vary into its operands."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import sympy as sp
from sympy.logic.boolalg import Boolean

from priorjit.codegen.printer import assignments, indented, temporaries
from priorjit.derive.operators import Operator, bare, rarely
from priorjit.derive.trees import Expr, free_symbols, rebuilt, substituted


def _renamed(expr: Expr, symbols: frozenset[Expr], name: Callable[[Expr], Expr]) -> Expr:
    return substituted(expr, {s: name(s) for s in sorted(symbols & free_symbols(expr), key=str)})


def hoisting(
    fixed: frozenset[Expr], name: Callable[[Expr], Expr], once: bool = True
) -> Callable[[Expr], Expr]:
    """A rewrite that puts `name(part)` for each largest part whose symbols are all `fixed`.

    Unless the parts are computed only `once`, none is taken out of a formula that is rarely needed.
    """

    @functools.cache
    def rewrite(expr: Expr) -> Expr:
        symbols = free_symbols(expr)
        if not symbols & fixed:
            return expr
        is_number = expr.is_Symbol or not isinstance(expr, Boolean | sp.Tuple | sp.Lambda)
        if symbols <= fixed and is_number:
            return name(expr)
        if isinstance(expr, rarely) and not once:
            return expr.func(_renamed(expr.args[0], fixed, name), *map(rewrite, expr.args[1:]))
        if expr.is_Add or expr.is_Mul:
            steady, varying = sp.sift(expr.args, lambda part: free_symbols(part) <= fixed, binary=True)
            return expr.func(rewrite(expr.func(*steady)), *map(rewrite, varying))
        return rebuilt(expr, [rewrite(part) for part in expr.args])

    return rewrite


class Helpers:
    """Turns the Lambdas in formulas into functions of a variable and a tuple of operands."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self.lowered = functools.cache(self._lowered)

    def _lowered(self, expr: Expr) -> Expr:
        if not (isinstance(expr, Operator) and isinstance(expr.args[0], sp.Lambda | sp.Tuple)):
            return rebuilt(expr, [self.lowered(part) for part in expr.args])
        functions = expr.args[0].args if isinstance(expr.args[0], sp.Tuple) else expr.args[:1]
        operands: dict[Expr, Expr] = {}

        def name(part: Expr) -> Expr:
            return operands.setdefault(part, sp.Symbol(f"given{len(operands)}", real=True))

        symbols = free_symbols(expr.args[0])
        rewrite = hoisting(symbols, name, once=False)
        if isinstance(expr, rarely):
            rewrite = functools.partial(_renamed, symbols=symbols, name=name)
        x = sp.Symbol("x", real=True)
        bodies = [substituted(rewrite(function.expr), {function.variables[0]: x}) for function in functions]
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
