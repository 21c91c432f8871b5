"""Declared priors under normal noise, against numerical integration and SciPy's optimisers."""

import pickle

import numpy as np
import pytest
from calibration import point_laplace
from integration import by_integration
from scipy import optimize, stats

import priorjit as pj
from priorjit.shrinkage import DeclaredPrior

# Each part is tried alone, by the weights of one mixture, so that all share their kernels.
PARTS = {
    "m": lambda m, t: float(m),
    "N(m, t)": stats.norm,
    "HalfNormal(t)": lambda m, t: stats.halfnorm(scale=t),
    "TruncatedNormal(m, t, -0.5, 3)": lambda m, t: stats.truncnorm((-0.5 - m) / t, (3 - m) / t, m, t),
    "Uniform(m - t, m + t)": lambda m, t: stats.uniform(m - t, 2 * t),
    "Exponential(scale=t)": lambda m, t: stats.expon(scale=t),
    "Laplace(m, t)": stats.laplace,
    "Cauchy(m, t)": stats.cauchy,
    "StudentT(2 * t, m, 2)": lambda m, t: stats.t(2 * t, m, 2),
    "Gamma(0.3, scale=t)": lambda m, t: stats.gamma(0.3, scale=t),
}
EVERY_KIND = f"""
    m = Hyper(0.5)
    t = Hyper(2, low=0)
    w = Hyper({[0.1] * len(PARTS)}, low=0, total=1)
    b = Mixture([{", ".join(PARTS)}], w)
"""
POINT_LAPLACE = """
    null  = Hyper(0.5, low=0, high=1)
    mode  = Hyper(0)
    scale = Hyper(1, low=0)
    b     = Mixture([mode, Laplace(mode, scale)], weights=[null, 1 - null])
"""
# Near the prior; at least 40 standard errors beyond it, under errors of several sizes; sharp; vague.
ROWS = [(0.7, 1), (-3, 0.5), (44, 1), (-42, 1), (7, 0.1), (-5.5, 0.1), (2e4, 500), (0.5001, 1e-4), (1, 1e5)]


def estimates(size=300):
    rng = np.random.default_rng(0)
    s = rng.uniform(0.5, 2, size)
    return rng.laplace(0, 3, size) * (rng.random(size) < 0.4) + s * rng.normal(size=size), s


def assert_matches_integration(g, parts, rows=ROWS):
    for x, s in rows:
        post, (loglik, mean, sd, below) = pj.posterior(x, s, g), by_integration(parts, x, s, 0.6)
        assert post.loglik == pytest.approx(loglik, rel=1e-14, abs=1e-8)
        assert post.mean == pytest.approx(mean, rel=1e-15, abs=1e-8 * sd)
        assert post.sd == pytest.approx(sd, rel=1e-8, abs=1e-15)
        assert post.cdf(0.6) == pytest.approx(below, abs=1e-8)


@pytest.mark.parametrize("part", PARTS)
def test_each_kind_of_part_matches_integration(part):
    g = pj.compile(EVERY_KIND).at(w=[float(part == other) for other in PARTS])
    assert_matches_integration(g, [(1, PARTS[part](0.5, 2))])


def test_tails_hold_far_beyond_a_bound():
    """There the likelihood is exponential, so a gamma prior gives a gamma posterior."""
    x, g = np.array([-1e4, -1e5, -1e7]), pj.compile(EVERY_KIND).at(w=np.eye(10)[9])
    post = pj.posterior(x, 1, g)
    assert post.cdf(0.3 / (0.5 - x)) == pytest.approx(stats.gamma(0.3).cdf(0.3), abs=1e-7)


def test_the_gradient_matches_differences_of_integrals():
    rows, weights = [(0.7, 1), (-3, 0.5), (9, 0.2), (3, 9)], np.full(len(PARTS), 0.1)

    def loglik(values):
        parts = [(w, part(*values[:2])) for w, part in zip(values[2:], PARTS.values(), strict=True)]
        return sum(by_integration(parts, *row)[0] for row in rows)

    slopes = DeclaredPrior(pj.compile(EVERY_KIND)).gradient(*np.transpose(rows))[1]
    for direction in [*np.eye(12)[:2], np.r_[0, 0, np.linspace(-1, 1, 10)]]:
        above, below = (loglik(np.r_[0.5, 2, weights] + step * direction) for step in (1e-5, -1e-5))
        assert slopes @ direction == pytest.approx((above - below) / 2e-5, abs=1e-6)


def test_a_cut_and_mirrored_mixture_matches_integration():
    g = pj.compile("b = 1 - 2 * Truncated(Mixture([0, -1, Laplace(-3, 1), Uniform(-2, 1)]), low=-0.5)")
    masses = np.array([1, np.exp(-2.5) / 2, 0.5])
    parts = [1.0, stats.weibull_max(1, 2, 2), stats.uniform(-1, 3)]
    assert_matches_integration(g, list(zip(masses / masses.sum(), parts, strict=True)), ROWS[:6])


def test_a_users_density_is_normalised():
    g = pj.compile("t = Hyper(0.5, low=0)\nb = FromPdf(v -> 3 * pdf(N(0, t), v) + pdf(Cauchy(0, 1), v))")
    parts = [(0.75, stats.norm(0, 0.5)), (0.25, stats.cauchy())]
    expected = [by_integration(parts, *row)[0] for row in ROWS]
    assert DeclaredPrior(g).log_marginal(*np.transpose(ROWS)) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (1e4, 1), (-3e-9, 1e-9), (0, 1e30)])
