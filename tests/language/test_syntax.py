"""Statements and subscripts whose tree is not plain from their text."""

import pytest

from priorjit import PriorError
from priorjit.language.parser import parse


def bare(tree):
    return (tree.kind, tree.value, *map(bare, tree.children))


def expression(text):
    return bare(parse(f"x = {text}")[0].children[1])


@pytest.mark.parametrize(
    ("statement", "term"),
    [
        ("factor -0.5 * a", "-0.5 * a"),
        ("factor (a + b) ~ N(0, sigma=1)", "logpdf(N(0, sigma=1), a + b)"),
        ("factor factor ~ N(0,\n1)", "logpdf(N(0, 1), factor)"),
        ("factor [a, b]", "[a, b]"),
        ("factor a == b", "a == b"),
    ],
)
def test_a_factor_is_a_term(statement, term):
    assert bare(parse(statement)[0]) == ("factor", None, expression(term))
    (looped,) = parse(f"{statement} for i in range(2)")
    assert [child.kind for child in looped.children[1:]] == ["loop"]


@pytest.mark.parametrize(
    "statement",
    ["factor = 1", "factor ~ U(0, 1)", "factor[f(i)] ~ U(0, 1) {periodic}", "factor, b ~ c", "a, factor = c"],
)
def test_factor_is_still_a_name(statement):
    assert parse(statement)[0].kind == "definition"


def test_slices_and_products():
    none, one = ("none", None), ("number", 1.0)
    for text, limits in {":": (none,) * 3, "1:": (one, none, none), "::1": (none, none, one)}.items():
        assert expression(f"a[{text}]") == ("index", None, ("name", "a"), ("slice", None, *limits))
    assert expression("a * b @ c")[:2] == ("chain", ("mul", "matmul"))
    with pytest.raises(PriorError, match="unexpected `:`"):
        parse("x = a[1:2:3:4]")
