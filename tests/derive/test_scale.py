"""The same answer in any units; peaks that are found; and no NaN in silence."""

import mpmath as mp
import numpy as np
import pytest
import truth
from scipy import integrate, special, stats

import priorjit as pj

U = np.linspace(0.02, 0.98, 17)


@pytest.mark.parametrize("slope", ["U(-2, 0)", "-0.5"])
@pytest.mark.parametrize("unit", [1e-30, 7, 1e52])
def test_a_density_in_physical_units(unit, slope):
    formula = f"FromPdf(v -> (v/{unit})^a * exp(-v/{unit}), low={unit / 1000}, high=inf)"
    prior, gamma = pj.compile(f"a = {slope}\nL = {formula}"), stats.gamma(0.5)
    x = prior.transform(np.c_[np.full(len(U), 0.75), U][:, -prior.ndim :])
    assert x[:, -1] / unit == pytest.approx(gamma.isf((1 - U) * gamma.sf(1e-3)), rel=1e-7)
    expected = gamma.logpdf(x[:, -1] / unit) - gamma.logsf(1e-3) - np.log(unit * prior.ndim)
    assert prior.logpdf(x) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("unit", [1e-30, 1e50])
def test_closed_tails_in_physical_units(unit):
    prior = pj.compile(
        f"s = U({unit}, {3 * unit})\n"
        "x = FromPdf(v -> exp(-v/s) - exp(-2*v/s), 0, inf)\n"
        "y = FromCdf(v -> exp(v/s) / (1 + exp(v/s)))"
    )
    u = np.r_[1e-9, U, 1 - 1e-9]
    _, x, y = prior.transform(np.c_[np.full(len(u), 0.5), u, u]).T / (2 * unit)
    assert x == pytest.approx(stats.exponweib(2, 1).ppf(u), rel=1e-7)
    assert y == pytest.approx(special.logit(u), abs=1e-7)


# A peak of width w and of area about 1, on a floor from 0 to 100; then where it is, given mu = 37.
PEAKS = {
    "exp(-0.5*((v + sqrt(v) - mu)/w)^2)/w": [((np.sqrt(149) - 1) / 2) ** 2],
    "exp(-0.5*(v^2 - 2*v*mu + mu^2)/(1e3*w)^2)/(1e3*w)": [37],
    "exp(-0.5*(sin(pi*(v - 5)/mu)/w)^2)/(100*w)": [5, 42, 79],
    "where(abs(v + log(1 + v) - mu) < w, 1/w, 0)": [float(special.lambertw(np.exp(38)).real) - 1],
}


@pytest.mark.parametrize("parent", ["U(30, 44)", "37"])
@pytest.mark.parametrize("peak", PEAKS)
def test_a_narrow_peak_with_no_formula_for_its_place(peak, parent):
    prior = pj.compile(f"mu = {parent}\nw = 1e-6\nx = FromPdf(v -> 0.01 + {peak}, low=0, high=100)")
    u = np.c_[np.full(len(U), 0.5), U][:, -prior.ndim :]
    x = prior.transform(u)[:, -1]
    near = abs(x[:, None] - PEAKS[peak]) < 0.01
    assert near.any(axis=0).all() and 0.4 < near.any(axis=1).mean() < 0.8


@pytest.mark.parametrize("term", ["cosh(v) - 1.9709", "abs(abs(v) - 3) - 1", "((v^2 - 9)^2 - 4) / 30"])
def test_every_root_of_a_term_is_a_peak(term):
    prior = pj.compile(f"x = FromPdf(v -> 1 + 1e7 * exp(-0.5 * (({term}) / 1e-7)^2), low=-10, high=11)")
    assert prior.inverse([0.1])[0] - prior.inverse([-10])[0] == pytest.approx(
        1 - prior.inverse([-0.1])[0] - np.exp(prior.logpdf([0])), rel=1e-6
    )
    assert prior.logpdf([0]) < -np.log(23)


def test_a_dependent_comb_in_one_formula():
    prior = pj.compile(
        "P = U(1, 2)\n"
        "x = FromPdf(v -> 1 + sum(1e5 * exp(-((v - n*P) / 1e-5)^2) for n in range(1, 21)), 0, 50)"
    )
    assert prior.logpdf([1.5, 0.1]) == pytest.approx(-np.log(50 + 20 * np.sqrt(np.pi)), abs=1e-7)


