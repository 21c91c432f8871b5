"""Functions that a declaration defines, written out wherever it calls them."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from priorjit.families.catalogue import ALIASES, FAMILIES
from priorjit.functions.catalogue import CALLED
from priorjit.language.errors import MOST_NESTING, TOO_DEEP, PriorError, nearest
from priorjit.language.mentions import names_in
from priorjit.language.syntax import Tree

MOST_WRITTEN = 100_000  # operations, in all calls together
_TAKE_DISTRIBUTIONS = ("pdf", "logpdf", "cdf", "quantile")


class _Written(NamedTuple):
    """Arguments are shared and not copied, so a tree's size is counted as it is made."""

    tree: Tree
    size: int = 1
    height: int = 1
    draws: bool = False


class _Scope(NamedTuple):
    names: Mapping[str, _Written]  # what parameters and renamed variables stand for
    callers: tuple[str, ...] = ()
    level: int = 0


def _parameters(function: Tree) -> dict[str, Tree | None]:
    """Each with its default, if it has one."""
    parameters: dict[str, Tree | None] = {}
    for parameter in function.children[:-1]:
        if parameter.kind not in ("name", "keyword"):
            hint = "a function reads f(x, y) = formula; an element of a plate reads f[0] = value."
            raise PriorError("a function's parameter must be a name.", parameter.span, hint)
        if parameter.value in parameters:
            raise PriorError(f"{function.value} has two parameters `{parameter.value}`.", parameter.span)
        parameters[parameter.value] = parameter.children[0] if parameter.children else None
    return parameters


def _arguments(call: Tree, parameters: Mapping[str, Tree | None]) -> dict[str, Tree]:
    usage, positions = f"it reads {call.value}({', '.join(parameters)}).", iter(parameters)
    given: dict[str, Tree] = {}
    for argument in call.children:
        is_named = argument.kind == "keyword"
        name = argument.value if is_named else next(positions, None)
        if name is None:
            raise PriorError(f"too many arguments for {call.value}.", argument.span, usage)
        if name not in parameters:
            hint = nearest(name, parameters) or usage
            raise PriorError(f"{call.value} has no argument `{name}`.", argument.span, hint)
        if name in given:
            raise PriorError(f"`{name}` of {call.value} is given twice.", argument.span, usage)
        given[name] = argument.children[0] if is_named else argument
    for name, default in parameters.items():
        if default is None and name not in given:
            raise PriorError(f"{call.value} needs `{name}`.", call.span, usage)
    return given


def _values_in(tree: Tree) -> Sequence[Tree]:
    """Its parts, but for a distribution that is only evaluated."""
    return tree.children[tree.kind == "call" and tree.value in _TAKE_DISTRIBUTIONS :]


def _is_draw(tree: Tree) -> bool:
    return tree.kind == "call" and tree.value[0].isupper()


def _uses(tree: Tree) -> Counter[str]:
    """How often the value of each name is taken. A loop counts as twice."""
    uses = Counter([tree.value] if tree.kind == "name" else [])
    for part in _values_in(tree):
        uses.update(_uses(part))
    return uses + uses if tree.kind == "comprehension" else uses


