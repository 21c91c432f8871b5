"""Which expressions are conditions. As numbers they are 1 or 0, but a list of them as an index is a mask."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from priorjit.functions.catalogue import is_logical
from priorjit.language.syntax import Tree


def _sources(tree: Tree) -> Sequence[Tree] | None:
    """The parts that must be conditions for this to be one, as in NumPy. None if it never is."""
    kind, parts = tree.kind, tree.children
    if kind == "comparison" or (kind == "apply" and is_logical(tree.value)):
        return []
    if kind == "chain":
        return [] if is_logical(tree.value[-1]) else parts if set(tree.value) == {"mul"} else None
    if kind in ("index", "comprehension"):
        return parts[:1]
    if kind == "call" and tree.value == "where":
        return parts[1:]
    is_kept = kind == "list" or (kind == "call" and tree.value in ("min", "max", "outer"))
    return parts if is_kept else None


def is_condition(tree: Tree, definitions: Callable[[str], Sequence[Tree] | None]) -> bool:
    """`definitions` gives a name's expressions: none for boolean data, and None for other data."""
    pending, seen = [tree], set[str]()
    while pending:
        part = pending.pop()
        if part.kind != "name":
            sources = _sources(part)
        else:
            sources = [] if part.value in seen else definitions(part.value)
            seen.add(part.value)
        if sources is None:
            return False
        pending += sources
    return True
