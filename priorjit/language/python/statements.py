"""A dict of expressions as statements and their data."""

from __future__ import annotations

import hashlib
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from priorjit.functions.catalogue import COMPARISONS
from priorjit.language.errors import MOST_NESTING, TOO_DEEP, PriorError, Span
from priorjit.language.python.builders import checked_condition
from priorjit.language.python.draws import DrawCall, ScipyDraw, captured, distribution_slots, whole_draw
from priorjit.language.python.expression import Data, Expression, Operand, Text, Variable, is_scalar
from priorjit.language.python.external import External
from priorjit.language.python.foreign import ScipyTables
from priorjit.language.python.values import ExpressionArray
from priorjit.language.syntax import Kind, Tree
from priorjit.model.distributions import MOST_IN_FORMULA
from priorjit.model.expressions import PYTHON_NAMES

_INFIX = {"add", "sub", "mul", "div", "floor_div", "mod", "pow", "and", "or", "matmul"}
_PREFIX = {"neg", "copy", "not"}
_WRITTEN_IN_PLACE = {"data", "name", "string", "list", "function", "slice", "none"}


def _values_used(roots: Sequence[tuple[Operand, Span]]) -> dict[Expression, Span]:
    """Every expression whose value is needed, with the nearest entry that needs it.

    A call that stands only where a distribution is expected is not among them, though its arguments are.
    """
    used: dict[Expression, Span] = {}
    opened: set[Expression] = set()
    pending = deque((value, span, True) for value, span in roots)
    while pending:
        value, span, is_value = pending.popleft()
        if not isinstance(value, Expression):
            continue
        if is_value or not isinstance(value, DrawCall):
            used.setdefault(value, span)
        if value in opened:
            continue
        opened.add(value)
        if isinstance(value, DrawCall):
            for name, argument in value.arguments():
                slots = distribution_slots(name, argument)
                pending += [(slot, span, False) for slot in slots] or [(argument, span, True)]
        else:
            pending += [(item, span, True) for item in value.operands]
    return used


class _Writer:
    """Each draw and each operation becomes a hidden statement, so nothing recurses deeply or is repeated.

    Only the part of a formula that depends on its variable is written out in place.
    """

    def __init__(self, used: dict[Expression, Span], homes: dict[Expression, tuple[str, ...]]) -> None:
        self.data: dict[str, Any] = {}
        self.functions: dict[tuple[Any, Any], str] = {}
        self.span = Span(0, 0, "")
        self._used, self._homes = used, homes
        self._names: dict[Expression, str] = {}
        self._data_names: dict[Any, str] = {}
        self._tables = ScipyTables()
        self._formula_size = 0

    def tree(self, kind: Kind, value: Any = None, *children: Tree) -> Tree:
        return Tree(kind, value, children, self.span)

    def hidden_statements(self) -> list[Tree]:
        """In the order of their making, which is the order that text gives its draws."""
        statements = []
        for value in sorted(self._used, key=lambda value: value.serial):
            if not value.variables and value.operation not in _WRITTEN_IN_PLACE:
                self.span = self._used[value]
                body = self._home(value) if value in self._homes else self._written(value, 0)
                statements.append(self.tree("hidden", self._name(value), body))
        return statements

    def _home(self, call: Expression) -> Tree:
        names = [self.tree("name", name) for name in self._homes[call]]
        return self.tree("list", None, *names) if len(names) > 1 else names[0]

    def definition(self, names: tuple[str, ...], value: Operand) -> Tree:
        targets = self.tree("targets", None, *(self.tree("target", name) for name in names))
        is_home = isinstance(value, DrawCall) and self._homes.get(value) == names
        body = self._call(value, 0) if isinstance(value, DrawCall) and is_home else self.value(value)
        return self.tree("definition", (), targets, body)

    def _name(self, value: Expression) -> str:
        return self._names.setdefault(value, f"<{len(self._names)}>")

    def value(self, value: Operand, depth: int = 0) -> Tree:
        if not isinstance(value, Expression):
            return self.tree("number", value)
        if isinstance(value, Variable) or not (value.variables or value.operation in _WRITTEN_IN_PLACE):
            return self.tree("name", self._name(value))
        if depth > MOST_NESTING:
            raise PriorError(TOO_DEEP, self.span)
        return self._written(value, depth + 1)

    def _written(self, value: Expression, depth: int) -> Tree:
        operation, operands = value.operation, value.operands
        if isinstance(value, DrawCall):
            return self._call(value, depth)
        if isinstance(value, Data):
            return self.tree("name", self._data_name(value))
        if isinstance(value, Text):
            return self.tree(cast(Kind, operation), value.text)
        if operation == "function":
            self._formula_size = 0
            variable, body = (self.value(item, depth) for item in operands)
            return self.tree("function", variable.value, body)
        self._count(value)
        if operation in _INFIX:
            return self._chain(value, depth)
        children = [self.value(item, depth) for item in operands]
        if operation in ("list", "index", "slice", "none"):
            return self.tree(cast(Kind, operation), None, *children)
        if isinstance(value, External):
            return self.tree("call", self._function_name(value.pair), *children)
        if operation in COMPARISONS:
            return self.tree("comparison", (operation,), *children)
        return self.tree("apply" if operation in _PREFIX else "call", operation, *children)

    def _count(self, value: Expression) -> None:
        """A formula that reuses its parts may be exponentially long once it is written out."""
        self._formula_size += bool(value.variables)
        if value.variables and self._formula_size > 10 * MOST_IN_FORMULA:
            raise PriorError(f"a formula is limited to {MOST_IN_FORMULA} operations.", self.span)

    def _chain(self, value: Expression, depth: int) -> Tree:
        """A long sum in a formula is one flat chain, as in text."""
        steps = [value]
        while isinstance(left := steps[-1].operands[0], Expression):
            if not (left.variables and left.operation in _INFIX):
                break
            self._count(left)
            steps.append(left)
        steps.reverse()
        operands = [self.value(item, depth) for item in (left, *(step.operands[1] for step in steps))]
        return self.tree("chain", tuple(step.operation for step in steps), *operands)

    def _data_name(self, data: Data) -> str:
        """Equal arrays share a name, so that a pickle holds one copy of them."""
        if data not in self._names:
            key: Any = data
            if type(array := data.value) is np.ndarray:
                key = array.shape, array.dtype, hashlib.sha256(array.tobytes()).digest()
            self._names[data] = self._data_names.setdefault(key, f"<data {len(self.data)}>")
            self.data.setdefault(self._names[data], data.value)
        return self._names[data]

    def _function_name(self, pair: tuple[Any, Any]) -> str:
        if pair not in self.functions:
            name = getattr(pair[0], "__name__", "function")
            while name in (*PYTHON_NAMES, "pow", *self.functions.values()):
                name += "'"
            self.functions[pair] = name
        return self.functions[pair]

    def _part(self, value: Operand, depth: int) -> Tree:
        """A draw whose value is used elsewhere is that value here too, as its name would be in text."""
        if isinstance(value, DrawCall) and value not in self._used:
            return self._call(value, depth + 1)
        return self.value(value, depth)

    def _call(self, call: DrawCall, depth: int) -> Tree:
        if isinstance(call, ScipyDraw):
            try:
                call = self._tables.draw(call.source)
            except ValueError as error:
                raise PriorError(f"this distribution cannot be compiled: {error}", self.span) from None
        children = []
        for position, (name, argument) in enumerate(call.arguments()):
            parts = [self._part(slot, depth) for slot in distribution_slots(name, argument)]
            if name == "dist":
                (child,) = parts
            else:
                child = self.tree("list", None, *parts) if parts else self.value(argument, depth)
            has_keyword = position >= len(call.operands) - len(call.keywords)
            children.append(self.tree("keyword", name, child) if has_keyword else child)
        return self.tree("call", call.family, *children)


