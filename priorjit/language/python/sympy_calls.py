"""Makes a SymPy call that is given a draw return an expression of ours, as NumPy's protocols do.

SymPy has no such protocol, so its entry points are wrapped. With a result of its own, `==` would compare
formulas and give a plain False. A call that is given no draw, as all of SymPy's own are, is passed on.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import sympy as sp
from sympy.core.function import FunctionClass
from sympy.core.operations import AssocOp

from priorjit.language.python.expression import Expression, is_scalar
from priorjit.language.python.sympy_bridge import from_sympy, is_closed, to_sympy

Call = Callable[..., Any]


def _holds_draws(values: Iterable[Any]) -> bool:
    for value in values:
        if isinstance(value, Expression):
            return True
        if type(value) in (tuple, list, dict) and _holds_draws(
            value.items() if type(value) is dict else value
        ):
            return True
    return False


def _converted(value: Any) -> Any:
    """Piecewise does not convert its conditions, nor xreplace its values."""
    if type(value) is dict:
        return dict(map(_converted, value.items()))
    if type(value) in (tuple, list):
        return type(value)(map(_converted, value))
    return to_sympy(value) if isinstance(value, Expression) else value


def _handed_back(result: Any) -> Any:
    """A formula that still has symbols of its own stays SymPy's, for the next substitution."""
    return from_sympy(result) if is_scalar(result) and is_closed(result) else result


def _taking_draws(call: Call) -> Call:
    @functools.wraps(call)
    def wrapped(first: Any, /, *arguments: Any, **options: Any) -> Any:
        if not _holds_draws(arguments):
            return call(first, *arguments, **options)
        return _handed_back(call(first, *_converted(arguments), **options))

    return wrapped


def _deferring(compare: Call) -> Call:
    """So that in `sympy.pi == draw` Python asks the draw."""
    return lambda self, other: NotImplemented if isinstance(other, Expression) else compare(self, other)


FunctionClass.__call__ = _taking_draws(type.__call__)
for _kind in (AssocOp, sp.Pow, sp.Eq, sp.Ne, sp.Lt, sp.Le, sp.Gt, sp.Ge):
    _kind.__new__ = staticmethod(_taking_draws(_kind.__new__))
for _kind, _name in (sp.Basic, "subs"), (sp.Basic, "xreplace"), (sp.Lambda, "__call__"):
    setattr(_kind, _name, _taking_draws(getattr(_kind, _name)))
for _kind in (sp.Rational, sp.Float, sp.NumberSymbol):
    _kind.__eq__ = _deferring(_kind.__eq__)
sp.Basic._do_eq_sympify = _deferring(sp.Basic._do_eq_sympify)
