"""The package imports one way, and keeps Numba's private parts in one place."""

import ast
import graphlib

from conftest import ROOT

FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in (ROOT / "priorjit").rglob("*.py")
}


def imported(path):
    """Every module that the file names, inside functions too, but not for annotations alone."""
    pending = [ast.parse(path.read_text("utf-8"))]
    for node in pending:
        if isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            pending += ast.iter_child_nodes(node)


def test_there_is_no_import_cycle():
    graph = {name: set(imported(path)) & set(FILES) for name, path in FILES.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


def test_only_simd_and_the_cache_use_the_private_parts_of_numba():
    private = ("numba.core.", "numba.np.", "numba.cpython", "llvmlite")
    users = {
        name
        for name, path in FILES.items()
        if any(module.startswith(private) and "numba.core.errors" not in module for module in imported(path))
    }
    assert {name for name in users if not name.startswith("priorjit.simd.")} == {"priorjit.runtime.cache"}