class _Inliner:
    def __init__(self, functions: Mapping[str, Tree]) -> None:
        self._functions, self._serials, self._spent = functions, itertools.count(1), 0
        self._mentioned = set(names_in(list(functions.values()), "name"))
        self._uses = {name: _uses(function.children[-1]) for name, function in functions.items()}
        self.called: set[str] = set()

    def _bound(self, tree: Tree, scope: _Scope) -> tuple[Tree, _Scope]:
        """A loop or a formula, whose variable must not capture a name that a call brings into its reach."""
        if not scope.callers and tree.value not in self._mentioned:
            return tree, scope
        name = f"{tree.value}'{next(self._serials)}"
        names = {**scope.names, tree.value: _Written(Tree("name", name, (), tree.span))}
        return tree._replace(value=name), scope._replace(names=names)

    def _parts(self, tree: Tree, scope: _Scope) -> Iterator[_Written]:
        loops = []
        for child in tree.children:
            if child.kind == "loop":
                loop = self.written(child, scope)
                renamed, scope = self._bound(loop.tree, scope)
                loops.append(loop._replace(tree=renamed))
        yield from (self.written(child, scope) for child in tree.children if child.kind != "loop")
        yield from loops

    def written(self, tree: Tree, scope: _Scope) -> _Written:
        if tree.kind == "name" and tree.value in scope.names:
            return scope.names[tree.value]
        if scope.level > MOST_NESTING:
            raise PriorError(TOO_DEEP, tree.span)
        scope = scope._replace(level=scope.level + 1)
        if tree.kind == "call" and tree.value in self._functions:
            return self._call(tree, scope)
        if tree.kind == "call" and tree.value in ("FromPdf", "FromCdf"):
            tree = tree._replace(children=tuple(self._as_formula(child, scope) for child in tree.children))
        if tree.kind == "function":
            tree, scope = self._bound(tree, scope)
        parts = list(self._parts(tree, scope))
        size, height = 1 + sum(part.size for part in parts), 1 + max((p.height for p in parts), default=0)
        if height > MOST_NESTING + 1:
            raise PriorError(TOO_DEEP, tree.span)
        self._spend(tree, scope, 1)
        draws = _is_draw(tree) or any(part.draws for part in parts[len(parts) - len(_values_in(tree)) :])
        return _Written(tree._replace(children=tuple(part.tree for part in parts)), size, height, draws)

    def _spend(self, tree: Tree, scope: _Scope, count: int) -> None:
        self._spent += count if scope.callers else 0
        if self._spent > MOST_WRITTEN:
            problem = (
                f"a declaration's own functions are limited to {MOST_WRITTEN:,} operations, written out."
            )
            raise PriorError(problem, tree.span, "give a name to what is used several times.")

    def _as_formula(self, tree: Tree, scope: _Scope) -> Tree:
        """The bare name of a function as `v -> f(v)`."""
        if tree.kind == "keyword" and tree.value in ("pdf", "cdf"):
            return tree._replace(children=(self._as_formula(tree.children[0], scope),))
        if tree.kind != "name" or tree.value not in self._functions or tree.value in scope.names:
            return tree
        call = Tree("call", tree.value, (Tree("name", "v", (), tree.span),), tree.span)
        return Tree("function", "v", (call,), tree.span)

    def _call(self, call: Tree, scope: _Scope) -> _Written:
        name, function = call.value, self._functions[call.value]
        if name in scope.callers:
            cycle = " -> ".join([*scope.callers[scope.callers.index(name) :], name])
            hint = "write a recurrence, as in x[i] = x[i-1] + 1 for i in range(1, 9)."
            raise PriorError(f"a function cannot call itself, as here in {cycle}.", call.span, hint)
        self.called.add(name)
        parameters, body = _parameters(function), function.children[-1]
        given, inner = _arguments(call, parameters), _Scope({}, (*scope.callers, name), scope.level)
        self._spend(call, scope, 1 + len(parameters))  # even if it writes nothing, as f(x) = x does
        values = {}
        for parameter, default in parameters.items():
            argument = given.get(parameter) or default
            assert argument is not None
            values[parameter] = value = self.written(argument, scope if parameter in given else inner)
            uses = self._uses[name][parameter]
            if value.draws and uses > 1:
                problem = f"{name} uses `{parameter}` more than once, so it cannot be given a new draw."
                raise PriorError(problem, argument.span, "give the draw a name, and pass that.")
            self._spend(call, inner, value.size * max(uses - 1, 0))
        result = self.written(body, inner._replace(names=values))
        self._spend(call, inner, result.size if result.size > MOST_WRITTEN else 0)
        return result


def _definitions(statements: Sequence[Tree]) -> dict[str, Tree]:
    functions: dict[str, Tree] = {}
    for function in (statement for statement in statements if statement.kind == "own_function"):
        name = function.value
        if name in (*CALLED, *FAMILIES, *ALIASES, "logpdf"):  # `factor x ~ dist` calls the last
            hint = "to draw a function of x, apply the inverse on the right, as in x = exp(N(0, 1))."
            raise PriorError(f"`{name}` is built in, and cannot be defined.", function.span, hint)
        if name in functions:
            hint = f"it is also defined on line {functions[name].span.line}."
            raise PriorError(f"the function `{name}` is defined twice.", function.span, hint)
        _parameters(function)
        functions[name] = function
    return functions


def inlined(statements: list[Tree]) -> list[Tree]:
    """The other statements, with no call of a function that one of these defines."""
    if not (functions := _definitions(statements)):
        return statements
    inliner = _Inliner(functions)
    written = [inliner.written(tree, _Scope({})).tree for tree in statements if tree.kind != "own_function"]
    for name, function in functions.items():
        if name not in inliner.called and _is_draw(function.children[-1]):
            hint = f"for a plate, write {name}[i] = ... for i in range(3)."
            raise PriorError(f"`{name}` is a function that draws, and nothing calls it.", function.span, hint)
    return written
