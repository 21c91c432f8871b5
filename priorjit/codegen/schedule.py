"""A plan as steps of a few shapes, so that a kernel is a loop for each shape and not a line for each step.

A kernel makes sweeps. In each it runs the steps of the first shape that are ready, then those of the
second, and so on. Numbers and slots go in a table, so models that differ only in those share a kernel.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from priorjit.codegen.dots import with_dots
from priorjit.codegen.jobs import HEADER_SIZE
from priorjit.model.cells import Cell, Plan
from priorjit.model.graph import is_literal_power

_LARGEST_STEP = 12  # operations
_MOST_SHAPES = 40  # of arithmetic; past this each operation is a step, which bounds the time to compile
_MOST_UNROLLED = 32  # steps, and columns


class Step(NamedTuple):
    cell: Cell
    sweep: int
    slot: int
    operands: list[Any]  # a slot where the shape says that it varies; else a float or a Table


class Schedule(NamedTuple):
    steps: dict[Any, list[Step]]  # by shape, in the order of the blocks, and then by sweep
    terms: int  # in all dot products
    slots: int  # the inputs come first, and the outputs next
    inputs: int
    outputs: int


class Wiring(NamedTuple):
    """What a small model's kernel has written into it, and a large one's reads from its table."""

    steps: list[tuple[int, ...]]  # as in the table: the sweep, the shape's number, the slot, the slots read
    slots: int
    inputs: int
    outputs: int
    columns: int  # of a row that holds more than the inputs
    free: Sequence[int]  # the inputs among those


class Run(NamedTuple):
    """The steps of one shape in one sweep."""

    sweep: int
    shape: int
    records: range  # where each starts in the table
    steps: list[tuple[int, ...]]


def _tree(cell: Any, inlined: dict[Cell, int], leaves: list[Any], root: bool = False) -> Any:
    if root or cell in inlined:
        parts = [
            v if is_literal_power(cell.operation, k, v) else _tree(v, inlined, leaves)
            for k, v in enumerate(cell.operands)
        ]
        return cell.operation, *parts
    if isinstance(cell, Cell) and cell in leaves:
        return leaves.index(cell)
    leaves.append(cell)
    return len(leaves) - 1


def _shapes(plan: Plan, largest: int) -> list[tuple[Cell, Any, list[Any]]]:
    """Each step's cell, shape and operands. An operation that is used once joins the step that uses it."""
    uses, outputs = plan.uses(), set(plan.outputs)
    cells = [cell for cell in plan.cells if cell in uses and cell.operation != "input"]
    sizes: dict[Cell, int] = {}
    inlined: dict[Cell, int] = {}
    for cell in cells:
        if cell.detail is None or cell.operation == "check":
            size = 1
            for operand in cell.operands:
                if operand in sizes and uses[operand] == 1 and size + sizes[operand] <= largest:
                    inlined[operand] = sizes[operand]
                    size += sizes[operand]
            if cell not in outputs:
                sizes[cell] = size
    found = []
    for cell in cells:
        if cell in inlined:
            continue
        kind, detail, operands = cell.operation, cell.detail, list[Any]()
        if detail is None:
            kind, detail = (
                "column" if cell.problem and cell in outputs else "value",
                _tree(cell, inlined, operands, True),
            )
        elif kind == "check":
            detail = _tree(cell.operands[0], inlined, operands)
        else:
            operands = list(cell.operands[: 3 if kind == "dot" else None])  # the rest lie beside the first
        found.append((cell, (kind, detail, tuple([isinstance(v, Cell) for v in operands])), operands))
    return found


def schedule(plan: Plan) -> Schedule:
    plan, neighbours = with_dots(plan)
    shaped = _shapes(plan, _LARGEST_STEP)
    if len({shape for cell, shape, _ in shaped if cell.detail is None}) > _MOST_SHAPES:
        shaped = _shapes(plan, 1)
    slots = {cell: slot for slot, cell in enumerate([*plan.inputs, *plan.outputs, *neighbours])}
    steps: dict[Any, list[Step]] = {}
    blocks: dict[Any, int] = {}
    times = dict.fromkeys(plan.inputs, (0, 0))
    for cell, shape, operands in shaped:
        block = blocks.setdefault(shape, len(blocks))
        needed = cell.operands if cell.operation == "dot" else operands
        waits = [times[operand] for operand in needed if isinstance(operand, Cell)]
        sweep = max([sweep + (earlier > block) for sweep, earlier in waits], default=0)
        times[cell] = sweep, block
        slot = -1 if cell.operation in ("check", "density", "stretch") else slots.setdefault(cell, len(slots))
        step = Step(cell, sweep, slot, [slots[v] if isinstance(v, Cell) else v for v in operands])
        steps.setdefault(shape, []).append(step)
    terms = sum(len(cell.operands) for cell, _, _ in shaped if cell.operation == "dot")
    steps = {shape: sorted(group, key=lambda step: step.sweep) for shape, group in steps.items()}
    return Schedule(steps, terms, len(slots), len(plan.inputs), len(plan.outputs))


def runs(steps: Iterable[tuple[int, ...]], strides: Sequence[int]) -> list[Run]:
    """In the order of running. Steps come as in the table, and each starts with its sweep and its shape."""
    found, at = [], HEADER_SIZE
    for (sweep, shape), grouped in itertools.groupby(steps, lambda step: step[:2]):
        group = list(grouped)
        end = at + len(group) * strides[shape]
        found.append(Run(sweep, shape, range(at, end, strides[shape]), group))
        at = end
    return sorted(found, key=lambda run: (run.sweep, run.shape))


def wiring(planned: Schedule, columns: int, free: Sequence[int]) -> Wiring | None:
    """None for a large model."""
    if max(columns, sum(map(len, planned.steps.values()))) > _MOST_UNROLLED:
        return None
    steps = [
        (step.sweep, number, step.slot, *itertools.compress(step.operands, shape[2]))
        for number, (shape, group) in enumerate(planned.steps.items())
        for step in group
    ]
    return Wiring(steps, planned.slots, planned.inputs, planned.outputs, columns, free)
