"""What the record of every vector function owes: the value and slopes of NumPy's, whole or unrolled."""

import numpy as np
import pytest

import priorjit as pj
from priorjit.model.vector_functions import VECTOR_FUNCTIONS

# For each name of an argument: its text, and the same of the plate x in NumPy.
ARGUMENTS = {
    "*values": ("x", lambda x: x),
    "x": ("x", lambda x: x),
    "a": ("x", lambda x: x),
    "b": ("x[:2]", lambda x: x[:2]),
    "matrix": ("outer(x, x) + eye(9)", lambda x: np.outer(x, x) + np.eye(9)),
    "start": ("x[0]", lambda x: x[0]),
    "stop": ("x[1]", lambda x: x[1]),
    **dict.fromkeys(["shape", "size", "count"], ("9", lambda x: 9)),
}


@pytest.fixture(scope="module", params=["whole", "unrolled"])
def compiled(request):
    lines = ["x = U(-1, 2, size=9)"]
    for name, record in VECTOR_FUNCTIONS.items():
        arguments = ", ".join(ARGUMENTS[word][0] for word in record.arguments.split())
        lines.append(f"of_{name} = x[8] + {name}({arguments})")
    prior = pj.compile("\n".join(lines))
    return prior.compiled if request.param == "whole" else prior.unrolled


@pytest.mark.parametrize("name", VECTOR_FUNCTIONS)
def test_value_and_slopes(compiled, name):
    record, rng = VECTOR_FUNCTIONS[name], np.random.default_rng(0)

    def by_numpy(u):
        x = 3 * u - 1
        return np.ravel(
            x[8] + record.on_numbers(*(ARGUMENTS[word][1](x) for word in record.arguments.split()))
        )

    u, places, g = (
        rng.random(9),
        compiled.model.row.slices()[f"of_{name}"],
        np.zeros(compiled.model.row.width),
    )
    assert np.allclose(compiled.caller("transform")(u)[places], by_numpy(u), rtol=1e-12, atol=1e-14)
    g[places] = rng.normal(size=len(by_numpy(u)))
    slopes = [(by_numpy(u + step) - by_numpy(u - step)) @ g[places] / 2e-6 for step in 1e-6 * np.eye(9)]
    assert np.allclose(compiled.caller("pullback")(u, g), slopes, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("count", [4, 12])
@pytest.mark.parametrize(
    "statements",
    [
        "m = g == 1",
        "m[i] = g[i] == 1 for i in range(len(g))",
        "m = [t[i] for i in range(len(g))]",
        "m = where(g > 0, t, g > 9)",
        "m = (g > 0) * (g < 2)",
        "m = [t, not t][0]",
        "m, n = [t, g]",
        "m = max(t, g > 9)",
    ],
)
def test_conditions_are_a_mask_however_they_were_made(statements, count):
    g, b = np.arange(count) % 3, 10.0 + np.arange(count)
    text = f"x = N(0, 1)\n{statements}\nmasked = b[m]\npicked = b[1 * m]"
    constants = pj.compile(text, data={"g": g, "b": b, "t": g == 1}).constants
    assert constants["masked"].tolist() == b[g == 1].tolist()
    assert constants["picked"].tolist() == b[1 * (g == 1)].tolist()


def test_logsumexp_of_impossible_terms():
    prior = pj.compile("x = U(0, 4)\ny = logsumexp(logpdf(U(0, 1), x), logpdf(U(0, 2), x))")
    assert prior.transform([[0.1], [0.9]])[:, 1] == pytest.approx([np.log(1.5), -np.inf])
