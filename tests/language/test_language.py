"""What declarations mean, in text and in Python."""

import numpy as np
import pytest
import sympy
from scipy import special

import priorjit as pj


@pytest.mark.parametrize(
    ("text", "names", "free"),
    [
        ("p0 = N(2, 1)\np1 = p0 + N(0, 0.1)", "p0 p1", "p0 p1"),
        ("w = 2 * s\ns = LogUniform(1, 2)\nc = 3", "w s", "s"),
        ("b = a\na = N(0, 1)", "b a", "a"),
        ("a = 10**U(-2, 2)", "a", "a"),
        ("b = N(0, 1)**2\nc = b + N(0, 1)", "b c b.1", "c b.1"),
        ("b = N(0, 1) + U(0, 1)\nc = N(0, 1)", "b c b.1 b.2", "c b.1 b.2"),
        ("a = N(N(0, 1), 1)", "a a.1", "a a.1"),
        ("a = sin(U(0, 1))\nb = sin(U(0, 2))", "a b b.1", "a b.1"),
        ("a = log(N(0, 1) + 5)", "a a.1", "a.1"),
        ("a = 1 / N(0, 1)\nb = 1 / U(1, 2)", "a b a.1", "b a.1"),
        ("a = 0 * N(0, 1)", "a a.1", "a.1"),
        ("k = Bernoulli(0.5)\na = k * N(0, 1)\nb = (k + 1) * N(0, 1)", "k a b a.1", "k b a.1"),
        (
            "s = N(0, 1)\na = s * N(0, 1)\nb = (s - s) * N(0, 1)\nc = max(s, 0) * N(0, 1)",
            "s a b c b.1 c.1",
            "s a b.1 c.1",
        ),
        ("f = Dirichlet([1, 1, 1])", "f[0] f[1] f[2]", "f[0] f[1]"),
        ("x = Mixture([N(0, 1), N(3, 1)], weights=Dirichlet([1, 1]))", "x x.1", "x x.1"),
        (
            "s[i, j] = N(0, 5) for i in range(2) for j in range(i + 1)",
            "s[0,0] s[1,0] s[1,1]",
            "s[0,0] s[1,0] s[1,1]",
        ),
        ("w[i] = w[i+1] + N(0, 1) for i in range(2)\nw[2] = 0", "w[0] w[1]", "w[0] w[1]"),
        ("x = [1, 2] + 3 * N([0, 0], 1)", "x[0] x[1]", "x[0] x[1]"),
        (
            "lambda ~ N(0, 1); θ ~ N(lambda, 1); N ~ N(θ, 1); e = N".replace(";", "\n"),
            "lambda θ N e",
            "lambda θ N",
        ),
    ],
)
def test_columns(text, names, free):
    prior = pj.compile(text)
    assert (prior.names, prior.free, prior.ndim) == (
        tuple(names.split()),
        tuple(free.split()),
        len(free.split()),
    )


def test_python_gives_the_columns_and_values_of_text():
    text = """
        w = 2 * p0
        p0 = N(2, 1)
        p1 = p0 + N(0, 0.1)
        b = N(0, 1) + U(0, 1)
        c = 2 * b + N(0, 1)
        x, y = MultivariateNormal([2, 3], [[1, 0.6], [0.6, 0.4]])
        walk[0] = N(0, 1)
        walk[i] = 0.5 * walk[i-1] + N(0, 1) for i in range(1, 3)
        t = Truncated(N(0, 1), low=1) * 3
        m = where(x > y, exp(x), max(y, 3))
        k = 7
    """
    p0, b = pj.N(2, 1), pj.N(0, 1) + pj.U(0, 1)
    x, y = pj.MultivariateNormal([2, 3], [[1, 0.6], [0.6, 0.4]])
    walk = [pj.N(0, 1)]
    for _ in range(2):
        walk.append(0.5 * walk[-1] + pj.N(0, 1))
    declared = {
        "w": 2 * p0,
        "p0": p0,
        "p1": p0 + pj.N(0, 0.1),
        "b": b,
        "c": 2 * b + pj.N(0, 1),
        ("x", "y"): (x, y),
    }
    declared |= {"walk": walk, "t": pj.Truncated(pj.N(0, 1), low=1) * 3}
    declared |= {"m": pj.where(x > y, sympy.exp(x), pj.max(y, 3)), "k": 7}
    first, second = pj.compile(text), pj.compile(declared)
    assert (first.names, first.free, first.constants) == (second.names, second.free, {"k": 7})
    u = np.random.default_rng(0).random((5, first.ndim))
    assert np.allclose(first.transform(u), second.transform(u), rtol=1e-13)
    assert np.allclose(second.inverse(second.transform(u)), u)


