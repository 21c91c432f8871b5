"""The value of an expression: a float, a node of the graph, or an array of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from priorjit.functions.catalogue import SPELLINGS
from priorjit.functions.intervals import ANYTHING
from priorjit.language.errors import PriorError, nearest
from priorjit.language.syntax import Tree
from priorjit.model.arrays import as_array, common_shape, require_few
from priorjit.model.calls import REQUIRED, Call, Context, bind
from priorjit.model.distributions import CALLABLE, PANELS, Lambda
from priorjit.model.external import as_pair, operation_of
from priorjit.model.graph import ELEMENTS_PER_OPERATION, Node, Stage, Value
from priorjit.model.indexing import Index, checked_shape, indexed, whole_number
from priorjit.model.interpolation import Interpolator
from priorjit.model.law_functions import LAW_FUNCTIONS, evaluated
from priorjit.model.laws import Check, Law
from priorjit.model.loops import Scope, turns_of
from priorjit.model.mistakes import refuse_repeated_list
from priorjit.model.multivariate import corr_matrix, is_matrix_beside, known_factor
from priorjit.model.sampled import TAKE_TEXT
from priorjit.model.tabulated import Given
from priorjit.model.vector_functions import VECTOR_FUNCTIONS
from priorjit.model.views import WHOLE_FROM, Result, View, is_fixed_array, shape_of

_FUNCTIONS = {*SPELLINGS, *VECTOR_FUNCTIONS, *LAW_FUNCTIONS, "interp", "corr_matrix"}
PYTHON_NAMES = sorted({*CALLABLE, *_FUNCTIONS} - {PANELS, "len", "pow"})
_INTERP = dict.fromkeys(["x", "xp", "fp"], REQUIRED)
_NO_NUMBERS = {"string": "text", "function": "a function", "keyword": "a keyword", "slice": "a slice"}
_TO_LIMIT = "to limit a draw of several dimensions, name it and write a `require` or a `factor` on that."
_TO_EVALUATE = (
    "write out its log density: for a normal, -0.5 * (x - mean) @ P @ (x - mean), "
    "where P is the inverse of the covariance."
)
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


def _is_distribution(tree: Tree) -> bool:
    return tree.kind == "call" and tree.value in CALLABLE and tree.value != "Hyper"


class Evaluator:
    def __init__(self, context: Context, look_up: LookUp, is_condition: Callable[[Tree], bool]) -> None:
        self.context, self.arrays, self._look_up = context, context.arrays, look_up
        self.graph, self._is_condition = self.arrays.graph, is_condition
        self._interpolator = Interpolator(self.arrays, context.knots)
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
            pair = result, operands[k + 1]
            if self.context.factors:
                left, right = (None, None) if operation == "matmul" else map(shape_of, pair)
                pair = self._as_matrix(pair[0], beside=right), self._as_matrix(pair[1], beside=left)
            result = (
                self.arrays.matmul(*pair) if operation == "matmul" else self.arrays.apply(operation, *pair)
            )
        return result

    def _as_matrix(self, value: Result, beside: tuple[int, ...] | None = None) -> Result:
        """The correlations of an LKJ stand for their matrix wherever only that can be meant."""
        if not (
            self.context.strict and len(shape := shape_of(value)) == 1 and known_factor(self.context, value)
        ):
            return value
        return corr_matrix(value) if beside is None or is_matrix_beside(shape[0], beside) else value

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
            index = self.value(tree, scope)
            return index != 0 if is_fixed_array(index) and index.size and self._is_condition(tree) else index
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
            value, rest = self._look_up(base, indices)
        else:
            value, rest = self.value(base, scope), indices
        return indexed(self.arrays, self._as_matrix(value) if len(rest) == 2 else value, rest)

    def _of_law(self, tree: Tree, scope: Scope) -> Result:
        """A list among a family's arguments gives a value for each of its elements, as one of points does."""
        name = tree.value
        written, point = bind(tree, {"dist": REQUIRED, LAW_FUNCTIONS[name]: REQUIRED}), LAW_FUNCTIONS[name]
        call, x = self._distribution_call(written["dist"], scope), self.value(written[point], scope)
        distribution, given, checks = CALLABLE[written["dist"].value], call.values, list(call.checks)
        lists = {key: value for key, value in given.items() if distribution.broadcasts and shape_of(value)}

        def one(at: Value, *values: Value) -> Value:
            call.values, call.checks = given | dict(zip(lists, values, strict=True)), list(checks)
            return evaluated(name, call, self._built_law(written["dist"], call, _TO_EVALUATE), at)

        return self._for_each(one, [x, *lists.values()], common_shape([x, *lists.values()]))

    def _for_each(
        self, make: Callable[..., Value], operands: Sequence[Result], shape: tuple[int, ...]
    ) -> Result:
        arrays, count = self.arrays, math.prod(shape)
        if not shape:
            return make(*operands)
        self.graph.require_room(count / ELEMENTS_PER_OPERATION)
        if not arrays.turns and arrays.can_be_whole(count, operands):
            plate = arrays.attempt(count, lambda: make(*(arrays.flattened(v, shape) for v in operands)))
            if plate is not None:
                return View.of(self.graph, plate, shape)
        return arrays.each(make, operands, shape)

    def _interpolated(self, tree: Tree, scope: Scope) -> Result:
        point, knots, values = map(bind(tree, _INTERP).get, _INTERP)
        assert point and knots and values

        def named(part: Tree, role: str) -> tuple[str, Result]:
            is_named = part.kind == "name" and not part.value.startswith("<")
            return f"`{part.value if is_named else role}`", self.value(part, scope)

        table = named(values, "fp")
        if len(shape_of(table[1])) < 2:
            return self._interpolator.value([self.value(point, scope)], [named(knots, "xp")], table)
        if knots.kind == "list":  # whose axes may differ in length
            axes = [named(axis, f"xp[{k}]") for k, axis in enumerate(knots.children)]
        else:
            axes = [(f"`xp[{k}]`", axis) for k, axis in enumerate(self._rows(knots, scope))]
        return self._interpolator.value(self._rows(point, scope), axes, table)

    def _rows(self, tree: Tree, scope: Scope) -> list[Result]:
        if tree.kind == "list":
            return self._values(tree.children, scope)
        shape = shape_of(value := self.value(tree, scope))
        return (
            [indexed(self.arrays, value, [float(k)]) for k in range(min(shape[0], 9))] if shape else [value]
        )

    def _external(self, tree: Tree, scope: Scope) -> Result:
        name, operands = tree.value, self._values(tree.children, scope)
        if not operands:
            raise PriorError(f"{name} takes at least 1 argument.")
        operation, address = operation_of(name, *as_pair(self.context.functions[name]), len(operands))
        return self.arrays.apply(operation, address, *operands)

    def _function(self, tree: Tree, scope: Scope) -> Result:
        name, arguments = tree.value, tree.children
        if name in self.context.functions:
            return self._external(tree, scope)
        if name not in _FUNCTIONS:
            known = [*(one for one in CALLABLE if one != PANELS), *_FUNCTIONS, *self.context.functions]
            hint = nearest(name, known) or f"define it, as {name}(x) = formula, or pass it in functions=."
            raise PriorError(f"there is no distribution or function `{name}`.", hint=hint)
        if name in LAW_FUNCTIONS:
            return self._of_law(tree, scope)
        if name == "interp":
            return self._interpolated(tree, scope)
        if name == "corr_matrix":
            return corr_matrix(self.value(bind(tree, {"correlations": REQUIRED})["correlations"], scope))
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
        if name == "cholesky" and (factor := known_factor(self.context, operands[0])):
            return as_array([as_array([*row, *[0.0] * (len(factor) - len(row))]) for row in factor])
        function = VECTOR_FUNCTIONS[name].value
        if [argument.kind for argument in arguments] != ["name"] or not shape_of(operands[0]):
            return function(self.arrays, *operands)
        # Remembered, or `y[i] / sum(y)` would take quadratic time over an unrolled loop.
        if (key := (name, id(operands[0]))) not in self._of_names:
            self._of_names[key] = operands[0], function(self.arrays, *operands)
        return self._of_names[key][1]

    def _distribution_call(self, tree: Tree, scope: Scope) -> Call:
        if _is_distribution(tree):
            for size in (part for part in tree.children if (part.kind, part.value) == ("keyword", "size")):
                hint = "for several draws, put `size=` on the outer call."
                raise PriorError("one distribution is needed here, so it takes no `size`.", size.span, hint)
            return self._call(tree, scope)
        if tree.kind in ("list", "comprehension"):
            hint = "for unlike parts in order, declare each, and write require a < b."
            raise PriorError("one distribution is needed here, not a list.", tree.span, hint)
        self.value(tree, scope)  # which may have a better message
        hint = "write, say, N(0, 1)."
        raise PriorError("a call of a distribution is needed here, not an expression.", tree.span, hint)

    def _built_law(self, tree: Tree, call: Call, hint: str = _TO_LIMIT) -> Law:
        if not isinstance(law := CALLABLE[tree.value].build(call), Law):
            raise PriorError(
                f"a distribution of one dimension is needed here, not {call.title}.", tree.span, hint
            )
        return law

    def _law(self, tree: Tree, scope: Scope, checks: list[Check], or_number: bool = False) -> Law | Value:
        """An argument that is a distribution. Its checks pass to the call that draws."""
        if (
            or_number
            and not _is_distribution(tree)
            and isinstance(value := self.value(tree, scope), float | Node)
        ):
            return value
        law = self._built_law(tree, call := self._distribution_call(tree, scope))
        checks += call.checks
        return law

    def _formula(self, tree: Tree, scope: Scope) -> Lambda:
        if tree.kind == "function":
            variable = self.graph.node("variable", (), ANYTHING, stage=Stage.ROW)
            with self.arrays.one_by_one():
                body = self.value(tree.children[0], {**scope, tree.value: variable})
            if not isinstance(body, np.ndarray | View):
                return Lambda(variable, body)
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
        if name == "x" and tree.kind == "name" and tree.value in self.context.functions:
            return Given(tree.value, as_pair(self.context.functions[tree.value])[0])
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
        try:
            return checked_shape(value, "`size`")
        except PriorError as error:
            raise PriorError(error.message, tree.span, error.hint) from None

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
        given, checks = call.values, list(call.checks)

        def draw(*values: Value) -> Node:
            call.values, call.checks = given | dict(zip(lists, values, strict=True)), list(checks)
            if not isinstance(law := CALLABLE[name].build(call), Law):
                raise PriorError(f"`size` is for a distribution of one dimension, which {call.title} is not.")
            return call.draw(law)

        return self._for_each(draw, list(lists.values()), shape)
