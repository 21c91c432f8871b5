"""Tables, filled for each binding, that normalise a density whose bounds alone differ by row."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np

from priorjit.functions.intervals import opened
from priorjit.model.graph import Node, Stage, stage_of
from priorjit.model.laws import Law
from priorjit.runtime.callers import Caller
from priorjit.runtime.program import Program

LEAST_ROWS = 1000  # whose integrals take about as long as filling a table


def _cumulated(law: Law) -> Law | None:
    if law.name != "FromPdf" or any(stage_of(value) is Stage.ROW for value in law.own[2:]):
        return None
    varies = tuple(stage_of(bound) is Stage.ROW for bound in law.own[:2])
    if not any(varies) or any(isinstance(value, Node) and value.size for value in law.own[2:]):
        return None
    if any(
        isinstance(end, Node) and end.size and not by_row
        for end, by_row in zip(law.own, varies, strict=False)
    ):
        return None  # each element would need a table
    return law._replace(name="Cumulated", own=opened(law.bounds), inner=(law,), detail=varies)


def cumulated_laws(laws: Mapping[Node, Law]) -> dict[Node, Law]:
    """Only those that can be."""
    return {draw: wrapped for draw, law in laws.items() if (wrapped := _cumulated(law))}


class CumulatingCaller(Caller):
    """It hands a long batch to a caller that reads tables, and makes that one only then."""

    def __init__(self, program: Program, with_tables: Callable[[], Caller]) -> None:
        super().__init__(program)
        self._with_tables = cache(with_tables)

    def _rows(self, arrays: list[np.ndarray], out: np.ndarray) -> int:
        if len(out) >= LEAST_ROWS:
            return self._with_tables()._rows(arrays, out)
        return super()._rows(arrays, out)

    @cached_property
    def quick(self) -> Callable[..., Any]:
        for_point = Caller(self.program).quick
        return lambda given: (for_point if type(given) is np.ndarray and given.ndim == 1 else self)(given)
