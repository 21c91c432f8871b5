"""Binding hyper-parameters inside a kernel's call, from a flat vector that `@njit` code passes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import carray, types
from numba.extending import overload, register_jitable

from priorjit.kernel.jobs import BAD_INPUT, LOG_CONSTANT
from priorjit.model.hypers import _TOTAL_TOLERANCE, Hyper
from priorjit.runtime.program import Program
from priorjit.runtime.wrappers import call_allowed, call_gradient, plain
from priorjit.simd.addresses import address_of, call_batch
from priorjit.simd.elementary import HUGE
from priorjit.simd.kernel_type import rebound, table_of
from priorjit.simd.memory import advanced, as_integers, pointer_like, release, scratch

# The settings open with these whole numbers and the log density's constant. Each entry's bounds follow, and
# then the start, stop and total of each list that has one.
_BIND, _TABLE, _TABLE_SIZE, _ROOM, _ENTRIES, _TOTALS, _CONSTANT, _RANGES = range(8)


def settings(hypers: Sequence[Hyper], program: Program | None) -> np.ndarray:
    """The table of a kernel that takes hyper-parameters. Where there are none, it runs the program's own."""
    ranges = [np.clip([hyper.low, hyper.high], -HUGE, HUGE).T.ravel() for hyper in hypers]
    totals = [(h.places.start, h.places.stop, h.total) for h in hypers if h.total is not None]
    table = np.concatenate([np.zeros(_RANGES), *ranges, np.ravel(totals)])
    integers = table.view(np.int64)
    integers[[_ENTRIES, _TOTALS]] = sum(len(hyper.nodes) for hyper in hypers), len(totals)
    if program is not None:
        executable = program.executable
        numbers = executable.table if hypers else program.table
        integers[[_TABLE, _TABLE_SIZE]] = numbers.ctypes.data, len(numbers)
        if hypers:
            integers[[_BIND, _ROOM]] = address_of(executable.bind), executable.bound_size
            table[_CONSTANT] = program.table[LOG_CONSTANT]
    return table


@register_jitable(_nrt=False)
def _is_in_range(table: Any, h: Any) -> bool:
    integers, ranges = as_integers(table), advanced(table, _RANGES)
    if len(h) != integers[_ENTRIES]:
        return False
    holds, totals = True, advanced(ranges, 2 * len(h))
    for k in range(len(h)):
        holds &= ranges[2 * k] <= h[k] <= ranges[2 * k + 1]
    for k in range(integers[_TOTALS]):
        total = size = 0.0
        for entry in range(int(totals[3 * k]), int(totals[3 * k + 1])):
            total, size = total + h[entry], size + abs(h[entry])
        holds &= abs(total - totals[3 * k + 2]) <= _TOTAL_TOLERANCE * size
    return holds


def _refusal(kernel: Any, last: Any) -> Any:
    """What the kernel gives for a bad input. It spoils its `last` array, if that is its output."""


@overload(_refusal, inline="always")
def _typed_refusal(kernel, last):  # type: ignore[no-untyped-def]
    form = kernel.form
    if form.inner is call_allowed:
        return lambda kernel, last: False
    outcome = np.nan if form.returns == types.float64 and form.inner is not call_gradient else BAD_INPUT

    def spoiling(kernel, last):  # type: ignore[no-untyped-def]
        last.fill(np.nan)
        return outcome

    return spoiling if form.writes else lambda kernel, last: outcome


def call_with_hyper(kernel: Any, h: Any, *arrays: Any) -> Any:
    table, values = table_of(kernel), plain(h)
    if not _is_in_range(table, values):
        return _refusal(kernel, arrays[-1])
    integers = as_integers(table)
    numbers, size = pointer_like(table, integers[_TABLE]), integers[_TABLE_SIZE]
    room, memory = scratch(0.0, integers[_ROOM])
    if integers[_BIND]:
        call_batch(integers[_BIND], (carray(numbers, size), values, carray(room, integers[_ROOM])))
        numbers, size, room[LOG_CONSTANT] = room, integers[_ROOM], table[_CONSTANT]
    outcome = rebound(kernel, numbers, size)(*arrays)
    release(memory)
    return outcome
