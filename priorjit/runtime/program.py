"""One job of one prior: its kernels, and the numbers that drive them."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Sequence
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from priorjit.codegen.source import source
from priorjit.kernel import operations as op
from priorjit.kernel.cells import Dataflow
from priorjit.kernel.jobs import LOG_CONSTANT, Job
from priorjit.kernel.parallel import parallel_module
from priorjit.kernel.schedule import schedule
from priorjit.kernel.steps import Step
from priorjit.kernel.structure import Layout
from priorjit.model.columns import Row
from priorjit.model.model import Model
from priorjit.runtime.cache import load_module
from priorjit.runtime.collector import paused_collector
from priorjit.runtime.table_builder import TableBuilder, aligned_copy
from priorjit.runtime.threads import LONG, Balancer, on_threads
from priorjit.simd.plates import ELEMENTS

_SLICE_TIME, _LEAST_SLICE = 0.2, 64  # seconds, and rows
_WIDE = 256  # slots; eight such rows no longer fit in the nearest cache
_PRODUCTS_PER_STEP = 8
Kernel = Any  # a Numba dispatcher


def _work(steps: Sequence[Step], layout: Layout) -> int:
    """Of steps of one form, roughly, in plain steps."""
    form = steps[0].form
    if isinstance(form.operation, op.Moving):
        return 0
    if not isinstance(form.operation, op.OnWhole):
        return layout.cost * sum(step.cell.size or 1 for step in steps)
    sizes = [[cell.size or 1 for cell in (step.cell, *step.parents)] for step in steps]
    if isinstance(form.operation, op.ConstantProduct):
        return sum(map(math.prod, sizes)) // _PRODUCTS_PER_STEP
    return layout.cost * sum(map(max, sizes))


class Executable:
    """All of a program that does not depend on the values of its hyper-parameters."""

    @paused_collector()
    def __init__(self, job: Job, plan: Dataflow, model: Model) -> None:
        self.job, self.model, self.schedule = job, model, schedule(plan, job, model)
        self.input_row = Row(plan.inputs)
        self.inputs, self.outputs, self.columns = self.schedule.inputs, plan.outputs, model.row.width
        structure = self.schedule.structure

        def generate() -> str:
            from priorjit.kernel.module import module_of

            return source(module_of(structure))

        self.module = load_module(repr(structure), generate)
        namespace = self.module.namespace
        self._layouts = [Layout(*layout) for layout in namespace.LAYOUTS]
        builder = TableBuilder(
            self.schedule, self._layouts, lambda number: getattr(namespace, f"prepare{number}")
        )
        free = model.free_row.positions_in(model.row) if job.reads == "columns" else np.zeros(0, int)
        self.table = builder.table(plan, free, self.columns)
        self.table.flags.writeable = False
        self.bound_size, self.starts, self.strides = builder.bound_size, builder.starts, builder.strides
        by_form = zip(self.schedule.steps, self._layouts, strict=True)
        costs = [(_work(steps, layout), steps[0].form) for steps, layout in by_form]
        self.work = sum(work for work, _ in costs)
        along = sum(work for work, form in costs if form.is_loop)
        is_wide = self.schedule.row_slots >= _WIDE and along > 0.9 * self.work
        # Then a batch's lanes run along the plates, as a point's do.
        self._row_by_row = is_wide or any(isinstance(form.operation, op.Dense) for form in structure.forms)

    def step_at(self, status: int) -> tuple[Step, int]:
        """The step that a kernel's status points to, and its element."""
        position, element = divmod(status, ELEMENTS)
        number = bisect.bisect_right(self.starts, position) - 1
        return self.schedule.steps[number][(position - self.starts[number]) // self.strides[number]], element

    @cached_property
    def axes(self) -> np.ndarray:
        """The positions of its inputs among the free columns."""
        return self.input_row.positions_in(self.model.free_row)

    @cached_property
    def point(self) -> Kernel:
        return self.module.kernel("point")

    @cached_property
    def batch(self) -> Kernel:
        return self.module.kernel("row_by_row" if self._row_by_row else "batch")

    @cached_property
    def bind(self) -> Kernel:
        return self.module.kernel("bind")

    # Without Numba's dispatch, which is a quarter of a small call. The caller vouches for the arrays' types.
    unchecked_point = cached_property(lambda self: self.point.get_overload(self.point.signatures[0]))
    unchecked_batch = cached_property(lambda self: self.batch.get_overload(self.batch.signatures[0]))
    unchecked_bind = cached_property(lambda self: self.bind.get_overload(self.bind.signatures[0]))

    @cached_property
    def parallel(self) -> Callable[..., int]:
        return on_threads(self.batch, parallel_module(self.job))

    @cached_property
    def balanced(self) -> Balancer:
        return Balancer(self.batch, lambda: self.parallel)


def _shared(name: str) -> Any:
    return property(lambda program: getattr(program.executable, name))


class Program:
    """An executable with its first argument: its own table, or else a binding of the hyper-parameters."""

    def __init__(self, executable: Executable, hyper: np.ndarray, log_constant: float) -> None:
        self.executable, self.job = executable, executable.job
        if len(hyper):
            self.table = np.empty(executable.bound_size)
            executable.unchecked_bind(executable.table, hyper, self.table)
        else:
            self.table = executable.table
        if log_constant:
            self.table = self.table if len(hyper) else aligned_copy(self.table)
            self.table[LOG_CONSTANT] = log_constant
        self.table.flags.writeable = False

    point, batch, parallel, balanced = map(_shared, ["point", "batch", "parallel", "balanced"])
    inputs, outputs, columns, axes, work = map(_shared, ["inputs", "outputs", "columns", "axes", "work"])

    def run_rows(self, *arrays: np.ndarray) -> int:
        """The status of a batch. A long one returns to Python a few times a second, to hear Ctrl-C."""
        rows, balanced, row_work = len(arrays[0]), self.executable.balanced, self.executable.work
        work = rows * row_work
        if work < LONG:
            return balanced(work, self.table, *arrays)
        least = _LEAST_SLICE if row_work < LONG // 100 else 1
        status, start, size = 0, 0, max(least, LONG // 10 // row_work)
        while start < rows:
            began = perf_counter()
            status |= balanced(work, self.table, *(array[start : start + size] for array in arrays))
            start += size
            size = max(least, int(size * min(_SLICE_TIME / (perf_counter() - began + 1e-9), 100)))
        return status
