"""The model as a graph of operations on draws. A single constant is a plain float, folded as it arises."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from priorjit.functions.catalogue import FUNCTIONS, SHORTHANDS, VALUES, value_of
from priorjit.functions.function import Interval, Particular
from priorjit.functions.intervals import ANYTHING, hull
from priorjit.language.errors import MOST_OPERATIONS, PriorError
from priorjit.model.table import Table

if TYPE_CHECKING:
    from priorjit.model.laws import Draw

Value: TypeAlias = "float | Node"
Operand: TypeAlias = "float | Node | Table"
Witness: TypeAlias = float | np.ndarray

ELEMENTS_PER_OPERATION = 40  # what an element of a plate counts against the limit on operations
_CANCELLED = 1e-13  # relative


class _Elementwise(frozenset[str]):
    def __contains__(self, operation: object) -> bool:
        return operation in FUNCTIONS or super().__contains__(operation)


ELEMENTWISE = _Elementwise(["latent", *FUNCTIONS])  # the operations that keep the elements of a plate apart


class Stage(enum.IntEnum):
    """When a value becomes known."""

    FIXED = 0
    BINDING = 1  # once the hyper-parameters are set
    ROW = 2


class Uneven(Exception):
    """The elements of a plate may not all mean the same, so it must be unrolled.

    That is the plate at hand, or else all in the statements that made these nodes. If it is `optional`,
    a model that is too large to unroll may stay as it is.
    """

    def __init__(self, nodes: Iterable[Node] = (), optional: bool = False) -> None:
        self.statements = frozenset(node.statement for node in nodes)
        self.optional = optional


def _arithmetic(operation: str, swap: bool = False) -> Callable[[Node, Value], Value]:
    identity = 1.0 if operation in ("mul", "div") else 0.0
    keeps_operand = not (swap and operation in ("sub", "div"))
    has_absorbing_zero = operation == "mul" or (swap and operation == "div")

    def method(self: Node, other: Value) -> Value:
        if keeps_operand and other == identity:
            return self
        if has_absorbing_zero and other == 0:
            return 0.0
        return self.graph.apply(operation, *((other, self) if swap else (self, other)))

    return method


def _as_condition(value: Value) -> Value:
    return value if isinstance(value, Node) else bool(value)


def _logic(operation: str) -> Callable[[Node, Value], Value]:
    def method(self: Node, other: Value) -> Value:
        if isinstance(other, Node):
            return _as_condition(self.graph.apply(operation, self, other))
        return self if bool(other) == (operation == "and") else bool(other)

    return method


def _comparison(operation: str) -> Callable[[Node, Value], Value]:
    def method(self: Node, other: Value) -> Value:
        outcomes = {VALUES[operation](a, b) for a in self.range for b in range_of(other)}
        if not (self.total and _is_total(other)):
            outcomes.add(False)  # as any comparison with NaN is
        return _as_condition(
            outcomes.pop() if len(outcomes) == 1 else self.graph.apply(operation, self, other)
        )

    return method


@dataclass(frozen=True, eq=False, slots=True, repr=False)
class Node:
    """One number, or a plate of `size` numbers that are all computed alike.

    Its Python operators, which the model's own constructions use, drop terms that are 0 and decide
    comparisons from ranges. A user's expression goes through `Graph.apply`, which keeps every draw.
    """

    graph: Graph
    order: int  # operands always come earlier
    statement: int  # the number of the one that made it
    operation: str
    operands: tuple[Operand, ...]
    size: int | None
    stage: Stage
    range: Interval  # of all its elements
    witness: (
        Witness  # its value if it is fixed; else that at one arbitrary point, or NaN if it is not analytic
    )
    nonzero: bool  # with probability 1
    total: bool  # never NaN
    even: bool  # each element would have this same range, and be as surely not 0
    partly_fixed: bool  # some elements may be of an earlier stage
    draw: Draw | None

    __array_ufunc__ = None
    __add__, __radd__ = _arithmetic("add"), _arithmetic("add", swap=True)
    __sub__, __rsub__ = _arithmetic("sub"), _arithmetic("sub", swap=True)
    __mul__, __rmul__ = _arithmetic("mul"), _arithmetic("mul", swap=True)
    __truediv__, __rtruediv__ = _arithmetic("div"), _arithmetic("div", swap=True)
    __and__ = __rand__ = _logic("and")
    __or__ = __ror__ = _logic("or")
    __lt__, __le__ = _comparison("lt"), _comparison("le")
    __gt__, __ge__ = _comparison("gt"), _comparison("ge")

    def __neg__(self) -> Value:
        return self.graph.apply("neg", self)

    def __abs__(self) -> Value:
        return self.graph.apply("abs", self)

    def __mod__(self, other: Value) -> Value:
        return self.graph.apply("mod", self, other)

    @property
    def parents(self) -> list[Node]:
        return [operand for operand in self.operands if isinstance(operand, Node)]

    @property
    def values_in(self) -> list[Value]:
        """The operands that are numbers."""
        return [operand for operand in self.operands if not isinstance(operand, Table)]

    @property
    def drawn(self) -> Draw:
        """The same as `draw`, for a node that is known to be one."""
        assert self.draw is not None
        return self.draw

    @property
    def values(self) -> np.ndarray:
        """The numbers of a fixed plate."""
        assert self.stage is Stage.FIXED and isinstance(self.witness, np.ndarray)
        return self.witness


def range_of(value: Operand) -> Interval:
    if isinstance(value, Table):
        return ANYTHING
    return value.range if isinstance(value, Node) else (value, value)


def stage_of(value: Operand) -> Stage:
    return value.stage if isinstance(value, Node) else Stage.FIXED


def size_of(value: Operand) -> int | None:
    return value.size if isinstance(value, Node) else None


def witness_of(value: Value) -> Witness:
    return value.witness if isinstance(value, Node) else value


def _is_total(value: Value) -> bool:
    return value.total if isinstance(value, Node) else value == value


def is_nonzero(value: Operand) -> bool:
    return value.nonzero if isinstance(value, Node) else value != 0


def ancestors(roots: Iterable[Operand], stops: Callable[[Node], bool] = lambda node: False) -> list[Node]:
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


def _witness(operation: str, operands: Sequence[Value]) -> Witness:
    function = FUNCTIONS[operation]
    if function.kind != "analytic":
        return math.nan
    witnesses = [witness_of(operand) for operand in operands]
    result, may_cancel = function.value(*witnesses), operation in ("add", "sub")
    if isinstance(result, np.ndarray) and result.ndim:
        return (
            np.where(abs(result) <= _CANCELLED * np.abs(witnesses[0]), 0.0, result) if may_cancel else result
        )
    return 0.0 if may_cancel and abs(result) <= _CANCELLED * math.fabs(witnesses[0]) else float(result)


def is_masked(operation: str, operands: Sequence[Operand]) -> bool:
    """Whether it is a choice that each element of a plate makes once and for all."""
    return operation == "where" and stage_of(operands[0]) is Stage.FIXED


def _is_partly_fixed(operation: str, operands: Sequence[Value], stage: Stage) -> bool:
    early = [not isinstance(v, Node) or v.stage < stage or v.partly_fixed for v in operands]
    return any(early[1:]) if is_masked(operation, operands) else all(early)


class Graph:
    def __init__(self) -> None:
        self.spent = 0
        self.statement = 0  # the one that is being evaluated
        self.elements = 0  # in all plates
        self._nodes: dict[tuple[str | Operand, ...], Node] = {}

    def require_room(self, count: float) -> None:
        if self.spent + count > MOST_OPERATIONS:
            raise PriorError(
                f"a declaration is limited to {MOST_OPERATIONS:,} operations, "
                f"where {ELEMENTS_PER_OPERATION} elements of a plate count as one."
            )

    def spend(self, count: float) -> None:
        self.require_room(count)
        self.spent += int(count)

    def node(
        self,
        operation: str,
        operands: Sequence[Operand],
        span: Interval,
        *,
        size: int | None = None,
        stage: Stage | None = None,
        witness: Witness = math.nan,
        nonzero: bool = False,
        total: bool = True,
        even: bool = True,
        partly_fixed: bool = False,
        draw: Draw | None = None,
    ) -> Node:
        """Its stage is the latest of its operands', and it is `even` only if they all are."""
        self.spend(1 + (size or 0) / ELEMENTS_PER_OPERATION)
        self.elements += size or 0
        parents = [operand for operand in operands if isinstance(operand, Node)]
        stage = max(parent.stage for parent in parents) if stage is None else stage
        is_seen_nonzero = (abs(witness) > 0).all() if isinstance(witness, np.ndarray) else abs(witness) > 0
        nonzero = bool(nonzero or span[0] > 0 or span[1] < 0 or is_seen_nonzero)
        even = even and all(parent.even for parent in parents if not draw)
        facts = span, witness, nonzero, total, even, partly_fixed
        return Node(self, self.spent, self.statement, operation, tuple(operands), size, stage, *facts, draw)

    def fixed_plate(self, values: np.ndarray) -> Node:
        span = hull(np.fmin.reduce(values), np.fmax.reduce(values))
        total = not np.isnan(values).any()
        return self.node(
            "constant", (), span, size=len(values), stage=Stage.FIXED, witness=values, total=total, even=False
        )

    def constant(self, values: np.ndarray) -> Value:
        """A number for each element of a plate; just one, if they are all the same."""
        values = np.ascontiguousarray(values, float).ravel()
        bits = values.view(np.int64)
        return float(values[0]) if (bits == bits[0]).all() else self.fixed_plate(values)

    def remembered(self, key: tuple[str | Operand, ...], make: Callable[[], Node]) -> Node:
        if (node := self._nodes.get(key)) is None:
            node = self._nodes[key] = make()
        return node

    def apply(self, operation: str, *operands: Value) -> Value:
        tables = operation.tables if isinstance(operation, Particular) else ()
        operands = operands[: FUNCTIONS[operation].arity] if tables else operands
        parents = [operand for operand in operands if isinstance(operand, Node)]
        if not parents:
            return float(value_of(operation)(*operands))
        if operation == "where" and not isinstance(operands[0], Node):
            return operands[1] if operands[0] else operands[2]
        if all(parent.stage is Stage.FIXED for parent in parents):
            return self.constant(value_of(operation)(*map(witness_of, operands)))
        if operation in ("eq", "le", "ge", "ne") and operands[0] is operands[1]:
            is_number = self.apply("le", operands[0], math.inf)  # SymPy would decide x == x, even for NaN
            return self.apply("not", is_number) if operation == "ne" else is_number
        if operation in SHORTHANDS:
            return SHORTHANDS[operation].expansion(self.apply, *operands)
        operands = tuple([operand if isinstance(operand, Node) else float(operand) for operand in operands])
        return self.remembered((operation, *operands, *tables), lambda: self.elementwise(operation, operands))

    def elementwise(
        self, operation: str, operands: Sequence[Value], size: int | None = None, nonzero: bool = False
    ) -> Node:
        """A new node, even if an equal one exists. With a `size`, a single number fills a plate."""
        function, ranges = FUNCTIONS[operation], [range_of(operand) for operand in operands]
        is_number = function.is_defined(*ranges) and function.survives_overflow(*ranges)
        if function.nonzero_with is not None:
            nonzero |= all(is_nonzero(operands[position]) for position in function.nonzero_with)
        size, stage = size or max(size_of(v) or 0 for v in operands) or None, max(map(stage_of, operands))
        return self.node(
            operation,
            (*operands, *operation.tables) if isinstance(operation, Particular) else operands,
            function.interval(*ranges),
            size=size,
            stage=stage,
            witness=_witness(operation, operands),
            nonzero=nonzero,
            total=is_number and all(map(_is_total, operands)),
            partly_fixed=_is_partly_fixed(operation, operands, stage),
        )


def is_literal_power(operation: str, position: int, operand: object) -> bool:
    """Such an exponent is written into the kernel, as products and a root, and not read from its table."""
    if (operation, position) != ("pow", 1) or not isinstance(operand, float):
        return False
    return operand % 0.5 == 0 and 0 < abs(operand) <= 8
