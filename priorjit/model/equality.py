"""`draw == number` as a condition. SymPy's own `==` compares formulas, and would quietly give False."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import sympy as sp
from sympy.core.sympify import converter

from priorjit.language.errors import PriorError


class Equality(int):
    """To `if`, and so to SymPy's insides, it is the usual False or True. In a formula it is the relation."""

    sides: tuple[Any, Any]

    @classmethod
    def of(cls, draw: Any, number: Any, differs: bool) -> Equality:
        equality = cls(differs)
        equality.sides = draw, number
        return equality

    @property
    def relation(self) -> Any:
        return (sp.Ne if self else sp.Eq)(*self.sides)

    def __invert__(self) -> Any:
        return ~self.relation


def as_number(value: Any) -> Any:
    return sp.Piecewise((1, value.relation), (0, True)) if isinstance(value, Equality) else value


def as_condition(value: Any) -> Any:
    if isinstance(value, bool):
        hint = "`==` and `!=` compare a draw with a number; for anything else write sympy.Eq or sympy.Ne."
        raise PriorError(f"this condition is a plain {value}, which no draw can change.", hint=hint)
    return value.relation if isinstance(value, Equality) else value


def _forward(name: str, convert: Callable[[Any], Any]) -> None:
    operation, name = getattr(operator, name), name.rstrip("_")
    setattr(Equality, f"__{name}__", lambda self, other: operation(convert(self), convert(other)))
    setattr(Equality, f"__r{name}__", lambda self, other: operation(convert(other), convert(self)))


for _name in ("add", "sub", "mul", "truediv", "pow", "and_", "or_"):
    _forward(_name, as_condition if _name.endswith("_") else as_number)
converter[Equality] = as_number
