"""A prior's derived formulas, as text and as LaTeX."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from priorjit.derive.expressions import applied
from priorjit.derive.functions import where
from priorjit.derive.readable import readable, readable_law
from priorjit.derive.trees import Expr
from priorjit.families.catalogue import FAMILIES
from priorjit.model.columns import Column, Row, label
from priorjit.model.elements import Elements
from priorjit.model.graph import ELEMENTWISE, Node, Operand, Stage, Value, size_of
from priorjit.model.table import Table
from priorjit.runtime.compiled import Compiled

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_DEEPEST, _MOST_PARTS, _MOST_REQUIREMENTS = 8, 12, 20


class Explanation(str):
    latex = ""

    def _repr_latex_(self) -> str:
        return self.latex

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class _Line(NamedTuple):
    left: Any  # each a formula, or words
    relation: str
    right: Any


_ELLIPSIS = _Line("", "", "...")


def _latex_text(text: str) -> str:
    """Users' text as text: whatever LaTeX or HTML would act on becomes a character code."""
    coded = re.sub(
        r"[^\w .,()\[\]=+*/:;-]|_", lambda match: rf"}}\unicode{{x{ord(match[0]):x}}}\text{{", text
    )
    return rf"\text{{{coded}}}"


def _with_negations(formula: Expr) -> Expr:
    """A kernel has `not c` as `where(c, 1, 0) == 0`, which is hard to read."""

    def is_negation(part: Expr) -> bool:
        is_zero = isinstance(part, sp.Eq) and part.rhs == 0
        return is_zero and isinstance(part.lhs, where) and part.lhs.args[1:] == (1, 0)

    return formula.replace(is_negation, lambda part: sp.Not(part.lhs.args[0], evaluate=False))


class _Explainer:
    """u₀, u₁, ... are the cube's coordinates, d₀, d₁, ... the draws from them, and t₁, t₂, ... long parts."""

    def __init__(self, compiled: Compiled) -> None:
        self.elements, model = Elements(compiled.laws), compiled.model
        self.laws = self.elements.laws
        self._columns = {column.node: column for column in (*model.columns, *model.bound)}
        self.symbols: dict[Node, Expr] = {}
        for hyper in model.hypers:
            names = [label(hyper.name, index) for index in np.ndindex(hyper.default.shape)]
            self.symbols |= {
                node: sp.Symbol(name, real=True) for node, name in zip(hyper.nodes, names, strict=True)
            }
        places = dict(zip((column.node for column in model.free), model.free_row.places, strict=True))
        self._coordinates = {owner.draw: places[owner.column] for owner in model.owners}
        self._pending: list[Node] = []
        self._parts = 0

    def _numbered(self, letter: str, number: int) -> Expr:
        return sp.Symbol(letter + str(number).translate(_SUBSCRIPTS), real=True)

    def _coordinate(self, draw: Node) -> int:
        plate, element = self.elements.origins.get(draw, (draw, 0))
        return self._coordinates[plate][element]

    def _name(self, node: Node, depth: int) -> None:
        """Gives the node a symbol if it is a column, a draw, a plate or a long part."""
        plate, element = self.elements.origins.get(node, (node, 0))
        if column := self._columns.get(plate):
            self.symbols[node] = sp.Symbol(column.title if node.size else column.label(element), real=True)
        elif node.stage is Stage.FIXED:
            self.symbols[node] = sp.Symbol("data", real=True)
        elif node.draw and not node.size:
            self.symbols[node] = self._numbered("d", self._coordinate(node))
            self._pending.append(node)
        elif node.size or depth > _DEEPEST:
            self._parts += 1
            self.symbols[node] = self._numbered("t", self._parts)
            self._pending.append(node)

    def expression(self, value: Operand, depth: int = 0) -> Expr:
        if isinstance(value, Table):
            return sp.S.Zero
        if not isinstance(value, Node):
            return sp.Integer(value) if value % 1 == 0 and abs(value) < 1e6 else sp.Float(value, 15)
        if value not in self.symbols and depth:
            self._name(value, depth)
        if value in self.symbols and (depth or not value.operands):
            return self.symbols[value]
        if value.operation == "take":
            if (element := self.elements.of(value, 0)) is not value:
                return self.expression(element, depth + 1)
            source, position = value.parents[0], self.expression(value.operands[1])
            return sp.Function("element")(self._of_operands(source, depth), position)
        return self._of_operands(value, depth)

    def _of_operands(self, node: Node, depth: int) -> Expr:
        operands = [self.expression(operand, depth + 1) for operand in node.operands]
        if node.operation in ELEMENTWISE:
            return applied(node.operation, *operands)
        return sp.Function(node.operation.replace(" ", "_"))(*operands)

    def _of_part(self, node: Node) -> Iterator[_Line]:
        if node.size and (node.draw or node.operation in ("take", *ELEMENTWISE)):
            first = self.expression(
                self.elements.of(node, 0), 1 if node.operation == "take" or node.draw else 0
            )
            yield _Line(sp.Symbol(f"{self.symbols[node]}[0]", real=True), "=", readable(first))
        elif node.draw:
            yield from self._of_draw(node)
        else:
            yield _Line(self.symbols[node], "=", readable(self.expression(node)))

    def _of_draw(self, node: Node) -> Iterator[_Line]:
        symbol, law, u = self.symbols[node], node.drawn.law, self._numbered("u", self._coordinate(node))
        quantile, cdf, log_density = readable_law(
            law.key, [self.expression(v, 1) for v in law.arguments], symbol, u
        )
        if quantile is None:
            tabled = any(part.name in ("Tabled", "Linear", "Listed") for part in self.laws[node].parts())
            how = ", from a table" * tabled
            yield _Line(
                symbol,
                "=",
                f"the quantile of {law.name if law.name in FAMILIES else node.drawn.title} at {u}{how}",
            )
        else:
            yield _Line(symbol, "=", quantile)
        if quantile is None and cdf is not None:
            yield _Line(sp.Function("F")(symbol), "=", cdf)
        if log_density is not None:
            yield _Line(sp.Function("logpdf")(symbol), "=", log_density)

    def lines(self, places: Iterable[tuple[Column, int]]) -> Iterator[_Line]:
        for column, element in places:
            self._pending = [node := self.elements.column(column, element).node]
            self.symbols.setdefault(node, sp.Symbol(column.label(element), real=True))
            for count, node in enumerate(self._pending):  # which grows as parts are named
                if count == _MOST_PARTS:
                    yield _ELLIPSIS
                    break
                yield from self._of_part(node)

    def terms(self, word: str, values: Sequence[Value]) -> Iterator[_Line]:
        for value in values[:_MOST_REQUIREMENTS]:
            yield _Line(word, "", readable(self.expression(self.elements.of(value, 0))))
            yield from [_ELLIPSIS] if size_of(value) else []
        yield from [_ELLIPSIS] if len(values) > _MOST_REQUIREMENTS else []


