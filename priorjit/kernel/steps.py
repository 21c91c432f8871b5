"""A plan's cells as steps, in which an operation that is used once has joined the formula that uses it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, is_dataclass

import numpy as np

from priorjit.derive.operations import Applied, Arithmetic, Term
from priorjit.functions.function import Particular
from priorjit.kernel import operations as op
from priorjit.kernel.cells import Cell, Dataflow, Operand
from priorjit.kernel.jobs import Job
from priorjit.kernel.structure import Form, Input
from priorjit.language.errors import PriorError
from priorjit.model.graph import Stage, is_literal_power

_LARGEST_STEP = 12  # operations
_MOST_FORMULAS = 40  # past this each operation is a step, which bounds the time to compile
_CONSTANT, _CONSTANTS = Input(Stage.FIXED, False, False), Input(Stage.FIXED, True, False)


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    cell: Cell
    form: Form
    operands: tuple[Operand, ...]

    @property
    def parents(self) -> list[Cell]:
        return [operand for operand in self.operands if isinstance(operand, Cell)]


def _term(operand: Operand, joined: Collection[Cell], leaves: list[Operand]) -> Term:
    if isinstance(operand, Cell):
        if operand in joined:
            return _expression(operand, joined, leaves)
        for position, leaf in enumerate(leaves):
            if leaf is operand:
                return position
    leaves.append(operand)
    return len(leaves) - 1


def _expression(cell: Cell, joined: Collection[Cell], leaves: list[Operand]) -> Applied:
    assert isinstance(cell.operation, op.Apply)
    function = cell.operation.function
    parts = [
        v if isinstance(v, float) and is_literal_power(function, k, v) else _term(v, joined, leaves)
        for k, v in enumerate(cell.operands)
    ]
    return Applied(function, tuple(parts))


def _joined(cells: list[Cell], plan: Dataflow, largest: int) -> set[Cell]:
    uses, sizes, joined = plan.uses(), dict[Cell, int](), set[Cell]()
    for cell in cells:
        if isinstance(cell.operation, op.Apply | Arithmetic):
            size = 1
            for operand in cell.parents:
                is_alike = operand.size == cell.size and operand.stage is cell.stage
                if operand in sizes and uses[operand] == 1 and is_alike and size + sizes[operand] <= largest:
                    joined.add(operand)
                    size += sizes[operand]
            if isinstance(cell.operation, op.Apply):
                sizes[cell] = size
    return joined


def active_cells(cells: list[Cell], job: Job) -> set[Cell]:
    """The cells that depend on what the job differentiates by."""
    seed, active = op.ReadHyper if job.gives == "hyper_gradient" else op.Read, set[Cell]()
    for cell in cells if job.has_reverse else ():
        if isinstance(cell.operation, seed) or not active.isdisjoint(cell.parents):
            active.add(cell)
    return active


def _functions_in(part: object) -> Iterator[Particular]:
    """Those that an operation holds, at any depth."""
    if isinstance(part, Particular):
        yield part
        part = part.record.step
    if is_dataclass(part) or isinstance(part, tuple):
        for inner in part if isinstance(part, tuple) else vars(part).values():
            yield from _functions_in(inner)


def refuse_missing_slopes(plan: Dataflow, job: Job) -> None:
    needed = plan.uses()
    for operation in {cell.operation for cell in active_cells([c for c in plan.cells if c in needed], job)}:
        for function in (one.record for one in _functions_in(operation) if not one.record.has_slope):
            hint = f"pass it as a pair, ({function.name}, gradient), with one that gives each slope."
            raise PriorError(f"there is no gradient through `{function.name}`.", hint=hint)


def _steps(cells: list[Cell], joined: set[Cell], active: set[Cell]) -> list[Step]:
    def described(operand: Operand) -> Input:
        if isinstance(operand, Cell):
            return Input(operand.stage, operand.size is not None, operand in active)
        return _CONSTANTS if isinstance(operand, np.ndarray) else _CONSTANT

    written = {cell.operands[0] for cell in cells if isinstance(cell.operation, op.Write)}
    steps = []
    for cell in cells:
        if cell in joined:
            continue
        operation, operands = cell.operation, list[Operand]()
        if isinstance(operation, op.Apply):
            is_checked = cell.problem and cell in written
            operation = Arithmetic(_expression(cell, joined, operands), "column" if is_checked else "value")
        elif isinstance(operation, Arithmetic):
            operation = Arithmetic(_term(cell.operands[0], joined, operands), operation.role)
        else:
            operands = list(cell.operands)
        form = Form(
            operation, tuple(map(described, operands)), cell.stage, cell.size is not None, cell in active
        )
        steps.append(Step(cell, form, tuple(operands)))
    return steps


def steps_of(plan: Dataflow, job: Job) -> list[Step]:
    """Operands first."""
    needed = plan.uses()
    cells = [cell for cell in plan.cells if cell in needed]
    active = active_cells(cells, job)
    steps = _steps(cells, _joined(cells, plan, _LARGEST_STEP), active)
    if len({step.form for step in steps if isinstance(step.cell.operation, op.Apply)}) > _MOST_FORMULAS:
        return _steps(cells, set(), active)
    return steps
