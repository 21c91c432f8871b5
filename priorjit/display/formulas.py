"""A prior's derived formulas, as text and as LaTeX."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import sympy as sp

from priorjit.derive.expressions import applied
from priorjit.derive.readable import readable, readable_law
from priorjit.families.catalogue import FAMILIES
from priorjit.model.graph import Node
from priorjit.model.laws import Table
from priorjit.model.model import Column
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


class _Explainer:
    """u₀, u₁, ... are the cube's coordinates, d₀, d₁, ... the draws from them, and t₁, t₂, ... long parts."""

    def __init__(self, compiled: Compiled) -> None:
        self.laws, model = compiled.laws, compiled.model
        self.symbols = {column.node: sp.Symbol(column.name, real=True) for column in model.columns}
        positions = {column.node: k for k, column in enumerate(model.free)}
        self._coordinates = {link.draw: positions[link.column] for link in model.links}
        self._pending: list[Node] = []
        self._parts = 0

    def _numbered(self, letter: str, number: int) -> Any:
        return sp.Symbol(letter + str(number).translate(_SUBSCRIPTS), real=True)

    def expression(self, value: Any, depth: int = 0) -> Any:
        if isinstance(value, Table):
            return sp.S.Zero
        if not isinstance(value, Node):
            return sp.Integer(value) if value % 1 == 0 and abs(value) < 1e6 else sp.Float(value, 15)
        if value not in self.symbols and (value.draw or depth > _DEEPEST):
            self._parts += not value.draw
            name = ("d", self._coordinates[value]) if value.draw else ("t", self._parts)
            self.symbols[value] = self._numbered(*name)
            self._pending.append(value)
        if value in self.symbols and depth:
            return self.symbols[value]
        return applied(value.operation, *(self.expression(operand, depth + 1) for operand in value.operands))

    def _of_draw(self, node: Node) -> Iterator[_Line]:
        symbol, law, u = self.symbols[node], node.draw.law, self._numbered("u", self._coordinates[node])
        quantile, cdf, log_density = readable_law(
            law.key, [self.expression(v, 1) for v in law.arguments], symbol, u
        )
        if quantile is None:
            tabled = any(part.name in ("Tabled", "Linear", "Listed") for part in self.laws[node].parts())
            how = ", from a table" * tabled
            yield _Line(
                symbol,
                "=",
                f"the quantile of {law.name if law.name in FAMILIES else node.draw.title} at {u}{how}",
            )
        else:
            yield _Line(symbol, "=", quantile)
        if quantile is None and cdf is not None:
            yield _Line(sp.Function("F")(symbol), "=", cdf)
        if log_density is not None:
            yield _Line(sp.Function("logpdf")(symbol), "=", log_density)

    def lines(self, columns: Sequence[Column]) -> Iterator[_Line]:
        for column in columns:
            self._pending = [column.node]
            for count, node in enumerate(self._pending):  # which grows as parts are named
                if count == _MOST_PARTS:
                    yield _ELLIPSIS
                    break
                yield from (
                    self._of_draw(node)
                    if node.draw
                    else [_Line(self.symbols[node], "=", readable(self.expression(node)))]
                )


def explanation(compiled: Compiled) -> Explanation:
    """A long plate shows its first two columns and its last."""
    explainer, lines = _Explainer(compiled), list[_Line]()
    groups: dict[Any, list[Column]] = {}
    for column in compiled.model.columns:
        groups.setdefault((id(column.statement.children), "." in column.name), []).append(column)
    for columns in groups.values():
        if len(columns) > 4:
            lines += [*explainer.lines(columns[:2]), _ELLIPSIS]
        lines += explainer.lines(columns[-1:] if len(columns) > 4 else columns)
    requirements = compiled.model.requirements
    lines += [
        _Line("require", "", readable(explainer.expression(node)))
        for node in requirements[:_MOST_REQUIREMENTS]
    ]
    lines += [_ELLIPSIS] * (len(requirements) > _MOST_REQUIREMENTS)
    names = {symbol: _latex_text(symbol.name) for symbol in explainer.symbols.values()}

    def shown(words: Callable[[str], str], formula: Callable[[Any], str], layout: str) -> list[str]:
        sides = [
            [words(v) if isinstance(v, str) else formula(v) for v in (line.left, line.right)]
            for line in lines
        ]
        return [
            layout.format(left, line.relation, right)
            for line, (left, right) in zip(lines, sides, strict=True)
        ]

    text = shown(str, lambda part: sp.sstr(part, full_prec=False), "{} {} {}")
    latex = shown(_latex_text, lambda part: sp.latex(part, symbol_names=names), r"{} &{} \, {}")
    result = Explanation("\n".join(line.strip().replace("require  ", "require ") for line in text))
    result.latex = r"$$\begin{aligned}" + r" \\ ".join(latex) + r"\end{aligned}$$"
    return result
