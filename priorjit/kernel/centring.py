"""A column that a sampler moves directly, and not through its draw's normal score."""

from __future__ import annotations

import math

import numpy as np

from priorjit.derive.operations import LogJacobian
from priorjit.functions.catalogue import FUNCTIONS
from priorjit.functions.intervals import opened
from priorjit.kernel.cells import Builder, Cell, Operand
from priorjit.kernel.recovery import invert_path, log_jacobians
from priorjit.model.graph import Node, Stage, Value, ancestors, is_nonzero, range_of
from priorjit.model.ownership import Owner


def _may_sit_on_a_pole(node: Node) -> bool:
    if node.operation not in FUNCTIONS:
        return False
    operands = node.values_in
    return any(
        kind in ("log", "pole") and (point != 0 or not is_nonzero(operands[position]))
        for kind, position, point in FUNCTIONS[node.operation].singularities(*map(range_of, operands))
    )


def _may_be_infinite(end: Value) -> bool:
    """With positive probability, as the upper end of a generalised Pareto whose shape has either sign."""
    infinite: set[Node] = set()

    def is_infinite(value: Value) -> bool:
        return value in infinite if isinstance(value, Node) else math.isinf(value)

    def is_finite(node: Node) -> bool:
        return node.draw is not None or all(map(math.isfinite, node.range))

    for node in ancestors([end], is_finite) if isinstance(end, Node) else ():
        if is_finite(node):
            continue
        operands = node.values_in
        if node.operation in ("min", "max"):  # which ignore one of the infinities
            ignored = math.inf if node.operation == "min" else -math.inf
            operands = [value for value in operands if value != ignored]
        is_given = node.stage is Stage.FIXED and np.isinf(node.values).any()
        if is_given or _may_sit_on_a_pole(node) or any(map(is_infinite, operands)):
            infinite.add(node)
    return is_infinite(end)


def _ends(owner: Owner) -> tuple[Value, Value]:
    """Bounds that hold the column's support. Each is infinite in every row, or in none."""
    if not owner.path:
        law = owner.law
        return (
            law.bounds[0] if _may_be_infinite(law.low) else law.low,
            law.bounds[1] if _may_be_infinite(law.high) else law.high,
        )
    return opened(owner.column.range)


def _is_finite(end: Value) -> bool:
    return isinstance(end, Node) or math.isfinite(end)


def level_of(builder: Builder, owner: Owner) -> Operand:
    """The inverse of `add_centred`."""
    (low, high), value = _ends(owner), builder.cell(owner.column)
    if not _is_finite(low) and not _is_finite(high):
        return value

    def log_distance(end: Value) -> Operand:
        if not _is_finite(end):
            return 0.0
        return builder.add("log", builder.add("abs", builder.add("sub", value, builder.cell(end))))

    return builder.add("sub" if _is_finite(low) else "add", log_distance(low), log_distance(high))


def add_centred(builder: Builder, owner: Owner, level: Operand, with_density: bool) -> None:
    """Gives the column a cell from an unbounded level, and may add that level's log density."""

    def changed(function: str, position: int, *operands: Operand) -> Cell:
        if with_density:  # of the operand and not of the result, hence the sign
            builder.add(LogJacobian(function, position), -1.0, *operands)
        return builder.add(function, *operands)

    low, high = _ends(owner)
    value = level
    if _is_finite(low) and _is_finite(high):
        width = builder.add("sub", builder.cell(high), builder.cell(low))
        value = builder.add("add", builder.cell(low), changed("mul", 1, width, changed("expit", 0, level)))
    elif _is_finite(low):
        value = builder.add("add", builder.cell(low), changed("exp", 0, level))
    elif _is_finite(high):
        value = builder.add("sub", builder.cell(high), changed("exp", 0, level))
    builder.of_node[owner.column], draw = value, owner.draw
    if with_density:
        invert_path(builder, owner, margin=1.0)
        for check in draw.drawn.checks:
            builder.check(check.strict, draw, check.text)
        builder.of_law("density", draw, builder.of_node[draw])
        log_jacobians(builder, owner)
