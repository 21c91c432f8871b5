"""A call of a distribution: its arguments bound to names and checked."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np

from priorjit.derive.operations import LawValue
from priorjit.families.catalogue import ALIASES
from priorjit.families.family import Domain
from priorjit.language.errors import PriorError, Span, nearest
from priorjit.language.folder import Folder
from priorjit.language.syntax import Tree
from priorjit.model.arrays import Arrays
from priorjit.model.cholesky import Factor
from priorjit.model.graph import Node, Stage, Value
from priorjit.model.hypers import Range
from priorjit.model.laws import MOST_LEVELS, MOST_PARTS, Check, Draw, Law, new_draw
from priorjit.model.table import Table
from priorjit.model.views import unrolled

REQUIRED = object()
_HINTS = {
    ("LogUniform", "low"): "use a small positive bound such as 1e-3, or Uniform.",
    ("Uniform", "low"): "for a flat prior with no bounds, choose a wide proper one.",
    ("Uniform", "high"): "for a flat prior with no bounds, choose a wide proper one.",
}


class Numerics(Protocol):
    """What the model needs of the formulas of a law, which a later stage derives."""

    def tabulated(self, law: Law, with_quantiles: bool) -> Law: ...

    def evaluated(self, step: LawValue, tables: Sequence[Table], x: Any, *numbers: Any) -> Any: ...


@dataclass
class Context:
    """What the calls of one declaration share."""

    arrays: Arrays
    folder: Folder
    stored: dict[str, Any]  # files read and fits made, which a pickle carries
    strict: bool  # whether to refuse what `mistakes` and its kin find
    functions: Mapping[str, Any]  # the caller's own
    numerics: Numerics
    points: list[tuple[Node, Span]] = field(default_factory=list)  # the dependent point masses of mixtures
    knots: dict[Value, list[Value]] = field(default_factory=dict)  # dependent, by the value of their interp
    laws: dict[Any, Law] = field(default_factory=dict)
    joint: set[Node] = field(default_factory=set)  # the elements of multivariate draws
    mentioned: set[Node] = field(default_factory=set)  # those of them that are another draw's argument
    factors: dict[tuple[Value, ...], Factor] = field(default_factory=dict)  # of correlations, by Cholesky
    table: Callable[[Tree], Any] = lambda name: None  # the data of that name, if its columns have names
    targets: dict[int, list[str]] = field(default_factory=dict)  # by a call's id: the names that it defines
    hypers: dict[Node, Range] = field(default_factory=dict)  # in the order of their making
    circles: set[Law] = field(default_factory=set)  # laws whose draws are periodic with no annotation


def bind(call: Tree, signature: dict[str, Any], by_keyword: Sequence[str] = ()) -> dict[str, Tree]:
    """The call's arguments by name. `signature` has each one's default, or REQUIRED."""
    by_position = iter([name for name in signature if name not in by_keyword])
    usage = f"it reads {call.value}({', '.join(name + '=' * (name in by_keyword) for name in signature)})."
    bound, keywords_began = {}, False
    for argument in call.children:
        if argument.kind == "keyword":
            name, tree, keywords_began = argument.value, argument.children[0], True
            if name not in signature:
                hint = " ".join(filter(None, [nearest(name, signature), usage]))
                raise PriorError(f"{call.value} has no argument `{name}`.", argument.span, hint)
        else:
            name, tree = next(by_position, None), argument
            if keywords_began:
                raise PriorError("an argument with no name cannot follow one with a name.", tree.span, usage)
            if name is None and "rate" in by_keyword:
                problem = (
                    f"{call.value} needs `scale=` or `rate=`, since libraries disagree on which is meant."
                )
                raise PriorError(problem, tree.span, usage)
            if name is None:
                raise PriorError(f"too many arguments for {call.value}.", tree.span, usage)
        if name in bound:
            raise PriorError(f"`{name}` of {call.value} is given twice.", argument.span, usage)
        bound[name] = tree
    for name, default in signature.items():
        if default is REQUIRED and name not in bound:
            raise PriorError(f"{call.value} needs `{name}`.", call.span, usage)
    return bound


class Call:
    """Conditions on constants are decided here. The rest become the `checks` of the call's draws."""

    def __init__(self, context: Context, tree: Tree, trees: dict[str, Tree], values: dict[str, Any]) -> None:
        self.context, self.graph = context, context.arrays.graph
        self.title = ALIASES.get(tree.value, tree.value)
        self.span, self.trees, self.values = tree.span, trees, values
        self.targets = context.targets.get(id(tree), [])
        self.checks: list[Check] = []
        self._mentioned: list[Node] = []
        for value in values.values() if context.joint else ():
            if isinstance(value, Node) or (isinstance(value, np.ndarray) and value.dtype == object):
                self._mentioned += [
                    item for item in np.ravel(np.array(value, object)) if item in context.joint
                ]
        context.mentioned.update(self._mentioned)

    def place(self, name: str | None) -> Span:
        return self.trees[name].span if name in self.trees else self.span

    def error(self, name: str, problem: str, hint: str | None = None) -> PriorError:
        return PriorError(f"`{name}` of {self.title} {problem}", self.place(name), hint)

    def require(
        self, strict: Value, loose: Value, text: str, name: str | None = None, found: str = ""
    ) -> None:
        if isinstance(strict, Node) and strict.stage is Stage.FIXED:
            element = np.argmin(strict.values)
            raise PriorError(f"{text}, but for element {element} that fails.", self.place(name))
        if isinstance(strict, Node):
            self.checks.append(Check(strict, loose, text))
        elif not strict:
            raise PriorError(f"{text}{found}.", self.place(name), _HINTS.get((self.title, name or "")))

    def checked(self, name: str, rule: Domain, value: Value) -> Value:
        strict = rule.holds(value)
        if strict is not True:
            found = ", but it never is" if isinstance(value, Node) else f", but it is {value:.15g}"
            loose = rule.limit(value) if rule.limit else strict
            self.require(strict, loose, f"`{name}` of {self.title} must be {rule.text}", name, found)
        return value

    def number(self, name: str, rule: Domain) -> Value:
        value = self.values[name]
        if not isinstance(value, float | Node):
            raise self.error(name, "must be a single number.")
        return self.checked(name, rule, value)

    def count(self, name: str, least: int, most: int) -> int:
        value = self.values[name]
        if not (isinstance(value, float) and value % 1 == 0 and least <= value <= most):
            raise self.error(name, f"must be a constant whole number from {least} to its limit of {most:,}.")
        return int(value)

    def array(self, name: str, rule: Domain | None, *shape: int | None) -> np.ndarray:
        """An array of the given shape, in which None is any length. With no `rule`, it must be constant."""
        value = unrolled(self.values[name])
        value = value if isinstance(value, np.ndarray) else np.zeros(())
        fits = value.ndim == len(shape) and value.size > 0
        if not fits or any(want not in (None, got) for want, got in zip(shape, value.shape, strict=True)):
            kind = "a list" if len(shape) == 1 else "a matrix"
            size = "" if None in shape else f" of {' × '.join(map(str, shape))}"
            raise self.error(name, f"must be {kind} of numbers{size and ', with a size' + size}.")
        if rule is None and value.dtype == object:
            raise self.error(name, "cannot depend on other parameters.")
        if rule and (value.dtype == object or not np.all(rule.holds(value))):
            for index, item in zip(np.ndindex(value.shape), value.ravel().tolist(), strict=True):
                self.trees[element := f"{name}[{','.join(map(str, index))}]"] = self.trees[name]
                self.checked(element, rule, item)
        return value

    def relate(self, rule: Domain, values: dict[str, Value]) -> None:
        """A condition on several arguments."""
        named = SimpleNamespace(**values)
        if (strict := rule.holds(named)) is not True:
            shown = [f"{n} = {v:.15g}" for n, v in values.items() if n in rule.text and isinstance(v, float)]
            first = next((name for name in values if f"`{name}`" in rule.text), None)
            found = f", but {' and '.join(shown)}" if shown else ", but that never holds"
            self.require(
                strict,
                rule.limit(named) if rule.limit else strict,
                f"in {self.title}, {rule.text}",
                first,
                found,
            )

    def draw(self, law: Law, size: int | None = None) -> Node:
        """A plate of that size; by default one draw for each of the turns that are evaluated at once."""
        if law.inner and (law.levels > MOST_LEVELS or len(law.parts()) > 2 * MOST_PARTS):
            limits = f"{MOST_LEVELS} levels of one inside another, and {2 * MOST_PARTS} parts in all"
            raise PriorError(f"a distribution is limited to {limits}.", self.span)
        draw = Draw(law, self.title, self.span, self.checks)
        node = new_draw(self.graph, draw, size or self.context.arrays.turns, self._mentioned)
        self.checks, self._mentioned = [], []
        return node
