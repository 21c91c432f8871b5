"""What one step of a kernel computes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import sympy as sp

from priorjit.derive.trees import Expr

VALUE = sp.Symbol("value", extended_real=True)


class Rule(NamedTuple):
    value: Expr | None = None  # goes to the step's slot, and may be used below as VALUE
    term: Expr | None = None  # is added to the log density
    valid: Expr = sp.true  # if not, the row is an error, or for a density off the support
    slope: Callable[[Expr], Expr] | None = None  # of the value by an operand, if not plain differentiation
    sound: Expr = sp.true  # if not, the term is unknown, which is an error for a density too
    pulled: Expr | None = None  # the term as the user wrote it, which is differentiated as a value is


def flat(operand: Expr) -> Expr:
    """The slope of a value that changes only in jumps, or only guards another."""
    return sp.S.Zero
