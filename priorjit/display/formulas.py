"""A prior for people to read: its kernel with their names in the comments, and its formulas."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from priorjit.model.graph import Node
from priorjit.runtime.compiled import Compiled
from priorjit.runtime.program import Program


def _some(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= 4 else [*names[:2], "...", names[-1]])


def _law_title(key: Any) -> str:
    name, _, _, inner = key
    return f"{name}({', '.join(map(_law_title, inner))})" if inner else name


def named_source(program: Program) -> str:
    """The compiled source is shared by all priors of one structure, so names go only into this copy's comments."""
    titles = []
    for (kind, detail, _), steps in program.schedule.steps.items():
        what = _law_title(detail) if kind == "from_cube" else "a check" if kind == "check" else "arithmetic"
        names = list(dict.fromkeys(repr(step.cell.name)[1:-1] for step in steps if step.cell.name))
        titles.append(f"# {what} for {_some(names)}" if names else f"# {what}")
    return re.sub(r"# step (\d+)", lambda match: titles[int(match[1])], program.module.source)


class Explanation(str):
    latex = ""

    def _repr_latex_(self) -> str:
        return self.latex

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class _Line(NamedTuple):
    left: Any
    right: Any  # a formula, or words


def _latex_text(text: str) -> str:
    """Users' text as text: whatever LaTeX or HTML would act on becomes a character code."""
    return (
        r"\text{"
        + re.sub(r"[^\w .,()\[\]=+*/:;-]|_", lambda m: rf"}}\unicode{{x{ord(m[0]):x}}}\text{{", text)
        + "}"
    )


class _Explainer:
    def __init__(self, compiled: Compiled) -> None:
        import sympy

        self.sp, self.compiled, model = sympy, compiled, compiled.model
        self.symbols = {column.node: sympy.Symbol(column.name, real=True) for column in model.columns}
        positions = {column.node: k for k, column in enumerate(model.free)}
        self.coordinates = {link.draw: positions[link.column] for link in model.links}
        self.pending: list[Node] = []

    def expression(self, value: Any, depth: int = 0) -> Any:
        from priorjit.derive.expressions import applied

        if not isinstance(value, Node):
            return self.sp.Integer(value) if value % 1 == 0 and abs(value) < 1e6 else self.sp.Float(value, 15)
        if value not in self.symbols and (value.draw or depth > 8):
            name = f"draw{self.coordinates[value]}" if value.draw else f"part{len(self.symbols)}"
            self.symbols[value] = self.sp.Symbol(name, real=True)
            self.pending.append(value)
        if value in self.symbols and depth:
            return self.symbols[value]
        return applied(value.operation, *(self.expression(operand, depth + 1) for operand in value.operands))

    def lines(self, node: Node) -> Iterator[_Line]:
        from priorjit.derive.readable import readable, readable_law

        symbol = self.symbols[node]
        if not node.draw:
            yield _Line(symbol, readable(self.expression(node)))
            return
        law, u = node.draw.law, self.sp.Symbol(f"u{self.coordinates[node]}", positive=True)
        arguments = [
            self.expression(v, 1) if isinstance(v, Node | float | int) else self.sp.S.Zero
            for v in law.arguments
        ]
        quantile, cdf, log_density = readable_law(law.key, arguments, symbol, u)
        how = (
            "a table"
            if "Tabled" in str(self.compiled.laws[node].key) or law.name in ("Linear", "Listed")
            else "a solver"
        )
        yield _Line(
            symbol,
            quantile if quantile is not None else f"the quantile of {node.draw.title} at {u}, by {how}",
        )
        if quantile is None and cdf is not None:
            yield _Line(self.sp.Function("F")(symbol), cdf)
        if log_density is not None:
            yield _Line(self.sp.log(self.sp.Function("p")(symbol)), log_density)


def explanation(compiled: Compiled) -> Explanation:
    """A plate shows its first two columns and its last."""
    explainer, groups = _Explainer(compiled), dict[Any, list[Any]]()
    for column in compiled.model.columns:
        groups.setdefault((id(column.statement.children), "." in column.name), []).append(column)
    lines: list[_Line | None] = []
    for columns in groups.values():
        for column in columns if len(columns) <= 4 else [*columns[:2], None, columns[-1]]:
            explainer.pending.extend([column.node] if column else [])
            lines += [None] * (column is None)
            while explainer.pending:
                lines += explainer.lines(explainer.pending.pop(0))
    lines += [_Line("require", explainer.expression(node)) for node in compiled.model.requirements[:20]]

    sp, names = explainer.sp, {symbol: _latex_text(symbol.name) for symbol in explainer.symbols.values()}

    def as_text(part: Any) -> str:
        return part if isinstance(part, str) else sp.sstr(part, full_prec=False)

    def as_latex(part: Any) -> str:
        return _latex_text(part) if isinstance(part, str) else sp.latex(part, symbol_names=names)

    def joined(show: Any, equals: str, gap: str, more: str) -> Iterator[str]:
        return (
            f"{show(x.left)}{gap if x.left == 'require' else equals}{show(x.right)}" if x else more
            for x in lines
        )

    result = Explanation("\n".join(joined(as_text, " = ", " ", "...")))
    result.latex = (
        r"$$\begin{aligned}"
        + r" \\ ".join(joined(as_latex, " &= ", r" &\ ", r"&\vdots"))
        + r"\end{aligned}$$"
    )
    return result
