"""Text to syntax trees. The text is never evaluated."""

from __future__ import annotations

import functools
import io
import re
from collections.abc import Iterator
from importlib import resources
from typing import Any, cast

import lark

from priorjit.language.errors import MOST_CHARACTERS, MOST_NESTING, TOO_DEEP, PriorError, Span
from priorjit.language.guesses import WAYS_OUT
from priorjit.language.own_functions import inlined
from priorjit.language.syntax import Kind, Tree
from priorjit.runtime.cache import cached_text, digest

_OPERATIONS = {
    **{"+": "add", "-": "sub", "*": "mul", "/": "div", "//": "floor_div", "%": "mod", "**": "pow"},
    **{"^": "pow", "<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"},
    **{"and": "and", "or": "or", "@": "matmul"},
}
_PREFIXES = {"-": "neg", "+": "copy", "not": "not"}
_OPENING, _CLOSING = ("(", "[", "{"), (")", "]", "}")


class _Mistake(Exception):
    """A message, and the token at fault."""


class _Brackets(lark.lark.PostLex):
    """Lets brackets span lines, and limits their depth."""

    def process(self, stream: Iterator[lark.Token]) -> Iterator[lark.Token]:
        opened: list[lark.Token] = []
        for token in stream:
            if token in _OPENING:
                opened.append(token)
                if len(opened) > MOST_NESTING:
                    raise _Mistake(TOO_DEEP, token)
            elif token in _CLOSING and opened:
                opened.pop()
            if not (opened and token == "\n"):
                yield token
        if opened:
            raise _Mistake(f"this `{opened[-1]}` is never closed.", opened[-1])


def _opens_a_factor(statement: list[lark.Token]) -> bool:
    """Whether its first word, `factor`, is something other than the name that it defines."""
    outside, depth = list[str](), 0
    for token in statement[1:]:
        depth -= token in _CLOSING
        if not depth:
            outside.append(token)
        depth += token in _OPENING
    following = outside[2:3] if outside[:1] == ["["] else outside[:1]
    return "=" not in outside and following not in (["~"], [","])


class _Statements(_Brackets):
    def process(self, stream: Iterator[lark.Token]) -> Iterator[lark.Token]:
        held: list[lark.Token] = []
        starts_line = True
        for token in super().process(stream):
            if held or (starts_line and token == "factor"):
                held.append(token)
            else:
                yield token
            starts_line = token == "\n"
            if held and starts_line:
                yield held[0].update("FACTOR") if _opens_a_factor(held) else held[0]
                yield from held[1:]
                held = []


@functools.cache
def _parser(grammar: str) -> lark.Lark:
    text = resources.files("priorjit_grammar").joinpath(grammar).read_text("utf-8")
    postlex = _Statements() if grammar == "prior.lark" else _Brackets()

    def saved() -> str:
        parser = lark.Lark(text, parser="lalr", lexer="basic", postlex=postlex, maybe_placeholders=False)
        parser.save(file := io.BytesIO())
        return file.getvalue().hex()

    # Building the tables takes a good part of a short run. Lark's own cache is a pickle in a shared folder.
    tables = cached_text(f"parser_{digest(text + lark.__version__)}", saved)
    return lark.Lark.load(io.BytesIO(bytes.fromhex(tables)))


def _way_out(span: Span, found: str) -> str | None:
    """For what Python would take."""
    before, after = span.text[: span.column - 1].rstrip(), span.text[span.column - 1 :]
    if before[-1:].isalpha() and (dotted := re.match(r"(?:\.[A-Za-z]\w*)*\.([A-Za-z]\w*)", after)):
        return f"a name has no dot, and a function needs no prefix: write `{dotted[1][:40]}`."
    if found == "," and before.lstrip().startswith("factor "):
        return "put several values in a list, as in factor ([a, b]) ~ N(0, 1)."
    if before.endswith("lambda"):
        return "write a function as v -> formula."
    return WAYS_OUT.get(found)


