"""A plate is one node, and has the columns and the free names that the manual gives its elements."""

import numpy as np
import pytest

import priorjit as pj

DATA = {"w": np.array([2.0, 1, 0, 1, 3, 1, 2, 5]), "low": np.arange(8.0) - 1, "g": np.arange(8) % 2}


def elements(name, chosen=range(8), suffixes=("",)):
    return [f"{name}[{k}]{suffix}" for k in chosen for suffix in suffixes]


@pytest.mark.parametrize(
    "text, free, is_whole",
    [
        ("y[i] = (1 + w[i]) * N(0, 1) for i in range(8)", elements("y"), True),
        ("y[i] = w[i] * N(0, 1) for i in range(8)", [*elements("y", [0, 1, 3, 4, 5, 6, 7]), "y[2].1"], False),
        ("y[i] = U(low[i], 9)^2 for i in range(8)", [*elements("y", range(1, 8)), "y[0].1"], False),
        ("y[i] = N(0, 1) + U(0, 1) for i in range(8)", elements("y", suffixes=[".1", ".2"]), True),
        ("y[i] = N(N(0, 1), 1) for i in range(8)", elements("y") + elements("y", suffixes=[".1"]), True),
        ("y = N(N(0, 1), 1 + w)", [*elements("y"), "y[0].1"], True),
        ("y = (1 + w) * N(0, 1)", ["y[0]"], False),
        ("y = sum(N(0, 1) for i in range(8))", [f"y.{k}" for k in range(1, 9)], True),
        ("y = N(low, 1)[3]", ["y"], False),
        ("y = cumsum(N(0, 1, size=8))", elements("y"), False),
        ("y[i] = where(g[i], N(0, 1), 0) for i in range(8)", elements("y", [1, 3, 5, 7]), False),
        ("y[i] = where(g[i], N(0, 1), U(0, 1)) for i in range(8)", elements("y"), False),
        ("y[i] = where(i > 0, y[i - 1], 0) + N(0, 1) for i in range(8)", elements("y"), False),
        (
            "a[i], b[i] = MultivariateNormal([0, i], eye(2)) for i in range(2)",
            ["a[0]", "b[0]", "a[1]", "b[1]"],
            True,
        ),
        ("y[i, j] = N(0, 1) for i in range(3) for j in range(i)", ["y[1,0]", "y[2,0]", "y[2,1]"], True),
        ("y[7 - i] = N(i, 1) for i in range(8)", elements("y", range(7, -1, -1)), True),
        ("y[i] = Dirichlet([1, 2, 3]) for i in range(2)", ["y[0,0]", "y[0,1]", "y[1,0]", "y[1,1]"], True),
        ("y = exp(MultivariateNormal(low, eye(8)))", elements("y"), True),
    ],
)
def test_free_columns(text, free, is_whole):
    prior = pj.compile(text, DATA)
    assert list(prior.free) == free
    assert any(owner.draw.size for owner in prior.compiled.model.owners) == is_whole
    assert prior.unrolled.model.row.names() == prior.names


def test_the_graph_does_not_grow_with_a_plate():
    def nodes(count):
        text = f"s = U(1, 2)\nx[i] = i + s * N(0, 1) for i in range({count})\ny = sum(x^2)"
        return len(pj.compile(text).compiled.model.hosts)

    assert nodes(10) == nodes(100_000) < 12


def test_a_constant_element_stays_a_constant():
    prior = pj.compile("x[0] = 0\nx[i] = N(0, 1) for i in range(1, 9)\ny = 2 * x\nz = N(x[g], 1)", DATA)
    assert prior.constants == {"x[0]": 0, "y[0]": 0}
    assert prior.free == (*elements("x", range(1, 9)), *elements("z"))


@pytest.mark.parametrize(
    "text, message",
    [
        ("y[i] = N(0, w[i]) for i in range(8)", "must be positive and finite, but it is 0"),
        ("y[i] = N(0, abs(i - 150_000)) for i in range(200_000)", "for element 150000"),
        ("y[i] = N(w[i + 1], 1) for i in range(8)", "the index 8 is outside 0 to 7"),
        ("y[i // 2] = N(0, 1) for i in range(8)", r"`y\[0\]` is defined twice"),
        ("y = N(w, 1, size=3)", r"\(8,\) and \(3,\)"),
        ("y = Dirichlet([1, 1], size=3)", "one dimension"),
        ("y = N(0, 1, size=3) @ eye(4)", r"\(3,\) and \(4, 4\)"),
        ("y[0] = 0\ny[i] = N(y[i - 1], 1) for i in range(1, 200_000)", "limited to 100,000 iterations"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(pj.PriorError, match=message):
        pj.compile(text, DATA)


@pytest.mark.parametrize(
    "mask", ["g > 0", "flags", "odd", "not g == 0", "[g[i] > 0 for i in range(8)]", "flags[:]"]
)
def test_a_mask_selects(mask):
    prior = pj.compile(
        f"odd = g > 0\nx = U(low, 9)\ny = x[{mask}]\nz = x[1 * ({mask})]", DATA | {"flags": DATA["g"] == 1}
    )
    x = prior.transform(np.zeros(8))
    assert x[prior.slices["y"]].tolist() == [0, 2, 4, 6]
    assert x[prior.slices["z"]].tolist() == [-1, 0] * 4


def test_a_mask_in_python_and_one_of_the_wrong_length():
    x = pj.U(DATA["low"], 9)
    assert pj.compile({"x": x, "y": x[DATA["g"] == 1]}).transform(np.zeros(8))[8:].tolist() == [0, 2, 4, 6]
    with pytest.raises(pj.PriorError, match="each of 3 entries"):
        pj.compile("x = N(0, 1, size=3)\ny = x[g > 0]", DATA)
