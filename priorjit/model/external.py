"""The caller's own jitted functions, as operations."""

from __future__ import annotations

import functools
from typing import Any

from priorjit.functions.function import Function, Particular
from priorjit.functions.intervals import ANYTHING
from priorjit.language.errors import PriorError


def as_pair(given: Any) -> tuple[Any, Any]:
    """A function, and its gradient or None."""
    parts = list(given) if isinstance(given, tuple | list) else [given]
    function, gradient, *_ = *parts, None, None
    return function, gradient


@functools.cache
def operation_of(name: str, function: Any, gradient: Any, arity: int) -> tuple[Particular, float]:
    """The operation, and its first operand: the address that it calls."""
    from priorjit.simd.external import address_of_function, external

    try:
        address = address_of_function(function, gradient, arity)
    except TypeError as error:
        hint = "it must be a function of floats under @numba.njit, or a pair of that and its gradient."
        raise PriorError(f"`{name}` cannot be called with {arity} number(s): {error}", hint=hint) from None
    record = Function(
        name=name,
        arity=1 + arity,
        value=external,
        form=lambda m, *operands: m.external(*operands),
        interval=lambda *operands: ANYTHING,
        branch=lambda *operands: None,
        kind="piecewise",
        is_defined=lambda *operands: False,
        has_slope=gradient is not None,
    )
    return Particular("external" if gradient else "external, with no slope", record, []), float(address)
