"""A dict of SymPy expressions as the syntax trees and data that its text would give."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import sympy as sp

from priorjit.language.errors import PriorError, Span, nearest
from priorjit.language.syntax import Tree
from priorjit.model.distributions import CALLABLE
from priorjit.model.draws import Draw, Request, checked_condition
from priorjit.model.foreign import Foreigners, is_foreign
from priorjit.model.operations import FUNCTIONS

_CHAINS = {sp.Add: "add", sp.Mul: "mul", sp.And: "and", sp.Or: "or", sp.Max: "max", sp.Min: "min"}
_RENAMED = {
    **{"Pow": "pow", "Abs": "abs", "ceiling": "ceil", "loggamma": "lgamma", "Mod": "mod", "Not": "not"},
    **{"StrictLessThan": "lt", "LessThan": "le", "StrictGreaterThan": "gt", "GreaterThan": "ge"},
    **{"Equality": "eq", "Unequality": "ne", "ITE": "where"},
}


class _Converter:
    """Each draw and each compound expression becomes a hidden statement, so nothing recurses deeply."""

    def __init__(self) -> None:
        self.span = Span(0, 0, "")
        self.data: dict[str, np.ndarray] = {}
        self.hidden: list[tuple[float, Tree]] = []
        self._names: dict[Any, str] = {}
        self._data_names: dict[int, str] = {}
        self._waiting: list[Any] = []
        self._foreigners = Foreigners()
        self._named_sums: dict[Any, Any] = {}  # for a term, the latest named sum that has it

    def tree(self, kind: str, value: Any = None, *children: Tree) -> Tree:
        return Tree(kind, value, children, self.span)

    def entry(self, title: str, value: Any) -> Tree:
        self.span = Span(0, 0, title)
        return self._value(value, is_entry=True)

    def _drain(self) -> None:
        while self._waiting:
            item = self._waiting.pop()
            is_draw = isinstance(item, Request)
            body = self._call(item) if is_draw else self._compound(item, None)
            self.hidden.append(
                (item.number if is_draw else np.inf, self.tree("hidden", self._names[item], body))
            )

    def _reference(self, item: Any) -> Tree:
        if item not in self._names:
            self._names[item] = f"<{len(self._names)}>"
            self._waiting.append(item)
        return self.tree("name", self._names[item])

    def _value(self, value: Any, variable: Any = None, is_entry: bool = False) -> Tree:
        if isinstance(value, sp.Basic) and not isinstance(value, sp.Tuple | sp.MatrixBase):
            tree = self._expression(value, variable)
        elif isinstance(value, bool | int | float | np.number | np.bool_):
            tree = self._number(value)
        elif is_foreign(value):
            tree = self._reference(Request(None, value))
        elif isinstance(value, str | Mapping) or not hasattr(value, "__len__"):
            raise PriorError(f"a {type(value).__name__} is not a number, a draw or an expression.", self.span)
        else:
            tree = self._sequence(value.tolist() if isinstance(value, sp.MatrixBase) else value, is_entry)
        if is_entry:
            self._drain()
            self._named_sums.update(dict.fromkeys(value.args, value) if isinstance(value, sp.Add) else {})
        return tree

    def _number(self, value: Any) -> Tree:
        try:
            if (number := float(value)) == number:
                return self.tree("number", number)
        except (TypeError, OverflowError):
            pass
        raise PriorError(f"{value} is not a real number.", self.span)

    def _sequence(self, items: Any, is_entry: bool) -> Tree:
        if np.ma.is_masked(items):
            raise PriorError("this array has masked entries.", self.span, "pass its .compressed().")
        is_flat = hasattr(items, "__array__") or all(isinstance(item, int | float) for item in items)
        if is_flat and (items := np.asarray(items)).dtype.kind in "fiub":
            name = self._data_names.setdefault(id(items), f"<data {len(self.data)}>")
            self.data[name] = items
            return self.tree("name", name)
        return self.tree("list", None, *[self._value(item, is_entry=is_entry) for item in items])

    def _expression(self, expr: Any, variable: Any) -> Tree:
        if isinstance(expr, Draw):
            whole, indices = self._reference(expr.request), map(self._number, expr.index)
            return self.tree("index", None, whole, *indices) if expr.index else whole
        if expr.is_Symbol:
            return self.tree("name", "<variable>" if expr == variable else expr.name)
        if expr in (sp.true, sp.false) or expr.is_number:
            return self._number(bool(expr) if expr in (sp.true, sp.false) else expr)
        return (
            self._compound(expr, variable)
            if variable is not None and expr.has(variable)
            else self._reference(expr)
        )

    def _refolded(self, total: Any) -> list[Any]:
        """SymPy flattens `previous + step`. Finding `previous` again keeps a chain's cost linear."""
        terms = set(total.args)
        for known in sorted(
            {self._named_sums.get(term, total) for term in terms} - {total}, key=lambda s: -len(s.args)
        ):
            constant, rest = known.as_coeff_Add()
            # A larger constant would be added only to be taken off again, at the cost of the rest's digits.
            is_harmless = abs(constant) <= 2 * abs(total.as_coeff_Add()[0])
            if is_harmless and terms >= (shared := set(sp.Add.make_args(rest))):
                others = [term for term in total.args if term not in shared and not term.is_Number]
                return [known, *others, *filter(None, [total.as_coeff_Add()[0] - constant])]
        return list(total.args)

    def _compound(self, expr: Any, variable: Any) -> Tree:
        if isinstance(expr, sp.Piecewise):
            if expr.args[-1].cond != sp.true:
                raise PriorError("a Piecewise needs a last piece whose condition is True.", self.span)
            tree = self._expression(expr.args[-1].expr, variable)
            for value, condition in reversed(expr.args[:-1]):
                tree = self.tree(
                    "apply", "where", *(self._expression(e, variable) for e in (condition, value)), tree
                )
            return tree
        operands = [
            self._expression(e, variable) for e in (self._refolded(expr) if expr.is_Add else expr.args)
        ]
        if type(expr) in _CHAINS:
            return self.tree("chain", (_CHAINS[type(expr)],) * (len(operands) - 1), *operands)
        if (name := _RENAMED.get(type(expr).__name__, type(expr).__name__)) not in FUNCTIONS:
            raise PriorError(
                f"there is no function `{name}` in a declaration.", self.span, nearest(name, FUNCTIONS)
            )
        return self.tree("apply", name, *operands)

    def _distribution(self, value: Any) -> Tree:
        if isinstance(value, Draw) and not value.index:
            value = value.request
        elif not isinstance(value, Request) and is_foreign(value):
            value = Request(None, value)
        return self._call(value) if isinstance(value, Request) else self._value(value)

    def _argument(self, name: str, value: Any) -> Tree:
        if name == "dist":
            return self._distribution(value)
        if name == "dists" and isinstance(value, list | tuple):
            return self.tree("list", None, *map(self._distribution, value))
        if name in ("pdf", "cdf") and callable(value):
            variable = sp.Dummy("v", real=True)
            try:
                body = value(variable)
            except (TypeError, AttributeError) as error:
                hint = "write it with pj.exp, pj.where and so on; NumPy's functions and `if` need numbers."
                raise PriorError(
                    f"the function must work on a SymPy symbol, but: {error}", self.span, hint
                ) from None
            return self.tree("function", "<variable>", self._value(body, variable))
        if isinstance(value, str | os.PathLike):
            return self.tree("string", os.fspath(value))
        if name == "column" and isinstance(value, list | tuple):
            return self.tree("list", None, *(self._argument(name, item) for item in value))
        return self._value(value)

    def _refuse_mixed_units(self, arguments: list[Any]) -> None:
        """Of a quantity such as astropy's, only the number is read."""
        units = [value.unit for value in arguments if hasattr(getattr(value, "unit", None), "is_equivalent")]
        for one, other in itertools.combinations(units, 2):
            if one != other and one.is_equivalent(other):
                problem = f"these arguments are in {one} and in {other}, and units are not converted."
                raise PriorError(problem, self.span, "give them in one unit.")

    def _call(self, request: Request) -> Tree:
        if request.name is None:
            (source,) = request.arguments
            try:
                request = self._foreigners.request(source)
            except ValueError as error:
                raise PriorError(f"this distribution cannot be compiled: {error}", self.span) from None
        self._refuse_mixed_units([*request.arguments, *request.keywords.values()])
        names = [*CALLABLE[request.name].signature, *[""] * len(request.arguments)]  # type: ignore[index]
        children = [
            self._argument(name, value) for name, value in zip(names, request.arguments, strict=False)
        ]
        given = [(name, value) for name, value in request.keywords.items() if value is not None]
        children += [self.tree("keyword", name, self._argument(name, value)) for name, value in given]
        return self.tree("call", request.name, *children)


