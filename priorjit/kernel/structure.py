"""All that a kernel's source depends on. It holds no name, number or length, so many priors share one."""

from __future__ import annotations

from typing import NamedTuple

from priorjit.derive.operations import Derived
from priorjit.kernel import operations as op
from priorjit.kernel.jobs import Job
from priorjit.model.graph import Stage


class Input(NamedTuple):
    """What a step knows of one operand."""

    stage: Stage
    is_plate: bool
    is_active: bool  # the reverse pass gives it an adjoint


class Form(NamedTuple):
    """Steps that differ only in their numbers and places have one form, and share its code."""

    operation: op.Operation
    inputs: tuple[Input, ...]
    stage: Stage
    is_plate: bool
    is_active: bool

    @property
    def is_loop(self) -> bool:
        """Whether it is computed element by element along a plate."""
        return self.is_plate and not isinstance(self.operation, op.OnWhole)

    @property
    def is_derived(self) -> bool:
        return isinstance(self.operation, Derived)

    @property
    def listed(self) -> list[int]:
        """The operands that its record lists as whole numbers. A formula's constants are prepared instead."""
        return [k for k, one in enumerate(self.inputs) if one.stage is not Stage.FIXED or not self.is_derived]

    @property
    def integers(self) -> int:
        """A record opens with the step's slot, a loop's length, and the listed operands."""
        return 1 + self.is_loop + len(self.listed)


class Wired(NamedTuple):
    """A step of a kernel that is written out. Steps are numbered in the order of their records."""

    number: int
    form: int
    sources: tuple[int | None, ...]  # the step that gives each operand
    is_kept: bool  # in memory, since it is a plate that another loop reads
    place: int | None  # in the input or the output, if the kernel has that written into it


class Widths(NamedTuple):
    """Of a small model with no plate, whose rows then stay in registers."""

    inputs: int
    outputs: int
    columns: int
    free: tuple[int, ...]  # the inputs among the columns
    by_row: int


class Structure(NamedTuple):
    job: Job
    forms: tuple[Form, ...]
    # In the order of running: single steps, and loops of several. None if the table lists the steps.
    groups: tuple[tuple[Wired, ...], ...] | None
    widths: Widths | None
    has_hypers: bool


class Layout(NamedTuple):
    """What only the formulas of a form can tell about its record."""

    constants: tuple[bool, ...]  # for each that `prepare` gives, whether it is an array along the plate
    bound: int  # the floats that it has in a binding. If any, their position ends the record
    cost: int


def stride(form: Form, layout: Layout) -> int:
    return form.integers + len(layout.constants) + bool(layout.bound)
