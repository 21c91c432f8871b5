"""The draws of a Dirichlet, recovered from its shares without losing the tiny ones."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import inf

import numpy as np

from priorjit.derive.operations import Inverse, Repair
from priorjit.kernel import operations as op
from priorjit.kernel.cells import Builder, Operand
from priorjit.model.graph import Node, ancestors
from priorjit.model.ownership import Inversion, path_down

OFF_SUPPORT = "it is outside the support"


class Simplexes:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        # The pieces of each broken stick that are recovered from columns, by the draw that completes them.
        self._pieces: dict[Node, list[Node]] = {}
        for owner in builder.model.owners:
            for piece in (step.node for step in owner.path if step.node.operation == "portion"):
                stick = piece.operands[0]
                earlier = self._pieces.pop(stick.parents[-1], None) if isinstance(stick, Node) else []
                if earlier is not None:
                    earlier.append(piece)
                    self._pieces[owner.draw] = earlier

    @cached_property
    def _shown_by(self) -> dict[Node, tuple[range, Node, list[Node]]]:
        """For a last share, the derived column that is it or is scaled from it: places, node, operations."""
        model, found = self._builder.model, dict[Node, tuple[range, Node, list[Node]]]()
        named, free = {column.node for column in model.columns}, {column.node for column in model.free}
        for places, column in zip(model.row.places, (column.node for column in model.columns), strict=True):
            if column not in free:
                inside = ancestors(column.operands, lambda node: bool(node.draw) or node in named)
                inside = [*(node for node in inside if node not in named and not node.draw), column]
                for node in inside:
                    if node.operation == "leftover":
                        found.setdefault(node, (places, column, inside))
        return found

    def _is_known(self, path: Sequence[Inversion]) -> bool:
        others = [v for node, position, _ in path for k, v in enumerate(node.operands) if k != position]
        known = self._builder.of_node
        return not any(node.draw and node not in known for node in ancestors(others, known.__contains__))

    def _given(self, last: Node) -> Operand:
        """The last share as the caller's row has it, or 0."""
        if last not in self._shown_by:
            return 0.0
        builder, (places, column, inside) = self._builder, self._shown_by[last]
        path = path_down(column, last, inside)
        if path is None or not self._is_known(path):
            return 0.0
        place = np.array(places) if column.size else places.start
        cell = builder.whole(op.ReadDerived(), place, builder.model.free_row.width, size=column.size)
        for node, position, (offset, sign, branch) in path:
            if node.operation != "copy":
                others = [builder.cell(v) for k, v in enumerate(node.operands) if k != position]
                operands = -inf, inf, cell, 0.0, 0.0, offset, sign, -inf, inf, *others
                cell = builder.add(Inverse(node.operation, position, branch, "operand"), *operands)
        return cell

    def rebuild_if_complete(self, draw: Node) -> None:
        """What is left at each break is the sum of the later pieces: a difference would lose tiny ones."""
        if not (pieces := self._pieces.get(draw)):
            return
        add, of_node, final = self._builder.add, self._builder.of_node, pieces[-1]
        last = final.graph.apply("leftover", *final.values_in)
        assert isinstance(last, Node)
        remainder: Operand = 1.0
        for piece in pieces:
            remainder = add("sub", remainder, of_node[piece])
        operands = remainder, self._given(last), of_node[final], 1e-15 * (1 + len(pieces) ** 0.5)
        rest = of_node[last] = add(
            Repair("last_share"), *operands, node=final.parents[-1], problem=OFF_SUPPORT
        )
        for piece in reversed(pieces):
            stick, odds = piece.operands[0], piece.parents[-1]
            of_node[odds] = add("div", of_node[piece], rest)
            if isinstance(stick, Node):
                rest = of_node[stick] = add("add", of_node[piece], rest)
