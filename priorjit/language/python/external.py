"""`pj.function`: the caller's own jitted function, on draws."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from priorjit.language.errors import PriorError
from priorjit.language.python.expression import Expression, Operand
from priorjit.language.python.values import common_shape, whole, wrapped
from priorjit.model.external import as_pair


class External(Expression):
    __slots__ = ("pair",)

    def __init__(self, pair: tuple[Any, Any], operands: Sequence[Operand]) -> None:
        super().__init__("external", operands, common_shape(operands))
        self.pair = pair


def function(f: Any, gradient: Any = None) -> Callable[..., Any]:
    """An `@njit` function of floats, as one of draws. `gradient` gives its slope by each argument."""
    pair = as_pair(f) if gradient is None else (f, gradient)
    if not callable(pair[0]):
        raise PriorError(f"pj.function needs a function, not a {type(f).__name__}.")
    return lambda *arguments: wrapped(External(pair, [whole(value) for value in arguments]))
