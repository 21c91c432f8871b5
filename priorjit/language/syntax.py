"""The syntax tree, which text and Python declarations share."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from priorjit.language.errors import Span

Kind = Literal[
    "definition", "hidden", "requirement", "factor", "own_function", "annotation", "targets", "target",
    "loop", "number", "string", "name", "chain", "comparison", "apply", "call", "keyword", "function",
    "index", "slice", "none", "list", "comprehension",
]  # fmt: skip


class Tree(NamedTuple):
    """
    | kind          | value             | children                                  |
    |---------------|-------------------|-------------------------------------------|
    | definition    | annotations       | targets, expression, loops...             |
    | hidden        | name              | expression; it is never a column          |
    | requirement   |                   | expression, loops...                      |
    | factor        |                   | term of the log density, loops...         |
    | own_function  | name              | parameters..., body; gone after `parse`   |
    | annotation    | kind, name, text  | none; from Python, for a column or plate  |
    | targets       |                   | one target, or several to unpack into     |
    | target        | name              | indices                                   |
    | loop          | name              | what it runs over                         |
    | number, string, name | itself     |                                           |
    | chain         | operations        | operands, combined from the left          |
    | comparison    | operations        | operands, compared in pairs               |
    | apply         | operation         | operands                                  |
    | call          | name              | expressions and keywords                  |
    | keyword       | name              | expression                                |
    | function      | its variable      | body                                      |
    | index         |                   | the array, indices...                     |
    | slice         |                   | start, stop, step, as one of the indices  |
    | none          |                   | none; a part that a slice omits           |
    | list          |                   | items                                     |
    | comprehension |                   | item, loops...                            |
    """

    kind: Kind
    value: Any
    children: tuple[Tree, ...]
    span: Span


def to_plain(tree: Tree) -> tuple[Any, ...]:
    """Built-in tuples, which a pickle can hold without naming any class of ours."""
    return tree.kind, tree.value, tuple(map(to_plain, tree.children)), tuple(tree.span)


def from_plain(plain: tuple[Any, ...]) -> Tree:
    kind, value, children, span = plain
    return Tree(kind, value, tuple(map(from_plain, children)), Span(*span))
