"""A declaration's meaning: its columns, its draws, its hyper-parameters and its constraints."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from priorjit.functions.catalogue import is_logical
from priorjit.functions.intervals import opened
from priorjit.language.errors import MOST_COLUMNS, PriorError, nearest
from priorjit.language.syntax import Tree
from priorjit.model.calls import Context
from priorjit.model.columns import Column, Row
from priorjit.model.definitions import Run
from priorjit.model.evenness import require_even
from priorjit.model.graph import Node, Stage, Uneven, Value, ancestors, witness_of
from priorjit.model.hypers import Hyper
from priorjit.model.missing import refuse_missing_data
from priorjit.model.mistakes import (
    refuse_draws_in_point_masses,
    refuse_several_circles,
    refuse_unordered_knots,
)
from priorjit.model.named import Named
from priorjit.model.ownership import Owner, find_owners
from priorjit.model.statements import Statements
from priorjit.model.views import View, items_of


@dataclass(frozen=True, eq=False)
class Model:
    columns: Sequence[Column]
    free: Sequence[Column]
    owners: Sequence[Owner]  # one for each free column, in the order in which they can be inverted
    hypers: Sequence[Hyper]
    constants: Mapping[str, float | np.ndarray]
    bound: Sequence[Column]  # named values that depend on hyper-parameters and on no draw
    requirements: Sequence[Node]
    factors: Sequence[Value]  # terms of the log density; a plate stands for its sum
    hosts: Mapping[Node, Column]  # for messages: the first name that each node serves
    statements: Sequence[Tree]  # by the nodes' numbers for them
    used_data: Mapping[str, Any]

    @cached_property
    def row(self) -> Row:
        return Row(self.columns)

    @cached_property
    def free_row(self) -> Row:
        return Row(self.free)

    @property
    def constraints(self) -> list[Value]:
        return [*self.requirements, *self.factors]

    @property
    def has_recurrence(self) -> bool:
        """Or any other loop that is unrolled."""
        return any(column.statement.children[2:] and not column.node.size for column in self.columns)


def _hosts(columns: Sequence[Column]) -> dict[Node, Column]:
    """For every node, the first column that reaches it without passing through another."""
    hosts = {column.node: column for column in columns}
    for column in columns:
        for node in ancestors(column.node.operands, hosts.__contains__):
            hosts.setdefault(node, column)
    return hosts


def _terms(run: Run, hosts: Mapping[Node, Column], what: str) -> list[tuple[Value, int]]:
    """The values of a statement that defines nothing, each with how many times it stands."""
    terms: list[tuple[Value, int]] = []
    for (value,) in run.values.values():
        is_plate = isinstance(value, View) and value.is_joinable
        for item in [value.plate()] if isinstance(value, View) and is_plate else items_of(value):
            is_by_turn = isinstance(item, Node) and item.size and not is_plate
            terms.append((item, run.turns.count if run.is_whole and not is_by_turn else 1))
    nodes = ancestors([value for value, _ in terms], hosts.__contains__)
    if any(node.draw and node not in hosts for node in nodes):
        raise PriorError(
            f"a {what} cannot hold a draw of its own.", run.statement.span, "give the draw a name."
        )
    return terms


def _requirements(run: Run, hosts: Mapping[Node, Column]) -> list[Node]:
    found = []
    for value, _ in _terms(run, hosts, "constraint"):
        if isinstance(value, Node) and value.stage is not Stage.FIXED:
            found.append(value)
            while value.operation in ("copy", "take"):
                value = value.parents[0]
            if value.operation == "where" and run.is_whole:
                raise Uneven([value, found[-1]])
            is_condition = is_logical(value.operation)
        elif not np.all(witness_of(value)):
            raise PriorError("nothing can meet this constraint: it is always false.", run.statement.span)
        else:
            is_condition = bool(np.all(witness_of(value) == 1))
        if not is_condition:
            raise PriorError("`require` needs a condition.", run.statement.span, "write, say, require a < b.")
    return found


def _factors(run: Run, hosts: Mapping[Node, Column]) -> list[Value]:
    found: list[Value] = []
    for value, times in _terms(run, hosts, "factor"):
        if isinstance(value, Node) and is_logical(value.operation):
            hint = "for a hard constraint, write `require`."
            raise PriorError(
                "a factor is a term of the log density, not a condition.", run.statement.span, hint
            )
        if not isinstance(value, Node) or value.stage is Stage.FIXED:
            value = float(np.sum(witness_of(value)))
            if not np.isfinite(value):
                raise PriorError(f"this factor is always {value}.", run.statement.span)
        found.append(value * float(times))
    return found


def _guest_columns(host: Column, guests: Sequence[Node]) -> list[Column]:
    """The free values that have no name take the name of the column that they serve, and a number."""
    statement = host.statement._replace(value=())
    columns: list[Column] = []
    for number, guest in enumerate(guests, 1):
        if guest.size is None:
            columns.append(Column(f"{host.label()}.{number}", guest, statement))
        elif host.node.size:
            loop = "guests", host.node if host.loop is None else host.loop
            columns.append(Column(host.name, guest, statement, host.indices, f".{number}", loop))
        else:
            columns.append(Column(host.name, guest, statement, suffix="."))
    return columns


def _annotated(columns: list[Column], annotations: Sequence[Tree]) -> list[Column]:
    """With the annotations that Python gives apart from the definitions, by column or by plate."""
    notes: dict[str, list[tuple[str, str | None]]] = {}
    known = {name for column in columns for name in (column.title, column.name.partition("[")[0])}
    for (kind, name, text), span in [(tree.value, tree.span) for tree in annotations]:
        if name not in known:
            if plates := [c.node for c in columns if c.node.size and name in c.labels()]:
                raise Uneven(plates)
            raise PriorError(
                f"there is no column `{name}` to take `{kind}`.", span, nearest(str(name), known)
            )
        notes.setdefault(name, []).append((kind, text))
    for k, column in enumerate(columns if notes else ()):
        own = (
            *column.statement.value,
            *notes.get(column.name.partition("[")[0], ()),
            *notes.get(column.name, ()),
        )
        columns[k] = replace(column, statement=column.statement._replace(value=own))
    return columns


def _check_columns(columns: Sequence[Column], free: set[Node], names_are_plain: bool) -> None:
    for column in columns:
        if "periodic" in column.notes and (
            column.node not in free or any(map(math.isinf, opened(column.node.range)))
        ):
            reason = "has no bounded support" if column.node in free else "is derived, not free"
            raise PriorError(f"`{column.label()}` cannot be periodic: it {reason}.", column.statement.span)
    if sum(column.count for column in columns) > MOST_COLUMNS:
        raise PriorError(f"a prior is limited to {MOST_COLUMNS:,} columns.")
    seen: set[str] = set()
    for column in () if names_are_plain else columns:
        for name in column.labels():
            if name in seen:
                raise PriorError(f"two columns would both be called `{name}`.", column.statement.span)
            seen.add(name)


def build(
    trees: Sequence[Tree], data: Mapping[str, Any], context: Context, unroll: frozenset[int], lenient: bool
) -> Model:
    """Raises `Uneven` if more statements are to be unrolled: if `lenient`, only if they must be."""
    written = [tree for tree in trees if tree.kind != "annotation"]
    statements = Statements(written, data, context, unroll)
    runs = list(statements.evaluated())
    named = Named([run for run in runs if run.statement.kind == "definition"], context)
    columns = named.columns
    if not (columns or named.constants):
        raise PriorError("this declaration draws nothing.", hint="write, say, x = Normal(0, 1).")
    hosts, own = _hosts(columns), {column.node for column in columns}
    requirements = [
        n for run in runs if run.statement.kind == "requirement" for n in _requirements(run, hosts)
    ]
    factors = [value for run in runs if run.statement.kind == "factor" for value in _factors(run, hosts)]
    named.refuse_unnamed_hypers([*hosts, *ancestors([*requirements, *factors], hosts.__contains__)])

    nodes = sorted(hosts, key=lambda node: node.order)
    mentioned = [node for node in nodes if node in context.mentioned and node not in own]
    owners = find_owners(
        [column.node for column in columns] + mentioned, [node for node in nodes if node.draw]
    )
    free = {owner.column for owner in owners}
    guests: dict[Column, list[Node]] = {}
    for node in nodes:
        if node in free and node not in own:
            guests.setdefault(hosts[node], []).append(node)
    if context.arrays.graph.elements:
        require_even(hosts, owners, guests, lenient)
    columns += [guest for host in columns if host in guests for guest in _guest_columns(host, guests[host])]
    columns = _annotated(columns, [tree for tree in trees if tree.kind == "annotation"])
    _check_columns(columns, free, named.are_plain)
    if context.strict:
        refuse_draws_in_point_masses(context.points, list(own))
        refuse_unordered_knots(context.knots, [*requirements, *factors], written)
        results = [*(column.node for column in columns), *requirements, *factors]
        refuse_missing_data(results, statements.given.used, written)
        laws = {owner.column: owner.law for owner in owners}
        for column in columns:
            if "periodic" in column.notes:
                refuse_several_circles(column.label(), laws[column.node], column.statement.span)
    hosts |= {owner.draw: hosts[owner.column] for owner in owners}
    return Model(
        columns=columns,
        free=[column for column in columns if column.node in free],
        owners=owners,
        hypers=named.hypers,
        constants=named.constants,
        bound=named.bound,
        requirements=requirements,
        factors=factors,
        hosts=hosts,
        statements=written,
        used_data=statements.given.used,
    )
