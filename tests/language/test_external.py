"""The caller's jitted functions inside a declaration."""

import math
import pickle

import numba
import numpy as np
import pytest
from scipy import stats

import priorjit as pj
from priorjit.runtime import storage


@numba.njit
def radius(mass, power):
    if mass > 9:
        raise ValueError("off the model's grid")
    return mass**power


@numba.njit
def radius_slopes(mass, power):
    return power * mass ** (power - 1), mass**power * math.log(mass)


TEXT = (
    "m = U(1, 11)\nr = N(radius(m, 0.8), 0.1)\nall = radius(m / 2, linspace(0, 1, 9))\nsun = radius(4, 0.5)"
)


def test_values_gradients_and_pickles_in_both_forms():
    m, f = pj.U(1, 11), pj.function(radius, radius_slopes)
    python = pj.compile({"m": m, "r": pj.N(f(m, 0.8), 0.1), "all": f(m / 2, np.linspace(0, 1, 9))})
    text = pj.compile(TEXT, functions={"radius": (radius, radius_slopes)})
    assert text.constants == {"sun": 2}
    for prior in text, python:
        prior = pj.Prior(storage.from_bytes(storage.FORMAT, prior.declaration.to_bytes()))
        expected = [4, 4**0.8, *2 ** np.linspace(0, 1, 9)]
        assert prior.transform([0.3, 0.5]) == pytest.approx(expected)
        assert prior.transform([[0.3, 0.5]] * 9)[-1] == pytest.approx(expected)
        assert prior.grad_logpdf([4, 4**0.8 + 0.1]) == pytest.approx([8 * 4**-0.2, -10])
    with pytest.raises(ValueError, match="`r`"):
        text.transform([0.9, 0.5])
    assert "f(m, 0.8)" in text.explain()


def test_a_function_with_no_gradient_is_named():
    prior = pj.compile("m = U(1, 2)\nr = radius(m, 2)\nx = N(m, 1)", functions={"radius": radius})
    assert prior.grad_logpdf([1.5, 1]) == pytest.approx([-0.5, 0.5])  # which does not pass through it
    with pytest.raises(pj.PriorError, match="no gradient through `radius`"):
        prior.jacobian([0.5, 0.5])
    prior = pj.compile("x = FromPdf(v -> radius(v, 2), 0, 1)", functions={"radius": radius})
    assert prior.transform([0.3]) == pytest.approx(stats.powerlaw(3).ppf(0.3))
    with pytest.raises(pj.PriorError, match="no gradient through `radius`"):
        prior.grad_logpdf([0.5])


def test_mistakes():
    for functions, message in [
        ({}, "pass it in functions="),
        ({"f": lambda x: x}, "numba.njit"),
        ({"f": radius}, "cannot be called with 1 number"),
        ({"f": (numba.njit(lambda x: x), numba.njit(lambda x: (x, x)))}, "one slope for each"),
        ({"f": 3}, "no function"),
        ({"Normal": radius}, "is built in"),
    ]:
        with pytest.raises(pj.PriorError, match=message):
            pj.compile("x = f(N(0, 1))", functions=functions)
    with pytest.raises(pickle.PicklingError, match="top level of a module"):
        pickle.dumps(pj.compile("x = f(N(0, 1))", functions={"f": numba.njit(lambda x: x)}))
