"""Makes a gradient NaN where the chain rule would take 0 times infinity for 0, as in sqrt(v)^2 at 0.

The reverse pass lets a slope of 0 win, which is right for a zero in the data, a branch not taken or a weight
of 0. So each singular operation gets a second path to the results, its *alarm*, which only those can cut.
Its value is never used. A result that is `tied` to it sends NaN down it, and it passes that on to the
operand only at the singular point. Alarms that nothing is tied to are unused, and so cost nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from priorjit.derive.operations import Arithmetic
from priorjit.functions.catalogue import FUNCTIONS
from priorjit.functions.function import Singularity
from priorjit.kernel import operations as op
from priorjit.kernel.cells import Builder, Cell, Operand
from priorjit.kernel.jobs import Job
from priorjit.kernel.steps import active_cells
from priorjit.model.graph import Node, range_of

# A root's slope stays infinite through these, unless two of their operands hold one.
_NEVER_FLAT = {"copy", "neg", "add", "sub", "mul", "div", "abs", "sqrt", "exp", "log", "log10", "log1p"}
_CHOICES = {"where", "min", "max"}
# These can bring an infinite value back with a finite slope, as in exp(log(v)) and 1 / (1 + 1 / v).
_TAME = {
    "log": {"exp", "expm1", "pow", "div", "expit", "softplus", "tanh", "atan", "erf", "erfc", "ndtr"},
    "pole": {"pow", "div", "atan", "atan2"},
}
_MOST_SQUARES = 100


class _Alarm(NamedTuple):
    cell: Operand
    is_armed: bool  # a slope of 0 may lie on the way here


def _function(value: Operand) -> str:
    """The operation of the language that gives it, if one does."""
    if isinstance(value, Cell) and isinstance(value.operation, op.Take | op.Write):
        return "copy"
    return (
        value.operation.function if isinstance(value, Cell) and isinstance(value.operation, op.Apply) else ""
    )


def _is_sum_of_squares(value: Operand) -> bool:
    pending = [value]
    for term in pending:
        if not isinstance(term, Cell) or len(pending) > _MOST_SQUARES:
            return False
        function, first, last = _function(term), term.operands[0], term.operands[-1]
        if function == "add" or isinstance(term.operation, op.Sum):
            pending += term.operands if function else [first]
        elif not (
            last is first
            if function == "mul"
            else function == "pow" and isinstance(last, float) and last == 2
        ):
            return False
    return True


def _is_smoothed(cell: Cell) -> bool:
    """Whether it is a power of a square root that leaves an order above 1, whose slope there is truly 0."""
    base, exponent = cell.operands[0], cell.operands[-1]
    if (_function(cell), _function(base)) != ("pow", "sqrt") or not isinstance(exponent, float):
        return False
    return exponent > (1 if _is_sum_of_squares(cell.parents[0].operands[0]) else 2)


def _arms(kind: str, function: str, positions: list[int]) -> bool:
    if function in _CHOICES:
        return False
    if kind == "root":
        return function not in _NEVER_FLAT or len(positions) > 1
    return function in _TAME.get(kind, ()) and (function, positions) != ("div", [0])


class _Alarms:
    """Those of one kind of singularity, for each cell that depends on one."""

    def __init__(self, kind: str, builder: Builder) -> None:
        self._kind, self._builder, self._add = kind, builder, builder.add
        self.of: dict[Cell, _Alarm] = {}

    def _has(self, value: Operand) -> bool:
        return isinstance(value, Cell) and value in self.of

    def _unless_zero(self, factor: Operand, alarm: Operand) -> Operand:
        if isinstance(factor, Cell):
            # A smooth factor of 0 tames a root, as in v * sqrt(v), but not a jump, as in v * sign(v).
            is_tamed = self._kind == "root" and not self._has(factor)
            return self._add("where", self._add("eq", factor, 0.0), 0.0, alarm) if is_tamed else alarm
        return alarm if np.all(np.asarray(factor)) else self._add("where", factor, alarm, 0.0)

    def _passed(self, cell: Cell, position: int, alarm: Operand) -> Operand:
        """An operand's alarm, cut wherever the cell does not depend on that operand."""
        function, operands = _function(cell), cell.operands
        if isinstance(cell.operation, op.Take) and isinstance(alarm, Cell) and alarm.size:
            return self._builder.whole(cell.operation, alarm, *operands[1:], size=cell.size)
        if isinstance(cell.operation, op.OnWhole):
            return self._builder.total(alarm)
        if function == "where":
            return self._add("where", operands[0], *((alarm, 0.0) if position == 1 else (0.0, alarm)))
        if function in ("min", "max"):
            is_passed = self._add(
                "le" if function == "min" else "ge", operands[position], operands[1 - position]
            )
            return self._add("where", is_passed, alarm, 0.0)
        return self._unless_zero(operands[1 - position], alarm) if function in ("mul", "div") else alarm

    def follow(self, cell: Cell, singularities: Sequence[Singularity]) -> None:
        function = FUNCTIONS.get(name := _function(cell))
        if function and (function.kind == "logical" or name in ("floor", "ceil")):
            return
        operands = list(enumerate(cell.operands))[function.conditions if function else 0 :]
        held = {k: self.of[v] for k, v in operands if isinstance(v, Cell) and v in self.of}
        if (
            self._kind == "root"
            and held
            and _is_smoothed(cell)
            and not self._has(cell.parents[0].operands[0])
        ):
            return
        alarms = [self._passed(cell, position, alarm.cell) for position, alarm in held.items()]
        is_armed = bool(held) and _arms(self._kind, name, list(held))
        is_armed |= any(alarm.is_armed for alarm in held.values())
        for kind, position, point in singularities:
            if kind == self._kind:
                operand = cell.operands[position]
                alarms.append(self._add("where", self._add("eq", operand, point), operand, 0.0))
                is_armed |= kind == "jump"
        if alarms:
            joined = functools.reduce(functools.partial(self._add, "add"), dict.fromkeys(alarms))
            self.of[cell] = _Alarm(joined, is_armed)