def converted(
    declaration: Mapping[Any, Any],
    require: Any,
    periodic: Iterable[str],
    labels: Mapping[str, str],
    units: Mapping[str, str],
) -> tuple[list[Tree], dict[str, np.ndarray]]:
    if not (isinstance(labels, Mapping) and isinstance(units, Mapping)):
        raise PriorError("`labels` and `units` must be dicts by name.", hint='write, say, {"x": "$x$"}.')
    converter, statements = _Converter(), []
    periodic = [periodic] if isinstance(periodic, str) else list(periodic)
    for key, value in declaration.items():
        names = key if isinstance(key, tuple) else (key,)
        if not names or not all(isinstance(name, str) and name and name[0] != "<" for name in names):
            raise PriorError(
                f"a name must be text that does not start with <, or a tuple of such, not {key!r}."
            )
        body = converter.entry(", ".join(names), value)
        targets = converter.tree("targets", None, *(converter.tree("target", name) for name in names))
        statements.append(converter.tree("definition", (), targets, body))
    for condition in [require] if isinstance(require, sp.Basic | str | int) else require:
        body = converter.entry("require", checked_condition(condition))
        statements.append(converter.tree("requirement", None, body))
    notes: list[tuple[str, str, str | None]] = [("periodic", name, None) for name in periodic]
    notes += [
        (kind, name, str(text))
        for kind, texts in [("label", labels), ("unit", units)]
        for name, text in texts.items()
    ]
    statements += [Tree("annotation", note, (), Span(0, 0, str(note[1]))) for note in notes]
    # Draws first and in the order of their making, which is the order that text gives them.
    return [
        tree for _, tree in sorted(converter.hidden, key=lambda pair: pair[0])
    ] + statements, converter.data