def _by_statement(explainer: _Explainer, columns: Sequence[Column]) -> Iterator[_Line]:
    """A long plate shows its first two columns and its last."""
    groups: dict[tuple[int, bool], list[Column]] = {}
    for column in columns:
        groups.setdefault((id(column.statement.children), "." in column.title), []).append(column)
    for row in map(Row, groups.values()):
        if row.width > 4:
            yield from [*explainer.lines(row.all_at([0, 1])), _ELLIPSIS]
        yield from explainer.lines(row.all_at([row.width - 1] if row.width > 4 else range(row.width)))


def explanation(compiled: Compiled) -> Explanation:
    explainer, model = _Explainer(compiled), compiled.model
    values = compiled.binder.values(compiled.hyper)
    lines = [
        _Line(
            name, "=", f"Hyper({np.array2string(np.array(value), precision=15, threshold=8, separator=', ')})"
        )
        for name, value in values.items()
    ]
    lines += _by_statement(explainer, [*model.bound, *model.columns])
    lines += [*explainer.terms("require", model.requirements), *explainer.terms("factor", model.factors)]
    names = {symbol: _latex_text(symbol.name) for symbol in explainer.symbols.values()}

    def shown(words: Callable[[str], str], formula: Callable[[Any], str], layout: str) -> list[str]:
        sides = [
            [words(v) if isinstance(v, str) else formula(_with_negations(v)) for v in (line.left, line.right)]
            for line in lines
        ]
        return [
            layout.format(left, line.relation, right)
            for line, (left, right) in zip(lines, sides, strict=True)
        ]

    text = shown(str, lambda part: sp.sstr(part, full_prec=False), "{} {} {}")
    latex = shown(_latex_text, lambda part: sp.latex(part, symbol_names=names), r"{} &{} \, {}")
    result = Explanation("\n".join(re.sub("^(require|factor)  ", r"\1 ", line.strip()) for line in text))
    result.latex = r"$$\begin{aligned}" + r" \\ ".join(latex) + r"\end{aligned}$$"
    return result
