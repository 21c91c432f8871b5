"""Ash's uniform parts and its mode, against SciPy and ashr."""

import pickle

import numpy as np
import pytest
from integration import by_integration
from scipy import stats

import priorjit as pj
from priorjit.shrinkage import (
    Ash,
    GridWarning,
    PointNormal,
    fit_normal_means,
    fit_regression,
    fit_trend,
    posterior,
)


def skewed(size=400):
    rng = np.random.default_rng(0)
    s = rng.uniform(0.5, 2, size)
    return 5 + rng.exponential(3, size) * (rng.random(size) < 0.4) + s * rng.normal(size=size), s


def test_gradvis_defaults_are_accepted():
    assert list(PointNormal(sparsity=None, s2=None).w) == [0.5, 1.0]
    assert Ash(np.arange(4.0), wk=None, smbase=np.exp(1), sparsity=None, scaled=True).w == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        ("uniform", [2.0, stats.uniform(1.99, 0.02), stats.uniform(-1, 6)]),
        (
            "half-uniform",
            [
                2.0,
                stats.uniform(2, 0.01),
                stats.uniform(2, 3),
                stats.uniform(1.99, 0.01),
                stats.uniform(-1, 3),
            ],
        ),
    ],
)
def test_the_posterior_matches_integration(parts, expected):
    g, rows = Ash([0, 0.01, 3], parts=parts, mode=2), [(2.5, 1), (45, 1), (-5, 0.1), (300, 1e3), (4, 1e-3)]
    post = pickle.loads(pickle.dumps(posterior(*np.transpose(rows), g)))
    truth = [by_integration([(1 / g.k, part) for part in expected], *row, 2.004) for row in rows]
    found = [g.log_marginal(*np.transpose(rows)), post.mean, post.sd, post.cdf(2.004)]
    np.testing.assert_allclose(np.transpose(found), truth, rtol=1e-9, atol=1e-12)
    assert np.mean(post.sample(4000, seed=0) <= 2.004, axis=0) == pytest.approx(post.cdf(2.004), abs=0.03)
    mixture = sum(part.cdf(3) for part in expected[1:]) + 1
    assert np.mean(g.sample(4000, seed=0) <= 3) == pytest.approx(mixture / g.k, abs=0.03)


# ashr 2.2-63 on `skewed()` with prior="uniform": its log-likelihood at mode 0, and at mode="estimate".
@pytest.mark.parametrize(
    ("parts", "at_zero", "at_best"),
    [
        ("normal", -1344.047987327, -916.324253764),
        ("uniform", -1301.905133673, -915.518100517),
        ("half-uniform", -1027.173255479, -877.445592625),
        ("positive", -1027.173255479, -877.759026149),
    ],
)
def test_fits_reach_ashrs_likelihood(parts, at_zero, at_best):
    fixed, free = (fit_normal_means(*skewed(), Ash(parts=parts, mode=mode), 1) for mode in (0, "estimate"))
    assert fixed.converged and fixed.loglik == pytest.approx(at_zero, abs=1e-6)
    assert free.converged and at_best - 1e-7 <= free.loglik < at_best + 0.1


def test_the_mode_of_the_raw_baseball_data(shared):
    x, s = np.loadtxt(shared / "reference/shrinkage/normal_means.csv", delimiter=",", skiprows=1).T
    g = Ash(mode="estimate")
    fit = fit_normal_means(x + 0.307, s, g)
    assert fit.loglik == pytest.approx(988.083, abs=1e-3)  # ashr's
    assert fit.prior.mode == pytest.approx(0.3015, abs=1e-4) and g.mode == "estimate"


def test_a_mode_shifts_everything():
    x, s = skewed()
    for df in (None, 5):
        plain, moved = fit_normal_means(x - 5, s, df=df), fit_normal_means(x, s, Ash(mode=5), df=df)
        np.testing.assert_allclose(moved.mean - 5, plain.mean, atol=1e-6)
        np.testing.assert_allclose(np.subtract(moved.interval(), 5), plain.interval(), atol=1e-5)


def test_the_mode_of_many_rows_is_a_peak_for_all_of_them():
    x, s = skewed(12_000)
    fit = fit_normal_means(1e-6 * x + 1, 1e-6 * s, Ash(mode="estimate"))
    for move in (-1e-8, 1e-8):
        assert fit_normal_means(1e-6 * x + 1, 1e-6 * s, Ash(mode=fit.prior.mode + move)).loglik < fit.loglik


def test_positive_parts_keep_to_their_side():
    x, s = skewed()
    fit = fit_normal_means(x, s, Ash(parts="positive", mode=5))
    assert fit.mean.min() >= 5 and fit.interval()[0].min() == 5
    with pytest.warns(GridWarning):
        fit_normal_means(x, s, Ash([0, 1], parts="half-uniform", mode=5))


def test_regression_and_trends_take_uniform_parts():
    rng, g = np.random.default_rng(1), Ash(parts="half-uniform")
    X = rng.normal(size=(100, 40))
    y = X[:, :2] @ [3, -2] + rng.normal(size=100)
    fit, oracle = fit_regression(X, y, g), np.linalg.lstsq(np.c_[X[:, :2], np.ones(100)], y)[0]
    assert fit.converged and fit.coef == pytest.approx([*oracle[:2], *np.zeros(38)], abs=0.06)
    steps = np.repeat([0.0, 4.0, 1.0], 60) + 0.3 * rng.normal(size=180)
    assert list(fit_trend(steps, 0, g).knots) == [60, 120]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Ash(parts="halfuniform"), "`parts` must be one of"),
        (lambda: Ash(mode="free"), '`mode` must be a number or "estimate"'),
        (lambda: Ash(mode=np.inf), "`mode` must be finite"),
        (lambda: Ash([0, -1], parts="positive"), "`sk` must be 0 or more"),
        (lambda: Ash([0, 1], parts="uniform").normal_components(), "normal parts"),
        (lambda: posterior(1, 1, Ash([0, 1], mode="estimate")), "only fit_normal_means"),
        (lambda: fit_regression(np.eye(3), [1, 2, 3], Ash(mode="estimate")), "only fit_normal_means"),
        (lambda: fit_trend(np.arange(9) % 2, 0, Ash(mode="estimate")), "only fit_normal_means"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_uniform_parts_are_a_distribution():
    prior = pj.compile({"b": Ash([0, 2], [0.5, 0.5], parts="positive", mode=1)})
    assert prior.transform(np.array([[0.25], [0.75]]))[:, 0] == pytest.approx([1, 2])


def test_weights_that_serve_single_rows_converge():
    rng = np.random.default_rng(1)
    s = rng.uniform(0.5, 2, 200_000)
    assert fit_normal_means(
        rng.standard_cauchy(200_000) + s * rng.normal(size=200_000), s, Ash(parts="half-uniform")
    ).converged
