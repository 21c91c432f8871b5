"""The value of an expression: a float, a node of the graph, or an array of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from priorjit.functions.catalogue import CALLED, REDUCTIONS, SPELLINGS, VALUES
from priorjit.functions.intervals import ANYTHING
from priorjit.language.errors import MOST_COLUMNS, PriorError, nearest
from priorjit.language.syntax import Tree
from priorjit.model.calls import Call, Context, bind
from priorjit.model.distributions import CALLABLE, PANELS, Function
from priorjit.model.graph import Node, Value
from priorjit.model.laws import MOST_PARTS, Check, Law
from priorjit.model.mistakes import refuse_repeated_list
from priorjit.model.sampled import TAKE_TEXT

Scope = dict[str, Value]
_MOST_DIMENSIONS = 8
PYTHON_NAMES = sorted({*CALLABLE, *CALLED} - {PANELS, "len", "pow"})


class Missing(Exception):
    """The expression needs these definitions first."""


def as_array(items: Sequence[Value], tree: Tree) -> np.ndarray:
    if len({np.shape(item) if isinstance(item, np.ndarray) else () for item in items}) > 1:
        raise PriorError("the rows of this list differ in length.", tree.span)
    if len(items) and isinstance(items[0], np.ndarray) and items[0].ndim >= _MOST_DIMENSIONS:
        raise PriorError(f"an array is limited to {_MOST_DIMENSIONS} dimensions.", tree.span)
    varies = any(isinstance(item, Node) or getattr(item, "dtype", None) == "O" for item in items)
    return np.array(items, object if varies else float)


def _item(value: Any) -> Value:
    """What indexing gave, with a NumPy scalar as a float and an array that is constant as floats."""
    if (
        isinstance(value, np.ndarray)
        and value.dtype == object
        and not any(isinstance(v, Node) for v in value.flat)
    ):
        return value.astype(float)
    return float(value) if isinstance(value, np.generic) else value


class Evaluator:
    """`look_up(tree, indices)` gives a name's value, with as many of the indices applied as it defines."""

    def __init__(
        self, context: Context, look_up: Callable[[Tree, list[Value]], tuple[Value, list[Value]]]
    ) -> None:
        self.context, self.graph, self._look_up = context, context.graph, look_up
        self._reduced: dict[tuple[str, int], tuple[np.ndarray, Value]] = {}  # with the array, to hold its id

    def value(self, tree: Tree, scope: Scope) -> Value:
        kind, children = tree.kind, tree.children
        if kind == "number":
            if math.isinf(tree.value) and tree.span.line:
                raise PriorError(
                    "this number is too large for a float.", tree.span, "write `inf` for no bound."
                )
            return tree.value
        if kind == "name":
            return scope[tree.value] if tree.value in scope else self._look_up(tree, [])[0]
        self.graph.spend(1)
        if kind == "call":
            return self._draw(tree, scope) if tree.value in CALLABLE else self._function(tree, scope)
        if kind == "index":
            return self._indexed(tree, scope)
        if kind in ("list", "comprehension"):
            items = self._each(self.value, self._items(tree, scope))
            self.graph.spend(sum(np.size(item) for item in items if isinstance(item, np.ndarray)) / 10)
            return as_array(items, tree)
        if kind not in ("apply", "chain", "comparison"):
            what = "text" if kind == "string" else "a function" if kind == "function" else "a keyword"
            raise PriorError(f"a number is needed here, not {what}.", tree.span)
        operands = self._values(children, scope)
        if kind == "apply":
            return self._apply(tree, tree.value, *operands)
        if kind == "comparison":
            pairs = [
                self._apply(tree, *triple) for triple in zip(tree.value, operands, operands[1:], strict=False)
            ]
            return functools.reduce(functools.partial(self._apply, tree, "and"), pairs)
        for k, operation in enumerate(tree.value if self.context.strict else ()):
            if operation == "mul":
                refuse_repeated_list(tree, children[k], operands[k + 1])
                refuse_repeated_list(tree, children[k + 1], operands[k])
        result = operands[0]
        for operation, operand in zip(tree.value, operands[1:], strict=True):
            result = self._apply(tree, operation, result, operand)
        return result

    def _each(self, evaluate: Callable[[Tree, Scope], Any], parts: Iterator[tuple[Tree, Scope]]) -> list[Any]:
        """Asks for all that is missing at once, or a long sum of later names would take quadratic time."""
        values, missing = [], list[Any]()
        for tree, scope in parts:
            try:
                values.append(evaluate(tree, scope))
            except Missing as error:
                missing += error.args
        if missing:
            raise Missing(*missing)
        return values

    def _values(self, trees: Sequence[Tree], scope: Scope) -> list[Value]:
        return self._each(self.value, ((tree, scope) for tree in trees))

    def _items(self, tree: Tree, scope: Scope) -> Iterator[tuple[Tree, Scope]]:
        if tree.kind == "list":
            return ((item, scope) for item in tree.children)
        return ((tree.children[0], inner) for inner in self.scopes(tree.children[1:], scope))

    def whole(self, value: Value, tree: Tree, what: str) -> int:
        if not isinstance(value, float) or value % 1 != 0:
            raise PriorError(f"{what} must be a constant whole number.", tree.span)
        return int(value)

    def scopes(self, loops: Sequence[Tree], scope: Scope) -> list[Scope]:
        """The values of the loop indices at each turn."""
        scopes = [scope]
        for loop in loops:
            over, inner = loop.children[0], list[Scope]()
            if over.kind != "call" or over.value != "range" or not 1 <= len(over.children) <= 3:
                raise PriorError("a loop runs over range(stop) or range(start, stop).", over.span)
            for outer in scopes:
                limits = [self.whole(self.value(t, outer), t, "a limit of range") for t in over.children]
                if limits[2:] == [0]:
                    raise PriorError("the step of range cannot be 0.", over.span)
                turns = range(*limits)[: MOST_COLUMNS + 1]
                if len(inner) + len(turns) > MOST_COLUMNS:
                    raise PriorError(f"a loop is limited to {MOST_COLUMNS:,} turns.", over.span)
                self.graph.spend(1 + len(turns) * (1 + len(outer) // 10))
                inner += [{**outer, loop.value: float(turn)} for turn in turns]
            scopes = inner
        return scopes

    def _broadcast(self, tree: Tree, function: Callable[..., Value], operands: Sequence[Value]) -> Value:
        shape = self._common_shape(tree, operands)
        self.graph.spend(math.prod(shape))
        columns = [np.broadcast_to(np.array(v, object), shape).ravel().tolist() for v in operands]
        return as_array([function(*row) for row in zip(*columns, strict=True)], tree).reshape(shape)

    def _common_shape(self, tree: Tree, operands: Sequence[Value]) -> tuple[int, ...]:
        shapes = [operand.shape for operand in operands if isinstance(operand, np.ndarray)]
        try:
            return np.broadcast_shapes(*shapes)
        except ValueError:
            raise PriorError(
                f"these lists do not match in size: {' and '.join(map(str, shapes))}.", tree.span
            ) from None

    def _apply(self, tree: Tree, operation: str, *operands: Value) -> Value:
        arrays = [operand for operand in operands if isinstance(operand, np.ndarray)]
        if not arrays:
            result = self.graph.apply(operation, *operands)
            if isinstance(result, Node) or math.isfinite(result):
                return result
        elif any(isinstance(v, Node) for v in operands) or any(array.dtype == object for array in arrays):
            return self._broadcast(tree, functools.partial(self._apply, tree, operation), operands)
        else:
            self.graph.spend(math.prod(self._common_shape(tree, operands)) / 100)
            result = np.asarray(VALUES[operation](*operands), float)
        was_finite = all(isinstance(v, Node) or np.isfinite(v).all() for v in operands)
        if np.isnan(result).any() or (was_finite and np.isinf(result).any()):
            problem = "is undefined" if np.isnan(result).any() else "is infinite, or too large for a float"
            raise PriorError(f"this value {problem}.", tree.span)
        return result

    def _indexed(self, tree: Tree, scope: Scope) -> Value:
        base, indices = tree.children[0], self._values(tree.children[1:], scope)
        if base.kind == "name" and base.value not in scope:
            value, indices = self._look_up(base, indices)
        else:
            value = self.value(base, scope)
        for index in indices:
            if not isinstance(value, np.ndarray):
                raise PriorError("this has more indices than the value has dimensions.", tree.span)
            if isinstance(index, Node):
                value = self._chosen(tree, value, index)
            elif 0 <= self.whole(index, tree, "an index") < len(value):
                value = _item(value[int(index)])
            else:
                raise PriorError(f"the index {index:.0f} is outside 0 to {len(value) - 1}.", tree.span)
        return value

    def _chosen(self, tree: Tree, options: np.ndarray, index: Node) -> Value:
        """The entry that a discrete parameter picks."""
        is_whole = index.draw and index.draw.law.whole
        if not (is_whole and 0 <= index.range[0] <= index.range[1] < len(options) <= MOST_PARTS):
            hint = f"a discrete parameter can index a list of up to {MOST_PARTS} that covers its values."
            raise PriorError("an index must be a constant whole number.", tree.span, hint)
        value = _item(options[0])
        for position in range(1, len(options)):
            value = self._apply(tree, "where", index >= position, _item(options[position]), value)
        return value

    def _function(self, tree: Tree, scope: Scope) -> Value:
        name, arguments = tree.value, tree.children
        if name not in CALLED:
            hint = nearest(name, [*(known for known in CALLABLE if known != PANELS), *CALLED])
            raise PriorError(f"there is no distribution or function `{name}`.", tree.span, hint)
        arity = SPELLINGS[name].arity if name in SPELLINGS else 1 if name == "len" else None
        if not arguments or arity not in (None, len(arguments)):
            raise PriorError(f"{name} takes {arity or 'at least 1'} argument(s).", tree.span)
        if name == "where" and isinstance(condition := self.value(arguments[0], scope), float):
            return self.value(arguments[1 if condition else 2], scope)
        operands = self._values(arguments, scope)
        if name == "len":
            if not isinstance(operands[0], np.ndarray):
                raise PriorError("len needs a list.", tree.span)
            return float(len(operands[0]))
        if name in SPELLINGS:
            return self._apply(tree, SPELLINGS[name].name, *operands)
        if len(operands) > 1 or not isinstance(array := operands[0], np.ndarray):
            return self._folded(tree, name, operands)
        if arguments[0].kind != "name":
            return self._reduction(tree, name, array)
        # Remembered, or `y[i] / sum(y)` would take quadratic time over its loop.
        if (name, id(array)) not in self._reduced:
            self._reduced[name, id(array)] = array, self._reduction(tree, name, array)
        return self._reduced[name, id(array)][1]

    def _reduction(self, tree: Tree, name: str, array: np.ndarray) -> Value:
        if not array.size and name != "sum":
            raise PriorError(f"{name} of an empty list is undefined.", tree.span)
        if array.dtype == object and array.size:
            return self._folded(tree, name, array.ravel().tolist())
        self.graph.spend(array.size / 100)
        return self._apply(tree, "copy", float(getattr(np, name)(array)))

    def _folded(self, tree: Tree, name: str, operands: list[Value]) -> Value:
        self.graph.spend(len(operands))
        total = functools.reduce(functools.partial(self._apply, tree, REDUCTIONS[name]), operands)
        return self._apply(tree, "div", total, float(len(operands))) if name == "mean" else total

    def _law(self, tree: Tree, scope: Scope, checks: list[Check], or_number: bool = False) -> Law | Value:
        """An argument that is a distribution. Its checks pass to the call that draws."""
        if tree.kind == "call" and tree.value in CALLABLE:
            call = self._call(tree, scope)
            if isinstance(law := CALLABLE[tree.value].build(call), Law):
                checks += call.checks
                return law
            raise PriorError("a distribution of one dimension is needed here.", tree.span)
        value = self.value(tree, scope)
        if or_number and isinstance(value, float | Node):
            return value
        raise PriorError(
            "a call of a distribution is needed here, not an expression.", tree.span, "write, say, N(0, 1)."
        )

    def _argument(self, name: str, tree: Tree, scope: Scope, checks: list[Check]) -> Any:
        if name == "dist":
            return self._law(tree, scope, checks)
        if name == "dists":
            if tree.kind not in ("list", "comprehension"):
                raise PriorError(
                    "a list of distributions is needed here.", tree.span, "write, say, [N(0, 1), N(5, 1)]."
                )
            return self._each(
                lambda part, inner: self._law(part, inner, checks, True), self._items(tree, scope)
            )
        if name in ("pdf", "cdf"):
            if tree.kind == "function":
                variable = Node(self.graph, "variable", (), ANYTHING)
                if not isinstance(
                    body := self.value(tree.children[0], {**scope, tree.value: variable}), np.ndarray
                ):
                    return Function(variable, body)
            raise PriorError(
                "a function of one number is needed here.", tree.span, "write, say, v -> 1 / (v + 1)."
            )
        if tree.kind == "string" and name in TAKE_TEXT:
            return tree.value
        if tree.kind == "list" and name in TAKE_TEXT and any(t.kind == "string" for t in tree.children):
            return [self._argument(name, part, scope, checks) for part in tree.children]
        is_given = name == "samples" and tree.kind == "name" and tree.value not in scope
        if is_given and (table := self.context.table(tree)) is not None:
            return table
        return self.value(tree, scope)

    def _call(self, tree: Tree, scope: Scope) -> Call:
        distribution, checks = CALLABLE[tree.value], list[Check]()
        trees = bind(tree, distribution.signature, distribution.by_keyword)
        given = {name: self._argument(name, part, scope, checks) for name, part in trees.items()}
        call = Call(self.context, tree, trees, distribution.signature | given)
        call.checks += checks
        return call

    def _draw(self, tree: Tree, scope: Scope) -> Value:
        distribution, call = CALLABLE[tree.value], self._call(tree, scope)

        def draw(*values: Value) -> Value:
            call.values = dict(zip(distribution.signature, values, strict=True))
            if isinstance(built := distribution.build(call), Law):
                return call.draw(built)
            self.context.joint.update(built)
            return as_array(built, tree)

        values = list(call.values.values())
        if distribution.broadcasts and any(isinstance(value, np.ndarray) for value in values):
            return self._broadcast(tree, draw, values)
        return draw(*values)
