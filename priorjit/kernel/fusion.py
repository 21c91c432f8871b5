"""Orders the steps of a kernel that is written out, so that those along one plate share a loop."""

from __future__ import annotations

from collections.abc import Sequence

from priorjit.kernel import operations as op
from priorjit.kernel.cells import Cell
from priorjit.kernel.steps import Step


def along(step: Step) -> list[Cell]:
    """The plates that the step reads element by element."""
    if not step.form.is_loop or isinstance(step.form.operation, op.Take):
        return []
    return [cell for cell in step.parents if cell.size is not None]


def _plates(steps: Sequence[Step]) -> dict[Cell, Cell]:
    """For each cell, one that stands for all that must have its length. Equal lengths may be chance."""
    leaders = {step.cell: step.cell for step in steps}

    def leader(cell: Cell) -> Cell:
        while leaders[cell] is not cell:
            cell = leaders[cell]
        return cell

    for step in steps:
        for operand in along(step):
            leaders[leader(operand)] = leader(step.cell)
    return {cell: leader(cell) for cell in leaders}


class _Groups:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.groups: list[list[Step]] = []
        self._group_of: dict[Cell, list[Step]] = {}
        self._plates = _plates(steps)
        # A step that only fetches waits for its first reader, and joins that one's loop.
        self._waiting = {s.cell: s for s in steps if isinstance(s.form.operation, op.Read | op.Take)}
        self._feeds_a_loop: set[Cell] = set()
        for step in reversed(steps):
            if step.form.is_loop or step.cell in self._feeds_a_loop:
                self._feeds_a_loop.update(step.parents)
        for step in steps:
            if step.cell not in self._waiting and step.cell not in self._group_of:
                self._place(step)
        for step in list(self._waiting.values()):
            if self._waiting.pop(step.cell, None):
                self._place(step)

    def _position(self, cell: Cell) -> int:
        return next(k for k, group in enumerate(self.groups) if group is self._group_of[cell])

    def _place(self, step: Step) -> None:
        fetched = [self._waiting.pop(cell) for cell in along(step) if cell in self._waiting]
        for one in [one for one in fetched if one.form.stage is not step.form.stage]:
            fetched.remove(one)
            self._place(one)
        members = [*fetched, step]
        own = {member.cell for member in members}
        for cell in (cell for member in members for cell in member.parents):
            if cell in self._waiting:
                self._place(self._waiting.pop(cell))
        earliest = max(
            (
                self._position(cell) + (cell not in along(member))
                for member in members
                for cell in member.parents
                if cell not in own
            ),
            default=0,
        )
        group = self._loop_for(step, earliest) if step.form.is_loop else None
        if group is None:
            # Before the last loop if that may yet need it, so that the loop stays open.
            is_early = (
                not step.form.is_loop and step.cell in self._feeds_a_loop and earliest < len(self.groups)
            )
            self.groups.insert(len(self.groups) - (is_early and self.groups[-1][0].form.is_loop), group := [])
        group += members
        self._group_of |= dict.fromkeys(own, group)

    def _loop_for(self, step: Step, earliest: int) -> list[Step] | None:
        for group in reversed(self.groups[earliest:]):
            first = group[0]
            is_same_plate = self._plates[first.cell] is self._plates[step.cell]
            if first.form.is_loop and is_same_plate and first.form.stage is step.form.stage:
                return group
        return None


def fused(steps: Sequence[Step]) -> list[list[Step]]:
    return _Groups(steps).groups