class Source:
    """A text with its lines, for parsing it and for pointing into it."""

    def __init__(self, text: str) -> None:
        if len(text) > MOST_CHARACTERS:
            hint = "pass long arrays as data= or in a file."
            raise PriorError(f"a declaration is limited to {MOST_CHARACTERS:,} characters.", hint=hint)
        self.lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")

    def span(self, place: Any) -> Span:
        line = min(max(place.line or 1, 1), len(self.lines))
        return Span(line, max(place.column or 1, 1), self.lines[line - 1])

    def parsed(self, grammar: str) -> lark.Tree:
        """Lark's tree under the named file of `grammar/`."""
        try:
            return _parser(grammar).parse("\n".join(self.lines) + "\n")
        except _Mistake as mistake:
            raise PriorError(mistake.args[0], self.span(mistake.args[1])) from None
        except lark.UnexpectedCharacters as error:
            problem = "this quote is never closed." if error.char in "\"'" else f"unexpected {error.char!r}."
            raise PriorError(problem, self.span(error), _way_out(self.span(error), error.char)) from None
        except lark.UnexpectedToken as error:
            found = f"`{error.token[:40]}`" if error.token.strip() else "end of the line"
            hint = "a statement reads `name = expression`, one to a line; write a product with `*`."
            span = self.span(error.token)
            raise PriorError(f"unexpected {found}.", span, _way_out(span, error.token) or hint) from None


def _annotations(source: Source, parsed: Any) -> tuple[tuple[str, str | None], ...]:
    pairs = []
    for annotation in parsed.children:
        name, *text = annotation.children
        if (name, len(text)) not in [("periodic", 0), ("label", 1), ("unit", 1)]:
            hint = 'there are three: {periodic, label="...", unit="..."}.'
            raise PriorError(f"`{name}` is not an annotation in this form.", source.span(name), hint)
        pairs.append((str(name), _unquoted(text[0]) if text else None))
    return tuple(pairs)


def _unquoted(token: str) -> str:
    return token.removeprefix("r")[1:-1]


def _slice(source: Source, parts: list[Any], depth: int) -> Tree:
    span = source.span(next(part for part in parts if isinstance(part, lark.Token)))
    limits, position = [Tree("none", None, (), span)] * 3, 0
    for part in parts:
        if isinstance(part, lark.Token):
            position += 1
        else:
            limits[position] = _tree(source, part, depth + 1)
    return Tree("slice", None, tuple(limits), span)


def _factor(source: Source, parts: list[Any]) -> Tree:
    """`x ~ dist` is the term logpdf(dist, x)."""
    word, *sides, loops = parts
    trees = [_tree(source, side, 1) for side in sides]
    term = Tree("call", "logpdf", (trees[1], trees[0]), trees[1].span) if len(trees) > 1 else trees[0]
    return Tree(
        "factor", None, (term, *(_tree(source, loop, 1) for loop in loops.children)), source.span(word)
    )


def _tree(source: Source, parsed: Any, depth: int = 0) -> Tree:
    rule, parts = str(parsed.data), parsed.children
    if depth > MOST_NESTING:
        token = next(t for sub in parsed.iter_subtrees() for t in sub.children if isinstance(t, lark.Token))
        raise PriorError(TOO_DEEP, source.span(token))
    if rule == "slice":
        return _slice(source, parts, depth)
    if rule == "factor":
        return _factor(source, parts)
    value: Any = None
    if rule == "definition":
        value, parts = _annotations(source, parts[-1]), parts[:-1]
    if rule in ("definition", "requirement"):
        parts = parts[:-1] + parts[-1].children
    tokens = [part for part in parts if isinstance(part, lark.Token)]
    children = tuple([_tree(source, part, depth + 1) for part in parts if isinstance(part, lark.Tree)])
    span = source.span(parts[0]) if isinstance(parts[0], lark.Token) else children[0].span
    if rule in ("disjunction", "conjunction", "sum", "product", "power", "comparison"):
        rule, value = rule if rule == "comparison" else "chain", tuple(_OPERATIONS[t] for t in tokens)
    elif rule == "prefixed":
        rule, value = "apply", _PREFIXES[tokens[0]]
    elif rule == "listed":
        return children[0]
    elif rule in ("number", "string"):
        value = float(tokens[0]) if rule == "number" else _unquoted(tokens[0])
    elif tokens:
        value = str(tokens[0])
    return Tree(cast(Kind, rule), value, children, span)


def parse(text: str) -> list[Tree]:
    """The statements of a declaration, with its own functions written out."""
    source = Source(text)
    return inlined([_tree(source, statement) for statement in source.parsed("prior.lark").children])
