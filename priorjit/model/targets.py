"""The names that a call defines, so that `Empirical` can look for them among a table's columns."""

from __future__ import annotations

from collections.abc import Sequence

from priorjit.language.syntax import Tree

_UNNAMED = "<unnamed>"


def empirical_call(expression: Tree) -> Tree | None:
    """The call of Empirical whose draws are the expression's values, if there is one."""
    while expression.kind == "call" and expression.value == "Truncated" and expression.children:
        expression = expression.children[0]
    return expression if (expression.kind, expression.value) == ("call", "Empirical") else None


def _definitions(statements: Sequence[Tree]) -> dict[str, list[str]]:
    """The names that are defined as just another name."""
    found: dict[str, list[str]] = {}
    for targets, value, *_ in (one.children for one in reversed(statements) if one.kind == "definition"):
        names = [target.value for target in targets.children]
        if value.kind == "name":
            found[value.value] = names
        elif value.kind == "list" and len(value.children) == len(names):
            found |= {
                item.value: [n] for item, n in zip(value.children, names, strict=True) if item.kind == "name"
            }
    return found


def names_of_hidden(statements: Sequence[Tree]) -> dict[str, list[str]]:
    """In the Python form a call is a hidden statement, and so is each element that is picked from it."""
    names = _definitions(statements)
    elements: dict[str, dict[int, str]] = {}
    for statement in statements:
        if statement.kind == "hidden" and (value := statement.children[0]).kind == "index":
            whole, index, *_ = value.children
            if (whole.kind, index.kind) == ("name", "number"):
                elements.setdefault(whole.value, {})[int(index.value)] = names.get(
                    statement.value, [_UNNAMED]
                )[0]
    for whole_name, picked in elements.items():
        names[whole_name] = [picked.get(k, _UNNAMED) for k in range(max(1, *picked) + 1)]
    return names