def test_a_draw_goes_to_the_first_name_that_can_give_it_back():
    z = pj.N(0, 1)
    assert pj.compile({"square": z**2, "double": 2 * z, "triple": 3 * z}).free == ("double",)


def test_a_python_chain_costs_steps_in_proportion():
    walk = [pj.N(0, 1)]
    for _ in range(200):
        walk.append(walk[-1] + 0.25 + pj.N(0, 0.1))
    prior = pj.compile({"walk": walk})
    assert prior.compiled.program("transform").work < 5 * len(walk)
    u = np.random.default_rng(0).random(prior.ndim)
    steps = special.ndtri(u) * np.r_[1, [0.1] * 200] + np.r_[0, [0.25] * 200]
    assert np.allclose(prior.transform(u), np.cumsum(steps))


def test_a_draw_compares_with_a_number_in_python():
    k, n = pj.Bernoulli(0.5), pj.DiscreteUniform(0, 3)
    derived = [
        pj.where(k == 1, 5, 0),
        5 - pj.where(k != 1, 5, 0),
        pj.where((k == 1) & (n != 0), 5, 0),
        k == 1,
    ]
    prior = pj.compile({"k": k, "n": n, "d": derived}, require=[n != 0, ~(n == 2)])
    rows = prior.sample(100, 0)
    assert set(rows[:, 0]) == {0, 1} and set(rows[:, 1]) == {1, 3}
    assert (rows[:, 2:] == rows[:, :1] * [5, 5, 5, 1]).all()


def test_draws_in_a_sympy_matrix():
    angle, length = pj.U(0, np.pi), pj.U(0, 4)
    turned = sympy.rot_axis3(angle) * sympy.Matrix([length, 0, 0])
    prior = pj.compile({"angle": angle, "length": length, "y": turned[1]})
    assert prior.transform([0.5, 0.5])[2] == pytest.approx(-2)


def test_python_functions_work_on_each_element():
    x = pj.U([-1, 0], 1)
    prior = pj.compile({"x": x, "y": pj.max(x, 0.2), "z": pj.arcsin(x), "w": pj.where([True, False], x, 7)})
    assert prior.transform([0.25, 0.5]) == pytest.approx([-0.5, 0.5, 0.2, 0.5, -np.pi / 6, np.pi / 6, -0.5])


def test_a_sum_keeps_its_digits_beside_a_name_with_a_large_offset():
    a, b = pj.U(0, 1e-9), pj.U(0, 1e-9)
    assert pj.compile({"a": a, "t": 1e9 + a, "z": a + b}).transform([0.7, 0.6])[2] == pytest.approx(
        1.3e-9, rel=1e-12, abs=0
    )


def test_a_reduction_inside_a_loop_is_done_once():
    prior = pj.compile("y[i] = U(0, 1) for i in range(2000)\nz[i] = y[i] / sum(y) for i in range(2000)")
    u = np.random.default_rng(0).random(2000)
    assert np.allclose(prior.transform(u)[2000:], u / u.sum(), rtol=1e-12, atol=0)


def test_annotations():
    text = pj.compile(
        "a[i] = U(0, 2*pi) for i in range(2) {periodic, label=\"$\\alpha$\"}\nb = N(0, 1) {unit='km'}"
    )
    python = pj.compile(
        {"a": [pj.U(0, 6), pj.U(0, 6)], "b": pj.N(0, 1)},
        periodic=["a"],
        labels={"a": r"$\alpha$"},
        units={"b": "km"},
    )
    for prior in (text, python):
        assert prior.periodic == ("a[0]", "a[1]")
        assert (prior.labels["a[1]"], prior.units) == (r"$\alpha$", {"b": "km"})


