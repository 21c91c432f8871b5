"""A kernel's module as Python source."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from priorjit.kernel import code
from priorjit.kernel.code import Definition, Expression, Invocation, Module, Name, Number, Statement
from priorjit.kernel.library import HOMES

_BINDING = [
    ["or"],
    ["and"],
    ["not"],
    ["<", "<=", ">", ">=", "==", "!="],
    ["|"],
    ["&"],
    ["+", "-"],
    ["*", "/", "//", "%"],
]
_STRENGTH = {operator: strength for strength, group in enumerate(_BINDING) for operator in group}
_PREFIX, _ATOM = len(_BINDING), len(_BINDING) + 1


@dataclass(frozen=True)
class Captions:
    """The user's words for a copy of the source that is read and never run. Keys are steps' numbers."""

    names: Mapping[int, str] = field(default_factory=dict)  # identifiers
    comments: Mapping[int, str] = field(default_factory=dict)  # each on one line
    remarks: Mapping[Name, str] = field(default_factory=dict)  # after the assignment to that name


class _Printer:
    def __init__(self, captions: Captions) -> None:
        self._captions = captions
        self._comment = ""

    def _name(self, name: Name) -> str:
        if name.owner is None:
            return name.text
        owner = self._captions.names.get(name.owner, f"v{name.owner}")
        return f"{owner}_{name.text}" if name.text else owner

    def _listed(self, expressions: Iterable[Expression]) -> str:
        return ", ".join(map(self.expression, expressions))

    def _with_strength(self, expression: Expression) -> tuple[str, int]:
        if isinstance(expression, Name):
            return self._name(expression), _ATOM
        if isinstance(expression, code.String):
            return repr(expression.value), _ATOM
        if isinstance(expression, Number):
            return repr(expression.value), _PREFIX if expression.value < 0 else _ATOM
        if isinstance(expression, Invocation):
            return f"{expression.function}({self._listed(expression.operands)})", _ATOM
        operator, operands = expression.operator, expression.operands
        if operator == ",":
            return f"({self._listed(operands)}{',' if len(operands) == 1 else ''})", _ATOM
        first, *rest = operands
        if operator == "[]":
            return f"{self.expression(first, _ATOM)}[{self._listed(rest)}]", _ATOM
        if operator == ":":
            return ":".join(map(self.expression, operands)), _ATOM
        if operator.startswith("."):
            return self.expression(first, _ATOM) + operator, _ATOM
        if operator == "not":
            return f"not {self.expression(first, _STRENGTH['not'])}", _STRENGTH["not"]
        if not rest:
            return operator + self.expression(first, _PREFIX), _PREFIX
        strength = _STRENGTH[operator]
        is_comparison = strength == _STRENGTH["<"]  # which Python would chain
        sides = [
            self.expression(first, strength + is_comparison),
            *(self.expression(v, strength + 1) for v in rest),
        ]
        return f" {operator} ".join(sides), strength

    def expression(self, expression: Expression, least_strength: int = 0) -> str:
        text, strength = self._with_strength(expression)
        return text if strength >= least_strength else f"({text})"

    def _unbracketed(self, expression: Expression) -> str:
        if isinstance(expression, code.Operation) and expression.operator == "," and expression.operands[1:]:
            return self._listed(expression.operands)
        return self.expression(expression)

    def _block(self, heading: str, body: Iterable[Statement]) -> Iterator[str]:
        lines = list(self.lines(body))
        lines = lines[1:] if lines[:1] == [""] else lines
        yield f"{heading}:"
        yield from (line and f"    {line}" for line in lines or ["pass"])

    def _branches(self, statement: code.If, keyword: str) -> Iterator[str]:
        yield from self._block(f"{keyword} {self.expression(statement.value)}", statement.body)
        match statement.otherwise:
            case (code.If() as following,):
                yield from self._branches(following, "elif")
            case (_, *_):
                yield from self._block("else", statement.otherwise)

    def lines(self, body: Iterable[Statement]) -> Iterator[str]:
        for statement in body:
            match statement:
                case code.Origin(step):
                    if (comment := self._captions.comments.get(step, self._comment)) != self._comment:
                        self._comment = comment
                        yield from ["", f"# {comment}"]
                case code.Assign(target, value, operator):
                    line = f"{self._unbracketed(target)} {operator}= {self._unbracketed(value)}"
                    remark = self._captions.remarks.get(target) if isinstance(target, Name) else None
                    yield f"{line}  # {remark}" if remark else line
                case code.Effect(value):
                    yield self.expression(value)
                case code.Return(value):
                    yield f"return {self._unbracketed(value)}"
                case code.If():
                    yield from self._branches(statement, "if")
                case code.For(target, value, inner):
                    yield from self._block(
                        f"for {self._unbracketed(target)} in {self.expression(value)}", inner
                    )
                case code.While(value, inner):
                    yield from self._block(f"while {self.expression(value)}", inner)

    def function(self, function: Definition) -> str:
        self._comment = ""
        heading, *lines = self._block(f"def {function.name}({', '.join(function.parameters)})", function.body)
        decorators = [f"@{self.expression(function.decorator)}"] if function.decorator else []
        summary = [f'    """{function.summary}"""'] if function.summary else []
        return "\n".join([*decorators, heading, *summary, *lines])


def _global_names(body: Iterable[Statement], parameters: Iterable[str] = ()) -> set[str]:
    """What the statements call, or read and never assign."""
    statements = list(code.statements_in(body))
    targets = [code.Effect(one.target) for one in statements if isinstance(one, code.Assign | code.For)]
    local = {name.text for name in code.names_in(targets) if name.owner is None} | set(parameters)
    used = list(code.parts_in(body))
    read = {part.text for part in used if isinstance(part, Name) and part.owner is None}
    return (read - local) | {part.function for part in used if isinstance(part, Invocation)}


def _imports(module: Module) -> list[str]:
    used = _global_names(module.ending)
    for function in module.functions:
        used |= _global_names(function.body, function.parameters)
        used |= _global_names([code.Effect(function.decorator)] if function.decorator else [])
    by_module: dict[str, list[str]] = {}
    for name in sorted(used - {function.name for function in module.functions}):
        if name in HOMES:
            by_module.setdefault(HOMES[name], []).append(name)
    return [f"from {home} import {', '.join(names)}" for home, names in sorted(by_module.items())]


def source(module: Module, captions: Captions | None = None) -> str:
    """Without captions, the text depends on the module alone."""
    printer = _Printer(captions or Captions())
    opening = "\n".join([f'"""{module.summary}"""', "", *_imports(module)])
    sections = [opening, *map(printer.function, module.functions), "\n".join(printer.lines(module.ending))]
    return "\n\n\n".join(filter(None, sections)) + "\n"
