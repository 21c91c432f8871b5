"""Derivatives in a mixture's weights: of the penalty that favours one, and of a row's log-likelihood."""

from __future__ import annotations

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.functions import Expr

_LEAST_MASS = 1e-100  # the square of its reciprocal is finite


def log_mass(mass: Expr, order: int = 0) -> Expr:
    """The logarithm of a probability, or a derivative of that. Each is finite at 0."""
    positive = sp.Dummy(positive=True)
    return sp.log(positive).diff(positive, order).subs(positive, fn.maximum(mass, _LEAST_MASS))


def row_information(first: Expr, second: Expr) -> Expr:
    """Minus the second derivative in two weights, given each one's density over the mixture's."""
    moves = sp.symbols("move:2", cls=sp.Dummy, real=True)
    loglik = sp.log(1 + moves[0] * first + moves[1] * second)
    return -loglik.diff(*moves).xreplace(dict.fromkeys(moves, 0))
