"""A plan's steps, with an order to run in and a place in memory for each value.

A small model's steps are written out, so that its values stay in registers and a plate is one loop.
A large or recurrent one's are listed in the table, and its kernel has a loop for each form. That kernel
makes sweeps: in each it runs the steps of the first form that are ready, then those of the second, and so on.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from priorjit.derive.operations import OfLaw
from priorjit.kernel import operations as op
from priorjit.kernel.cells import Cell, Dataflow, has_value
from priorjit.kernel.fusion import along, fused
from priorjit.kernel.jobs import FIRST_BOUND, Job
from priorjit.kernel.steps import Step, steps_of
from priorjit.kernel.structure import Form, Structure, Widths, Wired
from priorjit.model.graph import Stage
from priorjit.model.model import Model

_MOST_WRITTEN = 32  # steps that compute for each row, and columns
_FETCHING, _PLACED = (op.Read, op.Take), (op.Read, op.Take, op.Write)
_MOST_BOUND = 64  # steps for each binding


@dataclass(frozen=True)
class Schedule:
    structure: Structure
    steps: Sequence[Sequence[Step]]  # by form, and then in the order of their records
    sweeps: Mapping[Cell, int]
    slots: Mapping[Cell, int]  # among the row's values, or else in the binding
    row_slots: int  # the inputs come first, the outputs next, and then the hyper-parameters of the row
    bound_slots: int
    inputs: int


class _Slots:
    def __init__(self, plan: Dataflow, inputs: int) -> None:
        self.of: dict[Cell, int] = {}
        self.ends = {Stage.ROW: inputs + plan.outputs + plan.by_row, Stage.BINDING: FIRST_BOUND}

    def reserve(self, cell: Cell) -> None:
        if cell not in self.of:
            self.of[cell] = self.ends[cell.stage]
            self.ends[cell.stage] += cell.size or 1


def _by_form(steps: Sequence[Step]) -> dict[Form, list[Step]]:
    found: dict[Form, list[Step]] = {}
    for step in steps:
        found.setdefault(step.form, []).append(step)
    return found


def _place(step: Step) -> int | None:
    """Where a step reads or writes, unless that is a list of indices."""
    is_placed = isinstance(step.form.operation, _PLACED)
    return step.operands[-1] if is_placed and isinstance(step.operands[-1], int) else None


def _listed(
    steps: Sequence[Step], job: Job, slots: _Slots, inputs: int
) -> tuple[list[list[Step]], dict[Cell, int]]:
    """Every value has a slot. A step that would only copy neighbouring slots is left out."""
    movers = {step.cell for step in steps if isinstance(step.form.operation, _FETCHING)}
    left_out = set()
    # A likelihood gets a copy of the columns, since it may write to them.
    for step in () if job.calls_likelihood else steps:
        if isinstance(step.form.operation, op.Write) and (place := _place(step)) is not None:
            (value,) = step.parents
            if value.stage is Stage.ROW and value not in movers and value not in slots.of:
                slots.of[value] = inputs + place
                left_out.add(step)
    forms: dict[Form, int] = {}
    times: dict[Cell, tuple[int, int]] = {}
    running: list[list[Step]] = []  # by form
    for step in steps:
        cell, waits = step.cell, [times[parent] for parent in step.parents]
        if cell in movers and (place := _place(step)) is not None:
            slots.of[cell] = place + sum(slots.of[parent] for parent in step.parents)
            times[cell] = max(waits, default=(0, 0))
        elif step not in left_out:
            number = forms.setdefault(step.form, len(forms))
            times[cell] = max([sweep + (earlier > number) for sweep, earlier in waits], default=0), number
            running += [[]] if number == len(running) else []
            running[number].append(step)
            if has_value(step.form.operation):
                slots.reserve(cell)
    last = max((sweep for sweep, _ in times.values()), default=0)  # the writes wait, to make one run
    sweeps = {cell: last if isinstance(cell.operation, op.Write) else n for cell, (n, _) in times.items()}
    return [sorted(group, key=lambda step: sweeps[step.cell]) for group in running], sweeps


def _is_dear(operation: op.Operation) -> bool:
    """Whether it is a draw that takes more than a product and a sum."""
    if not (isinstance(operation, OfLaw) and has_value(operation)):
        return False
    return operation.quantity == "from_cube" or operation.law.name != "Normal"


def _kept(groups: Sequence[Sequence[Step]], job: Job) -> set[Cell]:
    """The values that are read outside the loop, or the stage, that computes them."""
    kept = set()
    for group in groups:
        own = {step.cell for step in group}
        for step in group:
            kept |= {cell for cell in step.parents if cell.size and not (cell in own and cell in along(step))}
            if step.form.stage is Stage.BINDING or (step.form.is_plate and not step.form.is_loop):
                kept.add(step.cell)
    for group in groups if job.has_reverse else ():
        # Such a loop runs before the reverse pass, which is not to draw again.
        if job.calls_likelihood or any(step.cell in kept for step in group):
            kept |= {step.cell for step in group if step.form.is_loop and _is_dear(step.form.operation)}
    return kept


def _written_out(
    steps: Sequence[Step], job: Job, slots: _Slots, has_widths: bool
) -> tuple[list[list[Step]], tuple[tuple[Wired, ...], ...]]:
    groups, by_form = fused(steps), _by_form(steps)
    kept = _kept(groups, job)
    for cell in (step.cell for step in steps if step.cell in kept):
        slots.reserve(cell)
    forms = {form: number for number, form in enumerate(by_form)}
    numbers = {
        step.cell: number for number, step in enumerate(s for alike in by_form.values() for s in alike)
    }

    def wired(step: Step) -> Wired:
        sources = tuple(numbers[v] if isinstance(v, Cell) else None for v in step.operands)
        place = _place(step) if has_widths else None
        return Wired(numbers[step.cell], forms[step.form], sources, step.cell in kept, place)

    return list(by_form.values()), tuple(tuple(map(wired, group)) for group in groups)


def schedule(plan: Dataflow, job: Job, model: Model) -> Schedule:
    steps, inputs = steps_of(plan, job), sum(column.count for column in plan.inputs)
    slots, columns = _Slots(plan, inputs), model.row.width if job.reads == "columns" else inputs
    computing = [step.form.stage for step in steps if not isinstance(step.form.operation, op.Moving)]
    is_small = computing.count(Stage.ROW) <= _MOST_WRITTEN and len(steps) <= 4 * _MOST_WRITTEN + _MOST_BOUND
    has_plates = any(step.form.is_plate for step in steps) or any(c.node.size for c in model.columns)
    widths, groups, sweeps = None, None, dict[Cell, int]()
    # A recurrence is listed however short it is, so that changing its length compiles nothing.
    if (
        is_small
        and not model.has_recurrence
        and (has_plates or max(columns, plan.outputs) <= 2 * _MOST_WRITTEN)
    ):
        if not has_plates:
            free = model.free_row.positions_in(model.row).tolist() if job.reads == "columns" else []
            widths = Widths(inputs, plan.outputs, columns, tuple(free), plan.by_row)
        by_form, groups = _written_out(steps, job, slots, widths is not None)
    else:
        by_form, sweeps = _listed(steps, job, slots, inputs)
    structure = Structure(job, tuple(alike[0].form for alike in by_form), groups, widths, bool(model.hypers))
    return Schedule(
        structure, by_form, sweeps, slots.of, slots.ends[Stage.ROW], slots.ends[Stage.BINDING], inputs
    )
