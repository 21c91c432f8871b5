"""The value of an expression: a float, a node of the graph, or an array of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from priorjit.functions.catalogue import SPELLINGS
from priorjit.functions.intervals import ANYTHING
from priorjit.language.errors import MOST_COLUMNS, PriorError, nearest
from priorjit.language.syntax import Tree
from priorjit.model.arrays import as_array, common_shape, require_few
from priorjit.model.calls import Call, Context, bind
from priorjit.model.distributions import CALLABLE, PANELS, Function
from priorjit.model.graph import ELEMENTS_PER_OPERATION, Node, Stage, Value
from priorjit.model.indexing import Index, indexed, whole_number
from priorjit.model.laws import Check, Law
from priorjit.model.loops import Scope, turns_of
from priorjit.model.mistakes import refuse_repeated_list
from priorjit.model.sampled import TAKE_TEXT
from priorjit.model.vector_functions import VECTOR_FUNCTIONS
from priorjit.model.views import WHOLE_FROM, Result, View, items_of, shape_of

_FUNCTIONS = {**SPELLINGS, **VECTOR_FUNCTIONS}
PYTHON_NAMES = sorted({*CALLABLE, *_FUNCTIONS} - {PANELS, "len", "pow"})
_NO_NUMBERS = {"string": "text", "function": "a function", "keyword": "a keyword", "slice": "a slice"}
T = TypeVar("T")
# A name's value, with as many of the indices applied as it defines, and the rest of them.
LookUp = Callable[[Tree, Sequence[Index]], tuple[Result, Sequence[Index]]]


class Missing(Exception):
    """The expression needs these definitions first."""


def _each(evaluate: Callable[[Tree, Scope], T], parts: Iterable[tuple[Tree, Scope]]) -> list[T]:
    """Asks for all that is missing at once, or a long sum of later names would take quadratic time."""
    values, missing = [], list[object]()
    for tree, scope in parts:
        try:
            values.append(evaluate(tree, scope))
        except Missing as error:
            missing += error.args
    if missing:
        raise Missing(*missing)
    return values


class Evaluator:
    def __init__(self, context: Context, look_up: LookUp) -> None:
        self.context, self.arrays, self._look_up = context, context.arrays, look_up
        self.graph = self.arrays.graph
        self._of_names: dict[tuple[str, int], tuple[Result, Result]] = {}  # with the operand, to hold its id

    def value(self, tree: Tree, scope: Scope) -> Result:
        try:
            return self._value(tree, scope)
        except PriorError as error:
            error.span = error.span or tree.span
            raise

    def _value(self, tree: Tree, scope: Scope) -> Result:
        kind = tree.kind
        if kind == "number":
            if math.isinf(tree.value) and tree.span.line:
                raise PriorError("this number is too large for a float.", hint="write `inf` for no bound.")
            return tree.value
        if kind == "name":
            return scope[tree.value] if tree.value in scope else self._look_up(tree, [])[0]
        self.graph.spend(1)
        if kind in _NO_NUMBERS:
            raise PriorError(f"a number is needed here, not {_NO_NUMBERS[kind]}.")
        if kind == "call":
            return self._drawn(tree, scope) if tree.value in CALLABLE else self._function(tree, scope)
        if kind == "index":
            return self._indexed(tree, scope)
        if kind == "comprehension":
            return self._comprehension(tree, scope)
        operands = self._values(tree.children, scope)
        if kind == "list":
            return self.arrays.stacked(operands)
        if kind == "apply":
            return self.arrays.apply(tree.value, *operands)
        if kind == "comparison":
            pairs = zip(tree.value, operands, operands[1:], strict=False)
            return self.arrays.folded("and", [self.arrays.apply(*pair) for pair in pairs])
        return self._chain(tree, operands)

    def _values(self, trees: Sequence[Tree], scope: Scope) -> list[Result]:
        return _each(self.value, ((tree, scope) for tree in trees))

    def _chain(self, tree: Tree, operands: Sequence[Result]) -> Result:
        result = operands[0]
        for k, operation in enumerate(tree.value):
            if operation == "mul" and self.context.strict:
                refuse_repeated_list(tree, tree.children[k], operands[k + 1])
                refuse_repeated_list(tree, tree.children[k + 1], operands[k])
            if operation == "matmul":
                result = self.arrays.matmul(result, operands[k + 1])
            else:
                result = self.arrays.apply(operation, result, operands[k + 1])
        return result

    def _items(self, tree: Tree, scope: Scope) -> Iterable[tuple[Tree, Scope]]:
        if tree.kind == "list":
            return ((item, scope) for item in tree.children)
        turns = turns_of(self.arrays, self.value, tree.children[1:], scope)
        require_few(turns.count)
        self.graph.spend(turns.count)
        return ((tree.children[0], turns.scope(turn)) for turn in range(turns.count))

    def _comprehension(self, tree: Tree, scope: Scope) -> Result:
        item, *loops = tree.children
        turns = turns_of(self.arrays, self.value, loops, scope)
        if turns.count >= WHOLE_FROM:
            whole = turns.at_once(lambda inner: self.arrays.of_turns(self.value(item, inner), turns.count))
            if whole is not None:
                return whole
        return self.arrays.stacked(_each(self.value, self._items(tree, scope)))

    def _index(self, tree: Tree, scope: Scope) -> Index:
        if tree.kind != "slice":
            return self.value(tree, scope)
        parts = [
            None if part.kind == "none" else whole_number(self.value(part, scope), "a limit of a slice")
            for part in tree.children
        ]
        if parts[2] == 0:
            raise PriorError("the step of a slice cannot be 0.", tree.span)
        return slice(*parts)

    def _indexed(self, tree: Tree, scope: Scope) -> Result:
        base, *parts = tree.children
        indices = _each(self._index, ((part, scope) for part in parts))
        if base.kind == "name" and base.value not in scope:
            return indexed(self.arrays, *self._look_up(base, indices))
        return indexed(self.arrays, self.value(base, scope), indices)

    def _function(self, tree: Tree, scope: Scope) -> Result:
        name, arguments = tree.value, tree.children
        if name not in _FUNCTIONS:
            hint = nearest(name, [*(known for known in CALLABLE if known != PANELS), *_FUNCTIONS])
            raise PriorError(f"there is no distribution or function `{name}`.", hint=hint)
        arity = VECTOR_FUNCTIONS[name].arity if name in VECTOR_FUNCTIONS else SPELLINGS[name].arity
        if not arguments or arity not in (None, len(arguments)):
            raise PriorError(f"{name} takes {arity or 'at least 1'} argument(s).")
        if name == "where":
            if isinstance(condition := self.value(arguments[0], scope), float):
                return self.value(arguments[1 if condition else 2], scope)
            return self.arrays.apply("where", condition, *self._values(arguments[1:], scope))
        operands = self._values(arguments, scope)
        if name not in VECTOR_FUNCTIONS:
            return self.arrays.apply(SPELLINGS[name].name, *operands)
        function = VECTOR_FUNCTIONS[name].value
        if [argument.kind for argument in arguments] != ["name"] or not shape_of(operands[0]):
            return function(self.arrays, *operands)
        # Remembered, or `y[i] / sum(y)` would take quadratic time over an unrolled loop.
        if (key := (name, id(operands[0]))) not in self._of_names:
            self._of_names[key] = operands[0], function(self.arrays, *operands)
        return self._of_names[key][1]

    def _law(self, tree: Tree, scope: Scope, checks: list[Check], or_number: bool = False) -> Law | Value:
        """An argument that is a distribution. Its checks pass to the call that draws."""
        if tree.kind == "call" and tree.value in CALLABLE and tree.value != "Hyper":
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

    def _formula(self, tree: Tree, scope: Scope) -> Function:
        if tree.kind == "function":
            variable = self.graph.node("variable", (), ANYTHING, stage=Stage.ROW)
            with self.arrays.one_by_one():
                body = self.value(tree.children[0], {**scope, tree.value: variable})
            if not isinstance(body, np.ndarray | View):
                return Function(variable, body)
        raise PriorError(
            "a function of one number is needed here.", tree.span, "write, say, v -> 1 / (v + 1)."
        )

    def _argument(self, name: str, tree: Tree, scope: Scope, checks: list[Check]) -> object:
        if name == "dist":
            return self._law(tree, scope, checks)
        if name == "dists":
            if tree.kind not in ("list", "comprehension"):
                hint = "write, say, [N(0, 1), N(5, 1)]."
                raise PriorError("a list of distributions is needed here.", tree.span, hint)
            return _each(lambda part, inner: self._law(part, inner, checks, True), self._items(tree, scope))
        if name in ("pdf", "cdf"):
            return self._formula(tree, scope)
        if tree.kind == "string" and name in TAKE_TEXT:
            return tree.value
        if tree.kind == "list" and name in TAKE_TEXT and any(t.kind == "string" for t in tree.children):
            return [self._argument(name, part, scope, checks) for part in tree.children]
        is_given = name == "samples" and tree.kind == "name" and tree.value not in scope
        if is_given and (table := self.context.table(tree)) is not None:
            return table
        return self.value(tree, scope)

    def _call(self, tree: Tree, scope: Scope, written: Tree | None = None) -> Call:
        distribution, checks = CALLABLE[tree.value], list[Check]()
        trees = bind(tree, distribution.signature, distribution.by_keyword)
        given = {name: self._argument(name, part, scope, checks) for name, part in trees.items()}
        call = Call(self.context, written or tree, trees, distribution.signature | given)
        call.checks += checks
        return call

    def _size(self, tree: Tree, scope: Scope) -> tuple[int, ...]:
        value = self.value(tree, scope)
        shape = tuple(whole_number(length, "`size`") for length in items_of(value))
        if len(shape_of(value)) > 1 or min(shape, default=-1) < 0 or math.prod(shape) > MOST_COLUMNS:
            raise PriorError(f"`size` must be from 0 to its limit of {MOST_COLUMNS:,} draws.", tree.span)
        return shape

    def _drawn(self, tree: Tree, scope: Scope) -> Result:
        sizes = [part for part in tree.children if (part.kind, part.value) == ("keyword", "size")][:1]
        others = tuple(part for part in tree.children if not any(part is size for size in sizes))
        call = self._call(tree._replace(children=others), scope, tree)
        distribution = CALLABLE[tree.value]
        lists = {name: v for name, v in call.values.items() if distribution.broadcasts and shape_of(v)}
        shape = common_shape(list(lists.values()))
        if sizes:
            wanted = self._size(sizes[0].children[0], scope)
            if common_shape([np.broadcast_to(0.0, shape), np.broadcast_to(0.0, wanted)]) != wanted:
                raise PriorError(
                    f"`size` is {wanted}, but the arguments have the shape {shape}.", sizes[0].span
                )
            shape = wanted
        if shape:
            return self._independent_draws(call, tree.value, lists, shape)
        built = distribution.build(call)
        if isinstance(built, list):
            self.context.joint.update(item for item in built if isinstance(item, Node))
            return as_array(built)
        return call.draw(built) if isinstance(built, Law) else built

    def _independent_draws(
        self, call: Call, name: str, lists: dict[str, Result], shape: tuple[int, ...]
    ) -> Result:
        arrays, count, given, checks = self.arrays, math.prod(shape), call.values, list(call.checks)
        self.graph.require_room(count / ELEMENTS_PER_OPERATION)

        def draw(*values: Value) -> Node:
            call.values, call.checks = given | dict(zip(lists, values, strict=True)), list(checks)
            if not isinstance(law := CALLABLE[name].build(call), Law):
                raise PriorError(f"`size` is for a distribution of one dimension, which {call.title} is not.")
            return call.draw(law)

        if not arrays.turns and arrays.can_be_whole(count, list(lists.values())):
            plate = arrays.attempt(count, lambda: draw(*(arrays.flattened(v, shape) for v in lists.values())))
            if plate is not None:
                return View.of(self.graph, plate, shape)
        return arrays.each(draw, list(lists.values()), shape)
