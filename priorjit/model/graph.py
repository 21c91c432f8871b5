"""The model as a graph of operations on draws. Constants are plain floats, folded as they arise."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from priorjit.functions.catalogue import FUNCTIONS, SHORTHANDS, VALUES
from priorjit.functions.function import Interval
from priorjit.language.errors import MOST_OPERATIONS, PriorError

Value = Any  # a float or a Node; while a declaration is evaluated, also an array of them


def _arithmetic(operation: str, swap: bool = False) -> Callable[[Node, Value], Value]:
    def method(self: Node, other: Value) -> Value:
        if not isinstance(other, Node):
            if operation in ("and", "or"):
                return self if bool(other) == (operation == "and") else bool(other)
            if other == (operation in ("mul", "div")) and not (swap and operation in ("sub", "div")):
                return self
            if other == 0 and (operation == "mul" or (swap and operation == "div")):
                return 0.0
        return self.graph.apply(operation, *((other, self) if swap else (self, other)))

    return method


def _comparison(operation: str) -> Callable[[Node, Value], Value]:
    def method(self: Node, other: Value) -> Value:
        outcomes = {VALUES[operation](a, b) for a in self.range for b in range_of(other)}
        if not (self.total and _is_total(other)):
            outcomes.add(False)  # as any comparison with NaN is
        return outcomes.pop() if len(outcomes) == 1 else self.graph.apply(operation, self, other)

    return method


class Node:
    """A value that differs from row to row.

    Its Python operators, which the model's own constructions use, drop terms that are 0 and decide
    comparisons from ranges. A user's expression goes through `Graph.apply`, which keeps every draw.
    """

    __slots__ = ("graph", "order", "operation", "operands", "range", "witness", "nonzero", "total", "draw")
    __array_ufunc__ = None

    def __init__(self, graph: Graph, operation: str, operands: tuple[Value, ...], span: Interval) -> None:
        graph.spend(1)
        self.graph, self.order = graph, graph.spent  # operands always come earlier
        self.operation, self.operands, self.range = operation, operands, span
        self.witness = math.nan  # the value at one arbitrary point, if it is analytic in continuous draws
        self.nonzero = span[0] > 0 or span[1] < 0  # with probability 1
        self.total = True  # never NaN
        self.draw: Any = None

    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", swap=True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", swap=True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("div"), _arithmetic("div", swap=True)
    __and__ = __rand__ = _arithmetic("and")
    __or__ = __ror__ = _arithmetic("or")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ["lt", "le", "gt", "ge"])

    def __neg__(self) -> Value:
        return self.graph.apply("neg", self)

    def __abs__(self) -> Value:
        return self.graph.apply("abs", self)

    def __mod__(self, other: Value) -> Value:
        return self.graph.apply("mod", self, other)


def range_of(value: Value) -> Interval:
    return value.range if isinstance(value, Node) else (value, value)


def _is_total(value: Value) -> bool:
    return not isinstance(value, Node) or value.total


def is_nonzero(value: Value) -> bool:
    return value.nonzero if isinstance(value, Node) else value != 0


def ancestors(roots: Iterable[Value], stops: Callable[[Node], bool] = lambda node: False) -> list[Node]:
    """The roots and all that they are computed from, operands first. A node that `stops` is a leaf."""
    seen: set[Node] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if isinstance(node, Node) and node not in seen:
            seen.add(node)
            if not stops(node):
                pending.extend(node.operands)
    return sorted(seen, key=lambda node: node.order)


class Graph:
    def __init__(self) -> None:
        self.spent = 0
        self._nodes: dict[tuple[Any, ...], Node] = {}

    def require_room(self, count: float) -> None:
        if self.spent + count > MOST_OPERATIONS:
            raise PriorError(f"a declaration is limited to {MOST_OPERATIONS:,} operations, loops unrolled.")

    def spend(self, count: float) -> None:
        self.require_room(count)
        self.spent += int(count)

    def apply(self, operation: str, *operands: Value) -> Value:
        if not any(isinstance(operand, Node) for operand in operands):
            return float(VALUES[operation](*operands))
        if operation == "where" and not isinstance(operands[0], Node):
            return operands[1] if operands[0] else operands[2]
        if operation in SHORTHANDS:
            return SHORTHANDS[operation].expansion(self.apply, *operands)
        operands = tuple([operand if isinstance(operand, Node) else float(operand) for operand in operands])
        key = (operation, *operands)
        if (node := self._nodes.get(key)) is None:
            node = self._nodes[key] = self._new(operation, operands)
        return node

    def copy(self, node: Node) -> Node:
        """A new node with the same value, for a second name."""
        return self._new("copy", (node,))

    def _new(self, operation: str, operands: tuple[Value, ...]) -> Node:
        function, ranges = FUNCTIONS[operation], [range_of(operand) for operand in operands]
        node = Node(self, operation, operands, function.interval(*ranges))
        is_number = function.is_defined(*ranges) and function.survives_overflow(*ranges)
        node.total = is_number and all(map(_is_total, operands))
        if function.kind == "analytic":
            witnesses = [v.witness if isinstance(v, Node) else v for v in operands]
            node.witness = float(function.value(*witnesses))
            cancels = operation in ("add", "sub") and abs(node.witness) <= 1e-13 * abs(witnesses[0])
            node.witness = 0.0 if cancels else node.witness
        node.nonzero |= abs(node.witness) > 0
        if function.nonzero_with is not None:
            node.nonzero |= all(is_nonzero(operands[position]) for position in function.nonzero_with)
        return node


def is_literal_power(operation: str, position: int, operand: Value) -> bool:
    """Such an exponent is written into the kernel, as products and a root, and not read from its table."""
    return (
        (operation, position) == ("pow", 1)
        and isinstance(operand, float)
        and operand % 0.5 == 0 < abs(operand) <= 8
    )
