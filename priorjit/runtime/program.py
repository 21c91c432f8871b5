"""One job of one prior: its kernels, and the table of numbers that drives them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from priorjit.codegen.jobs import HEADER, HEADER_SIZE, Job
from priorjit.codegen.parallel import parallel_source
from priorjit.codegen.schedule import Step, schedule
from priorjit.model.laws import Table
from priorjit.model.plans import Cell, Plan
from priorjit.numerics.twins import address_of
from priorjit.runtime.cache import load_module
from priorjit.runtime.tabulation import packed
from priorjit.runtime.threads import Balancer


def _as_floats(integers: Any) -> np.ndarray:
    return np.ascontiguousarray(integers, np.int64).view(float)


def _on_a_cache_line(parts: Sequence[np.ndarray]) -> np.ndarray:
    size = sum(map(len, parts))
    room = np.empty(size + 8)
    start = -room.ctypes.data % 64 // 8
    table = np.concatenate(parts, out=room[start : start + size])
    table.flags.writeable = False
    return table


class Program:
    """The table holds a header, the laws' own tables, each step's record, and the bounds of the blocks."""

    def __init__(
        self, job: Job, plan: Plan, free: Sequence[int], columns: int, log_constant: float = 0.0
    ) -> None:
        self.job, self.schedule = job, schedule(plan)
        self.inputs, self.outputs, self.columns = self.schedule.inputs, self.schedule.outputs, columns
        shapes = list(self.schedule.steps)

        def generate() -> str:
            from priorjit.codegen.kernels import module_source

            return module_source(job, shapes)

        self.module = load_module(repr((job, shapes)), generate)
        groups = [sorted(steps, key=lambda step: step.sweep) for steps in self.schedule.steps.values()]
        self.work = sum(
            cost * len(steps) for cost, steps in zip(self.module.namespace.COSTS, groups, strict=True)
        )

        tables = (
            value for steps in groups for step in steps for value in step.operands if isinstance(value, Table)
        )
        parts, positions = packed(tables, HEADER_SIZE)
        parts.insert(0, np.zeros(HEADER_SIZE))
        laws, at, bounds = np.concatenate(parts), sum(map(len, parts)), []
        self._records: list[tuple[int, int, list[Step]]] = []
        for number, (shape, steps) in enumerate(zip(shapes, groups, strict=True)):
            records = self._prepared(number, shape[2], steps, laws, positions)
            ends = np.searchsorted([step.sweep for step in steps], np.arange(self.schedule.sweeps + 1))
            bounds += [at + records.shape[1] * ends[:-1], at + records.shape[1] * ends[1:]]
            self._records.append((at, records.shape[1], steps))
            parts.append(records.ravel())
            at += records.size
        header = {**self.schedule._asdict(), "columns": columns, "free": at, "blocks": at + len(free)}
        parts[0] = np.r_[_as_floats([header[name] for name in HEADER]), log_constant]
        self.table = _on_a_cache_line([*parts, _as_floats(free), _as_floats(np.transpose(bounds)).ravel()])

    def _prepared(
        self, number: int, varies: Sequence[bool], steps: list[Step], laws: np.ndarray, positions: Any
    ) -> Any:
        columns = list(zip(*(step.operands for step in steps), strict=True))
        slots = [[step.slot for step in steps], *(c for c, v in zip(columns, varies, strict=True) if v)]
        given = [
            np.array([positions.get(x, x) for x in c]) for c, v in zip(columns, varies, strict=True) if not v
        ]
        with np.errstate(all="ignore"):
            numbers = getattr(self.module.namespace, f"prepare{number}")(laws, given)
        return np.column_stack([*map(_as_floats, slots), *(np.broadcast_to(n, len(steps)) for n in numbers)])

    def cell_at(self, status: int) -> Cell:
        """The step that a kernel's status points to."""
        start, stride, steps = next(record for record in reversed(self._records) if record[0] <= status)
        return steps[(status - start) // stride].cell

    @cached_property
    def point(self) -> Any:
        return self.module.kernel("point")

    @cached_property
    def batch(self) -> Any:
        return self.module.kernel("batch")

    @cached_property
    def parallel(self) -> Any:
        source = parallel_source(self.job)
        return partial(load_module(source, lambda: source).kernel("parallel"), address_of(self.batch))

    @cached_property
    def balanced(self) -> Balancer:
        return Balancer(self.batch, lambda: self.parallel)
