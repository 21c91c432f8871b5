"""Joint distributions, against SciPy's densities and known marginals."""

import numpy as np
import pytest
from scipy import special, stats

import priorjit as pj

COV = np.array([[2, 0.6, -0.3], [0.6, 0.4, 0], [-0.3, 0, 1]])


def round_trip(prior, rows=50):
    u = np.random.default_rng(0).random((rows, prior.ndim))
    x = prior.transform(u)
    assert np.allclose(prior.inverse(x), u, atol=1e-9)
    return u, x


def test_normal_student_and_dirichlet():
    text = "a = MultivariateNormal([1, 2, 3], c)\nb = MultivariateStudentT(2.5, [1, 2, 3], c)"
    text += "\nf = Dirichlet([0.7, 2, 5])"
    prior = pj.compile(text, data={"c": COV})
    u, x = round_trip(prior)
    assert np.allclose(x[:, :3], [1, 2, 3] + special.ndtri(u[:, :3]) @ np.linalg.cholesky(COV).T)
    assert np.allclose(x[:, 6], stats.beta(0.7, 7).ppf(u[:, 6])) and np.allclose(
        x[:, 6:].sum(1), 1, rtol=1e-15
    )
    expected = stats.multivariate_normal([1, 2, 3], COV).logpdf(x[:, :3]) + stats.dirichlet(
        [0.7, 2, 5]
    ).logpdf(x[:, 6:].T)
    assert np.allclose(
        prior.logpdf(x), expected + stats.multivariate_t([1, 2, 3], COV, 2.5).logpdf(x[:, 3:6])
    )
    assert np.allclose(prior.logpdf(x), -np.linalg.slogdet(prior.jacobian(u)[:, :-1])[1])
    assert np.isfinite(prior.transform(np.array([[0.0], [1.0]]).repeat(8, 1))).all()
    x[0, 6:8] = 0.6
    assert prior.logpdf(x[:1]) == -np.inf


def test_a_sparse_dirichlet_keeps_its_small_parts():
    prior = pj.compile("f = Dirichlet([0.02, 0.02, 0.02])")
    x = prior.sample(20_000, rng=0)
    assert (x > 0).all() and np.isfinite(prior.logpdf(x)).all()
    for column in x.T:
        assert np.mean(column < 1e-40) == pytest.approx(stats.beta(0.02, 0.04).cdf(1e-40), abs=0.01)


def test_lkj_and_a_normal_that_depends_on_it():
    prior = pj.compile(
        "r = LKJ(4, 1.5)\ns[i] = U(1, 2) for i in range(4)\n"
        "x = MultivariateNormal([0, 1, 2, 3], sd=s, corr=r)"
    )
    u, x = round_trip(prior, 4000)
    matrices = np.tile(np.eye(4), (len(x), 1, 1))
    rows, columns = np.tril_indices(4, -1)
    matrices[:, rows, columns] = matrices[:, columns, rows] = x[:, :6]
    for correlation in x[:, :6].T:
        assert stats.kstest(correlation, stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-3
    # Lewandowski, Kurowicka and Joe (2009), equation 16.
    log_volume = sum(k * ((1 + k) * np.log(2) + special.betaln(1 + k / 2, 1 + k / 2)) for k in (1, 2, 3))
    for row, matrix in zip(x[:10], matrices, strict=False):
        normal = stats.multivariate_normal([0, 1, 2, 3], matrix * np.outer(row[6:10], row[6:10]))
        expected = 0.5 * np.linalg.slogdet(matrix)[1] - log_volume + normal.logpdf(row[10:])
        assert prior.logpdf(row[None])[0] == pytest.approx(expected)


def test_a_covariance_that_depends_on_parents():
    prior = pj.compile("r = U(-1.2, 1.2)\nx = MultivariateNormal([0, 0], [[1, r], [r, 1]])")
    assert prior.logpdf([0.5, 1, 2]) == pytest.approx(
        stats.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]]).logpdf([1, 2]) - np.log(2.4)
    )
    assert prior.logpdf([1.1, 1, 2]) == -np.inf
    with pytest.raises(ValueError, match="positive definite"):
        prior.transform([0.99, 0.5, 0.5])


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_normals_columns_are_free_whatever_its_correlation(unit):
    text = f"a = N(0, {unit})\nx = MultivariateNormal([0, 0], sd=[1, 2], corr=tanh(abs(a) / {unit}))"
    assert pj.compile(text).free == ("a", "x[0]", "x[1]")


