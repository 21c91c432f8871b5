"""The table of a density's integral up to a bound that differs by row, against closed forms and QUADPACK."""

from math import inf

import numba
import numpy as np
import pytest
from scipy import integrate, special

from priorjit.numerics.cumulative import ROOM, cumulative_table, cumulative_value
from priorjit.simd.elementary import log, logaddexp
from priorjit.simd.lanes import inlined, where
from priorjit.simd.memory import pointer


@inlined
def integrand(x, operands):
    """x^power exp(-rate x), under a taper from 5 to 5 + width; and its score by the power."""
    power, rate, width = operands
    taper = where(x < 5.0 + width, logaddexp(0.0, width / (x - 5.0) + width / (x - 5.0 - width)), 0.0)
    return power * log(x) - rate * x - where(width > 0.0, taper, 0.0), log(x)


@inlined
def next_point(x, operands):
    return where((x < 5.0 + operands[2]) & (operands[2] > 0.0), 5.0 + operands[2], inf), 0.0


@numba.njit(error_model="numpy")
def looked_up(operands, start, end, of_score, points):
    room = np.empty(ROOM)
    table = cumulative_table(pointer(room), integrand, next_point, operands, start, end, 3.0, of_score)
    found = np.empty(len(points))
    for k in range(len(points)):
        found[k] = cumulative_value(table, points[k])
    return found, room


@pytest.mark.parametrize("shape", [0.05, 1.0, 3.5, 40.0])
def test_both_tails_of_a_gamma_density(shape):
    x = np.geomspace(1e-5, 500, 3000)
    for start, end, tail in [
        (0, inf, special.gammainc),
        (0, 500, special.gammainc),
        (inf, 0, special.gammaincc),
    ]:
        found = looked_up((shape - 1, 1.0, 0.0), float(start), float(end), 0.0, x)[0]
        assert found == pytest.approx(np.log(tail(shape, x)) + special.gammaln(shape), rel=0, abs=2e-10)


def test_from_a_finite_upper_end():
    x = 7 - np.geomspace(1e-4, 6.9999, 1000)
    found = looked_up((-2.0, 0.0, 0.0), 7.0, 0.0, 0.0, x)[0]
    expected = np.log((7 - x) / (7 * x))
    assert found[x > 1e-3] == pytest.approx(expected[x > 1e-3], rel=0, abs=1e-9)
    assert not (abs(found - expected) > 1e-9).any()


@pytest.mark.parametrize("end", [100.0, inf])
def test_a_smooth_edge_and_the_mean_score(end):
    x = np.r_[5 + np.geomspace(0.01, 95, 60), 8.9999, 9.0001]
    logs, means = (looked_up((1.3, 0.0, 4.0), 5.0, end, of_score, x)[0] for of_score in (0.0, 1.0))
    for top, found, mean in zip(x, logs, means, strict=True):
        with np.errstate(all="ignore"):
            mass, moment = (
                integrate.quad(
                    lambda v, k=k, unit=found: (
                        np.exp(integrand(np.float64(v), (1.3, 0, 4))[0] - unit) * np.log(v) ** k
                    ),
                    5,
                    top,
                    points=[min(9, top)],
                    epsabs=0,
                    epsrel=1e-12,
                )[0]
                for k in (0, 1)
            )
        assert (mass, mean) == pytest.approx((1, moment / mass), rel=1e-9)


def test_what_it_cannot_know_is_nan():
    x = np.array([4.0, 5.0, 5 + 1e-9, 101.0, np.nan])
    assert str(looked_up((1.3, 0.0, 4.0), 5.0, 100.0, 0.0, x)[0].tolist()) == "[-inf, -inf, nan, nan, nan]"
    assert np.isnan(looked_up((-1.5, 0.0, 0.0), 0.0, 200.0, 0.0, x)[0]).all()  # improper
