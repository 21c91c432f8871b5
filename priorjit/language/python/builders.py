"""`pj.Normal`, `pj.exp` and their kin."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from priorjit.functions.catalogue import SPELLINGS
from priorjit.language.errors import PriorError
from priorjit.language.python.draws import DrawCall, drawn, of_function
from priorjit.language.python.signatures import described
from priorjit.language.python.values import elementwise
from priorjit.language.python.vectors import VECTOR_FUNCTIONS
from priorjit.model.distributions import CALLABLE
from priorjit.model.law_functions import LAW_FUNCTIONS


def checked_condition(value: Any) -> Any:
    if isinstance(value, bool):
        hint = "`==` and `!=` on a formula of SymPy's give one; write sympy.Eq or sympy.Ne there."
        raise PriorError(f"this condition is a plain {value}, which no draw can change.", hint=hint)
    return value


def _function(spelling: str) -> Callable[..., Any]:
    name, arity = SPELLINGS[spelling].name, SPELLINGS[spelling].arity

    def function(*arguments: Any) -> Any:
        if len(arguments) != arity:
            raise PriorError(f"{name} takes {arity} argument(s).")
        if name == "where":
            checked_condition(arguments[0])
        return elementwise(name, *arguments)

    return function


def _vector_function(name: str) -> Callable[..., Any]:
    def function(*arguments: Any, **keywords: Any) -> Any:
        return VECTOR_FUNCTIONS[name](*arguments, **keywords)

    return function


def _distribution(name: str) -> Callable[..., Any]:
    def distribution(*arguments: Any, **keywords: Any) -> Any:
        if name == "Tabulated" and callable(arguments[0] if arguments else keywords.get("x")):
            return of_function(*arguments, **keywords)
        return drawn(DrawCall(name, *arguments, **keywords))

    return distribution


def builder(name: str) -> Callable[..., Any]:
    """What `pj.<name>` is: a function that makes a draw, or one of the language's functions."""
    if name in CALLABLE or name in LAW_FUNCTIONS:
        built = _distribution(name)
    else:
        built = _vector_function(name) if name in VECTOR_FUNCTIONS else _function(name)
    built.__name__ = built.__qualname__ = name
    built.__module__ = "priorjit"
    built.__signature__, built.__doc__ = described(name)  # type: ignore[attr-defined]
    return built
