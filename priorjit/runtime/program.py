"""One job of one prior: its kernels, and the table of numbers that drives them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from priorjit.codegen.jobs import HEADER, HEADER_SIZE, Job
from priorjit.codegen.parallel import parallel_source
from priorjit.codegen.schedule import Step, runs, schedule, wiring
from priorjit.model.cells import Plan
from priorjit.model.laws import Table
from priorjit.runtime.cache import load_module
from priorjit.runtime.tabulation import packed
from priorjit.runtime.threads import LONG, Balancer, on_threads
from priorjit.simd.records import RECORD

_SLICE_TIME, _LEAST_SLICE = 0.2, 64  # seconds, and rows


def _as_floats(integers: Any) -> np.ndarray:
    return np.ascontiguousarray(integers, np.int64).view(float)


def _zeros_on_a_cache_line(size: int) -> np.ndarray:
    room = np.zeros(size + RECORD)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size]


class Program:
    """The table holds a header, the steps' records, the free columns, the runs, and lookups."""

    def __init__(
        self, job: Job, plan: Plan, free: Sequence[int], columns: int, log_constant: float, has_loops: bool
    ) -> None:
        self.job, self.schedule = job, schedule(plan)
        self.inputs, self.outputs, self.columns = self.schedule.inputs, self.schedule.outputs, columns
        row = (columns, free) if job.reads == "columns" else (self.inputs, ())
        # A plate stays a loop however short it is, so that changing its length compiles nothing.
        structure = job, list(self.schedule.steps), None if has_loops else wiring(self.schedule, *row)

        def generate() -> str:
            from priorjit.codegen.kernels import module_source

            return module_source(*structure)

        self.module = load_module(repr(structure), generate)
        counts = list(map(len, self.schedule.steps.values()))
        self._strides = self.module.namespace.STRIDES
        self._starts = np.cumsum([HEADER_SIZE, *np.multiply(self._strides, counts)])
        self.work = int(np.dot(self.module.namespace.COSTS, counts)) + self.schedule.terms // 8
        self.table = self._table(free, log_constant)
        self.table.flags.writeable = False

    def _runs(self) -> np.ndarray:
        """For the steps of each shape in each sweep, in order: the shape, and the bounds of their records."""
        groups = enumerate(self.schedule.steps.values())
        found = runs(((step.sweep, number) for number, steps in groups for step in steps), self._strides)
        return np.array([(run.shape, run.records.start, run.records.stop) for run in found], int)

    def _table(self, free: Sequence[int], log_constant: float) -> np.ndarray:
        groups, starts = self.schedule.steps, self._starts
        indices = np.r_[free, self._runs().ravel()]
        end = int(starts[-1]) + len(indices)
        laws_start = end + -end % RECORD
        operands = (value for steps in groups.values() for step in steps for value in step.operands)
        parts, positions = packed((value for value in operands if isinstance(value, Table)), laws_start)

        table = _zeros_on_a_cache_line(laws_start + sum(map(len, parts)))
        header = {**self.schedule._asdict(), "columns": self.columns}
        header |= {
            "free": starts[-1],
            "first_run": starts[-1] + len(free),
            "runs": (len(indices) - len(free)) // 3,
        }
        table[:HEADER_SIZE] = *_as_floats([header[name] for name in HEADER]), log_constant
        table[starts[-1] : end] = _as_floats(indices)
        np.concatenate([*parts, []], out=table[laws_start:])
        for number, (shape, steps) in enumerate(groups.items()):
            records = self._prepared(number, shape[2], steps, table, positions)
            table[starts[number] : starts[number + 1]] = records.ravel()
        return table

    def _prepared(
        self, number: int, varies: Sequence[bool], steps: list[Step], table: np.ndarray, positions: Any
    ) -> Any:
        columns = list(zip(*(step.operands for step in steps), strict=True))
        slots = [[step.slot for step in steps], *(c for c, v in zip(columns, varies, strict=True) if v)]
        given = [
            np.array([positions.get(x, x) for x in c]) for c, v in zip(columns, varies, strict=True) if not v
        ]
        with np.errstate(all="ignore"):
            numbers = getattr(self.module.namespace, f"prepare{number}")(table, given)
        return np.column_stack([*map(_as_floats, slots), *(np.broadcast_to(n, len(steps)) for n in numbers)])

    def step_at(self, position: int) -> tuple[Any, Step]:
        """The shape and the step whose record is here, which is where a kernel's status points."""
        number = np.searchsorted(self._starts, position, "right") - 1
        shape, steps = list(self.schedule.steps.items())[number]
        return shape, steps[(position - self._starts[number]) // self._strides[number]]

    @cached_property
    def point(self) -> Any:
        return self.module.kernel("point")

    @cached_property
    def batch(self) -> Any:
        return self.module.kernel("batch")

    # Without Numba's dispatch, which is a quarter of a small call. The caller vouches for the arrays' types.
    unchecked_point = cached_property(lambda self: self.point.get_overload(self.point.signatures[0]))
    unchecked_batch = cached_property(lambda self: self.batch.get_overload(self.batch.signatures[0]))

    @cached_property
    def parallel(self) -> Any:
        return on_threads(self.batch, parallel_source(self.job))

    @cached_property
    def balanced(self) -> Balancer:
        return Balancer(self.batch, lambda: self.parallel)

    def run_rows(self, *arrays: np.ndarray) -> int:
        """The status of a batch. A long one returns to Python a few times a second, to hear Ctrl-C."""
        rows = len(arrays[0])
        work = rows * self.work
        if work < LONG:
            return self.balanced(work, self.table, *arrays)
        status, start, size = 0, 0, max(_LEAST_SLICE, LONG // 10 // self.work)
        while start < rows:
            began = perf_counter()
            status |= self.balanced(work, self.table, *(array[start : start + size] for array in arrays))
            start += size
            size = max(_LEAST_SLICE, int(size * min(_SLICE_TIME / (perf_counter() - began + 1e-9), 100)))
        return status
