"""A gradient that exists is right, and one that does not never passes for 0."""

import mpmath as mp
import numba
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import priorjit as pj


def test_a_zero_in_the_data():
    t, x = np.array([0, 1, 10]), np.array([1, 0.05, 1.6, 4.7])
    prior = pj.compile("D = U(0.5, 3)\ny[i] = N(sqrt(2*D*t[i]), 0.1) for i in range(3)", data={"t": t})
    mean = np.sqrt(2 * t)
    assert prior.grad_logpdf(x)[0] == pytest.approx(((x[1:] - mean) / 0.01 * mean / 2).sum())
    assert np.isfinite(prior.jacobian(np.full(4, 0.5))).all()


# Each is added to `a`, at a = 1.5 and zero = 0; then its own derivative by `a`.
STEEP_PARTS = {
    "zero^a": 0,
    "(a * zero)^0.3": 0,
    "hypot(a * zero, zero / a)": 0,
    "atan2(a * zero, a * zero)": 0,
    "acos(1 - a * zero)": 0,
    "sqrt(max(1 - a, 0))": 0,
    "sqrt(floor(a) - 1)": 0,
    "where(a > 2, sqrt(a - 2), 3 * a)": 3,
    "where(a > 1.5, log(a - 1.5), a^2)": 3,
    "1 / (1 + exp(1000 * a))": 0,
    "log(1 / (1 + exp(300 * a)))": -300,
    "1e25 * tanh(20 * a) - 1e25": 8e26 * np.exp(-60),
    "sqrt(exp(-1000 * a))": 0,
    "sqrt(sum(zero * a^k for k in range(1, 12)))": 0,
    "exp(-sqrt((a - 1.5)^2)^2)": 0,
}


def test_a_flat_path_stays_flat_however_steep_its_other_parts():
    lines = ["a = U(1, 2)", *(f"y{k} = a + ({part})" for k, part in enumerate(STEEP_PARTS))]
    slopes = pj.compile("\n".join(lines), data={"zero": 0}).jacobian([0.5])[1:, 0] - 1
    assert dict(zip(STEEP_PARTS, slopes, strict=True)) == pytest.approx(STEEP_PARTS)


def test_a_gradient_that_does_not_exist_is_an_error():
    prior = pj.compile("h = N(0, 1)\nk = N(0, 1)\ny = N(sqrt(h^2 + k^2), 1)")
    with pytest.raises(ValueError, match="no derivative by `h` in row 1"):
        prior.grad_logpdf(np.array([[1.0, 0, 1], [0, 0, 1]]))
    with pytest.raises(ValueError, match="no derivative by `h`:"):
        prior.pullback([0.5, 0.5, 0.5], [0, 0, 1])
    assert prior.pullback([0.5, 0.5, 0.5], [1, 0, 0]) == pytest.approx([np.sqrt(2 * np.pi), 0, 0])
    with pytest.raises(ValueError, match="no derivative by `c`"):
        pj.compile("c = N(0, 1)\ny = sqrt(c * sin(c))").pullback([0.5], [0, 1])
    assert np.isnan(prior.pullback([0.3, 0.5, 0.5], [np.nan, 0, 0])[0])


# At v = 0 and c = 0, the true slope of each is not 0, though the chain rule meets a factor of 0.
CUSPS = [
    *["sqrt(v)^2", "sqrt(v) * sqrt(v)", "hypot(sqrt(v), 1)", "cos(v^0.5)", "exp(sqrt(v)) - sqrt(v)"],
    *["(v^0.3)^3", "acos(1 - v)^2", "sign(c) * sqrt(abs(c))", "sign(c) * log1p(abs(c))", "c * sign(c)"],
    *["exp(log(v))", "1 / (1 + 1 / v)", "sqrt(hypot(c, 1) - 1)", "sqrt(v^1.7)", "max(sqrt(v), -1)^2"],
]
# And each of these has a slope of 0.
TAMED = [
    *["v * sqrt(v)", "(v * sqrt(v))^2", "sqrt(v)^3", "sqrt(v^2 + c^2)^2", "(zero * sqrt(v))^2"],
    *["sqrt(zero * v)^2", "where(v > 1, sqrt(v)^2, 0)", "max(sqrt(v), 1)^2", "floor(sqrt(v))^2"],
    *["zero * sign(c)", "sign(floor(v))", "exp(-1 / v)"],
]