def test_a_jump_with_no_formula_for_its_place():
    prior = pj.compile("mu = U(1, 3)\nx = FromPdf(v -> where(v + v^3 < mu, 3, 1), 0, 2)")
    assert prior.logpdf([2, 0.5]) == pytest.approx(np.log(3 / 4 / 2), abs=1e-9)
    with pytest.raises(ValueError, match="no derivative by `mu`"):
        prior.grad_logpdf([2, 0.5])


def test_a_power_law_that_barely_converges():
    prior = pj.compile("a = U(-2, 0)\nx = FromPdf(v -> v^a, low=1, high=inf)")
    for a in -1.5, -1.01:
        assert prior.logpdf([a, 3]) == pytest.approx(stats.pareto(-a - 1).logpdf(3) - np.log(2), abs=1e-7)
    with pytest.raises(ValueError, match="improper"):
        prior.logpdf([-0.9, 3])


def test_overflow_is_no_silent_nan():
    with pytest.raises(ValueError, match="`y`.*undefined"):
        pj.compile("x = U(0, 1000)\ny = max(0, exp(x)/(1 + exp(x)))").transform([0.9])
    with pytest.raises(ValueError, match="`k`.*between 0 and 1"):
        pj.compile("x = U(-1, 1)\nk = Bernoulli(sqrt(x))").transform([0.1, 0.5])


def test_whole_logarithms_and_roots():
    text = "k = DiscreteUniform(1, 22)\nthird = 0.25 + 0*k\na = log2(2^k)\nb = log10(10^k)\nc = (k^4)^third"
    k, _, *found = pj.compile(text).transform((np.arange(22)[:, None] + 0.5) / 22).T
    assert (np.array(found) == k).all()


def test_a_table_at_the_floor_of_floats():
    with mp.workdps(50):
        u = float(mp.betainc(0.13, 0.0088, 0, mp.mpf("1e-300"), regularized=True))
    assert pj.compile("x = BetaPrime(0.13, 0.0088)").transform([u])[0] / 1e-300 == pytest.approx(1, rel=1e-11)


# The CDF given the scale; then the scale, and a value that is no float once it is divided by that.
EXTREMES = {
    "Gamma(0.002 * t, scale={})": (lambda x, t, s: truth.gamma(x / s, 0.002 * t), 1e50, 1e-290),
    "InverseGamma(0.004 * t, {})": (lambda x, t, s: 1 - truth.gamma(s / x, 0.004 * t), 1e-30, 1e300),
    "Weibull(0.003 * t, {})": (lambda x, t, s: -mp.expm1(-((x / s) ** (0.003 * t))), 1e40, 1e-280),
    "StudentT(0.01 * t, 0, {})": (lambda x, t, s: truth.student(x, 0.01 * t, 0, s), 1e-30, -1e290),
}


def test_values_that_are_floats_only_at_their_own_scale():
    lines = [f"x{k} = {law.format(scale)}" for k, (law, (_, scale, _)) in enumerate(EXTREMES.items())]
    prior, x = pj.compile("\n".join(["t = U(0.5, 1.5)", *lines])), [1, *(x for *_, x in EXTREMES.values())]
    with mp.workdps(40):
        points = [(cdf, [mp.mpf(x), mp.mpf(1), mp.mpf(scale)]) for cdf, scale, x in EXTREMES.values()]
        u = [0.5, *(float(cdf(*point)) for cdf, point in points)]
        by_t = [mp.diff(cdf, point, (0, 1, 0)) for cdf, point in points]
        by_x = [mp.diff(cdf, point, (1, 0, 0), h=point[0] * 1e-15) for cdf, point in points]
    assert prior.transform(u) == pytest.approx(x, rel=1e-10, abs=0)
    assert prior.inverse(x) == pytest.approx(u, rel=1e-10)
    slopes = [float(-a / b) for a, b in zip(by_t, by_x, strict=True)]
    assert prior.jacobian(u)[1:, 0] == pytest.approx(slopes, rel=1e-8, abs=0)


def test_a_cut_von_mises():
    def mass(high):
        return integrate.quad(lambda a: np.exp(2 * np.cos(a - 0.3)), 0, high, epsabs=0)[0]

    u = np.r_[1e-15, U]
    x = pj.compile("a = Truncated(VonMises(0.3, 2), 0, 2)").transform(u[:, None])[:, 0]
    assert [mass(value) / mass(2) for value in x] == pytest.approx(u, rel=1e-10, abs=0)
