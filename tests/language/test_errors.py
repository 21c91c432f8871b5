"""Each mistake gets a PriorError that names its cause."""

import math
import pickle

import numpy as np
import pytest
import sympy
from scipy import stats

import priorjit as pj

DATA = {"gappy": [1.0, np.nan, 2.0], "words": ["a"], "pair": [1, 2]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x = Normall(0, 1)", "did you mean `Normal`"),
        ("x = Gaussian(0, 1)", "did you mean `Normal`"),
        ("x = half_normal(1)", "did you mean `HalfNormal`"),
        ("x = ln(U(1, 2))", "did you mean `log`"),
        ("x = np.exp(N(0, 1))", "write `exp`"),
        ("x = N(0, sd=1)", "did you mean `sigma`"),
        ("x = FromPdf(lambda v: v, 0, 1)", "v -> formula"),
        ("x = N(0, 1)\nrequire x > 0 & x < 1", "write `and`"),
        ("x = normal(0, 1)", "did you mean `Normal`"),
        ("sigma = U(0, 1)\nx = N(0, sigm)", "did you mean `sigma`"),
        ("x = N(0, sd=1)", "no argument `sd`"),
        ("x = N(0)", "needs `sigma`"),
        ("x = N(0, 1, 2)", "too many"),
        ("x = N(0, mu=1)", "given twice"),
        ("x = N(0, -1)", "`sigma` of Normal must be positive and finite, but it is -1"),
        ("x = N(0, 0)", "`sigma`"),
        ("s = U(-2, -1)\nx = N(0, s)", "`sigma` .* never"),
        ("x = N([0, 1], [1, 1, 1])", "do not match"),
        ("x = U(1, 1)", "`low` must be below `high`"),
        ("x = U(0, inf)", "`high` of Uniform must be a finite"),
        ("x = U(-1e308, 1e308)", "finite"),
        ("x = PowerLaw(-2, 0, 1)", "`low` must be positive unless"),
        ("x = PowerLaw(2, 1, inf)", "`high` must be finite unless"),
        ("x = Triangular(0, 2, 1)", "`mode`"),
        ("x = Sine(0, 4)", "between 0 and pi"),
        ("x = Exponential(2)", "`scale=` or `rate=`"),
        ("x = Gamma(2, scale=1, rate=1)", "only one"),
        ("x = Binomial(2.5, 0.5)", "`n` .* whole"),
        ("x = Bernoulli(1.5)", "`p`"),
        ("x = Categorical([0.5, 0.6])", "sum to 1, but it sums to 1.1"),
        ("x = Categorical([0.5, 0.5], values=[1])", "`values`"),
        ("x = Dirichlet([1, 0])", r"`alpha\[1\]`"),
        ("x = MultivariateNormal([0, 0], [[1, 2], [2, 1]])", "`cov` .* positive definite"),
        ("x = MultivariateNormal([0, 0], [[1, 0.5], [0, 1]])", "symmetric"),
        ("x = MultivariateNormal([0, 0], [[1, 0], [0]])", "differ in length"),
        ("x = MultivariateNormal([0, 0, 0], [[1, 0], [0, 1]])", "3 × 3"),
        ("x, y, z = MultivariateNormal([0, 0], [[1, 0], [0, 1]])", "3 names here, but 2"),
        ("x = Truncated(U(0, 1), low=2)", "window"),
        ("x = Truncated(Poisson(2), low=1.2, high=1.8)", "window"),
        ("x = Truncated(Mixture([U(0, 1), U(3, 4)]), low=1.5, high=2)", "no mass"),
        ("x = Truncated(2 * N(0, 1), low=2)", "call of a distribution"),
        ("x = Truncated(Dirichlet([1, 1]), low=2)", "one dimension"),
        ("x = TruncatedNormal(0, 1, 2, 1)", "`low` must be below"),
        ("x = Mixture([N(0, 1), 0], weights=[1, -1])", r"`weights\[1\]`"),
        ("x = Mixture([N(0, 1), 0], weights=[0, 0])", "not all be 0"),
        ("x = Ordered(Poisson(1), 3)", "continuous"),
        ("x = Empirical(gappy)", "NaN"),
        ("x = Tabulated(pair, pair, column=1)", "only for a file"),
        ("x = Tabulated('nz.txt', pair)", "not for a file"),
        ("x = N(gappy[1], 1)", "`mu`"),
        ("x = Empirical(words)", "`words` must be a number or an array"),
        ("x = Empirical('absent.txt')", "absent.txt"),
        ("x = Tabulated([0, 2, 1], [1, 1, 1])", "increasing"),
        ("x = Tabulated([0, 1], [1, -1])", r"`density\[1\]`"),
        ("x = Tabulated([0, 1], [0, 0])", "positive, finite area"),
        ("x = FromPdf(v -> 1 - v, low=0, high=2)", "negative"),
        ("x = FromPdf(v -> 1 / v, low=0, high=1)", "improper"),
        ("x = FromPdf(v -> 1 / (1 + v), low=0, high=inf)", "improper"),
        ("x = FromPdf(v -> 1 / sqrt(1 + v^2))", "improper"),
        ("x = FromPdf(v -> 1 / abs(v - 0.3), low=0, high=1)", "improper"),
        ("x = FromPdf(v -> 0, low=0, high=1)", "is 0"),
        ("x = FromPdf(2, low=0, high=1)", "function"),
        ("x = FromPdf(v -> N(v, 1), low=0, high=1)", "own variable"),
        ("x = FromCdf(v -> sin(v), low=0, high=3)", "falling"),
        ("x = FromCdf(v -> v + (v > 0.5), low=0, high=1)", "jumps"),
        ("a = b + N(0, 1)\nb = a", "a -> b -> a"),
        ("a[i] = N(0, 1) for i in range(len(a))", "cycle"),
        ("a = N(0, 1)\na = U(0, 1)", "defined twice"),
        ("a = N(0, 1) for i in range(3)", r"as in a\[i\]"),
        ("pair = N(0, 1)", "in the data"),
        ("pi = N(0, 1)", "built in"),
        ("w[i] = w[i-1] + N(0, 1) for i in range(3)", r"`w\[-1\]` is not defined"),
        ("x = N(pair[2], 1)", "index 2 is outside"),
        ("x = N(pair[0.5], 1)", "whole number"),
        ("x = N(log(-1), 1)", "undefined"),
        ("x = N(1 / 0, 1)", "infinite"),
        ("x = N(0, 1) {periodic}", "no bounded support"),
        ("x = U(0, 1)\ny = 2 * x {periodic}", "derived"),
        ("x = U(0, 1) {cyclic}", "annotation"),
        ("x = U(0, 1)\nrequire x", "needs a condition"),
        ("x = U(0, 1)\nrequire 1 > 2", "always false"),
        ("x = U(0, 1)\nrequire x > U(0, 1)", "draw of its own"),
        ("x = N(0, 1", "never closed"),
        ("x = 2 N(0, 1)", "unexpected `N`"),
        ("x = N(0, 1) +", "end of the line"),
        ("x = np.exp(N(0, 1))", "unexpected '.'"),
        ("x = __import__('os')", "no distribution or function"),
        ("c = 3", "draws nothing"),
        ("", "draws nothing"),
    ],
)
def test_text(text, words):
    with pytest.raises(pj.PriorError, match=words):
        pj.compile(text, data=DATA)


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: pj.compile({"x": pj.N(0, -1)}), "(?s)`sigma`.*in `x`"),
        (lambda: pj.compile({"x": pj.N(0, np.nan)}), "not a real number"),
        (lambda: pj.compile({"x": "N(0, 1)"}), "str is not"),
        (lambda: pj.compile({3: pj.N(0, 1)}), "name must be text"),
        (lambda: pj.compile({"x": pj.N(0, 1) + sympy.Symbol("y")}), "`y` is not defined"),
        (lambda: pj.compile({"x": sympy.zeta(pj.N(0, 1))}), "no function `zeta`"),
        (lambda: pj.compile({"x": pj.LKJ()}), "needs `k`"),
        (lambda: pj.compile({"x": pj.U(0, 1)}, periodic=["y"]), "no column `y`"),
        (lambda: pj.compile({"x": pj.FromPdf(math.exp, 0, 1)}), "work on a symbol"),
        (lambda: pj.compile({"x": stats.gamma}), "parameters given"),
        (lambda: pj.compile({"x": stats.gamma(-1)}), "domain"),
        (lambda: pj.compile({"x": pj.Ash()}), "grid"),
        (lambda: pj.compile({"x": stats.norm(pj.N(0, 1), 1)}), "must be numbers"),
        (lambda: pj.compile({"x": pj.N(0, 1)}, labels=["x"]), "dicts by name"),
        (lambda: pj.compile({"k": (k := pj.Poisson(3))}, require=[sympy.Matrix([k])[0] != 1]), "sympy.Eq"),
        (lambda: pj.where(sympy.Symbol("k") == 1, 1, 0), "sympy.Eq"),
        (lambda: pj.compile([1]), "text or a dict"),
    ],
)
def test_python(declare, words):
    with pytest.raises(pj.PriorError, match=words):
        declare()


def test_a_message_has_a_line_a_caret_and_a_hint():
    with pytest.raises(ValueError) as caught:
        pj.compile("a = N(0, 1)\ndelay = LogUniform(0, 100)")
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error).splitlines()[1:3] == [
        "  line 2 | delay = LogUniform(0, 100)",
        "         | " + " " * 19 + "^",
    ]
    assert (error.span.line, error.span.column) == (2, 20) and "1e-3" in error.hint


@pytest.mark.parametrize("name", ["spline", "sinc2d", "Wishart"])
def test_a_far_word_is_not_offered(name):
    with pytest.raises(pj.PriorError) as raised:
        pj.compile(f"x = {name}(1)")
    assert "did you mean" not in str(raised.value)
