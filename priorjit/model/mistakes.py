"""Declarations that have a meaning, but hardly the one that their writer had in mind."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from priorjit.functions.catalogue import VALUES
from priorjit.functions.function import Particular
from priorjit.language.errors import PriorError, Span
from priorjit.language.syntax import Tree
from priorjit.model.graph import Node, Value, ancestors, size_of, witness_of
from priorjit.model.laws import Law
from priorjit.model.plates import taken_from

_ROUNDED_ANGLE = 1e-3  # as when 2 pi is typed 6.283


def refuse_repeated_list(tree: Tree, operand: Tree, factor: object) -> None:
    """In Python `[0.3] * 3` is a list of three, and here it would be [0.9]."""
    is_single = operand.kind == "list" and len(operand.children) == 1
    if is_single and tree.span.line and isinstance(factor, float) and factor % 1 == 0 and factor > 1:
        raise PriorError(
            "a list times a number multiplies its elements, and does not repeat it as Python does.",
            operand.span,
            f"to repeat, write [... for i in range({factor:.0f})]; to multiply, do so inside the brackets.",
        )


def _takes_a_distribution(node: Node) -> bool:
    """Whether it is a draw, or a value such as a pdf."""
    return bool(node.draw or (isinstance(node.operation, Particular) and node.operation.record.step))


def refuse_draws_in_point_masses(points: Iterable[tuple[Node, Span]], columns: Sequence[Node]) -> None:
    """`5 + N(0, 1)` among a mixture's parts would be a point mass at a draw that nothing names."""
    named = set(ancestors(columns, _takes_a_distribution))
    for point, span in points:
        if any(node.draw and node not in named for node in ancestors([point], named.__contains__)):
            raise PriorError(
                "among a mixture's parts an expression is a point mass, but this one holds a new draw.",
                span,
                "write one call, such as N(5, 1) for 5 + N(0, 1); for a point mass, give the draw a name.",
            )


def _are_exchangeable(one: Value, other: Value) -> bool:
    """Whether they are two draws from one distribution."""
    if not (isinstance(one, Node) and isinstance(other, Node)):
        return False
    first, second = taken_from(one).draw, taken_from(other).draw
    if not (first and second and first.law == second.law):
        return False
    return not any(size_of(argument) for argument in first.law.arguments)


def refuse_unordered_knots(
    knots: Mapping[Value, list[Value]], constraints: Sequence[Value], statements: Sequence[Tree]
) -> None:
    """Unless a constraint orders them, `interp` would be undefined in at least half of all rows."""
    constrained = set(ancestors(constraints, knots.__contains__)) if knots else set()
    for value, table in {id(table): (value, table) for value, table in knots.items()}.values():
        free = [k if isinstance(k, Node) and taken_from(k) not in constrained else 0.0 for k in table]
        if isinstance(value, Node) and any(itertools.starmap(_are_exchangeable, itertools.pairwise(free))):
            raise PriorError(
                "in interp, the knots must increase, but these are drawn in no order.",
                statements[value.statement].span,
                "draw them with Ordered(U(0, 1), 3), or as the cumsum of positive steps.",
            )


def _sampled(value: Value) -> float:
    """The value at one arbitrary point of the prior, or NaN."""
    if isinstance(value, Node) and value.operation in ("min", "max"):
        return float(VALUES[value.operation](*map(_sampled, value.values_in)))
    return float(np.ravel(witness_of(value))[0])


def _is_same(one: Value, other: Value) -> bool:
    return one is other or abs(_sampled(one) - _sampled(other)) < _ROUNDED_ANGLE


def _circles(law: Law) -> Iterator[Law]:
    """The parts that go once around, in radians or in degrees."""
    width = _sampled(law.high) - _sampled(law.low)
    if law.name.startswith("VonMises") or _is_same(width, math.tau) or _is_same(width, 360.0):
        yield law
    for part in law.inner:
        yield from _circles(part)


def refuse_several_circles(name: str, law: Law, span: Span) -> None:
    """A periodic column wraps at the ends of its support, so all its parts must wrap there too."""
    if not all(_is_same(part.low, law.low) and _is_same(part.high, law.high) for part in _circles(law)):
        raise PriorError(
            f"`{name}` is periodic, but its parts do not all lie on one whole circle.",
            span,
            "give each the same start, as in VonMises(mu, kappa, low=0).",
        )
