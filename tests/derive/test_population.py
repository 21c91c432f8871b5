"""The example of a population: its density and gradient against mpmath, and its fit."""

import runpy
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest
from scipy import special

import priorjit as pj
from priorjit.runtime.cumulating import LEAST_ROWS

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "population.py"))


@pytest.fixture(scope="module")
def population():
    return pj.compile(EXAMPLE["POPULATION"])


def log_density(hyper, events):
    alpha, beta, least, most, width, share, peak, sigma = hyper

    def taper(m):
        inside = 0 < m - least < width
        return (
            1 / (1 + mp.exp(width / (m - least) + width / (m - least - width))) if inside else int(m > least)
        )

    def primary(m):
        power_law = m**-alpha * (1 - alpha) / (most ** (1 - alpha) - least ** (1 - alpha))
        return taper(m) * ((1 - share) * power_law + share * mp.npdf(m, peak, sigma))

    def mass(height, top):
        knots = [least, least + width / 2, least + width, peak, top]
        return mp.quad(height, sorted({knot for knot in knots if knot <= top}), maxdegree=4)

    def secondary(m):
        return taper(m) * m**beta

    total = mass(primary, most)
    return np.array([mp.log(primary(m1) / total * secondary(m2) / mass(secondary, m1)) for m1, m2 in events])


def test_densities_and_gradients_with_and_without_tables(population):
    events, hyper = (
        np.array([[6.0, 5.9], [9.0, 6.0], [35.0, 30.0]]),
        population.hyper | {"beta": 2.0, "least": 4.5},
    )
    with mp.workdps(20):
        values = np.array([mp.mpf(value) for value in hyper.values()])
        logs = log_density(values, events).astype(float)
        slopes = [
            (log_density(values + h, events) - log_density(values - h, events)) / 2e-6
            for h in 1e-6 * np.eye(8)
        ]
    for x in events, np.tile(events, (LEAST_ROWS, 1)):
        assert population.logpdf(x, hyper=hyper)[-3:] == pytest.approx(logs, abs=1e-9)
        found = population.grad_hyper(x, hyper=hyper)[-3:]
        assert found == pytest.approx(np.array(slopes, float).T, rel=1e-7, abs=1e-8)


def test_samples_at_the_edge_and_off_the_support(population):
    near = 5 + np.geomspace(1e-12, 1e-2, LEAST_ROWS)
    logs = population.logpdf(np.c_[near, 5 + 0.999 * (near - 5)])
    assert logs[near > 5 + 1e-8] == pytest.approx(-4.8 / (near - 5)[near > 5 + 1e-8], rel=0.05)
    assert not np.isnan(logs).any()
    assert (population.logpdf(np.tile([[4, 3], [150, 20], [20, 30]], (LEAST_ROWS, 1))) == -np.inf).all()


def test_a_solver_does_not_stop_on_the_steep_edge(population):
    u = np.random.default_rng(0).random((2000, 2))
    assert population.inverse(population.transform(u)) == pytest.approx(u, rel=1e-8)


def test_hyper_parameters_are_recovered(population):
    for name, (value, error) in EXAMPLE["fitted"](population, population.sample(3000, rng=1)).items():
        assert abs(value - population.hyper[name]) < 4 * error < 2.5, name


def test_a_lower_bound_or_both_may_differ_by_row():
    prior = pj.compile("""
        k = Hyper(1.5, low=0)
        a = U(0.1, 9)
        x = FromPdf(v -> v^k * exp(-v), low=a)
        y = FromPdf(v -> v^k * exp(-v), low=a, high=x)
    """)
    rows = prior.sample(LEAST_ROWS, rng=0)
    a, x, y = rows.T

    def logs(k):
        above, beyond = special.gammaincc(k + 1, [a, x])
        return k * np.log(x * y) - x - y - np.log(8.9 * above * (above - beyond)) - 2 * special.gammaln(k + 1)

    assert prior.logpdf(rows, hyper={"k": 2.0}) == pytest.approx(logs(2), abs=1e-8)
    assert prior.grad_hyper(rows)[:, 0] == pytest.approx((logs(1.5001) - logs(1.4999)) / 2e-4, abs=1e-6)
