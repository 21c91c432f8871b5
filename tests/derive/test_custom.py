"""Users' own densities and CDFs, tables and samples."""

import mpmath as mp
import numpy as np
import pytest
import truth
from scipy import stats

import priorjit as pj

LEVELS = np.array([1e-12, 1e-4, 0.03, 0.31, 0.62, 0.97, 1 - 1e-9])


def peak_on_a_floor(centre, width, low, high):
    return lambda x: ((x - low) / (high - low) + truth.normal((x - centre) / width)) / 2


DENSITIES = {
    "FromPdf(v -> 1 / (v + t), low=0, high=1000)": lambda x: mp.log1p(x) / mp.log(1001),
    "FromPdf(v -> exp(-((v - 0.7312 * t) / 1e-5)^2 / 2), low=0, high=1)": lambda x: truth.normal(
        (x - 0.7312) / 1e-5
    ),
    "FromPdf(v -> 1e-5 * sqrt(2*pi) + exp(-((v - 0.7312*t) / 1e-5)^2 / 2), 0, 1)": peak_on_a_floor(
        0.7312, 1e-5, 0, 1
    ),
    "FromPdf(v -> exp(-(v - 5000 * t)^2 / 2))": lambda x: truth.normal(x - 5000),
    "FromPdf(v -> v^(-0.9 * t) * (1 - v)^(-0.7), low=0, high=1)": lambda x: truth.cdf("Beta", x, (0.1, 0.3)),
    "FromPdf(v -> 1 / (t + v^2))": lambda x: truth.cdf("Cauchy", x, (0, 1)),
    "FromPdf(v -> where(v < t, 3, 1), low=0, high=2)": lambda x: (3 * min(x, 1) + max(x - 1, 0)) / 4,
    "FromCdf(v -> 1 - exp(-(v / (3 * t))^2), low=0, high=inf)": lambda x: truth.cdf("Weibull", x, (2, 3)),
    "Truncated(FromPdf(v -> exp(-(v * t)^2 / 2)), low=45)": lambda x: truth.cdf(
        "TruncatedNormal", x, (0, 1, 45, mp.inf)
    ),
}


@pytest.mark.parametrize(
    ("parent", "tolerance"), [("t = 1", 1e-10), ("t = 1 + 0 * s", 1e-8)], ids=["constant", "dependent"]
)
def test_quantiles(parent, tolerance):
    prior = pj.compile(
        "\n".join(["s = U(0, 1)", *map("x{0[0]} = {0[1]}".format, enumerate(DENSITIES)), parent])
    )
    found = prior.transform(LEVELS[:, None].repeat(prior.ndim, 1))
    with mp.workdps(40):
        for (text, cdf), values in zip(DENSITIES.items(), found.T[1:], strict=False):
            for u, x in zip(LEVELS, values, strict=True):
                assert truth.is_quantile(cdf, u, x, tolerance * abs(x)), (text, u, x)


def test_a_hidden_peak_is_found_and_a_narrower_one_can_be_marked():
    formula = (
        "FromPdf(v -> 1 + exp(-(log(v / 0.7312) / {0})^2 / 2) / ({0} * v * sqrt(2 * pi)), low=0, high=1{1})"
    )
    prior = pj.compile(f"a = {formula.format(3e-6, '')}\nb = {formula.format(1e-9, ', points=[0.7312]')}")
    assert prior.transform([0.2, 0.2]) == pytest.approx(0.4, rel=1e-7)


def test_a_dependent_peak_that_is_narrow_in_the_log():
    prior = pj.compile("P = U(10, 100)\nr = FromPdf(v -> exp(-log(v / P)^2 / 2e-4) / v + 0.002 / v, 1, 1000)")
    period, r = prior.transform(np.c_[np.linspace(0.02, 0.98, 49), np.full(49, 0.5)]).T
    peak = 0.01 * np.sqrt(2 * np.pi)
    below = peak * stats.norm.cdf(np.log(r / period) / 0.01) + 0.002 * np.log(r)
    assert below / (peak + 0.002 * np.log(1000)) == pytest.approx(0.5, abs=1e-7)


def test_a_formula_that_overflows_far_out():
    prior = pj.compile("x = FromPdf(v -> v^3 / (exp(v) - 1), low=0, high=inf)")
    assert prior.logpdf([2.0]) == pytest.approx(np.log(8 / np.expm1(2) * 15 / np.pi**4), abs=1e-10)
    assert prior.logpdf([1000.0]) == pytest.approx(np.log(1e9 * 15 / np.pi**4) - 1000)


