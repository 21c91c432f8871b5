"""A declaration's meaning: its columns, its draws and its constraints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from priorjit.functions.catalogue import is_logical
from priorjit.language.errors import MOST_COLUMNS, PriorError, nearest
from priorjit.language.folder import Folder
from priorjit.language.syntax import Tree
from priorjit.language.units import refuse_mixed_units
from priorjit.model.calls import Context
from priorjit.model.graph import Graph, Node, Value, ancestors
from priorjit.model.mistakes import refuse_draws_in_point_masses, refuse_several_circles
from priorjit.model.ownership import Link, link_draws
from priorjit.model.statements import Statements, label


class Column(NamedTuple):
    name: str
    node: Node
    statement: Tree

    @property
    def notes(self) -> dict[str, str | None]:
        return dict(self.statement.value)


@dataclass(frozen=True)
class Model:
    columns: list[Column]
    free: list[Column]
    links: list[Link]  # one for each free column, in the order in which they can be undone
    constants: dict[str, Any]
    requirements: list[Node]
    hosts: dict[Node, str]  # for messages: the first name that each draw serves
    used_data: dict[str, Any]

    @cached_property
    def shared(self) -> set[Node]:
        """The nodes whose own values some job needs: columns, those with several uses, and those that
        take part in undoing a column."""
        columns = [column.node for column in self.columns]
        nodes = ancestors(columns + self.requirements)
        uses = Counter(operand for node in nodes for operand in node.operands if isinstance(operand, Node))
        undone = [step.node for link in self.links for step in link.path]
        undone += [operand for node in undone for operand in node.operands if isinstance(operand, Node)]
        return {*columns, *undone, *(node for node, count in uses.items() if count > 1)}

    @property
    def has_loops(self) -> bool:
        return any(column.statement.children[2:] for column in self.columns)


def _columns_and_constants(statements: Statements) -> tuple[list[Column], dict[str, Any]]:
    columns, constants = [], {}
    for (name, index), value, statement in statements.named():
        if isinstance(value, np.ndarray) and value.dtype != object:
            constants[label((name, index))] = value
            continue
        for position, item in np.ndenumerate(value) if isinstance(value, np.ndarray) else [((), value)]:
            if isinstance(item, Node):
                columns.append(Column(label((name, index + position)), item, statement))
            else:
                constants[label((name, index + position))] = item
        if ("periodic", None) in statement.value and isinstance(value, float):
            raise PriorError(f"`{name}` is a constant, so it cannot be periodic.", statement.span)
    return columns, constants


def _hosts(columns: Sequence[Column]) -> dict[Node, Column]:
    """For every node, the first column that reaches it without passing through another."""
    hosts = {column.node: column for column in columns}
    for column in columns:
        for node in ancestors(column.node.operands, hosts.__contains__):
            hosts.setdefault(node, column)
    return hosts


def _requirements(found: list[tuple[Value, Tree]], hosts: Mapping[Node, Column]) -> list[Node]:
    for value, statement in found:
        if isinstance(value, float) and not value:
            raise PriorError("nothing can meet this constraint: it is always false.", statement.span)
        core = value
        while isinstance(core, Node) and core.operation == "copy":
            core = core.operands[0]
        if not is_logical(core.operation) if isinstance(core, Node) else core != 1:
            raise PriorError("`require` needs a condition.", statement.span, "write, say, require a < b.")
        if any(node.draw and node not in hosts for node in ancestors([value], hosts.__contains__)):
            raise PriorError(
                "a constraint cannot hold a draw of its own.", statement.span, "give the draw a name."
            )
    return [value for value, _ in found if isinstance(value, Node)]


def _annotated(columns: list[Column], annotations: Sequence[Tree]) -> list[Column]:
    """With the annotations that Python gives apart from the definitions, by column or by plate."""
    notes: dict[str, list[tuple[str, str | None]]] = {}
    known = {name for column in columns for name in (column.name, column.name.partition("[")[0])}
    for (kind, name, text), span in [(tree.value, tree.span) for tree in annotations]:
        if name not in known:
            raise PriorError(
                f"there is no column `{name}` to take `{kind}`.", span, nearest(str(name), known)
            )
        notes.setdefault(name, []).append((kind, text))
    for k, (name, node, statement) in enumerate(columns if notes else ()):
        own = (*statement.value, *notes.get(name.partition("[")[0], ()), *notes.get(name, ()))
        columns[k] = Column(name, node, statement._replace(value=own))
    return columns


def _check_columns(columns: Sequence[Column], free: set[Node]) -> None:
    seen: set[str] = set()
    for name, node, statement in columns:
        if name in seen:
            raise PriorError(f"two columns would both be called `{name}`.", statement.span)
        seen.add(name)
        if ("periodic", None) in statement.value and (node not in free or max(map(abs, node.range)) > 1e300):
            reason = "has no bounded support" if node in free else "is derived, not free"
            raise PriorError(f"`{name}` cannot be periodic: it {reason}.", statement.span)
    if len(columns) > MOST_COLUMNS:
        raise PriorError(f"a prior is limited to {MOST_COLUMNS:,} columns.")


def build(
    trees: Sequence[Tree], data: Mapping[str, Any], folder: Folder, stored: dict[str, Any], strict: bool
) -> Model:
    """Files that are read and fits that are made go into `stored`, and come from it if they are there."""
    refuse_mixed_units(trees, data)
    context = Context(Graph(), folder, stored, strict)
    statements = Statements([tree for tree in trees if tree.kind != "annotation"], data, context)
    columns, constants = _columns_and_constants(statements)
    if not columns and not constants:
        raise PriorError("this declaration draws nothing.", hint="write, say, x = Normal(0, 1).")
    hosts, named = _hosts(columns), {column.node for column in columns}
    requirements = _requirements(statements.requirements(), hosts)

    nodes = sorted(hosts, key=lambda node: node.order)
    unnamed = [node for node in nodes if node in context.mentioned and node not in named]
    links = link_draws([column.node for column in columns] + unnamed, [node for node in nodes if node.draw])
    free = {link.column for link in links}
    guests: dict[str, list[Node]] = {column.name: [] for column in columns}
    for node in nodes:
        if node in free and node not in named:
            guests[hosts[node].name].append(node)
    for name, group in guests.items():
        columns += [
            Column(f"{name}.{k + 1}", n, hosts[n].statement._replace(value=())) for k, n in enumerate(group)
        ]
    columns = _annotated(columns, [tree for tree in trees if tree.kind == "annotation"])
    _check_columns(columns, free)
    if strict:
        refuse_draws_in_point_masses(context.points, list(named))
        draws = {link.column: link.draw.draw for link in links}
        for column in columns:
            if "periodic" in column.notes:
                refuse_several_circles(column.name, draws[column.node].law, column.statement.span)
    owners = {link.draw: link.column for link in links}
    names = {node: hosts[owner].name for node, owner in owners.items()}
    in_cube = [column for column in columns if column.node in free]
    return Model(columns, in_cube, links, constants, requirements, names, statements.used_data)