def test_a_fit_sets_the_hypers_wherever_the_data_lie(shift, unit):
    (x, s), g = estimates(), pj.compile(POINT_LAPLACE)

    def loss(values):
        null, z, scale = values[0], x - values[1], values[2]
        halves = sum(np.exp(-side * z / scale) * stats.norm.cdf(side * z / s - s / scale) for side in (1, -1))
        slab = np.exp((s / scale) ** 2 / 2) * halves / (2 * scale)
        return -np.log(null * stats.norm.pdf(z, 0, s) + (1 - null) * slab).sum() - 9 * np.log(null)

    best = optimize.minimize(
        loss, [0.6, 0, 3], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-10}
    ).x
    fit = pickle.loads(pickle.dumps(pj.fit_normal_means(shift + unit * x, unit * s, g)))
    null, mode, scale = fit.prior.hyper.values()
    assert fit.converged and [null, (mode - shift) / unit, scale / unit] == pytest.approx(best, abs=1e-4)
    assert isinstance(fit.prior, pj.Prior) and g.hyper == {"null": 0.5, "mode": 0, "scale": 1}


def test_the_em_step_is_the_textbooks():
    (x, s), g = estimates(), DeclaredPrior(pj.compile(POINT_LAPLACE))
    halves = [[(0.25, part)] for part in (stats.expon(), stats.weibull_max(1))]
    logs, means = np.array(
        [[by_integration(half, *row)[:2] for row in zip(x[:9], s[:9], strict=True)] for half in halves]
    ).T
    shares = np.exp(logs) / (0.5 * stats.norm.pdf(x[:9], 0, s[:9]) + np.exp(logs).sum(axis=1))[:, None]
    expected = [1 - shares.sum() / 9, 0, np.sum(shares * np.abs(means)) / shares.sum()]
    assert g.kernels.em_step(x[:9], s[:9], g.w) == pytest.approx(expected, rel=1e-9)


def test_regression_and_trends_fit_a_declared_prior():
    rng, g = np.random.default_rng(1), pj.compile(POINT_LAPLACE.replace("Hyper(0)", "0"))
    X = rng.normal(size=(100, 40))
    y = X[:, :2] @ [3, -2] + rng.normal(size=100)
    ours, by_marginal = (pj.fit_regression(X, y, each, method="coordinate") for each in (g, point_laplace()))
    assert ours.elbo == pytest.approx(by_marginal.elbo, abs=1e-5)
    assert 1 / ours.prior.hyper["scale"] == pytest.approx(by_marginal.prior.parameters["a"], rel=1e-3)
    trend = pj.fit_trend(np.repeat([0.0, 4.0, 1.0], 60) + 0.3 * rng.normal(size=180), 0, g)
    assert list(trend.knots) == [60, 120] and trend.prior.hyper["null"] > 0.95


def test_ash_in_text_is_the_class():
    (x, s), options = estimates(), {"parts": "half-uniform", "mode": 0.5}
    text = f'w = Hyper({[0.2] * 5}, low=0, total=1)\nb = Ash([0, 3, 20], w, parts="half-uniform", mode=0.5)'
    written, built_in = (
        pj.fit_normal_means(x, s, g) for g in (pj.compile(text), pj.Ash([0, 3, 20], **options))
    )
    assert written.prior.hyper["w"] == pytest.approx(built_in.prior.w, abs=1e-7)


def test_the_built_in_priors_in_text_have_their_densities():
    b, ash = np.array([[-1.5], [0.3]]), pj.compile("b = Ash([0, 1, 3], sparsity=0.8)")
    assert np.exp(ash.logpdf(b)) == pytest.approx(stats.norm.pdf(b, 0, [1, 3]) @ [0.1, 0.1])
    spike = pj.compile("b = PointNormal(0.9, s2=4)")
    assert np.exp(spike.logpdf(b)) == pytest.approx(0.1 * stats.norm.pdf(b[:, 0], 0, 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t = HalfNormal(1)\nb = N(0, t)", r"one column, but this has 2 \(t, b\); declare as Hyper"),
        ("b = N(0, 1)\nrequire b > 0", "use Truncated"),
        ("b = exp(N(0, 1))", "cannot take another function"),
        ("b = Mixture([N(0, 1), Poisson(3)])", "whole numbers"),
        ("b = Tabulated([0, 1, 2], [1, 2, 1])", "is a table"),
        ("t = Hyper(1)\nb = N(0, interp(t, [0, 1, 9], [1, 2, 5]))", "through a table"),
        ("w = Hyper([0.5, 0.5], total=1)\nb = N(w[0], 1)", "`w`, which has a `total`, to have a `low`"),
        ("c = Hyper(1)\nb = FromPdf(v -> where(v < c, 1, 2), 0, 3)", "a Hyper moves a `where`"),
        ("b = Ash([0, 1], [0.5, 0.6])", "`wk` of Ash must sum to 1"),
        ('b = Ash([0, 1], parts="flat")', "`parts` of Ash must be one of"),
    ],
)
def test_what_a_fit_cannot_take_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        pj.fit_normal_means(*estimates(), pj.compile(text))


def test_a_prior_with_no_variance_refuses_a_row_with_no_information():
    g = pj.compile(EVERY_KIND)
    with pytest.raises(ValueError, match="`s` is inf in row 1"):
        pj.posterior([1, 2], [1, np.inf], g)
    assert pj.posterior(2, np.inf, g.at(w=np.eye(10)[9])).sd == pytest.approx(stats.gamma(0.3, scale=2).std())
