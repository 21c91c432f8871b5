"""The table that drives a kernel: a header, the steps' records, and the arrays that those point to."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from priorjit.kernel.cells import Cell, Dataflow, Operand
from priorjit.kernel.jobs import FIRST_BOUND, HEADER, HEADER_SIZE
from priorjit.kernel.schedule import Schedule
from priorjit.kernel.steps import Step
from priorjit.kernel.structure import Form, Layout, stride
from priorjit.model.graph import Stage
from priorjit.model.table import Table
from priorjit.simd.records import RECORD

Prepare = Callable[[np.ndarray, list[np.ndarray]], Sequence[np.ndarray]]


def _as_floats(integers: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(integers, np.int64).view(float)


def _zeros_on_a_cache_line(size: int) -> np.ndarray:
    room = np.zeros(size + RECORD)
    start = -room.ctypes.data % 64 // 8
    return room[start : start + size]


def aligned_copy(table: np.ndarray) -> np.ndarray:
    copy = _zeros_on_a_cache_line(len(table))
    copy[:] = table
    return copy


class _Arrays:
    """What follows the records. Each array starts on a cache line."""

    def __init__(self, start: int) -> None:
        self._pieces: list[tuple[int, np.ndarray]] = []
        self._tables: dict[Table, int] = {}
        self.end = start

    def add(self, array: np.ndarray) -> int:
        position = self.end + -self.end % RECORD
        self._pieces.append((position, _as_floats(array) if array.dtype.kind == "i" else array))
        self.end = position + len(array)
        return position

    def position(self, table: Table) -> int:
        if table not in self._tables:
            self._tables[table] = self.add(table.numbers)
        return self._tables[table]

    def filled(self) -> np.ndarray:
        table = _zeros_on_a_cache_line(self.end + RECORD)
        for position, array in self._pieces:
            table[position : position + len(array)] = array
        return table


class TableBuilder:
    def __init__(
        self, schedule: Schedule, layouts: Sequence[Layout], prepare: Callable[[int], Prepare]
    ) -> None:
        self._schedule, self._layouts, self._prepare = schedule, layouts, prepare
        self.strides = [stride(*pair) for pair in zip(schedule.structure.forms, layouts, strict=True)]
        sizes = (size * len(steps) for size, steps in zip(self.strides, schedule.steps, strict=True))
        self.starts = list(itertools.accumulate(sizes, initial=HEADER_SIZE))  # of each form's records
        self.bound_size = schedule.bound_slots
        self._arrays = _Arrays(self.starts[-1])

    def _runs(self) -> np.ndarray:
        """For the steps of each form in each sweep, in order: the form, and the bounds of their records."""
        runs, sweeps = [], self._schedule.sweeps
        for number, steps in enumerate(self._schedule.steps if sweeps else ()):
            at = self.starts[number]
            for sweep, group in itertools.groupby(steps, lambda step: sweeps[step.cell]):
                end = at + len(list(group)) * self.strides[number]
                runs.append((sweep, number, at, end))
                at = end
        return np.array(sorted(runs), np.int64).reshape(-1, 4)[:, 1:].ravel()

    def _integer(self, operand: Operand) -> int:
        if isinstance(operand, Cell):
            return self._schedule.slots.get(operand, 0)
        if isinstance(operand, np.ndarray):
            return self._arrays.add(operand)
        assert isinstance(operand, int)
        return operand

    def _integers(self, form: Form, steps: Sequence[Step]) -> Iterator[list[int]]:
        yield [self._integer(step.cell) for step in steps]
        if form.is_loop:
            yield [step.cell.size or 0 for step in steps]
        for k in form.listed:
            yield [self._integer(step.operands[k]) for step in steps]

    def _constants(self, number: int, steps: Sequence[Step], lookups: np.ndarray) -> list[np.ndarray]:
        """A column for each, from steps that are prepared together. An array is listed by its position."""
        fixed = [k for k, one in enumerate(steps[0].form.inputs) if one.stage is Stage.FIXED]
        columns = [[step.operands[k] for step in steps] for k in fixed]
        given = [
            np.array([self._arrays.position(v) if isinstance(v, Table) else v for v in c], float)
            for c in columns
        ]
        with np.errstate(all="ignore"):
            numbers = self._prepare(number)(
                lookups, [column[0] if column.ndim > 1 else column for column in given]
            )
        return [
            _as_floats([self._arrays.add(np.broadcast_to(column, steps[0].cell.size or 0))])
            if is_array
            else np.broadcast_to(column, len(steps))
            for column, is_array in zip(numbers, self._layouts[number].constants, strict=True)
        ]

    def _records(self, number: int, steps: Sequence[Step], lookups: np.ndarray) -> np.ndarray:
        form, layout = steps[0].form, self._layouts[number]
        columns = [_as_floats(column) for column in self._integers(form, steps)]
        if layout.constants:
            has_arrays = any(one.is_plate and one.stage is Stage.FIXED for one in form.inputs)
            batches = [[step] for step in steps] if has_arrays else [steps]
            columns += map(
                np.concatenate, zip(*(self._constants(number, b, lookups) for b in batches), strict=True)
            )
        if layout.bound:
            columns.append(_as_floats(self.bound_size + layout.bound * np.arange(len(steps))))
            self.bound_size += layout.bound * len(steps)
        return np.column_stack(columns).ravel()

    def table(self, plan: Dataflow, free: np.ndarray, columns: int) -> np.ndarray:
        schedule, arrays = self._schedule, self._arrays
        for step in itertools.chain(*schedule.steps):
            for operand in step.operands:
                if isinstance(operand, Table):
                    arrays.position(operand)
        lookups = arrays.filled()
        records = [self._records(number, steps, lookups) for number, steps in enumerate(schedule.steps)]
        runs = self._runs()
        header = {
            "runs": len(runs) // 3,
            "first_run": arrays.add(runs),
            "slots": schedule.row_slots,
            "inputs": schedule.inputs,
            "outputs": plan.outputs,
            "columns": columns,
            "free": arrays.add(free),
            "by_row": plan.by_row,
            "bound_slots": schedule.bound_slots,
        }
        table = arrays.filled()
        table[FIRST_BOUND : self.starts[-1]] = np.concatenate(
            [_as_floats([header[name] for name in HEADER]), *records]
        )
        return table
