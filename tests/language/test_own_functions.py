"""A call of a declaration's own function means what Python's would."""

import pickle

import numpy as np
import pytest

import priorjit as pj


def test_values():
    constants = pj.compile("""
        x = U(0, 1)
        a = line(2, slope=3) + line(line(1))
        line(t, slope=offset) = slope * t + offset
        offset = 10
        total(t) = sum(t * i for i in range(3))
        b[i] = total(i) for i in range(3)
        c = [line(1) + offset for offset in range(2)]
        factor(line) = line + total(1)
        d = factor(1)
    """).constants
    assert constants["a"] == 16 + 210 and constants["d"] == 4
    assert [constants[f"b[{i}]"] for i in range(3)] == [0, 3, 6]
    assert constants["c"].tolist() == [20, 21]


def test_draws_and_formulas():
    prior = pj.compile("""
        jitter(centre) = centre + U(0, 1)
        half(dist) = Truncated(dist, low=0)
        ramp(v) = 2 * v
        a = jitter(10)
        b = jitter(10)
        c = half(U(-4, 4))
        d = FromPdf(ramp, 0, 1)
    """)
    assert prior.free == ("a", "b", "c", "d")
    again = pickle.loads(pickle.dumps(prior))
    assert again.transform(np.array([0.1, 0.2, 0.5, 0.25])) == pytest.approx([10.1, 10.2, 2, 0.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("f(x) = g(x)\ng(x) = f(x)\ny = f(1)", "f -> g -> f"),
        ("f(x) = x\nf(x) = 2", "defined twice"),
        ("log(x) = N(0, 1)", r"(?s)built in.*x = exp\(N"),
        ("y(i) = N(0, 1)", r"(?s)nothing calls it.*y\[i\]"),
        ("logpdf(d, x) = x", "built in"),
        ("y(0) = 1", "must be a name"),
        ("f(x, x) = 1", "two parameters"),
        ("f(x) = x\ny = f(1, 2)", "too many"),
        ("f(x) = x\ny = f()", "needs `x`"),
        ("f(x) = x\ny = f(1, x=2)", "given twice"),
        ("f(width) = 1\ny = f(widht=2)", "did you mean `width`"),
        ("f(x) = x * x\ny = f(N(0, 1))", "give the draw a name"),
        ("f(x) = x * x\ny = " + "f(" * 40 + "2" + ")" * 40, "limited to 100,000"),
        ("".join(f"f{k}(x) = f{k + 1}(x) + f{k + 1}(x)\n" for k in range(40)) + "y = f0(1)", "limited"),
        ("".join(f"f{k}(x) = f{k + 1}(x)\n" for k in range(2000)) + "y = f0(1)", "nested"),
        ("f(x) = " + "-" * 60 + "x\ny = f(f(1))", "nested"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes(text, message):
    with pytest.raises(pj.PriorError, match=message):
        pj.compile(text)
