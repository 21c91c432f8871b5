"""Statements in any order, to the values of their names. Plates are unrolled; the schedule rolls them up."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from priorjit.data.formats import named_columns
from priorjit.data.tables import ArrayTable
from priorjit.language.errors import MOST_COLUMNS, PriorError, nearest
from priorjit.language.syntax import Tree
from priorjit.model.calls import Context
from priorjit.model.expressions import Evaluator, Missing, Scope, as_array
from priorjit.model.graph import Node, Value
from priorjit.model.targets import empirical_call, names_of_hidden

Element = tuple[str, tuple[int, ...]]
_BUILT_IN = {"pi": math.pi, "inf": math.inf}


class Named(NamedTuple):
    """The value of a name, or of one element of a plate."""

    element: Element
    value: Value
    statement: Tree


def label(element: Element) -> str:
    name, index = element
    return f"{name}[{','.join(map(str, index))}]" if index else name


class _Turn:
    """A statement at one turn of its loops."""

    def __init__(self, statement: Tree, scope: Scope, elements: list[Element]) -> None:
        self.statement, self.scope, self.elements = statement, scope, elements


def _targets(statement: Tree) -> Sequence[Tree]:
    if statement.kind == "hidden":
        return [Tree("target", statement.value, (), statement.span)]
    return statement.children[0].children


class Statements:
    """A task is a statement's number (to unroll its loops) or a turn (to evaluate it)."""

    def __init__(self, statements: Sequence[Tree], data: Mapping[str, Any], context: Context) -> None:
        self._statements, self._data, self._graph = statements, data, context.graph
        self._context, self._evaluator = context, Evaluator(context, self._look_up)
        context.table = self._table
        self._defining: dict[str, list[int]] = {}
        self._turns: dict[int, list[_Turn]] = {}
        self._plates: dict[str, dict[tuple[int, ...], _Turn]] = {}
        self._unrolled: set[str] = set()
        self._values: dict[Element, Value] = {}
        self._arrays: dict[str, np.ndarray] = {}
        self._columns: set[Node] = set()
        self.used_data: dict[str, Value] = {}
        for number, statement in enumerate(statements):
            for target in _targets(statement) if statement.kind != "requirement" else ():
                if target.value in _BUILT_IN and target.span.line:
                    raise PriorError(f"`{target.value}` is built in, and cannot be defined.", target.span)
                if target.value in data:
                    raise PriorError(
                        f"`{target.value}` is defined twice: here, and in the data.", target.span
                    )
                self._defining.setdefault(target.value, []).append(number)

    def named(self) -> list[Named]:
        """Every definition's values, in the order of declaration."""
        found = []
        for number, statement in enumerate(self._statements):
            if statement.kind != "requirement":
                self._finish([number])
                self._finish(self._turns[number][::-1])
            for turn in self._turns[number] if statement.kind == "definition" else ():
                found += [Named(element, self._values[element], statement) for element in turn.elements]
        return [part for one in found for part in self._with_periods(one)] if self._context.circles else found

    def _with_periods(self, named: Named) -> Iterator[Named]:
        """Element by element, with the annotation on those that their distribution makes periodic."""
        (name, index), value, statement = named
        items = list(np.ndenumerate(np.array(value, object))) if np.asarray(value).dtype == object else []
        are_periodic = [
            isinstance(item, Node) and item.draw and item.draw.law in self._context.circles
            for _, item in items
        ]
        if not any(are_periodic):
            yield named
            return
        noted = statement._replace(value=(*statement.value, ("periodic", None)))
        for (position, item), is_periodic in zip(items, are_periodic, strict=True):
            yield Named((name, index + position), item, noted if is_periodic else statement)

    def requirements(self) -> list[tuple[Value, Tree]]:
        found = []
        for statement in self._statements:
            for scope in (
                self._evaluator.scopes(statement.children[1:], {}) if statement.kind == "requirement" else ()
            ):
                value = self._evaluator.value(statement.children[0], scope)
                found += [(item, statement) for item in np.array(value, object).ravel().tolist()]
        return found

    def _finish(self, pending: list[Any]) -> None:
        """Depth first with a stack of our own, since a recurrence may be deeper than Python's."""
        started: dict[Any, None] = {}
        while pending:
            task = pending[-1]
            try:
                if isinstance(task, int) and task not in self._turns:
                    self._unroll(task)
                elif isinstance(task, _Turn) and task.elements[0] not in self._values:
                    self._evaluate(task)
            except Missing as missing:
                started[task] = None
                if repeated := [need for need in missing.args if need in started]:
                    raise self._cycle(
                        list(itertools.dropwhile(lambda t: t != repeated[0], started))
                    ) from None  # noqa: B023
                self._graph.spend(len(missing.args))
                pending += reversed(missing.args)
            except PriorError as error:
                error.span = error.span or self._statement(task).span
                raise
            else:
                started.pop(pending.pop(), None)

    def _statement(self, task: int | _Turn) -> Tree:
        return self._statements[task] if isinstance(task, int) else task.statement

    def _cycle(self, tasks: list[Any]) -> PriorError:
        statements = [self._statement(task) for task in tasks]
        names = [
            _targets(statement)[0].value if isinstance(task, int) else label(task.elements[0])
            for task, statement in zip(tasks, statements, strict=True)
        ]
        path = " -> ".join([*names[:8], *["..."] * (len(names) > 8), names[0]])
        return PriorError(f"`{names[0]}` depends on itself, in the cycle {path}.", statements[0].span)

    def _unroll(self, number: int) -> None:
        statement, evaluator, turns = self._statements[number], self._evaluator, []
        targets = _targets(statement)
        for scope in evaluator.scopes(statement.children[2:], {}):
            indices = [
                [evaluator.whole(evaluator.value(t, scope), t, "an index") for t in x.children]
                for x in targets
            ]
            turns.append(
                _Turn(statement, scope, [(x.value, tuple(i)) for x, i in zip(targets, indices, strict=True)])
            )
        for turn in turns:
            for target, (name, index) in zip(targets, turn.elements, strict=True):
                plate = self._plates.setdefault(name, {})
                if index in plate or (plate and len(next(iter(plate))) != len(index)):
                    first = (plate.get(index) or next(iter(plate.values()))).statement
                    hint = (
                        f"it is also defined on line {first.span.line}." if first is not statement else None
                    )
                    hint = hint or (
                        f"give it an index, as in {name}[i]." if turn.scope and not index else None
                    )
                    raise PriorError(f"`{label((name, index))}` is defined twice.", target.span, hint)
                if min(index, default=0) < 0:
                    raise PriorError(f"`{label((name, index))}` has a negative index.", target.span)
                plate[index] = turn
        self._turns[number] = turns

    @cached_property
    def _names_of_hidden(self) -> dict[str, list[str]]:
        return names_of_hidden(self._statements)

    def _evaluate(self, turn: _Turn) -> None:
        statement, count = turn.statement, len(turn.elements)
        expression = statement.children[statement.kind == "definition"]
        if call := empirical_call(expression):
            names = [element[0] if turn.scope else label(element) for element in turn.elements]
            is_hidden = statement.kind == "hidden"
            self._context.targets[id(call)] = self._names_of_hidden.get(names[0], []) if is_hidden else names
        values = [self._evaluator.value(expression, turn.scope)]
        if count > 1:
            size = len(values[0]) if isinstance(values[0], np.ndarray) else 1
            if size != count:
                raise PriorError(f"there are {count} names here, but {size} value(s).", statement.span)
            values = values[0].tolist() if values[0].ndim == 1 else list(values[0])
        for element, value in zip(turn.elements, values, strict=True):
            self._values[element] = self._own(value, statement) if statement.kind == "definition" else value

    def _own(self, value: Value, statement: Tree) -> Value:
        """The value, with a copy of any node that is already another name's column."""
        if isinstance(value, np.ndarray) and value.dtype == object:
            return as_array([self._own(item, statement) for item in value.flat], statement).reshape(
                value.shape
            )
        if isinstance(value, Node):
            value = self._graph.copy(value) if value in self._columns else value
            self._columns.add(value)
            if len(self._columns) > MOST_COLUMNS:
                raise PriorError(f"a prior is limited to {MOST_COLUMNS:,} columns.", statement.span)
        return value

    def _table(self, tree: Tree) -> ArrayTable | None:
        """A pickle holds a table's columns under a key that is no name, beside any use of it as an array."""
        key = f"{tree.value} by column"
        if key not in self.used_data:
            columns = self._data[key] if key in self._data else named_columns(self._data.get(tree.value))
            if columns is None:
                return None
            self.used_data[key] = columns
        names, columns = zip(*self.used_data[key], strict=True)
        return ArrayTable(f"`{tree.value}`", list(names), columns)

    def _datum(self, tree: Tree) -> Value:
        name = tree.value
        if name not in self.used_data:
            try:
                array = np.asarray(self._data[name])
                if array.dtype.names:
                    array = np.stack([array[field] for field in array.dtype.names], axis=-1)
                array = array.astype(float, casting="unsafe" if array.dtype == object else "same_kind")
            except (TypeError, ValueError):
                raise PriorError(
                    f"the data `{name}` must be a number or an array of numbers.", tree.span
                ) from None
            if np.ma.is_masked(self._data[name]):
                raise PriorError(
                    f"the data `{name}` has masked entries.", tree.span, "pass its .compressed()."
                )
            if not array.ndim and np.isnan(array):
                raise PriorError(f"the data `{name}` is NaN.", tree.span)
            self.used_data[name] = array if array.ndim else float(array)
        return self.used_data[name]

    def _look_up(self, tree: Tree, indices: list[Value]) -> tuple[Value, list[Value]]:
        name = tree.value
        if name not in self._defining:
            if name in self._data or name in _BUILT_IN:
                return self._datum(tree) if name in self._data else _BUILT_IN[name], indices
            hint = (
                nearest(name, [*self._defining, *map(str, self._data)]) or "define it, or pass it in data=."
            )
            raise PriorError(f"`{name}` is not defined.", tree.span, hint)
        if name not in self._unrolled:
            if waiting := [number for number in self._defining[name] if number not in self._turns]:
                raise Missing(*waiting)
            self._unrolled.add(name)
        plate = self._plates.get(name, {})
        rank = len(next(iter(plate), (0,)))
        if len(indices) < rank or any(isinstance(index, Node) for index in indices[:rank]):
            return self._array(tree, plate), indices
        element = name, tuple([self._evaluator.whole(index, tree, "an index") for index in indices[:rank]])
        if element[1] not in plate:
            raise PriorError(f"`{label(element)}` is not defined.", tree.span, "check the range of its loop.")
        if element not in self._values:
            raise Missing(plate[element[1]])
        return self._values[element], indices[rank:]

    def _array(self, tree: Tree, plate: dict[tuple[int, ...], _Turn]) -> np.ndarray:
        name = tree.value
        if name not in self._arrays:
            if waiting := [turn for index, turn in plate.items() if (name, index) not in self._values]:
                raise Missing(*waiting)
            shape = [max(axis) + 1 for axis in zip(*plate, strict=True)] or [0]
            if math.prod(shape) != len(plate):
                hint = f"pick its elements, as in sum({name}[i] for i in range(1, 5))."
                raise PriorError(
                    f"`{name}` is not a whole array: its indices do not run from 0 on.", tree.span, hint
                )
            array = as_array([self._values[name, index] for index in sorted(plate)], tree)
            self._arrays[name] = array.reshape(*shape, *array.shape[1:])
        return self._arrays[name]
