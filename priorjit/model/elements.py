"""Single elements of plates as nodes of their own, for whatever describes one column."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from priorjit.model.columns import Column
from priorjit.model.graph import ELEMENTWISE, Node, Operand, Stage, ancestors
from priorjit.model.laws import Check, Draw, Law, new_draw
from priorjit.model.plates import take
from priorjit.model.table import Table


def _is_elementwise(node: Node) -> bool:
    return node.size is not None and (node.operation in ELEMENTWISE or node.draw is not None)


class Elements:
    def __init__(self, laws: Mapping[Node, Law]) -> None:
        self.laws = dict(laws)  # with those of the new draws
        self.origins: dict[Node, tuple[Node, int]] = {}  # of each new node: its plate, and which element
        self._made: dict[tuple[Node, int], Operand] = {}

    def of(self, value: Operand, k: int) -> Operand:
        """The plate's k-th element, or a single number as it is. One of a sum or a product is just picked."""
        if not isinstance(value, Node) or (value.size is None and value.operation != "take"):
            return value
        if (value, k) not in self._made:
            for node in ancestors(
                [value], lambda n: not _is_elementwise(n) or n.size != value.size or (n, k) in self._made
            ):
                if (node.size == value.size or node is value) and (node, k) not in self._made:
                    before = node.graph.spent
                    with np.errstate(all="ignore"):  # the ends of a range may overflow
                        self._made[node, k] = element = self._element(node, k)
                    if isinstance(element, Node) and node.size and element.order > before:
                        self.origins.setdefault(element, (node, k))
        return self._made[value, k]

    def _in(self, plate: Node, value: Operand, k: int) -> Operand:
        """An operand of the plate. One of another size is a check on a whole list."""
        is_other = isinstance(value, Node) and value.size not in (None, plate.size)
        return value if is_other else self.of(value, k)

    def _law(self, plate: Node, law: Law, k: int) -> Law:
        own, atoms, (low, high) = (
            tuple(self._in(plate, value, k) for value in values)
            for values in (law.own, law.atoms, (law.low, law.high))
        )
        inner = tuple(self._law(plate, part, k) for part in law.inner)
        return law._replace(own=own, atoms=atoms, low=low, high=high, inner=inner)  # type: ignore[arg-type]

    def _element(self, node: Node, k: int) -> Operand:
        if node.operation == "take":
            source, picks = node.operands
            return self.of(source, int(picks.numbers[k] if isinstance(picks, Table) else picks))  # type: ignore[arg-type]
        if node.stage is Stage.FIXED or not _is_elementwise(node):
            return take(node, k)
        if node.draw is None:
            operands = [self.of(operand, k) for operand in node.operands]
            if node.operation == "latent":
                return node.graph.node("latent", operands, node.range)
            return node.graph.apply(node.operation, *operands)  # type: ignore[arg-type]
        draw = node.draw
        checks = [Check(self._in(node, a, k), self._in(node, b, k), text) for a, b, text in draw.checks]  # type: ignore[arg-type]
        element = new_draw(
            node.graph, Draw(self._law(node, draw.law, k), draw.title, draw.span, checks), None
        )
        self.laws[element] = self._law(node, self.laws[node], k)
        return element

    def column(self, column: Column, k: int) -> Column:
        node = self.of(column.node, k) if column.node.size else column.node
        assert isinstance(node, Node)
        if column.node.size and self.origins.get(node) != (column.node, k):  # which would be another's too
            node = self._made[column.node, k] = node.graph.elementwise("copy", [node])
            self.origins[node] = column.node, k
        return Column(column.label(k), node, column.statement)