def test_zero_times_infinity_never_passes_for_zero():
    lines = ["v = U(0, 1)", "c = U(-1, 1)", *(f"y{k} = {y}" for k, y in enumerate(CUSPS + TAMED))]
    prior = pj.compile("\n".join(lines), data={"zero": 0})
    weights = np.eye(len(lines))
    assert prior.pullback([0, 0.5], weights[0] + weights[1]).tolist() == [1, 2]
    for y, weight in zip(CUSPS + TAMED, weights[2:], strict=True):
        try:
            found = prior.pullback([0, 0.5], weight).tolist()
        except ValueError as error:
            found = "no derivative" in str(error)
        assert found == (True if y in CUSPS else [0, 0]), y
    u, step = np.array([0.3, 0.6]), 1e-6 * np.eye(2)
    differences = (prior.transform(u + step) - prior.transform(u - step)).T / 2e-6
    assert prior.jacobian(u) == pytest.approx(differences, abs=1e-7)


def test_cusps_in_a_plate_and_in_a_hyper_parameter():
    text = "v = U(0, 1, size=9)\ny = (t * sqrt(v))^2\nlast = cumsum(sqrt(v[:8] * t[:8]))[7]^2"
    prior, weights = pj.compile(text, data={"t": np.arange(9.0)}), np.eye(19)
    u = np.r_[0, 0.5, 0, [0.5] * 6]
    assert prior.pullback(u, weights[9] + weights[10]) == pytest.approx(weights[1, :9])
    for column in 11, 18:
        with pytest.raises(ValueError, match=r"no derivative by `v\[2\]`"):
            prior.pullback(u, weights[column])
    prior = pj.compile("h = Hyper(0, low=0)\nx = N(sqrt(h), 1)")
    assert prior.grad_logpdf([1]) == -1 and prior.at(h=4).grad_hyper([0]) == -0.5
    with pytest.raises(ValueError, match="no derivative by `h`"):
        prior.grad_hyper([0])


def test_a_cusp_under_a_density():
    prior = pj.compile("v = U(0, 1)\ny = N(sqrt(v), 1)\nz = N(v * sqrt(v), 1)")
    with pytest.raises(ValueError, match="no derivative by `v` in row 1"):
        prior.grad_logpdf([[0.25, 0, 0], [0, 0, 0]])
    assert prior.grad_logpdf([0.25, 0, 0.125]) == pytest.approx([-0.5, 0.5, 0])
    assert prior.grad_logpdf([-1, 0, 0]).tolist() == [0, 0, 0]
    assert pj.compile("v = U(0, 1)\ny = 2 * sqrt(v)").jacobian([0])[1, 0] == np.inf


@pytest.mark.parametrize(
    "text", ["x = N(0, 1)\nr = sqrt(max(x, 0))", "x = U(0, 10)\nr = 1/(1 + exp(-(x - 8)/0.01))"]
)
def test_hmc_keeps_a_flat_region(text):
    @numba.njit
    def loglike(x, gradient):
        gradient[1] = 1 - x[1]
        return -0.5 * (x[1] - 1) ** 2

    gradient = np.empty(1)
    value = pj.samplers.log_density(pj.compile(text), loglike)(np.array([-2.0]), gradient)
    assert (value, gradient[0]) == pytest.approx((stats.norm.logpdf(-2) - 0.5, 2))


def test_a_window_far_from_the_mean():
    def density(m, s, x):
        flip = 1 if m > 0 else -1
        return mp.log(mp.npdf(x, m, s) / abs(mp.ncdf(flip * (1 - m) / s) - mp.ncdf(-flip * m / s)))

    prior = pj.compile("m = U(-5, 5)\ns = U(0, 1)\nx = TruncatedNormal(m, s, 0, 1)")
    for point in [2.0, 1e-4, 1 - 5e-9], [-1.0, 1e-9, 3e-18], [-0.5, 0.02, 1e-3]:
        with mp.workdps(90):
            exact = [*map(mp.mpf, point)]
            true = [float(mp.diff(density, exact, order, h=1e-40)) for order in np.eye(3, dtype=int).tolist()]
            assert prior.logpdf(point) == pytest.approx(float(density(*exact)) - np.log(10), rel=1e-12)
        assert prior.grad_logpdf(point) == pytest.approx(true, rel=1e-9)
    assert prior.transform([0.4, 1e-9, 0.3])[2] == pytest.approx(-1e-18 * np.log(0.7), rel=1e-12, abs=0)


