"""How far points are from meeting a prior's constraints, for particles to find their way by."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from priorjit.model.graph import Node

if TYPE_CHECKING:
    from priorjit.runtime.compiled import Compiled

_UNDEFINED = 1e100  # the margin of a comparison with NaN
_SIGNS = {"lt": 1, "le": 1, "gt": -1, "ge": -1}

Literal = tuple[Node, bool]  # a condition, and whether it should hold


class _Clause(NamedTuple):
    needs_all: bool  # of its parts, or else any one
    parts: list[Literal]


def _clause(node: Node, holds: bool) -> _Clause | None:
    if node.operation in ("not", "copy"):
        return _Clause(True, [(node.parents[0], holds != (node.operation == "not"))])
    if node.operation in ("and", "or") and len(node.parents) == 2:
        return _Clause(holds == (node.operation == "and"), [(part, holds) for part in node.parents])
    return None


def _margin(node: Node, holds: bool) -> Node:
    """It is positive where a single comparison fails. Where nothing says by how much, it is 1."""
    apply = node.graph.apply
    if node.operation in _SIGNS:
        margin = apply("sub", *node.values_in[:: _SIGNS[node.operation] * (1 if holds else -1)])
    elif node.operation == ("eq" if holds else "ne"):
        margin = apply("abs", apply("sub", *node.values_in))
    else:
        margin = apply("where", node, 1.0 - holds, 1.0 * holds)
    bounded = apply("where", apply("lt", margin, _UNDEFINED), apply("max", margin, -_UNDEFINED), _UNDEFINED)
    assert isinstance(bounded, Node)
    return node.graph.elementwise("copy", [bounded])  # a column of its own


class Violations:
    """A row of its `screen` has each comparison's margin, any log factor, and whether it is allowed."""

    def __init__(self, compiled: Compiled) -> None:
        self._roots = [(node, True) for node in compiled.model.requirements]
        clauses, pending = dict[Literal, _Clause | None](), list(self._roots)
        while pending:
            if (literal := pending.pop()) not in clauses:
                clause = clauses[literal] = _clause(*literal)
                pending += clause.parts if clause else []
        self._clauses = sorted(clauses.items(), key=lambda item: item[0][0].order)
        single = [literal for literal, clause in self._clauses if clause is None]
        margins = compiled.of_outputs([_margin(*literal) for literal in single])
        self.screen = margins.caller("screened_from_normal")
        self._places = dict(zip(single, margins.model.row.places, strict=True))
        self._scales = self._usual_sizes(margins.model.row.width)

    def _usual_sizes(self, width: int) -> np.ndarray:
        """Without them, a constraint in small units would seem met, and the other side of an `or` be lost."""
        z = np.random.default_rng(0).standard_normal((256, self.screen.program.inputs))
        margins = self.screen(z, strict=False)[:, :width].T
        defined = [row[np.abs(row) < _UNDEFINED] for row in margins]
        sizes = np.array([np.ptp(np.quantile(row, [0.1, 0.9])) if len(row) else 0 for row in defined])
        return np.where(sizes > 0, sizes, 1.0)[:, None]

    def total(self, rows: np.ndarray) -> np.ndarray:
        """For rows of the `screen`. It is NaN for a row that failed."""
        excess, found = (
            np.maximum(rows[:, : len(self._scales)].T, 0) / self._scales,
            dict[Literal, np.ndarray](),
        )
        for literal, clause in self._clauses:
            if clause is None:
                found[literal] = excess[self._places[literal].start : self._places[literal].stop]
            else:
                join = np.add if clause.needs_all else np.minimum
                found[literal] = functools.reduce(join, [found[part] for part in clause.parts])
        return sum((found[root].sum(axis=0) for root in self._roots), np.zeros(len(rows)))