def _singularities(builder: Builder, job: Job) -> Mapping[Cell, Sequence[Singularity]]:
    active, named = active_cells(builder.cells, job), {column.node for column in builder.model.columns}
    found = {}
    for cell in active:
        if (
            (node := cell.node)
            and cell.is_node
            and _function(cell) == node.operation
            and node.operation in FUNCTIONS
        ):
            points = FUNCTIONS[node.operation].singularities(*map(range_of, node.operands))
            for point in points:
                operand = node.operands[point.position]
                # A draw with no name, such as LKJ takes the log of, is 0 only on a face of the cube.
                is_spared = (
                    point.kind in _TAME
                    and isinstance(operand, Node)
                    and operand.draw
                    and operand not in named
                )
                if cell.operands[point.position] in active and not is_spared:
                    found[cell] = points
    return found


def add_alarms(builder: Builder, job: Job) -> None:
    """Once all of a job's results have their cells."""
    singularities, cells = _singularities(builder, job), list(builder.cells)
    found = []
    for kind in sorted({point.kind for points in singularities.values() for point in points}):
        found.append(alarms := _Alarms(kind, builder))
        for cell in cells:
            alarms.follow(cell, singularities.get(cell, ()))
    effects, in_density = list(builder.effects), dict[Operand, None]()
    builder.effects.clear()
    for effect in effects:
        armed = [one.of[effect].cell for one in found if effect in one.of and one.of[effect].is_armed]
        if armed and isinstance(effect.operation, op.Write):
            value, place = effect.parents[0], effect.operands[1]
            problem = value.problem if _function(value) else ""
            for alarm in armed:
                value = builder.add("tied", value, alarm, node=effect.node, problem=problem)
            builder.whole(effect.operation, value, place, size=effect.size, node=effect.node)
            continue
        builder.effects.append(effect)
        if effect.operation != Arithmetic(0, "check"):
            in_density |= dict.fromkeys(armed)
    for alarm in in_density:
        builder.add(Arithmetic(0, "factor"), builder.add("tied", 0.0, alarm))
