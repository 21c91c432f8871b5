"""Which names are free: each draw goes to a name that can be undone to give it, or to a column of its own."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import NamedTuple

from priorjit.model.graph import Node, ancestors, is_nonzero, range_of
from priorjit.model.operations import Branch, branch


class Undo(NamedTuple):
    """One operation on the way down from a column to its draw."""

    node: Node
    position: int
    branch: Branch


class Link(NamedTuple):
    column: Node
    path: list[Undo]
    draw: Node


def _others_keep_it_monotone(node: Node, position: int) -> bool:
    other = node.operands[position - 1]
    if (node.operation, position) == ("pow", 1):
        return is_nonzero(other) and is_nonzero(other - 1)
    return node.operation not in ("mul", "div", "pow") or is_nonzero(other)


def _path(column: Node, draw: Node, inside: Sequence[Node]) -> list[Undo] | None:
    """`inside` is the column's own operations, operands first."""
    holds = {draw}
    for node in inside:
        if any(operand in holds for operand in node.operands):
            holds.add(node)
    path, node = [], column
    while node is not draw:
        position, *more = [k for k, operand in enumerate(node.operands) if operand in holds]
        way = None if more else branch(node.operation, position, *map(range_of, node.operands))
        if way is None or not _others_keep_it_monotone(node, position):
            return None
        path.append(Undo(node, position, way))
        node = node.operands[position]
    return path


def link_draws(columns: Sequence[Node], draws: Sequence[Node]) -> list[Link]:
    """A link for every draw, each after those that it needs. A draw that no column takes is its own column.

    A column is decided once the columns that it mentions are. One with a single draw left takes it
    if it can. When none can, the one with the fewest is derived, and its draws stand alone.
    """
    named, links = set(columns), []
    inside: list[list[Node]] = []
    unknown: list[dict[Node, None]] = []
    columns_awaited: list[int] = []
    users: dict[Node, list[int]] = {}
    for number, column in enumerate(columns):

        def is_leaf(node: Node, column: Node = column) -> bool:
            return node.draw is not None or (node in named and node is not column)

        reached = ancestors([column], is_leaf)
        column.graph.spend(len(reached) / 10)
        leaves = [node for node in reached if is_leaf(node)]
        inside.append([node for node in reached if not is_leaf(node)])
        unknown.append({node: None for node in leaves if node not in named or node is column})
        columns_awaited.append(len(leaves) - len(unknown[-1]))
        for leaf in leaves:
            users.setdefault(leaf, []).append(number)

    queue = [(float(len(left)), n) for n, left in enumerate(unknown) if not columns_awaited[n]]
    heapq.heapify(queue)
    decided: set[int] = set()

    def announce(node: Node) -> None:
        for user in users.pop(node, ()):
            if unknown[user].pop(node, 0) is not None:
                columns_awaited[user] -= 1
            if not columns_awaited[user]:
                heapq.heappush(queue, (len(unknown[user]), user))

    while queue:
        priority, number = heapq.heappop(queue)
        column, left = columns[number], list(unknown[number])
        if number in decided:
            continue
        path = _path(column, left[0], inside[number]) if priority == 1 == len(left) else None
        if path is None and priority == 1 == len(left):
            heapq.heappush(queue, (1.5, number))  # a later name may yet take the draw
            continue
        decided.add(number)
        links += [Link(draw, [], draw) if path is None else Link(column, path, draw) for draw in left]
        for node in (*left, column):
            announce(node)
    linked = {link.draw for link in links}
    return [Link(draw, [], draw) for draw in draws if draw not in linked] + links