def _reads_names(call: DrawCall) -> bool:
    """Empirical matches a table's columns to the names that it defines, so it stands in their definition."""
    return call.family == "Empirical" or (call.family == "Truncated" and any(map(_reads_names, call.parts())))


def _entry(title: str, value: Any) -> tuple[Operand, Span]:
    span = Span(0, 0, title)
    try:
        call = whole_draw(value := captured(value))
    except PriorError as error:
        error.span = error.span or span
        raise
    return value if call is None else call, span


def _names(key: Any) -> tuple[str, ...]:
    names = key if isinstance(key, tuple) else (key,)
    if not names or not all(isinstance(name, str) and name and name[0] != "<" for name in names):
        raise PriorError(f"a name must be text that does not start with <, or a tuple of such, not {key!r}.")
    return names


def _annotations(periodic: Iterable[str], labels: Mapping[str, str], units: Mapping[str, str]) -> list[Tree]:
    if not (isinstance(labels, Mapping) and isinstance(units, Mapping)):
        raise PriorError("`labels` and `units` must be dicts by name.", hint='write, say, {"x": "$x$"}.')
    periodic = [periodic] if isinstance(periodic, str) else periodic
    notes: list[tuple[str, str, str | None]] = [("periodic", name, None) for name in periodic]
    notes += [("label", name, str(text)) for name, text in labels.items()]
    notes += [("unit", name, str(text)) for name, text in units.items()]
    return [Tree("annotation", note, (), Span(0, 0, str(note[1]))) for note in notes]


def _several(values: Any) -> Iterable[Any]:
    return [values] if is_scalar(values) or isinstance(values, str | ExpressionArray) else values


def converted(
    declaration: Mapping[Any, Any],
    require: Any = (),
    periodic: Iterable[str] = (),
    labels: Mapping[str, str] | None = None,
    units: Mapping[str, str] | None = None,
    factors: Any = (),
) -> tuple[list[Tree], dict[str, Any], dict[str, Any]]:
    """The statements, their data, and the functions that they call."""
    annotations = _annotations(periodic, labels or {}, units or {})
    entries = [(_names(key), _entry(", ".join(_names(key)), value)) for key, value in declaration.items()]
    requirements = [_entry("require", checked_condition(condition)) for condition in _several(require)]
    terms = [_entry("factors", term) for term in _several(factors)]
    homes: dict[Expression, tuple[str, ...]] = {}
    for names, (value, _) in entries:
        if isinstance(value, DrawCall) and _reads_names(value):
            homes.setdefault(value, names)
    writer = _Writer(_values_used([entry for _, entry in entries] + requirements + terms), homes)
    statements = writer.hidden_statements()
    for names, (value, writer.span) in entries:
        statements.append(writer.definition(names, value))
    for value, writer.span in requirements:
        statements.append(writer.tree("requirement", None, writer.value(value)))
    for value, writer.span in terms:
        statements.append(writer.tree("factor", None, writer.value(value)))
    return statements + annotations, writer.data, {name: pair for pair, name in writer.functions.items()}