def test_other_laws_cut_far_out():
    # Each law's density and its mass above x, in terms of its scale; then the scale, and a value.
    laws = {
        "Gamma(2.5, scale=s0)": (lambda x, s: mp.gammainc(2.5, x / s, mp.inf), 1e-7, 1 + 3e-7),
        "LogNormal(-1, s1)": (lambda x, s: mp.ncdf(-(mp.log(x) + 1) / s), 2e-4, 1 + 1e-7),
        "Mixture([N(0, s2), N(0.5, s2)])": (
            lambda x, s: mp.ncdf(-x / s) + mp.ncdf((0.5 - x) / s),
            1e-4,
            1 + 6e-8,
        ),
    }
    lines = [f"s{k} = U(0, 1)\nx{k} = Truncated({law}, low=1)" for k, law in enumerate(laws)]
    found = pj.compile("\n".join(lines)).grad_logpdf([v for _, *point in laws.values() for v in point])
    for (above, scale, x), slope in zip(laws.values(), found[::2], strict=True):
        with mp.workdps(60):
            by_x, both = (mp.diff(above, (x, scale), order, h=1e-20) for order in [(1, 0), (1, 1)])
            true = both / by_x - mp.diff(above, (1, scale), (0, 1), h=1e-20) / above(1, mp.mpf(scale))
        assert slope == pytest.approx(float(true), rel=1e-6)


def test_a_score_that_overflows_where_there_is_no_mass():
    prior = pj.compile("a = U(0.2, 0.8)\nx = FromCdf(v -> 1 / (1 + v^(-1/a)), low=0)")
    a, x = prior.sample(20, 0).T
    slopes = (stats.fisk.logpdf(x, 1 / (a + 1e-6)) - stats.fisk.logpdf(x, 1 / (a - 1e-6))) / 2e-6
    assert prior.grad_logpdf(np.c_[a, x])[:, 0] == pytest.approx(slopes, rel=1e-6)


def test_a_half_t_with_a_free_scale():
    prior = pj.compile("s = U(1, 2)\nx = Truncated(StudentT(3, 0, s), low=0)")
    assert prior.pullback([0.5, 0.4], [0, 1])[0] == pytest.approx(stats.t(3).ppf(0.7))


def test_a_draw_on_its_bound_moves_with_the_bound():
    prior = pj.compile("low = U(1, 2)\nx = TruncatedNormal(0, 1, low=low)\ny = Weibull(low, 1)")
    assert prior.pullback([0.5, 0, 0], [0, 1, 1])[0] == pytest.approx(1)


def test_a_scale_of_zero_still_has_its_slope():
    prior = pj.compile("s = U(0, 1)\na = HalfNormal(s)\nb = Gamma(2, scale=s)\nc = U(1, 1 + s)")
    expected = [1, stats.halfnorm.ppf(0.3), stats.gamma(2).ppf(0.3), 0.3]
    assert prior.jacobian([0, 0.3, 0.3, 0.3])[:, 0] == pytest.approx(expected)


def test_a_discrete_column_has_no_gradient():
    assert pj.compile("k = Poisson(3)\nx = N(k, 1)").grad_logpdf([2, 3]).tolist() == [0, -1]


def test_cut_counts_have_gradients_by_their_parents():
    prior = pj.compile(
        "m = U(1, 900)\np = U(0, 1)\n"
        "j = Truncated(Poisson(m), 400, 420)\nk = Truncated(Binomial(900, p), low=450)"
    )
    j, k = np.arange(400, 421), np.arange(450, 901)
    mean_j = np.average(j, weights=stats.poisson(430).pmf(j))
    mean_k = np.average(k, weights=stats.binom(900, 0.48).pmf(k))
    expected = [(405 - mean_j) / 430, (452 - mean_k) / 0.48 / 0.52, 0, 0]
    assert prior.grad_logpdf([430, 0.48, 405, 452]) == pytest.approx(expected)