def test_a_dependent_density_that_is_improper_is_an_error_for_its_row():
    prior = pj.compile("a = U(0, 2)\nx = FromPdf(v -> (1 + v^2)^-a, low=0, high=inf)")
    assert prior.transform(np.array([[0.5, 0.5]]))[0, 1] == pytest.approx(1, rel=1e-8)
    with pytest.raises(ValueError, match="`x` in row 1"):
        prior.transform(np.array([[0.5, 0.5], [0.1, 0.5]]))


def test_a_table_is_straight_between_its_points():
    prior = pj.compile("x = Tabulated([-1, 0, 1, 4, 9], [0, 0, 5, 0, 0])")
    frozen, u = stats.triang(0.25, 0, 4), np.r_[0, 1e-200, LEVELS[:-1], 1][:, None]
    x = prior.transform(u)
    assert np.allclose(x, frozen.ppf(u), rtol=1e-13, atol=0)
    assert np.allclose(prior.logpdf(x), frozen.logpdf(x[:, 0])) and np.allclose(
        prior.inverse(x), u, rtol=1e-12, atol=0
    )


def test_samples_keep_their_cdf_and_a_histogram_its_bins():
    rng = np.random.default_rng(0)
    samples, weights = np.r_[rng.uniform(0, 3, 2000), rng.normal(3, 0.2, 2000)], rng.random(4000)
    prior = pj.compile(
        "a = Empirical(s)\nb = Empirical(s, weights=w, bins=12)", data={"s": samples, "w": weights}
    )
    u = ((np.arange(20_000) + 0.5) / 20_000)[:, None].repeat(2, 1)
    smooth, binned = prior.transform(u).T
    assert stats.ks_2samp(smooth, samples).statistic < 1 / np.sqrt(4000)
    assert (smooth.mean(), smooth.std()) == pytest.approx((samples.mean(), samples.std()), rel=2e-3)
    assert np.allclose(binned, stats.rv_histogram(np.histogram(samples, 12, weights=weights)).ppf(u[:, 1]))


@pytest.mark.parametrize(
    ("text", "frozen"),
    [
        ("Truncated(Gumbel(0, 1), low=900)", stats.expon(900)),
        ("Truncated(Weibull(5, 1), high=1e-100)", stats.powerlaw(5, 0, 1e-100)),
        ("Truncated(Kumaraswamy(200, 2), high=1e-3)", stats.powerlaw(200, 0, 1e-3)),
        ("Truncated(Gamma(200, scale=1), high=1e-20)", stats.powerlaw(200, 0, 1e-20)),
        ("Truncated(Cauchy(0, 1), low=1e200)", stats.pareto(1, scale=1e200)),
        ("TruncatedNormal(0, 1e10, -1, 2)", stats.uniform(-1, 3)),
        ("FromCdf(v -> v / (1 + v), low=0)", stats.lomax(1)),
        ("FromCdf(v -> (1 + tanh(v / 2)) / 2)", stats.logistic()),
    ],
)
def test_tails_that_underflow_or_cancel_as_written(text, frozen):
    assert np.allclose(
        pj.compile(f"x = {text}").transform(LEVELS[:, None])[:, 0], frozen.ppf(LEVELS), rtol=1e-10, atol=0
    )


@pytest.mark.parametrize("shape", [1e-6, 2e3, 2e4])
def test_extreme_gamma_shapes(shape):
    levels = np.r_[1e-100, LEVELS, 1 - 1e-4]
    with mp.workdps(30):
        for u, x in zip(
            levels, pj.compile(f"x = Gamma({shape}, scale=1)").transform(levels[:, None])[:, 0], strict=True
        ):
            assert truth.is_quantile(lambda v: truth.cdf("Gamma", v, (shape, 1)), u, x, 1e-12 * x)


def test_the_centre_of_the_cube_is_not_in_a_gap():
    prior = pj.compile("x = Mixture([U(0, 1), U(2, 3)])")
    assert prior.logpdf(prior.transform([0.5])) == pytest.approx(np.log(0.5))


def test_a_tail_that_is_carried_from_step_to_step():
    prior = pj.compile("a = -1 + LogUniform(0.02, 30)\nx = FromPdf(v -> v^a * exp(-v), 0, inf)")
    u = np.random.default_rng(0).random((400, 2))
    u[:40, 1], u[40:80, 1] = np.geomspace(1e-9, 0.1, 40), 1 - np.geomspace(1e-9, 0.1, 40)
    a, x = prior.transform(u).T
    expected = np.where(u[:, 1] < 0.5, stats.gamma.ppf(u[:, 1], a + 1), stats.gamma.isf(1 - u[:, 1], a + 1))
    assert x == pytest.approx(expected, rel=1e-9, abs=1e-290)
    assert [prior.transform(row)[1] for row in u] == pytest.approx(expected, rel=1e-9, abs=1e-290)