@pytest.mark.parametrize(
    "formula",
    [
        "-2**2",
        "2**-1",
        "2**3**2",
        "7 - 2 - 1",
        "8 / 4 / 2",
        "-7 // 2",
        "-7 % 3",
        "1 < 2 < 2",
        "not 1 > 2 and 1",
        "1_000e-3",
    ],
)
def test_operators_bind_as_in_python(formula):
    for text in (formula, formula.replace("**", "^")):
        assert pj.compile(f"x = N(0, 1)\nc = {text}").constants["c"] == eval(formula)


def test_layout_does_not_matter():
    text = "\ufeff# t\r\n\r\n\tx,y ~ MultivariateNormal([0, 1],  # m\r\n  [[1, 0],\r\n [0, 1],],)\r\n  "
    assert pj.compile(text).names == ("x", "y")


def test_data_constants_and_reductions():
    text = """
        n = len(centres)
        x[i] = N(centres[group[i]], spread) for i in range(n + 1)
        k = DiscreteUniform(0, 1)
        picked = x[k]
        total = sum(x) - mean(x[i]^2 for i in range(2)) + min(x) * max(x[0], 3) + prod(x)
        other = abs(x[0]) % 0.3 + atan2(x[0], x[1]) + log10(x[2]) + floor(x[2]) + (x[0] < x[1]) + lgamma(x[2])
    """
    prior = pj.compile(
        text, data={"centres": [0, 10], "group": np.array([0, 0, 1]), "spread": 2, "unused": "text"}
    )
    u = np.random.default_rng(0).random((20, 4))
    x, k = np.array([0, 0, 10]) + 2 * special.ndtri(u[:, :3]), u[:, 3] > 0.5
    a, b, c = x.T
    total = x.sum(1) - (a**2 + b**2) / 2 + x.min(1) * np.maximum(a, 3) + x.prod(1)
    other = abs(a) % 0.3 + np.arctan2(a, b) + np.log10(c) + np.floor(c) + (a < b) + special.gammaln(c)
    assert prior.constants == {"n": 2}
    assert np.allclose(prior.transform(u), np.c_[x, k, np.where(k, b, a), total, other], rtol=1e-12)


def test_recurrences_that_feed_each_other():
    text = """
        level[0] = 0
        speed[i] = N(-0.1 * level[i], 1) for i in range(30)
        level[i] = level[i-1] + tanh(speed[i-1]) for i in range(1, 30)
    """
    prior = pj.compile(text)
    u = np.random.default_rng(0).random(30)
    speeds, levels = [], [0.0]
    for z in special.ndtri(u):
        speeds.append(-0.1 * levels[-1] + z)
        levels.append(levels[-1] + np.tanh(speeds[-1]))
    assert np.allclose(prior.transform(u), speeds + levels[1:-1])
    g, step = np.random.default_rng(1).normal(size=59), 1e-6 * np.eye(30)
    differences = (prior.transform(u + step) - prior.transform(u - step)) @ g / 2e-6
    assert np.allclose(prior.pullback(u, g), differences, rtol=1e-6, atol=1e-6)


def test_plates_and_numbers_compile_nothing_new():
    def module(count, sigma):
        text = f"mu = N(0, {sigma})\nx[0] = mu\nx[i] = x[i-1] + N(0, {sigma}) for i in range(1, {count})"
        return pj.compile(text).compiled.executable("transform").module

    assert module(10, 1) is module(1000, 2.5)


def test_names_and_labels_never_reach_the_code():
    hostile = 'x"\n__import__("os")\r#\\'
    prior = pj.compile({hostile: pj.N(0, 1), "<b>".strip("<"): pj.N(0, 1)}, labels={hostile: hostile})
    assert prior.names[0] == hostile and prior.transform([0.5, 0.5]).tolist() == [0, 0]
    assert all(line.lstrip().startswith("#") for line in prior.source.splitlines() if "__import__" in line)
    assert ">" not in prior.explain()._repr_latex_()


def test_source_and_explanation():
    prior = pj.compile("p0 = N(2, 1)\np1 = p0 + N(0, 0.1)\ns = Exponential(scale=3)\ng = Gamma(2, rate=1)")
    assert "parallel=True" in prior.source and "# line 2: p1 = p0 + N(0, 0.1)" in prior.source
    assert "p1 = p0 + p1_draw" in prior.source
    compile(prior.source, "source", "exec")
    assert "s = -3*log(1 - u₂)" in prior.explain() and "from a table" in prior.explain()
    assert prior.explain()._repr_latex_().startswith("$$")
