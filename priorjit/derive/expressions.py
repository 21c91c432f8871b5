"""The model's operations in SymPy.

An expression's shape is a nested tuple `(operation, operand, ...)`, in which an int is the position
of an argument and a float is itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import sympy as sp
from sympy.logic.boolalg import Boolean

from priorjit.derive import functions as fn
from priorjit.derive.functions import Expr
from priorjit.derive.joint import latent
from priorjit.functions.catalogue import FUNCTIONS


def condition(value: Expr) -> Expr:
    return value if isinstance(value, Boolean) and not value.is_Symbol else sp.Ne(value, 0)


def number(value: Expr) -> Expr:
    return fn.where(value, 1, 0) if isinstance(value, Boolean) and not value.is_Symbol else value


def applied(operation: str, *operands: Expr) -> Expr:
    if operation == "latent":  # a joint Empirical's own, which reads a table
        return latent(*operands)
    function = FUNCTIONS[operation]
    conditions, numbers = operands[: function.conditions], operands[function.conditions :]
    return function.form(fn.NAMESPACE, *map(condition, conditions), *map(number, numbers))


def of_shape(shape: Any, arguments: Sequence[Expr], as_written: bool = False) -> Expr:
    """With `as_written`, SymPy may not reorder or cancel, so the rounding and the domain stay the user's."""
    if not isinstance(shape, tuple):
        return arguments[shape] if isinstance(shape, int) else sp.Rational(shape)
    operands = [of_shape(part, arguments, as_written) for part in shape[1:]]
    if shape[0] in ("log2", "log10") and not as_written:
        return getattr(fn, shape[0]).definition(number(operands[0]))
    if as_written:
        operands = [
            fn.grouped(v) if isinstance(v, sp.Add | sp.Mul | sp.Pow | sp.log | sp.exp) else v
            for v in operands
        ]
    if as_written and shape[0] in ("min", "max"):  # the machine's would drop a NaN in second place
        return fn.where(number(operands[1]) <= fn.INF, applied(shape[0], *operands), fn.NAN)
    return applied(shape[0], *operands)