def test_a_named_gradient():
    prior = pj.compile("a = U(0, 1)\nb = U(0, 10)")
    assert prior.pullback([0.5, 0.5], pd.Series({"b": 1.0, "a": 0.0})) == pytest.approx([0, 10])


# The log of the mass above x if side > 0, else below it.
LOG_TAILS = {
    "Exponential(rate=t)": lambda x, t, side: -t * x,
    "HalfNormal(t)": lambda x, t, side: mp.log(mp.erfc(x / t / mp.sqrt(2))),
    "Gamma(3, scale=t)": lambda x, t, side: mp.log(mp.gammainc(3, x / t, mp.inf, regularized=True)),
    "Logistic(t, 2)": lambda x, t, side: -mp.log1p(mp.exp(side * (x - t) / 2)),
    "TruncatedNormal(t, 2, low=0)": lambda x, t, side: mp.log(mp.ncdf((t - x) / 2) / mp.ncdf(t / 2)),
    "Mixture([N(t, 1), N(0, 3)])": lambda x, t, side: mp.log(
        (mp.ncdf(side * (t - x)) + mp.ncdf(-side * x / 3)) / 2
    ),
    "FromPdf(v -> v * exp(-v^2), 0, inf)": lambda x, t, side: -x * x,
}


@pytest.mark.parametrize("z", [29.0, 40.0, 300.0, -60.0])
def test_the_normal_space_has_no_end(z, deep_prior):
    point = np.r_[0, [z] * len(LOG_TAILS)]
    x, side, gradient = deep_prior.from_normal(point), np.sign(z), np.empty(len(point))
    for column, (law, log_tail) in enumerate(LOG_TAILS.items(), 1):
        if z < 0 and not law.startswith(("Logistic", "Mixture")):
            assert 0 < x[column] < 1e-250
            continue
        deep_prior.kernels.normal_pullback(point, np.eye(len(point))[column], gradient)
        with mp.workdps(40):
            at = mp.mpf(x[column]), mp.mpf(1.5), side
            assert float(log_tail(*at)) == pytest.approx(special.log_ndtr(-abs(z)), rel=1e-10), law
            by_x, by_t = (mp.diff(log_tail, at, order) for order in [(1, 0, 0), (0, 1, 0)])
            by_z = mp.diff(lambda z: mp.log(mp.ncdf(-abs(z))), z)
        expected = [float(-by_t / by_x) * stats.norm.pdf(0), float(by_z / by_x)]
        assert gradient[[0, column]] == pytest.approx(expected, rel=1e-7, abs=1e-12), law


@pytest.fixture(scope="module")
def deep_prior():
    return pj.compile("\n".join(["t = U(1, 2)", *(f"x{k} = {law}" for k, law in enumerate(LOG_TAILS))]))


def test_ordered_draws_from_a_tabulated_density():
    prior = pj.compile("x = Ordered(FromPdf(v -> v^0.8 * exp(-v), 0, inf), 2)")
    first = prior.from_normal([50, 0])[0]
    assert 2 * float(mp.log(mp.gammainc(1.8, first, regularized=True))) == pytest.approx(
        special.log_ndtr(-50)
    )
    assert prior.compiled.program("normal_pullback").inputs == 2


def test_ordered_draws_and_counts_far_out():
    prior = pj.compile("x = Ordered(N(0, 1), 2)\nk = Poisson(3)")
    for z in -50, 60:
        first, second, count = prior.from_normal([z, 0, abs(z)])
        level = special.log_ndtr(-abs(z))
        assert (
            2 * special.log_ndtr(-first) if z > 0 else np.log(2) + special.log_ndtr(first)
        ) == pytest.approx(level)
        assert special.log_ndtr(-second) - special.log_ndtr(-first) == pytest.approx(np.log(0.5))
        above = [mp.log(mp.gammainc(k + 1, 0, 3, regularized=True)) for k in (count - 1, count)]
        assert above[0] > level >= above[1]
