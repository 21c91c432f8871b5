"""Long sums, as in a multivariate normal, made into dot products over neighbouring slots.

Which terms a dot product takes depends on the model alone, never on the job. So a sum rounds alike
in every kernel, and `logpdf` finds a point mass or a bound where `transform` put it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from priorjit.model.cells import Cell, Plan
from priorjit.model.laws import Table
from priorjit.simd.records import RECORD

_SHORTEST = 8  # terms


class _Neighbours:
    """Which cell's slot follows which. The inputs and outputs have theirs already."""

    def __init__(self, plan: Plan) -> None:
        self._fixed = dict.fromkeys([*plan.inputs, *plan.outputs])
        self._order = {cell: position for position, cell in enumerate(plan.cells)}
        self._next, self._taken = dict(itertools.pairwise(self._fixed)), set[Cell]()
        self._copies: dict[tuple[Cell, ...], list[Cell]] = {}

    def _join(self, first: Cell, second: Cell) -> bool:
        is_open = not (first in self._fixed or second in self._fixed or first in self._next)
        if is_open and second not in self._taken and self._order[first] < self._order[second]:
            self._next[first] = second
            self._taken.add(second)
        return self._next.get(first) is second

    def side_by_side(self, cells: tuple[Cell, ...], made: list[Cell]) -> Sequence[Cell]:
        """The cells if they can lie in this order, and otherwise copies, of which new ones go to `made`."""
        if all(itertools.starmap(self._join, itertools.pairwise(cells))):
            return cells
        if cells not in self._copies:
            self._copies[cells] = [Cell("copy", None, [cell], "", "") for cell in cells]
            made += self._copies[cells]
        return self._copies[cells]

    def in_order(self) -> Iterator[Cell]:
        """The cells that were placed, but for the inputs and outputs."""
        for cell in self._next:
            if cell not in self._taken and cell not in self._fixed:
                yield cell
                while cell in self._next:
                    yield (cell := self._next[cell])
        yield from itertools.chain(*self._copies.values())


def _is_private(term: Any, operation: str) -> bool:
    return isinstance(term, Cell) and term.operation == operation and not term.shared


def _weighted(term: Cell) -> tuple[float, Cell]:
    for weight, cell in itertools.permutations(term.operands) if _is_private(term, "mul") else ():
        if not isinstance(weight, Cell) and math.isfinite(weight):
            return weight, cell
    return 1.0, term


def _long_sums(plan: Plan) -> dict[Cell, list[list[Any]]]:
    """The terms of each sum that is built up from the left, in runs of cells and of numbers."""
    uses, sums = plan.uses(), dict[Cell, list[Any]]()
    for cell in plan.cells:
        if cell.operation == "add" and cell in uses:
            left, right = cell.operands
            sums[cell] = sums.pop(left) if _is_private(left, "add") else [left]
            sums[cell].append(right)
    runs = {
        cell: [list(run) for _, run in itertools.groupby(terms, type)]
        for cell, terms in sums.items()
        if len(terms) >= _SHORTEST
    }
    return {cell: found for cell, found in runs.items() if any(map(_is_long, found))}


def _is_long(run: list[Any]) -> bool:
    return len(run) >= _SHORTEST and isinstance(run[0], Cell)


def _summed(runs: list[list[Any]], neighbours: _Neighbours) -> list[Cell]:
    """New cells, the last of which is the sum. A dot product's operands are its weights, count and cells."""
    cells, terms = list[Cell](), list[Any]()
    for run in runs:
        if _is_long(run):
            weights, weighted = zip(*map(_weighted, run), strict=True)
            table, placed = (
                Table(np.pad(weights, (0, -len(run) % RECORD))),
                neighbours.side_by_side(weighted, cells),
            )
            cells.append(Cell("dot", (), [table, float(len(run)), *placed], "", ""))
        terms += cells[-1:] if _is_long(run) else run
    total = terms[0]
    for term in terms[1:]:
        cells.append(total := Cell("add", None, [total, term], "", ""))
    return cells


def with_dots(plan: Plan) -> tuple[Plan, list[Cell]]:
    """The plan with its sums changed in place, and the cells that must get the first free slots."""
    neighbours, sums, cells = _Neighbours(plan), _long_sums(plan), []
    for cell in plan.cells:
        if cell in sums:
            *parts, total = _summed(sums[cell], neighbours)
            if cell.problem and total.operation == "dot":  # which makes no check of its own
                parts, total = [*parts, total], Cell("copy", None, [total], "", "")
            cell.operation, cell.detail, cell.operands = total.operation, total.detail, total.operands
            cells += parts
        cells.append(cell)
    return plan._replace(cells=cells), list(neighbours.in_order())
