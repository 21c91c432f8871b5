"""The names that statements define or use."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from priorjit.language.syntax import Tree


def names_in(trees: Sequence[Tree], kind: str) -> Iterator[str]:
    """`kind` is "target" for the names that are defined, "name" for those that are used, or "call"."""
    pending = list(trees)
    while pending:
        tree = pending.pop()
        if tree.kind == kind:
            yield tree.value
        pending += tree.children
