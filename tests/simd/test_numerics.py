"""The vectorised functions against mpmath, on floats, on lanes and on NumPy arrays."""

import mpmath as mp
import numpy as np
import pytest
from numba import njit

from priorjit.numerics import gamma, normal
from priorjit.simd import elementary
from priorjit.simd.memory import pointer
from priorjit.simd.rows import load_some, store_some

rng = np.random.default_rng(0)


def spread(low, high, signed=False):
    values = np.exp(rng.uniform(np.log(low), np.log(high), 120))
    return values * rng.choice([-1, 1], 120) if signed else values


def on_every_path(function, x):
    @njit(error_model="numpy")
    def run(x, scalars, lanes):
        for i in range(len(x)):
            scalars[i] = function(x[i])
        for i in range(0, len(x), 8):
            store_some(pointer(lanes), i, len(x) - i, function(load_some(pointer(x), i, len(x) - i, 1.0)))

    scalars, lanes = np.empty_like(x), np.empty_like(x)
    run(x, scalars, lanes)
    np.testing.assert_array_equal(scalars, lanes)
    return lanes


CASES = {
    "exp": (elementary.exp, mp.exp, spread(1e-9, 700, True), 1e-15),
    "expm1": (elementary.expm1, mp.expm1, spread(1e-20, 700, True), 1e-15),
    "log": (elementary.log, mp.log, np.r_[spread(1e-320, 1e308), spread(0.5, 2)], 1e-15),
    "log1p": (elementary.log1p, mp.log1p, np.r_[spread(1e-20, 1, True), spread(0.1, 9)], 1e-15),
    "sin": (elementary.sin, mp.sin, np.r_[spread(1e-3, 1e9, True), np.pi * np.arange(1, 9)], 1e-15),
    "cos": (elementary.cos, mp.cos, spread(1e-3, 1e9, True), 1e-15),
    "tan": (elementary.tan, mp.tan, spread(1e-3, 100, True), 1e-15),
    "atan": (elementary.atan, mp.atan, spread(1e-3, 1e3, True), 1e-15),
    "asin": (elementary.asin, mp.asin, spread(1e-3, 1, True), 1e-15),
    "acos": (elementary.acos, mp.acos, spread(1e-3, 1, True), 1e-15),
    "sinh": (elementary.sinh, mp.sinh, spread(1e-9, 700, True), 1e-15),
    "cosh": (elementary.cosh, mp.cosh, spread(1e-9, 700, True), 1e-15),
    "tanh": (elementary.tanh, mp.tanh, spread(1e-9, 700, True), 1e-15),
    "atanh": (elementary.atanh, mp.atanh, spread(1e-9, 1, True), 1e-15),
    "erf": (normal.erf, mp.erf, spread(1e-3, 9, True), 3e-15),
    "erfc": (normal.erfc, mp.erfc, spread(1e-3, 25, True), 1e-13),
    "erfcx": (normal.erfcx, lambda x: mp.erfc(x) * mp.exp(x * x), spread(1e-3, 1e6), 2e-15),
    "log_ndtr": (
        normal.log_ndtr,
        lambda x: mp.log(mp.ncdf(x)),
        np.r_[-spread(0.1, 1e5), spread(0.1, 9)],
        1e-14,
    ),
    "log_gamma": (gamma.log_gamma, mp.loggamma, np.r_[spread(1e-9, 1e9), spread(0.1, 20)], 2e-14),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_mpmath(name):
    function, truth, x, tolerance = CASES[name]
    with mp.workdps(60):
        expected = [float(truth(mp.mpf(value))) for value in x]
    np.testing.assert_allclose(on_every_path(function, x), expected, rtol=tolerance)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "sin", "atan", "tanh", "erf", "log_ndtr"])
def test_special_values_match_numpy_and_scipy(name):
    function = CASES[name][0]
    x = np.array([0.0, -1.0, np.inf, -np.inf, np.nan, 709.7, -745.0, 1e308])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(on_every_path(function, x), function(x), rtol=1e-14)


@njit(error_model="numpy")
def tails(a, b, x, side):
    return gamma.log_gamma_tail(a, x * (a + b), side), gamma.log_beta_tail(a, b, x, 1 - x, side)


def test_incomplete_gamma_and_beta_match_mpmath():
    with mp.workdps(50):
        for a, b, x in zip(spread(0.01, 3000), spread(0.01, 3000), rng.uniform(size=120), strict=True):
            below = mp.gammainc(a, 0, x * (a + b), regularized=True), mp.betainc(a, b, 0, x, True)
            above = mp.gammainc(a, x * (a + b), mp.inf, regularized=True), mp.betainc(b, a, 0, 1 - x, True)
            for side, truth in [(-1.0, below), (1.0, above)]:
                expected = [float(mp.log(value)) for value in truth]
                np.testing.assert_allclose(tails(a, b, x, side), expected, rtol=1e-13, atol=1e-12)
