"""A job as single-assignment values, called cells, and the builder that makes them from the model's nodes."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from priorjit.derive.operations import Arithmetic, LogJacobian, OfLaw, Quantity
from priorjit.functions.catalogue import FUNCTIONS
from priorjit.kernel import operations as op
from priorjit.kernel.packing import in_panels
from priorjit.model import graph
from priorjit.model.columns import Column
from priorjit.model.graph import Node, Stage, Value, ancestors
from priorjit.model.laws import Law
from priorjit.model.model import Model
from priorjit.model.table import Table

# An array has a number for each element of a plate, and an int is a size or a place.
Operand: TypeAlias = "Cell | float | int | np.ndarray | Table"
UNDEFINED, _UNDEFINED_FACTOR = "its value is undefined", "a factor is undefined"


@dataclass(frozen=True, eq=False, slots=True)
class Cell:
    operation: op.Apply | op.Operation
    operands: tuple[Operand, ...]
    size: int | None
    stage: Stage
    node: Node | None  # that it serves, for names and messages
    problem: str  # what it means if it fails
    is_node: bool  # its value is that node's

    @property
    def parents(self) -> list[Cell]:
        return [operand for operand in self.operands if isinstance(operand, Cell)]


class Dataflow(NamedTuple):
    cells: Sequence[Cell]  # operands first
    effects: Sequence[Cell]  # outputs, checks, terms of the density, and the inputs that a gradient is by
    inputs: Sequence[Column]
    outputs: int  # numbers in a row
    by_row: int = 0  # hyper-parameters that have a value for each row

    def uses(self) -> Counter[Cell]:
        """How often each cell is needed."""
        uses = Counter(self.effects)
        for cell in reversed(self.cells):
            if cell in uses:
                uses.update(cell.parents)
        return uses


def _size(operand: Operand) -> int:
    if isinstance(operand, Cell):
        return operand.size or 0
    return len(operand) if isinstance(operand, np.ndarray) else 0


def _is_effect(operation: op.Apply | op.Operation) -> bool:
    if isinstance(operation, Arithmetic):
        return operation.role in ("check", "factor")
    is_density = isinstance(operation, OfLaw) and operation.quantity == "density"
    return is_density or isinstance(operation, LogJacobian | op.Write)


def has_value(operation: op.Operation) -> bool:
    return not _is_effect(operation)


def _place(places: range | np.ndarray, size: int | None) -> tuple[op.Access, int | np.ndarray]:
    if size is None:
        return "element", int(places[0])
    if isinstance(places, range):
        places = np.arange(places.start, places.stop, places.step)
    is_run = (places == np.arange(places[0], places[0] + size)).all()
    return ("run", int(places[0])) if is_run else ("indices", places)


class Builder:
    def __init__(self, model: Model, laws: Mapping[Node, Law], by_row: Sequence[int] = ()) -> None:
        """`by_row` has the places of the hyper-parameters that have a value for each row."""
        self.model, self.laws = model, laws
        self.cells: list[Cell] = []
        self.effects: list[Cell] = []
        self.of_node: dict[Node, Operand] = {}
        self._named = {column.node for column in model.columns}
        self._checked: set[Node] = set()
        self._by_row = {place: column for column, place in enumerate(by_row)}
        self.hypers: list[Cell] = []
        for place, node in enumerate(node for hyper in model.hypers for node in hyper.nodes):
            varies = place in self._by_row
            operands, stage = (place, self._by_row.get(place, 0)), Stage.ROW if varies else Stage.BINDING
            self.hypers.append(
                self.whole(op.ReadHyper(varies), *operands, stage=stage, node=node, is_node=True)
            )
            self.of_node[node] = self.hypers[-1]

    def whole(
        self,
        operation: op.Apply | op.Operation,
        *operands: Operand,
        size: int | None = None,
        stage: Stage | None = None,
        node: Node | None = None,
        problem: str = "",
        is_node: bool = False,
    ) -> Cell:
        """A cell whose size does not follow from its operands'."""
        if _is_effect(operation):
            stage = Stage.ROW
        stage = stage or max((v.stage for v in operands if isinstance(v, Cell)), default=Stage.ROW)
        self.cells.append(cell := Cell(operation, operands, size, stage, node, problem, is_node))
        if _is_effect(operation):
            self.effects.append(cell)
        return cell

    def add(
        self,
        operation: str | op.Operation,
        *operands: Operand,
        node: Node | None = None,
        problem: str = "",
        is_node: bool = False,
    ) -> Cell:
        """An elementwise cell. A string is an operation of the language."""
        size = max(map(_size, operands), default=0) or (node.size if node and is_node else None)
        applied = op.Apply(operation) if isinstance(operation, str) else operation
        return self.whole(applied, *operands, size=size, node=node, problem=problem, is_node=is_node)

    def read(self, column: Column, places: range, node: Node) -> Cell:
        access, place = _place(places, column.node.size)
        return self.whole(
            op.Read(access), place, size=column.node.size, node=node, is_node=node is column.node
        )

    def write(self, value: Operand, places: range, node: Node | None = None) -> None:
        size = _size(value) or None
        access, place = _place(places, size)
        cell = value if isinstance(value, Cell) else self.add("copy", value)
        self.whole(op.Write(access), cell, place, size=size, node=node)

    def take(self, plate: Operand, places: np.ndarray, size: int | None, node: Node | None = None) -> Cell:
        access, place = _place(places, size)
        return self.whole(op.Take(access), plate, place, size=size, node=node, is_node=node is not None)

    def total(self, value: Operand, node: Node | None = None) -> Operand:
        if not (size := _size(value)):
            return value
        return self.whole(op.Sum(), value, size, node=node, is_node=node is not None)

    def product(self, matrix: Operand, vector: Operand, is_lower: bool, node: Node | None = None) -> Cell:
        rows, columns = _size(matrix) // _size(vector), _size(vector)
        if isinstance(matrix, np.ndarray):
            grid = matrix.reshape(rows, columns)
            operands: Sequence[Operand] = vector, in_panels(grid), in_panels(grid.T), rows, columns
            return self.whole(
                op.ConstantProduct(is_lower), *operands, size=rows, node=node, is_node=bool(node)
            )
        operands = matrix, vector, rows, columns
        return self.whole(op.Dense("product"), *operands, size=rows, node=node, is_node=bool(node))

    def _on_plate(self, node: Node, operands: Sequence[Operand]) -> Operand:
        first, size = operands[0], _size(operands[0])
        if node.operation == "take":
            picks = node.operands[1]
            return self.take(
                first, picks.numbers if isinstance(picks, Table) else np.array([picks]), node.size, node
            )
        if node.operation == "sum":
            return self.total(first, node)
        if node.operation == "cholesky":
            return self.whole(
                op.Dense("cholesky"), first, math.isqrt(size), size=size, node=node, is_node=True
            )
        if node.operation.startswith("running "):
            scan = op.Scan(node.operation.removeprefix("running "))
            return self.whole(scan, first, size, size=size, node=node, is_node=True)
        return self.product(first, operands[1], node.operation == "factor product", node)

    def add_operation(self, node: Node) -> None:
        if node.stage is Stage.FIXED:
            self.of_node[node] = node.values
            return
        operands = [self.of_node[v] if isinstance(v, Node) else v for v in node.operands]
        problem = UNDEFINED if node in self._named and not node.total else ""
        step = FUNCTIONS[node.operation].step if node.operation in FUNCTIONS else None
        if node.operation in graph.ELEMENTWISE and not step:
            self.of_node[node] = self.add(node.operation, *operands, node=node, problem=problem, is_node=True)
            return
        cell = self.add(step, *operands, node=node, is_node=True) if step else self._on_plate(node, operands)
        self.of_node[node] = cell
        if problem:
            self.of_node[node] = self.add("copy", cell, node=node, problem=problem, is_node=True)

    def cell(self, value: graph.Operand) -> Operand:
        if not isinstance(value, Node):
            return value
        for node in ancestors([value], self.of_node.__contains__) if value not in self.of_node else ():
            if node not in self.of_node:
                self.add_operation(node)
        return self.of_node[value]

    def law_operands(self, draw: Node) -> list[Operand]:
        return [self.cell(value) for value in self.laws[draw].arguments]

    def of_law(self, quantity: Quantity, draw: Node, x: Operand, problem: str = "") -> Cell:
        operation, is_node = OfLaw(quantity, self.laws[draw].key), quantity.startswith("from")
        return self.add(operation, x, *self.law_operands(draw), node=draw, problem=problem, is_node=is_node)

    def check(self, condition: Value, subject: Node, problem: str) -> None:
        if isinstance(condition, Node) and condition not in self._checked:
            self._checked.add(condition)
            self.add(Arithmetic(0, "check"), self.cell(condition), node=subject, problem=problem)

    def _holds(self, condition: Node) -> Operand:
        if condition.size is None:
            return self.cell(condition)
        return self.add("eq", self.total(self.add("not", self.cell(condition))), 0.0)

    def log_factor(self) -> Operand:
        terms = [self.total(self.cell(factor)) for factor in self.model.factors]
        total = functools.reduce(functools.partial(self.add, "add"), terms or [0.0])
        return self.add("copy", total, problem=_UNDEFINED_FACTOR)

    def add_constraints(self) -> None:
        """To the density: each requirement as a check, and each factor as a term."""
        for condition in self.model.requirements:
            self.check(condition, condition, "")
        for factor in self.model.factors:
            subject = factor if isinstance(factor, Node) and factor.stage is not Stage.FIXED else None
            self.add(Arithmetic(0, "factor"), self.cell(factor), node=subject, problem=_UNDEFINED_FACTOR)

    def allowed(self) -> Cell:
        conditions = [self._holds(condition) for condition in self.model.requirements]
        return self.add("copy", functools.reduce(functools.partial(self.add, "and"), conditions or [1.0]))

    def plan(self, inputs: Sequence[Column], outputs: int, kept: Sequence[Cell]) -> Dataflow:
        return Dataflow(self.cells, [*self.effects, *kept], inputs, outputs, len(self._by_row))
