"""The expressions and statements that a kernel consists of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Name:
    """A name with an `owner` belongs to that step, and prints with the step's name before it."""

    text: str
    owner: int | None = None


@dataclass(frozen=True)
class Number:
    value: int | float

    def __eq__(self, other: object) -> bool:
        """1 and 1.0 differ, as they do to Numba."""
        return isinstance(other, Number) and repr(self.value) == repr(other.value)


@dataclass(frozen=True)
class String:
    value: str


@dataclass(frozen=True)
class Invocation:
    function: str
    operands: tuple[Expression, ...]


@dataclass(frozen=True)
class Operation:
    """One of Python's operators. "[]" indexes, ":" slices, "," makes a tuple,  ".size" reads an attribute."""

    operator: str
    operands: tuple[Expression, ...]


Expression = Name | Number | String | Invocation | Operation


@dataclass(frozen=True)
class Assign:
    target: Expression
    value: Expression
    operator: str = ""  # "+" adds to the target


@dataclass(frozen=True)
class Effect:
    """A call that writes to memory."""

    value: Expression


@dataclass(frozen=True)
class Return:
    value: Expression


@dataclass(frozen=True)
class If:
    value: Expression
    body: Body
    otherwise: Body = ()


@dataclass(frozen=True)
class For:
    target: Expression
    value: Expression
    body: Body


@dataclass(frozen=True)
class While:
    value: Expression
    body: Body


@dataclass(frozen=True)
class Origin:
    """Marks where the code of a step begins, for a reader."""

    step: int


Statement = Assign | Effect | Return | If | For | While | Origin
Body = tuple[Statement, ...]


@dataclass(frozen=True)
class Definition:
    name: str
    parameters: tuple[str, ...]
    body: Body
    decorator: Expression | None = None
    summary: str = ""


@dataclass(frozen=True)
class Module:
    summary: str
    functions: tuple[Definition, ...]
    ending: Body = ()  # runs when the module is loaded


def call(function: str, *operands: Expression) -> Invocation:
    return Invocation(function, operands)


def operation(operator: str, *operands: Expression) -> Operation:
    return Operation(operator, operands)


def parts(expression: Expression) -> Iterator[Expression]:
    """The expression and all that is in it."""
    pending = [expression]
    while pending:
        yield (part := pending.pop())
        if isinstance(part, Invocation | Operation):
            pending += part.operands


def statements_in(body: Iterable[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, If | For | While):
            yield from statements_in(statement.body)
        if isinstance(statement, If):
            yield from statements_in(statement.otherwise)


def parts_in(body: Iterable[Statement]) -> Iterator[Expression]:
    for statement in statements_in(body):
        if not isinstance(statement, Origin):
            yield from parts(statement.value)
        if isinstance(statement, Assign | For):
            yield from parts(statement.target)


def names_in(body: Iterable[Statement]) -> set[Name]:
    return {part for part in parts_in(body) if isinstance(part, Name)}


def mapped(expression: Expression, change: Callable[[Name], Expression]) -> Expression:
    if isinstance(expression, Invocation | Operation):
        return replace(expression, operands=tuple([mapped(part, change) for part in expression.operands]))
    return change(expression) if isinstance(expression, Name) else expression


def renamed(body: Iterable[Statement], change: Callable[[Name], Expression]) -> Body:
    """With `change(name)` in the place of each name."""
    result: list[Statement] = []
    for statement in body:
        if not isinstance(statement, Origin):
            statement = replace(statement, value=mapped(statement.value, change))
        if isinstance(statement, Assign | For):
            statement = replace(statement, target=mapped(statement.target, change))
        if isinstance(statement, If | For | While):
            statement = replace(statement, body=renamed(statement.body, change))
        if isinstance(statement, If):
            statement = replace(statement, otherwise=renamed(statement.otherwise, change))
        result.append(statement)
    return tuple(result)


def substituted(body: Iterable[Statement], values: Mapping[Name, Expression]) -> Body:
    return renamed(body, lambda name: values.get(name, name))


def pruned(body: Sequence[Statement], is_local: Callable[[Name], bool]) -> Body:
    """Without the assignments to local names that nothing after them reads."""
    kept: list[Statement] = []
    live: set[Name] = set()
    for statement in reversed(body):
        if isinstance(statement, Assign) and isinstance(target := statement.target, Name):
            if is_local(target) and target not in live:
                continue
            if not statement.operator:
                live.discard(target)
                live |= names_in([Effect(statement.value)])
                kept.append(statement)
                continue
        live |= names_in([statement])
        kept.append(statement)
    return tuple(reversed(kept))
