"""Statements in any order, to their values. A loop is evaluated once for all its turns, where that can be."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from priorjit.language.errors import MOST_COLUMNS, MOST_UNROLLED, PriorError, nearest
from priorjit.language.syntax import Tree
from priorjit.model.arrays import (
    as_array,
    as_listed,
    as_view,
    concatenated,
    is_fixed,
    rearranged,
    require_few,
    rows_of,
)
from priorjit.model.calls import Context
from priorjit.model.definitions import Definer, Definitions, Run, targets_of
from priorjit.model.expressions import Evaluator, Missing
from priorjit.model.given import GivenData
from priorjit.model.graph import Node, Stage, Uneven, Value, ancestors
from priorjit.model.indexing import Index, whole_number, whole_numbers
from priorjit.model.loops import Scope, turns_of
from priorjit.model.masks import is_condition
from priorjit.model.plates import take
from priorjit.model.targets import empirical_call, names_of_hidden
from priorjit.model.views import (
    MOST_SOURCES,
    Array,
    Result,
    View,
    holds_objects,
    items_of,
    shape_of,
    unrolled,
)

_BUILT_IN = {"pi": math.pi, "inf": math.inf}
# A statement's number, to work out its loops; or one turn to evaluate, or None for all at once.
Task = int | tuple[Run, int | None]


def _expression_of(statement: Tree) -> Tree:
    return statement.children[statement.kind == "definition"]


def _is_meant_as_factor(statement: Tree, target: Tree) -> bool:
    """As in `factor [a, b] ~ N(0, 1)`: with a space before the bracket, and no loop."""
    is_spaced = target.span.text[target.span.column - 1 :].startswith("factor [")
    return is_spaced and len(statement.children) == 2 and any(i.kind != "number" for i in target.children)


class Statements:
    def __init__(
        self,
        statements: Sequence[Tree],
        data: Mapping[str, object],
        context: Context,
        unroll: Collection[int],
    ) -> None:
        self._statements, self._data, self._unroll = statements, data, unroll
        self._context, self._arrays, self._graph = context, context.arrays, context.arrays.graph
        self._evaluator, self.given = Evaluator(context, self._look_up, self._is_condition), GivenData(data)
        context.table = lambda tree: self.given.table(tree.value)
        self._defining: dict[str, list[tuple[int, int]]] = {}  # the statements' numbers, and which target
        self._runs: dict[int, Run] = {}
        self._definitions: dict[str, Definitions] = {}
        self._whole_arrays: dict[str, Array] = {}
        self._columns: set[Node] = set()
        self._width = 0
        for number, statement in enumerate(statements):
            for position, target in enumerate(targets_of(statement)):
                if target.value in _BUILT_IN and target.span.line:
                    raise PriorError(f"`{target.value}` is built in, and cannot be defined.", target.span)
                if target.value == "factor" and _is_meant_as_factor(statement, target):
                    hint = "for a factor on a list, put it in brackets: factor ([a, b]) ~ N(0, 1)."
                    raise PriorError("this would define a plate that is called `factor`.", target.span, hint)
                if target.value in data:
                    raise PriorError(
                        f"`{target.value}` is defined twice: here, and in the data.", target.span
                    )
                self._defining.setdefault(target.value, []).append((number, position))

    def evaluated(self) -> Iterator[Run]:
        """Every statement with its values: the definitions in order, and then the rest."""
        has_targets = [bool(targets_of(statement)) for statement in self._statements]
        for number in sorted(range(len(has_targets)), key=lambda number: not has_targets[number]):
            self._finish([number])
            run = self._runs[number]
            for name in (target.value for target in targets_of(run.statement)):
                if self._defining[name][-1][0] == number and self._single(name) is None:
                    self._definitions_of(name)  # which finds an element that is defined twice
            self._finish([(run, None)])
            if not run.is_whole:
                self._finish([(run, turn) for turn in reversed(range(run.turns.count))])
            yield run

    def _finish(self, pending: list[Task]) -> None:
        """Depth first with a stack of our own, since a recurrence may be deeper than Python's."""
        started: dict[Task, None] = {}
        while pending:
            task = pending[-1]
            number = task if isinstance(task, int) else task[0].number
            self._graph.statement, self._arrays.keeps_whole = number, number not in self._unroll
            try:
                try:
                    self._work(task)
                except Missing as missing:
                    started[task] = None
                    if repeated := [need for need in missing.args if need in started]:
                        self._break(list(itertools.dropwhile(lambda t: t != repeated[0], started)))  # noqa: B023
                        started.clear()
                    else:
                        self._graph.spend(len(missing.args))
                        pending += reversed(missing.args)
                else:
                    started.pop(pending.pop(), None)
            except PriorError as error:
                error.span = error.span or self._statements[number].span
                raise

    def _work(self, task: Task) -> None:
        if isinstance(task, int):
            if task not in self._runs:
                self._runs[task] = self._run(task)
            return
        run, turn = task
        if turn in run.values or (turn is None and not run.is_whole):
            return
        if turn is not None:
            run.values[turn] = self._evaluate(run, turn, run.turns.scope(turn))
        elif (values := run.turns.at_once(lambda scope: self._evaluate(run, 0, scope))) is not None:
            run.values[None] = values
        else:
            self._give_up(run)

    def _give_up(self, run: Run) -> None:
        require_few(run.turns.count)
        self._graph.spend(run.turns.count)
        run.is_whole = False

    def _break(self, cycle: Sequence[Task]) -> None:
        """Plates that need each other are a recurrence. Turns that do are a mistake."""
        if plates := [task[0] for task in cycle if not isinstance(task, int) and task[1] is None]:
            for run in plates:
                self._give_up(run)
            return
        names = [
            targets_of(self._statements[task])[0].value
            if isinstance(task, int)
            else task[0].label(0, task[1] or 0)
            for task in cycle
        ]
        first = self._statements[cycle[0]] if isinstance(cycle[0], int) else cycle[0][0].statement
        path = " -> ".join([*names[:8], *["..."] * (len(names) > 8), names[0]])
        raise PriorError(f"`{names[0]}` depends on itself, in the cycle {path}.", first.span) from None

    def _run(self, number: int) -> Run:
        statement, evaluate = self._statements[number], self._evaluator.value
        loops = statement.children[2 if statement.kind == "definition" else 1 :]
        turns = turns_of(self._arrays, evaluate, loops, {})
        indices = []
        for target in targets_of(statement):
            axes = [turns.whole_numbers(evaluate, index, "an index") for index in target.children]
            indices.append(np.stack(axes, axis=1) if axes else np.zeros((turns.count, 0), np.int64))
        return Run(number, statement, turns, indices, is_whole=bool(loops))

    @cached_property
    def _names_of_hidden(self) -> dict[str, list[str]]:
        return names_of_hidden(self._statements)

    def _evaluate(self, run: Run, turn: int, scope: Scope) -> list[Result]:
        statement, targets = run.statement, targets_of(run.statement)
        expression = _expression_of(statement)
        if targets and (call := empirical_call(expression)):
            names = [target.value if scope else run.label(k, turn) for k, target in enumerate(targets)]
            is_hidden = statement.kind == "hidden"
            self._context.targets[id(call)] = self._names_of_hidden.get(names[0], []) if is_hidden else names
        values = [self._evaluator.value(expression, scope)]
        if len(targets) > 1:
            count = (*shape_of(values[0]), 1)[0]
            if count != len(targets):
                raise PriorError(
                    f"there are {len(targets)} names here, but {count} value(s).", statement.span
                )
            values = rows_of(as_listed(values[0]))
        return [self._as_columns(value) for value in values] if statement.kind == "definition" else values

    def _as_column(self, value: Value) -> Value:
        """A node that is no other name's column, with an element for each turn."""
        if not isinstance(value, Node):
            return value
        if value.partly_fixed:
            raise Uneven(
                [node for node in ancestors([value], lambda n: not n.partly_fixed) if node.partly_fixed]
            )
        turns = self._arrays.turns
        if value.stage is not Stage.ROW:
            return value
        if value in self._columns or (turns and not value.size):
            value = self._graph.elementwise("copy", [value], turns)
        self._columns.add(value)
        self._width += value.size or 1
        if self._width > MOST_COLUMNS:
            raise PriorError(f"a prior is limited to {MOST_COLUMNS:,} columns.")
        if len(self._columns) > MOST_UNROLLED:
            raise PriorError(f"a prior is limited to {MOST_UNROLLED:,} columns that are not in whole plates.")
        return value

    def _as_columns(self, value: Result) -> Result:
        arrays = self._arrays
        if isinstance(value, View) and not arrays.turns and arrays.can_be_whole(value.size, [value]):
            plate = value.plate()
            if not plate.partly_fixed or len(value.sources) == 1:
                return View.of(self._graph, self._as_column(plate), value.shape)
        value = unrolled(value)
        if not isinstance(value, np.ndarray):
            return self._as_column(value)
        if not holds_objects(value):
            return value
        return as_array([self._as_column(item) for item in value.flat]).reshape(value.shape)

    def _single(self, name: str) -> Definer | None:
        """The one definition of a name that has no index, as most have."""
        (number, target), *others = self._defining[name]
        run = self._runs[number]
        return None if others or run.turns.indices or run.indices[target].size else Definer(run, target)

    def _definitions_of(self, name: str) -> Definitions:
        if name not in self._definitions:
            parts = [Definer(self._runs[number], target) for number, target in self._defining[name]]
            self._definitions[name] = Definitions(name, parts)
        return self._definitions[name]

    def _defined_as(self, number: int, target: int) -> Tree:
        expression = _expression_of(statement := self._statements[number])
        is_unpacked = expression.kind == "list" and len(targets_of(statement)) == len(expression.children) > 1
        return expression.children[target] if is_unpacked else expression

    def _is_condition(self, tree: Tree) -> bool:
        def expressions(name: str) -> list[Tree] | None:
            if name not in self._defining:
                return [] if self.given.is_boolean(name) else None
            return [self._defined_as(*place) for place in self._defining[name]]

        return is_condition(tree, expressions)

    def _look_up(self, tree: Tree, indices: Sequence[Index]) -> tuple[Result, Sequence[Index]]:
        try:
            return self._named(tree.value, indices)
        except PriorError as error:
            error.span = error.span or tree.span
            raise

    def _named(self, name: str, indices: Sequence[Index]) -> tuple[Result, Sequence[Index]]:
        if name not in self._defining:
            if name in self._data or name in _BUILT_IN:
                return self.given.numbers(name) if name in self._data else _BUILT_IN[name], indices
            hint = (
                nearest(name, [*self._defining, *map(str, self._data)]) or "define it, or pass it in data=."
            )
            raise PriorError(f"`{name}` is not defined.", hint=hint)
        if name not in self._definitions:
            if waiting := [number for number, _ in self._defining[name] if number not in self._runs]:
                raise Missing(*waiting)
            if single := self._single(name):
                return self._at_turn(single, 0), indices
        definitions = self._definitions_of(name)
        own, rest = indices[: definitions.rank], indices[definitions.rank :]
        if len(own) < definitions.rank or not all(not isinstance(k, slice) and is_fixed(k) for k in own):
            return self._whole_array(definitions), indices
        if not any(isinstance(index, Node) for index in own):
            element = definitions.element([whole_number(index, "an index") for index in own])
            return self._at_turn(*definitions.place(element)), rest
        by_turn = np.stack(np.broadcast_arrays(*(whole_numbers(index, "an index") for index in own)), axis=1)
        return self._arrays.by_turn(self._gathered(definitions, definitions.elements(by_turn), True)), rest

    def _at_turn(self, part: Definer, turn: int) -> Result:
        run, target = part
        if (key := None if run.is_whole else turn) not in run.values:
            raise Missing((run, key))
        value = run.values[key][target]
        if not run.is_whole:
            return value
        picked = [take(item, turn) for item in items_of(value)]
        return as_array(picked).reshape(shape_of(value)) if shape_of(value) else picked[0]

    def _gathered(self, definitions: Definitions, elements: np.ndarray, must_be_whole: bool = False) -> Array:
        """The array of these elements' values."""
        numbers = definitions.starts.searchsorted(elements, "right") - 1
        is_whole = np.array([part.run.is_whole for part in definitions.parts], bool)[numbers]
        # A whole part counts as one, at its first element.
        firsts, inverse = np.unique(
            np.where(is_whole, definitions.starts[numbers], elements), return_inverse=True
        )
        places = [definitions.place(first) for first in firsts.tolist()]
        tasks = [(run, None if run.is_whole else turn) for (run, _), turn in places]
        if waiting := [(run, key) for run, key in tasks if key not in run.values]:
            if must_be_whole and len(places) > MOST_SOURCES and any(run.turns.indices for run, _ in waiting):
                raise Uneven
            raise Missing(*waiting)
        values = [run.values[key][part.target] for (run, key), (part, _) in zip(tasks, places, strict=True)]
        if not is_whole.any():
            return as_listed(rearranged(self._arrays.stacked(values), lambda a: a[inverse]))
        if len({shape_of(value) for value in values}) > 1:
            raise PriorError("the rows of this list differ in length.")
        counts = [run.turns.count if key is None else 1 for run, key in tasks]
        pieces = [
            as_view(self._graph, self._arrays.of_turns(v, n)) for v, n in zip(values, counts, strict=True)
        ]
        rows = np.cumsum([0, *counts])[inverse] + elements - firsts[inverse]
        return as_listed(rearranged(concatenated(self._graph, pieces), lambda a: a[rows]))

    def _whole_array(self, definitions: Definitions) -> Array:
        name = definitions.name
        if name not in self._whole_arrays:
            if not definitions.is_array:
                hint = f"pick its elements, as in sum({name}[i] for i in range(1, 5))."
                raise PriorError(
                    f"`{name}` is not a whole array: its indices do not run from 0 on.", hint=hint
                )
            listed = self._gathered(definitions, definitions.in_order)
            shape = *definitions.shape, *listed.shape[1:]
            self._whole_arrays[name] = as_listed(rearranged(listed, lambda a: a.reshape(shape)))
        return self._whole_arrays[name]
