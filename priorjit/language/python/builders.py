"""`pj.Normal`, `pj.exp` and their kin."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from priorjit.functions.catalogue import REDUCTIONS, SPELLINGS
from priorjit.language.errors import PriorError
from priorjit.language.python.draws import Draw, drawn
from priorjit.language.python.expression import Expression, Operand, as_array, broadcast, elementwise, operand
from priorjit.model.distributions import CALLABLE


def checked_condition(value: Any) -> Any:
    if isinstance(value, bool):
        hint = "`==` and `!=` on a formula of SymPy's give one; write sympy.Eq or sympy.Ne there."
        raise PriorError(f"this condition is a plain {value}, which no draw can change.", hint=hint)
    return value


def _reduced(name: str, *items: Any) -> Operand:
    operands = [operand(item) for item in items]
    if any(isinstance(item, Expression) for item in operands):
        return Expression(name, operands)
    if not operands and name != "sum":
        raise PriorError(f"{name} of an empty list is undefined.")
    return operand(getattr(np, name)(operands))


def _reduction(name: str) -> Callable[..., Any]:
    def reduction(first: Any, *rest: Any) -> Any:
        if rest:
            return broadcast(functools.partial(_reduced, name), [first, *rest])
        is_stream = isinstance(first, Iterator) or hasattr(first, "mapping")  # a generator, a dict's values
        return _reduced(name, *as_array(list(first) if is_stream else first).ravel().tolist())

    reduction.__doc__ = f"The {name} of one list's items, or of several arguments element by element."
    return reduction


def _function(spelling: str) -> Callable[..., Any]:
    name, arity = SPELLINGS[spelling].name, SPELLINGS[spelling].arity

    def function(*arguments: Any) -> Any:
        if len(arguments) != arity:
            raise PriorError(f"{name} takes {arity} argument(s).")
        if name == "where":
            checked_condition(arguments[0])
        return elementwise(name, *arguments)

    function.__doc__ = f"The language's `{name}`, of numbers, draws or arrays of them."
    return function


def _distribution(name: str) -> Callable[..., Any]:
    def distribution(*arguments: Any, **keywords: Any) -> Any:
        return drawn(Draw(name, *arguments, **keywords))

    called = CALLABLE[name]
    distribution.__doc__ = f"A new draw from {name}({', '.join(called.signature)}). {called.summary}"
    return distribution


def builder(name: str) -> Callable[..., Any]:
    """What `pj.<name>` is: a function that makes a draw, or one of the language's functions."""
    make = _distribution if name in CALLABLE else _reduction if name in REDUCTIONS else _function
    built = make(name)
    built.__name__ = built.__qualname__ = name
    built.__module__ = "priorjit"
    return built
