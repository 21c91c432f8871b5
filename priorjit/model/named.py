"""Sorts the values of a declaration's names into columns, hyper-parameters and constants."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from priorjit.language.errors import PriorError
from priorjit.language.syntax import Tree
from priorjit.model.calls import Context
from priorjit.model.columns import Column, label
from priorjit.model.definitions import Run, targets_of
from priorjit.model.graph import Node, Stage, ancestors, witness_of
from priorjit.model.hypers import Hyper
from priorjit.model.views import Result, View, holds_objects, is_fixed_array, items_of, shape_of

_PERIODIC = "periodic", None


def _with_positions(indices: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """One of the two has a single row, which goes with each row of the other."""
    rows = max(len(indices), len(positions))
    return np.hstack([np.broadcast_to(part, (rows, part.shape[1])) for part in (indices, positions)])


class Named:
    def __init__(self, runs: Sequence[Run], context: Context) -> None:
        self._context = context
        self.columns: list[Column] = []
        self.bound: list[Column] = []
        self.hypers: list[Hyper] = []
        self.constants: dict[str, float | np.ndarray] = {}
        self._hyper_nodes: set[Node] = set()
        names = [target.value for run in runs for target in targets_of(run.statement)]
        self.are_plain = not any(
            "[" in name or "." in name for name in names
        )  # so that no two labels can clash
        for run in runs:
            targets = targets_of(run.statement)
            for turn in [None] if run.is_whole else range(run.turns.count):
                for target, indices, value in zip(targets, run.indices, run.values[turn], strict=True):
                    if turn is None:
                        self._add_turns(run, target.value, indices, value)
                    else:
                        self._add(run.statement, target.value, indices[turn].tolist(), value)

    def _add_node(self, column: Column) -> None:
        node, statement = column.node, column.statement
        if self._context.circles and node.draw and node.draw.law in self._context.circles:
            statement = statement._replace(value=(*statement.value, _PERIODIC))
            column = Column(column.name, node, statement, column.indices, loop=column.loop)
        if node.stage is Stage.BINDING and _PERIODIC in statement.value:
            raise PriorError(f"`{column.name}` depends on no draw, so it cannot be periodic.", statement.span)
        (self.columns if node.stage is Stage.ROW else self.bound).append(column)

    def _add_hyper(self, name: str, value: Result) -> bool:
        """Whether the value is a call of Hyper that has no name yet."""
        nodes = items_of(value) if self._context.hypers and not isinstance(value, View) else []
        limits = self._context.hypers.get(nodes[0]) if nodes and isinstance(nodes[0], Node) else None
        if limits is None or nodes[0] in self._hyper_nodes:
            return False
        if tuple(nodes) != limits.nodes or shape_of(value) != limits.default.shape:
            return False
        self.hypers.append(Hyper(**vars(limits), name=name, start=len(self._hyper_nodes)))
        self._hyper_nodes.update(limits.nodes)
        return True

    def _add(self, statement: Tree, name: str, index: list[int], value: Result) -> None:
        if isinstance(value, float) and _PERIODIC in statement.value:
            raise PriorError(f"`{name}` is a constant, so it cannot be periodic.", statement.span)
        if self._add_hyper(label(name, index), value):
            return
        if isinstance(value, View):
            positions = np.indices(value.shape).reshape(value.ndim, -1).T
            indices = _with_positions(np.array([index], np.int64), positions)
            self._add_node(Column(name, value.plate(), statement, indices))
        elif isinstance(value, Node):
            self._add_node(Column(label(name, index), value, statement))
        elif isinstance(value, np.ndarray) and holds_objects(value):
            for position, item in np.ndenumerate(value):
                if isinstance(item, Node):
                    self._add_node(Column(label(name, [*index, *position]), item, statement))
                else:
                    self.constants[label(name, [*index, *position])] = item
        else:
            self.constants[label(name, index)] = value

    def _add_turns(self, run: Run, name: str, indices: np.ndarray, value: Result) -> None:
        """A value whose nodes have an element for each turn."""
        if not (items := items_of(value)):
            return
        varies = [isinstance(item, Node) and item.stage is not Stage.FIXED for item in items]
        if not any(varies) or is_fixed_array(value):
            by_turn = np.empty((len(indices), len(items)))
            for column, item in zip(by_turn.T, items, strict=True):
                column[:] = witness_of(item)
            for index, numbers in zip(
                indices.tolist(), by_turn.reshape(len(indices), *shape_of(value)), strict=True
            ):
                self._add(run.statement, name, index, numbers if numbers.ndim else float(numbers))
            return
        for position, item, is_node in zip(np.ndindex(shape_of(value)), items, varies, strict=True):
            own = _with_positions(indices, np.array([position], np.int64))
            if isinstance(item, Node) and is_node:
                plate = item if item.size else item.graph.elementwise("copy", [item], len(own))
                self._add_node(Column(name, plate, run.statement, own, loop=run.number))
            else:
                numbers = np.broadcast_to(witness_of(item), len(own)).tolist()
                self.constants |= {label(name, k): v for k, v in zip(own.tolist(), numbers, strict=True)}

    def refuse_unnamed_hypers(self, used: Iterable[Node]) -> None:
        nodes = [*used, *ancestors(column.node for column in self.bound)] if self._context.hypers else []
        if any(node.operation == "hyper" and node not in self._hyper_nodes for node in nodes):
            raise PriorError("a Hyper needs a name of its own.", hint="write, say, sigma = Hyper(1, low=0).")
