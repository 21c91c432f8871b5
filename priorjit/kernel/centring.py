"""A column that a sampler moves directly, and not through its draw's normal score."""

from __future__ import annotations

import math

from priorjit.derive.operations import LogJacobian
from priorjit.kernel.cells import Builder, Cell, Operand
from priorjit.kernel.recovery import invert_path, log_jacobians
from priorjit.model.graph import Node, Value
from priorjit.model.ownership import Owner

_UNBOUNDED = 1e300


def _ends(owner: Owner) -> tuple[Value, Value]:
    """Bounds that hold the column's support."""
    if not owner.path:
        return owner.law.low, owner.law.high
    low, high = (end if abs(end) < _UNBOUNDED else end * math.inf for end in owner.column.range)
    return low, high


def _is_finite(end: Value) -> bool:
    return isinstance(end, Node) or math.isfinite(end)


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