def test_ordered_draws():
    prior = pj.compile("s = U(1, 2)\np = Ordered(LogUniform(1, 1000), 3)\ng = Ordered(Gamma(2, scale=s), 4)")
    u, x = round_trip(prior, 4000)
    assert (np.diff(x[:, 1:4]) >= 0).all() and (np.diff(x[:, 4:]) >= 0).all()
    levels = np.c_[stats.loguniform(1, 1000).cdf(x[:, 1:4]), stats.gamma(2, scale=x[:, :1]).cdf(x[:, 4:])]
    for level, rank, count in zip(levels.T, [1, 2, 3, 1, 2, 3, 4], [3] * 3 + [4] * 4, strict=True):
        assert stats.kstest(level, stats.beta(rank, count + 1 - rank).cdf).pvalue > 1e-3
    independent = stats.loguniform(1, 1000).logpdf(x[:, 1:4]).sum(1) + stats.gamma(2, scale=x[:, :1]).logpdf(
        x[:, 4:]
    ).sum(1)
    assert np.allclose(prior.logpdf(x), independent + np.log(6 * 24))
    assert np.allclose(prior.logpdf(x[:9]), -np.linalg.slogdet(prior.jacobian(u[:9]))[1])
    assert prior.logpdf(x[:1, [0, 2, 1, 3, 4, 5, 6, 7]]) == -np.inf
    corners = prior.transform(np.array([[0.0], [1e-100], [1.0]]).repeat(8, 1))
    assert np.isfinite(corners).all() and corners[1, 4] == pytest.approx(
        stats.gamma(2).ppf(1e-100 / 4), rel=1e-11, abs=0
    )


def test_samples_in_two_dimensions_keep_their_modes():
    rng = np.random.default_rng(0)
    samples = np.r_[
        rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 3000), rng.normal([20, -5], 0.3, (1000, 2))
    ]
    prior = pj.compile("a, b = Empirical(samples)", data={"samples": samples})
    u, x = round_trip(prior, 8000)
    first = x[x[:, 0] < 10]
    assert len(first) / len(x) == pytest.approx(0.75, abs=0.02) and not (abs(x[:, 0] - 12) < 5).any()
    assert np.corrcoef(first.T)[0, 1] == pytest.approx(0.9, abs=0.02)
    assert np.allclose(x[x[:, 0] > 10].mean(0), [20, -5], atol=0.05)
    assert np.allclose(prior.logpdf(x[:9]), -np.linalg.slogdet(prior.jacobian(u[:9]))[1])


def test_a_normal_that_sums_to_zero():
    prior = pj.compile("x = ZeroSumNormal(2, 4)")
    assert prior.free == prior.names[:3]
    x, covariance = prior.sample(5, rng=0), 4 * (np.eye(3) - 1 / 4)
    assert x.sum(axis=1) == pytest.approx(0, abs=1e-14)
    assert prior.logpdf(x) == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(x[:, :3]))


def test_an_lkj_is_a_matrix_where_one_is_called_for():
    sd = np.array([1.0, 2, 3])
    text = """
        rho = LKJ(3, 2)
        a = outer(sd, sd) * corr_matrix(rho)
        b = cholesky(rho) @ sd
        c = rho @ sd
        d = rho[0, 2] + corr_matrix(rho)[1, 1]
        z = MultivariateNormal(zeros(3), rho)
    """
    rho = pj.LKJ(3, 2)
    python = {
        "rho": rho,
        "a": np.outer(sd, sd) * pj.corr_matrix(rho),
        "b": np.linalg.cholesky(rho) @ sd,
        "c": rho @ sd,
    }
    python |= {"d": rho[0, 2] + pj.corr_matrix(rho)[1, 1], "z": pj.MultivariateNormal(np.zeros(3), rho)}
    u = np.array([0.2, 0.7, 0.9, 0.1, 0.4, 0.8])
    for prior in pj.compile(text, data={"sd": sd}), pj.compile(python):
        x = prior.transform(u)
        matrix = np.array([[1, x[0], x[1]], [x[0], 1, x[2]], [x[1], x[2], 1]])
        factor, off_diagonal = np.linalg.cholesky(matrix), (np.outer(sd, sd) * matrix)[~np.eye(3, dtype=bool)]
        expected = np.r_[off_diagonal, factor @ sd, matrix @ sd, x[1] + 1, factor @ stats.norm.ppf(u[3:])]
        assert np.r_[x[3:9], prior.constants.get("b[0]", []), x[9:]] == pytest.approx(expected)


def test_an_lkj_beside_a_matrix_is_whichever_alone_fits():
    def both_forms(k, matrix):
        yield lambda: pj.compile(f"rho = LKJ({k}, 2)\ny = m * rho", data={"m": matrix})
        yield lambda: pj.compile({"rho": (rho := pj.LKJ(k, 2)), "y": matrix * rho})

    for k, shape, last in (4, (4, 4), "y[3,2]"), (4, (2, 6), "y[1,5]"), (3, (5, 3), "y[4,2]"):
        assert [compiled().names[-1] for compiled in both_forms(k, np.full(shape, 2.0))] == [last] * 2
    for compiled in both_forms(3, np.ones((3, 3))):
        with pytest.raises(pj.PriorError, match=r"corr_matrix\(rho\)"):
            compiled()
