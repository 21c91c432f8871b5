"""Printed source means what its tree means, and reads in the user's names."""

import ast
import random

import numpy as np
import pytest

import priorjit as pj
from priorjit.codegen.source import source
from priorjit.kernel import code
from priorjit.kernel.quotes import quoted


def random_text(generator, depth):
    if not depth:
        return generator.choice(["a", "b", "2", "0.5"])
    left, right = (random_text(generator, generator.randrange(depth)) for _ in range(2))
    forms = [
        f"({left} {operator} {right})" for operator in ["+", "-", "*", "/", "//", "%", "<", "==", "&", "|"]
    ]
    return generator.choice(
        [*forms, f"(-{left})", f"(~{left})", f"(not {left})", f"f({left}, {right})[{right}]"]
    )


def test_brackets_keep_the_tree():
    generator = random.Random(0)
    for _ in range(500):
        text = f"y = {random_text(generator, 4)}"
        printed = source(code.Module("", (), quoted(text)))
        assert ast.dump(ast.parse(printed).body[1]) == ast.dump(ast.parse(text).body[0])


def test_imports_are_what_the_tree_uses():
    body = quoted("log = exp(sqrt)\nreturn log + inf")
    printed = source(code.Module("", (code.Definition("f", ("sqrt",), body),)))
    imports = [line for line in printed.splitlines() if line.startswith("from")]
    assert imports == ["from math import inf", "from priorjit.simd.elementary import exp"]


def test_each_statement_stands_above_its_code():
    text = pj.compile("tau ~ LogUniform(0.1, 10)\ndelay ~ Exponential(scale=tau)\nlate = 2 * delay").source
    marks = [
        "# line 1: tau ~ LogUniform(0.1, 10)",
        " tau = ",
        "# line 2: delay ~",
        " delay = ",
        "# line 3",
        " late = ",
    ]
    places = [text.index(mark) for mark in marks]
    assert places == sorted(places)


@pytest.mark.parametrize("text", ["x = TruncatedNormal(U(0, 1), 1, 0)", "x = Weibull(2, U(1, 2))"])
def test_nothing_is_called_on_numbers_alone(text):
    for node in ast.walk(ast.parse(pj.compile(text).source)):
        if isinstance(node, ast.Call) and node.args:
            assert not all(isinstance(argument, ast.Constant) for argument in node.args), ast.unparse(node)


def test_the_named_copy_is_the_same_program():
    prior = pj.compile("exp = U(1, 2)\ntable[i] = exp * N(0, 1) for i in range(3)\nzero = sum(table)")
    executable, namespace = prior.compiled.executable("transform"), {}
    exec(prior.source, namespace)
    u, out = np.array([0.3, 0.2, 0.6, 0.9]), np.empty(5)
    assert namespace["point"](executable.table, u, out) == 0
    assert out.tolist() == prior.transform(u).tolist()
