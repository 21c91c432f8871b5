"""The cells that recover each draw from the free columns, in spite of the rounding that made those."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf
from typing import Any

from priorjit.model.cells import Builder, Cell
from priorjit.model.graph import Node, ancestors, range_of
from priorjit.model.laws import Law
from priorjit.model.ownership import Link, Undo, path_down

OFF_SUPPORT = "it is outside the support"


def _undo(builder: Builder, link: Link, margin: float) -> Any:
    """Recovers each operand down to the draw, and gives the bound on the draw's rounding error."""
    name = builder.model.hosts[link.draw]
    error: Any = 0.0
    for node, position, (offset, sign, kind) in link.path:
        operand, cell = node.operands[position], builder.of_node[node]
        if node.operation != "copy":
            others = [builder.cell(v) for k, v in enumerate(node.operands) if k != position]
            detail, rest = (node.operation, position, kind), (margin, offset, sign, *node.range, *others)
            bounded = min(map(abs, (*node.range, *range_of(operand)))) < 1e300
            # Without bounds the error is not read, and naming it would keep its steps in the kernel.
            operands = *range_of(operand), cell, error if bounded else 0.0, *rest
            error = builder.add("undo_error", cell, error, *rest, detail=detail)
            cell = builder.add("undo", *operands, detail=(*detail, bounded), name=name, problem=OFF_SUPPORT)
        builder.of_node[operand] = cell
    return error


def _point_masses(builder: Builder, law: Law, x: Cell, error: Any) -> list[Any]:
    """Those that x may stand for."""
    add, found = builder.add, []
    if any(part.whole for part in law.parts() if part.name != "Point" or law.whole):
        found.append(add("floor", add("add", x, 0.5)))
    for part in law.parts():
        if part.name == "Listed" and not part.whole:
            found.append(add("atom_below", add("add", x, error), *part.arguments, detail=part.key))
    return found + ([] if law.whole else [builder.cell(atom) for atom in law.atoms])


def _settle(builder: Builder, draw: Node, error: Any, margin: float) -> None:
    """Puts the draw back on the point mass, or inside the dependent bounds, that rounding took it off."""
    add, law, x = builder.add, builder.laws[draw], builder.of_node[draw]
    if law.has_density and (isinstance(law.low, Node) or isinstance(law.high, Node)):
        x = add("settle", x, error, margin, builder.cell(law.low), builder.cell(law.high), detail=())
    if law.has_mass:
        # A value that was typed, or that rests on other recovered draws, is a little farther off.
        slack = add("add", error, add("mul", 1e-13, add("max", add("abs", x), 1e3 if law.whole else 0.0)))
        for point in _point_masses(builder, law, x, slack):
            x = add("where", add("le", add("abs", add("sub", x, point)), slack), point, x)
    builder.of_node[draw] = x


def _simplexes(links: Sequence[Link]) -> dict[Node, list[Node]]:
    """The pieces of each broken stick that are recovered from columns, by the draw that completes them."""
    pieces = [(step.node, link) for link in links for step in link.path if step.node.operation == "portion"]
    by_break: dict[Node, list[Node]] = {}
    for piece, link in pieces:
        stick = piece.operands[0]
        earlier = by_break.pop(stick.operands[1], None) if isinstance(stick, Node) else []
        if earlier is not None:
            by_break[link.draw] = earlier
            earlier.append(piece)
    return by_break


def _pure_inverse(builder: Builder, cell: Cell, path: Sequence[Undo]) -> Cell:
    for node, position, (offset, sign, kind) in path:
        others = [builder.cell(v) for k, v in enumerate(node.operands) if k != position]
        operands = -inf, inf, cell, 0.0, 0.0, offset, sign, -inf, inf, *others
        cell = builder.add("undo", *operands, detail=(node.operation, position, kind, False))
    return cell


class _LastShares:
    """Finds the derived column that shows the last share of a simplex, itself or scaled."""

    def __init__(self, builder: Builder) -> None:
        self._builder, self._columns = builder, dict[Node, tuple[int, Node, list[Node]]]()
        named, free = (
            {column.node for column in kind} for kind in (builder.model.columns, builder.model.free)
        )
        for position, (_, column, _) in enumerate(builder.model.columns):
            if column not in free:
                inside = ancestors(column.operands, lambda node: bool(node.draw) or node in named)
                inside = [*(node for node in inside if node not in named and not node.draw), column]
                for node in inside:
                    if node.operation == "leftover":
                        self._columns.setdefault(node, (position, column, inside))

    def _is_known(self, path: Sequence[Undo]) -> bool:
        others = [v for node, position, _ in path for k, v in enumerate(node.operands) if k != position]
        known = self._builder.of_node
        return not any(node.draw and node not in known for node in ancestors(others, known.__contains__))

    def given(self, last: Node) -> Any:
        """The share as the caller's row has it, or 0."""
        if last not in self._columns:
            return 0.0
        position, column, inside = self._columns[last]
        path = path_down(column, last, inside)
        if path is None or not self._is_known(path):
            return 0.0
        cell = self._builder.add("given", float(position), float(len(self._builder.model.free)), detail=())
        return _pure_inverse(self._builder, cell, [step for step in path if step.node.operation != "copy"])


def _rebuild_stick(builder: Builder, pieces: Sequence[Node], shares: _LastShares) -> None:
    """What is left at each break, as the sum of the later pieces: a difference would lose the tiny ones."""
    add, of_node = builder.add, builder.of_node
    last, name = (
        pieces[-1].graph.apply("leftover", *pieces[-1].operands),
        builder.model.hosts[pieces[-1].operands[1]],
    )
    remainder: Any = 1.0
    for piece in pieces:
        remainder = add("sub", remainder, of_node[piece])
    operands = remainder, shares.given(last), of_node[pieces[-1]], 1e-15 * (1 + len(pieces) ** 0.5)
    rest = of_node[last] = add("last_share", *operands, detail=(), name=name, problem=OFF_SUPPORT)
    for piece in reversed(pieces):
        stick, odds = piece.operands
        of_node[odds] = add("div", of_node[piece], rest)
        if isinstance(stick, Node):
            rest = of_node[stick] = add("add", of_node[piece], rest)


def recover_draws(builder: Builder, for_density: bool) -> None:
    """Gives each draw a cell. The free columns have theirs already."""
    links, laws = builder.model.links, builder.laws
    simplexes = _simplexes(links)
    shares = _LastShares(builder) if simplexes else None
    rounded = {}
    for link in links:
        if for_density and not laws[link.draw].has_density:
            builder.of_node[link.column] = builder.add("discrete", builder.of_node[link.column], detail=())
    for link in links:
        margin = float(for_density and not laws[link.draw].has_mass)
        if isinstance(error := _undo(builder, link, margin), Cell):
            rounded[link.draw] = error, margin
        if shares and link.draw in simplexes:
            _rebuild_stick(builder, simplexes[link.draw], shares)
    for draw in sorted(rounded, key=lambda node: node.order):
        _settle(builder, draw, *rounded[draw])
