"""Which names are free: a draw goes to a name that can be inverted to give it, or else stands alone."""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence
from typing import NamedTuple

from priorjit.functions.catalogue import FUNCTIONS
from priorjit.functions.function import Branch
from priorjit.model.graph import Node, ancestors, is_nonzero, range_of
from priorjit.model.laws import Law


class Inversion(NamedTuple):
    """One operation on the way down from a column to its draw."""

    node: Node
    position: int
    branch: Branch

    @property
    def operand(self) -> Node:
        operand = self.node.operands[self.position]
        assert isinstance(operand, Node)
        return operand


class Owner(NamedTuple):
    """A free column, with the way from it to its draw."""

    column: Node
    path: list[Inversion]
    draw: Node

    @property
    def law(self) -> Law:
        return self.draw.drawn.law


def _others_keep_it_monotone(node: Node, position: int) -> bool:
    other = node.values_in[position - 1]
    if (node.operation, position) == ("pow", 1):
        return is_nonzero(other) and is_nonzero(other - 1)
    return node.operation not in ("mul", "div", "pow") or is_nonzero(other)


def _branch(node: Node, position: int) -> Branch | None:
    if node.operation not in FUNCTIONS:
        return Branch() if (node.operation, position) == ("factor product", 1) else None
    branch = FUNCTIONS[node.operation].branch(position, *map(range_of, node.operands))
    return branch if branch is not None and _others_keep_it_monotone(node, position) else None


def path_down(column: Node, draw: Node, inside: Sequence[Node]) -> list[Inversion] | None:
    """`inside` is the column's own operations, operands first."""
    holds = {draw}
    for node in inside:
        if any(operand in holds for operand in node.operands):
            holds.add(node)
    path, node = [], column
    while node is not draw:
        position, *more = [k for k, operand in enumerate(node.operands) if operand in holds]
        operand = node.operands[position]
        assert isinstance(operand, Node)
        if more or operand.size != node.size or (branch := _branch(node, position)) is None:
            return None
        path.append(Inversion(node, position, branch))
        node = operand
    return path


class _Search:
    """A column is decided once the columns that it mentions are.

    One with a single unknown draw takes it if it can. When none can, the one with the fewest is
    derived, and its draws stand alone.
    """

    def __init__(self, columns: Sequence[Node]) -> None:
        self.found: list[Owner] = []
        self._columns, self._named = columns, set(columns)
        self._known: set[Node] = set()  # what the free columns so far determine
        self._inside: list[list[Node]] = []
        self._unknown: list[dict[Node, None]] = []
        self._awaited: list[int] = []
        self._users: dict[Node, list[int]] = {}
        self._queue: list[tuple[float, int]] = []

    def add(self, number: int) -> None:
        column = self._columns[number]

        def is_leaf(node: Node) -> bool:
            return bool(node.draw) or node in self._known or (node in self._named and node is not column)

        reached = ancestors([column], is_leaf)
        column.graph.spend(len(reached) / 10)
        leaves = [node for node in reached if is_leaf(node) and node not in self._known]
        self._inside.append([node for node in reached if not is_leaf(node)])
        self._unknown.append({node: None for node in leaves if node not in self._named or node is column})
        self._awaited.append(len(leaves) - len(self._unknown[number]))
        for leaf in leaves:
            self._users.setdefault(leaf, []).append(number)
        self._offer(number)

    def _offer(self, number: int) -> None:
        if not self._awaited[number]:
            heapq.heappush(self._queue, (len(self._unknown[number]), number))

    def decide(self, most_draws: float) -> None:
        while self._queue and self._queue[0][0] <= most_draws:
            priority, number = heapq.heappop(self._queue)
            column, left = self._columns[number], list(self._unknown[number])
            if column in self._known:
                continue
            path = path_down(column, left[0], self._inside[number]) if priority == 1 == len(left) else None
            if path is None and priority == 1 == len(left):
                heapq.heappush(self._queue, (1.5, number))  # a later name may yet take the draw
                continue
            self.found += [
                Owner(draw, [], draw) if path is None else Owner(column, path, draw) for draw in left
            ]
            self._known.update(left, self._inside[number], [column])
            for node in (*left, column):
                for user in self._users.pop(node, ()):
                    self._awaited[user] -= self._unknown[user].pop(node, True) is not None
                    self._offer(user)


def find_owners(columns: Sequence[Node], draws: Sequence[Node]) -> list[Owner]:
    """An owner for every draw, each after those that it needs. A draw that no column takes stands alone."""
    search = _Search(columns)
    for number in range(len(columns)):
        search.add(number)
        search.decide(1)
    search.decide(math.inf)
    owned = {owner.draw for owner in search.found}
    return [Owner(draw, [], draw) for draw in draws if draw not in owned] + search.found
