"""Long weighted sums, as in a multivariate normal, made into dot products over neighbouring slots."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from priorjit.model.laws import Table
from priorjit.model.plans import Cell, Plan
from priorjit.numerics.records import RECORD

_WORTH_A_SHAPE, _SHORTEST = 8, 3  # terms: in a plan's longest dot product, and in any


class _Neighbours:
    """Which cell's slot follows which. The inputs and outputs have theirs already."""

    def __init__(self, plan: Plan) -> None:
        self._fixed = dict.fromkeys([*plan.inputs, *plan.outputs])
        self._order = {cell: position for position, cell in enumerate(plan.cells)}
        self._next, self._taken = dict(itertools.pairwise(self._fixed)), set[Cell]()

    def join(self, first: Cell, second: Cell) -> bool:
        is_open = not (first in self._fixed or second in self._fixed or first in self._next)
        if is_open and second not in self._taken and self._order[first] < self._order[second]:
            self._next[first] = second
            self._taken.add(second)
        return self._next.get(first) is second

    def in_order(self) -> Iterator[Cell]:
        """The joined cells, but for the inputs and outputs."""
        for cell in self._next:
            if cell not in self._taken and cell not in self._fixed:
                yield cell
                while cell in self._next:
                    yield (cell := self._next[cell])

    def weighted(self, term: Any) -> tuple[float, Cell] | None:
        """The term as a number times a cell. A cell by itself counts if it has a slot anyway."""
        if not isinstance(term, Cell):
            return None
        if term.detail is not None or term in self._fixed:
            return 1.0, term
        for weight, cell in itertools.permutations(term.operands) if term.operation == "mul" else ():
            if isinstance(cell, Cell) and not isinstance(weight, Cell) and math.isfinite(weight):
                return weight, cell
        return None


def _sums(plan: Plan) -> dict[Cell, list[Any]]:
    """The terms of each sum that is built up from the left, where nothing else needs a partial sum."""
    uses, sums = plan.uses(), dict[Cell, list[Any]]()
    for cell in plan.cells:
        if cell.operation == "add" and cell in uses:
            left, right = cell.operands
            sums[cell] = sums.pop(left) if left in sums and uses[left] == 1 else [left]
            sums[cell].append(right)
    return {cell: terms for cell, terms in sums.items() if len(terms) >= _SHORTEST}


def _runs(terms: list[Any], neighbours: _Neighbours) -> list[list[Any]]:
    """The terms in groups, each of which weights neighbouring slots."""
    runs, before = list[list[Any]](), None
    for term in terms:
        pair = neighbours.weighted(term)
        if not (before and pair and neighbours.join(before[1], pair[1])):
            runs.append([])
        runs[-1].append(term)
        before = pair
    return runs


def _summed(runs: list[list[Any]], neighbours: _Neighbours) -> list[Cell]:
    """New cells, the last of which is the sum. A dot product's operands are its weights, count and cells."""
    cells, terms = list[Cell](), list[Any]()
    for run in runs:
        if len(run) >= _SHORTEST:
            weights, weighted = zip(*map(neighbours.weighted, run), strict=True)
            table = Table(np.pad(weights, (0, -len(run) % RECORD)))
            cells.append(Cell("dot", (), [table, float(len(run)), *weighted], "", ""))
        terms += run if len(run) < _SHORTEST else cells[-1:]
    total = terms[0]
    for term in terms[1:]:
        cells.append(total := Cell("add", None, [total, term], "", ""))
    return cells


def with_dots(plan: Plan) -> tuple[Plan, list[Cell]]:
    """The plan with its sums changed in place, and the cells that must get the first free slots."""
    neighbours = _Neighbours(plan)
    runs = {cell: _runs(terms, neighbours) for cell, terms in _sums(plan).items()}
    if not any(len(run) >= _WORTH_A_SHAPE for found in runs.values() for run in found):
        return plan, []
    cells = []
    for cell in plan.cells:
        if any(len(run) >= _SHORTEST for run in runs.get(cell, ())):
            *parts, total = _summed(runs[cell], neighbours)
            if cell.problem and total.operation == "dot":  # which makes no check of its own
                parts, total = [total], Cell("copy", None, [total], "", "")
            cell.operation, cell.detail, cell.operands = total.operation, total.detail, total.operands
            cells += parts
        cells.append(cell)
    return plan._replace(cells=cells), list(neighbours.in_order())
