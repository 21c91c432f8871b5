"""The built-in priors: their interface, posteriors and kernels, against SciPy, mpmath and GradVI's page."""

import pickle
import subprocess
import sys

import mpmath
import numba
import numpy as np
import pytest
from scipy import special, stats
from scipy.optimize import approx_fprime

from priorjit.shrinkage import Ash, PointNormal, posterior

SK = 2 ** (np.arange(20) / 20) - 1
PRIORS = [Ash(4 * SK, sparsity=0.7), Ash([0.3, 2.0], [0.4, 0.6], smbase=2), PointNormal(0.8, 3.0)]


def data(size, seed=0):
    rng = np.random.default_rng(seed)
    return 3 * rng.normal(size=size), rng.uniform(0.3, 2, size)


def by_scipy(g, x, s):
    """Each row's log marginal, and each component's probability, mean and standard deviation."""
    w, sds = g.normal_components()
    total = np.hypot(s[:, None], sds)
    terms = stats.norm.logpdf(x[:, None], scale=total) + np.log(w)
    kept = (sds / total) ** 2
    return (
        special.logsumexp(terms, 1),
        special.softmax(terms, 1),
        kept * x[:, None],
        np.sqrt(kept) * s[:, None],
    )


def test_the_constructors_of_gradvis_page():
    wk = np.append(0.9, np.full(19, 0.1 / 19))
    assert Ash(SK).w == pytest.approx(np.full(20, 0.05))
    assert Ash(SK, wk=wk, sparsity=0.2).w == pytest.approx(Ash(SK, sparsity=0.9).w)
    assert (Ash(SK).prior_type, Ash(SK, scaled=False).prior_type) == ("ash_scaled", "ash")
    assert Ash(SK, smbase=2.0).wmod == pytest.approx(np.full(20, np.log2(0.05 + 1e-8)))
    assert Ash(list(SK)).bounds == [(None, None)] * 20
    assert Ash([1.0], sparsity=0.3).w == [1.0]
    g = PointNormal(sparsity=0.9, s2=2.0)
    assert (g.sparsity, g.s2, g.k, PointNormal(0.1).sparsity) == (0.9, 2.0, 2, 0.1)
    assert g.w == pytest.approx([0.1, 2])
    assert g.wmod == pytest.approx([special.logit(0.1), np.log(2)])


def test_updates_leave_the_start_and_copies_alone():
    g = Ash([0, 1, 2], smbase=2)
    copy = g.copy()
    g.update_wmod([0, 1, 0])
    assert g.w == pytest.approx([0.25, 0.5, 0.25])
    assert list(g.wmod) == [0, 1, 0]
    assert g.w_init == pytest.approx(copy.w) == [1 / 3] * 3
    g.update_w([0.5, 0.5, 0])
    assert g.wmod[0] == pytest.approx(-1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Ash([0, 1, 2], wk=[1, 1, 1]), "`wk` must sum to 1, but sums to 3"),
        (lambda: Ash([0, 1], wk=[1.5, -0.5]), "`wk` .* row 1"),
        (lambda: Ash([0, 1], wk=[1.0]), "`wk` must have 2 entries"),
        (lambda: Ash(wk=[1.0]), "`wk` needs the grid"),
        (lambda: Ash([0, -1]), "`sk` .* row 1"),
        (lambda: Ash([0, np.nan]), "`sk` must be finite"),
        (lambda: Ash(np.ones(5000)), "1 to 2000"),
        (lambda: Ash(SK, smbase=1), "`smbase`"),
        (lambda: Ash(SK, smbase=-2), "`smbase`"),
        (lambda: Ash(SK, sparsity=1.5), "`sparsity`"),
        (lambda: PointNormal(np.nan), "`sparsity`"),
        (lambda: PointNormal(s2=0), "`s2`"),
        (lambda: PointNormal().update_w([2, 1]), "between 0 and 1"),
        (lambda: Ash().normal_components(), "no grid yet"),
        (lambda: posterior([1], 1, Ash()), "no grid yet"),
        (lambda: posterior([np.nan, 2, np.inf], 1, Ash(SK)), "`x` must be finite, but is inf in row 2"),
        (lambda: posterior([1, np.inf], [1, np.inf], Ash(SK)), "`x` .* row 1"),
        (lambda: posterior(np.ones(9000), np.r_[np.ones(8999), -1], Ash(SK)), "`s` .* -1 in row 8999"),
        (lambda: posterior([1, 2], [np.nan, -1], Ash(SK)), "`s` .* -1 in row 1"),
        (lambda: posterior([1, 2], [1, 1, 1], Ash(SK)), "shape"),
        (lambda: posterior(["a"], 1, Ash(SK)), "real numbers"),
        (lambda: posterior([0, 1e200], 1, Ash(SK)), "overflows .* row 1"),
        (lambda: posterior([1], 1, Ash(SK)).interval(95), "`level`"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize("g", PRIORS)
def test_the_posterior_matches_scipy(g):
    x, s = data(4099)
    log_marginal, shares, means, sds = by_scipy(g, x, s)
    post, mean = posterior(x, s, g), np.sum(shares * means, 1)
    null = shares @ (g.normal_components()[1] == 0)

    def tail(t, sign):
        return np.sum(shares * (sds > 0) * stats.norm.cdf(sign * (t[:, None] - means) / (sds + 1e-200)), 1)

    np.testing.assert_allclose(g.log_marginal(x, s), log_marginal, rtol=1e-13)
    assert post.loglik == pytest.approx(log_marginal.sum(), rel=1e-13)
    np.testing.assert_allclose([post.mean, g.shrink(x, s)], [mean, mean], rtol=1e-12)
    np.testing.assert_allclose(
        post.sd**2, np.sum(shares * (sds**2 + (means - mean[:, None]) ** 2), 1), rtol=1e-12
    )
    np.testing.assert_allclose(post.lfdr, null, rtol=1e-11)
    np.testing.assert_allclose(post.lfsr, null + np.minimum(tail(0 * x, 1), tail(0 * x, -1)), rtol=1e-10)
    for end, sign in zip(post.interval(0.9), (1, -1), strict=True):
        outside = tail(end, sign) + null * (sign * end > 0)
        np.testing.assert_allclose(outside[end != 0], 0.05, rtol=1e-9)
        assert np.all((outside <= 0.05)[end == 0] & (outside + null >= 0.05)[end == 0])


@pytest.mark.parametrize("g", PRIORS)
def test_the_gradient_matches_differences_of_scipys_likelihood(g):
    x, s = data(50)

    def loglik(wmod):
        moved = g.copy()
        moved.update_wmod(wmod)
        return by_scipy(moved, x, s)[0].sum()

    assert g.wmod_grad(g.gradient(x, s)[1]) == pytest.approx(
        approx_fprime(g.wmod, loglik), rel=1e-4, abs=1e-4
    )


def test_a_component_of_weight_zero_gets_no_mass():
    assert posterior([3.0, 300.0], 1, Ash([0, 1, 100], [0, 1, 0])).mean == pytest.approx(
        [1.5, 150], rel=1e-14
    )


def test_a_gradient_beside_a_huge_estimate_is_finite():
    # Each row counts +1/p or -1/(1 - p) in the slab's mass p, less what the other component explains.
    slab = 0.5 / np.sqrt(2) / (0.5 + 0.5 / np.sqrt(2))
    assert PointNormal().gradient([60.0, 0.0], 1)[1][0] == pytest.approx(2 + (slab - (1 - slab)) * 2)


@pytest.mark.parametrize(("x", "s"), [(1e6, 1.0), (1e3, 1e-9), (1.0, 1e8), (1e9, 1e9)])
def test_weak_and_strong_shrinkage_keep_their_digits(x, s):
    with mpmath.workdps(60):
        v = mpmath.mpf(s) ** 2
        odds = mpmath.npdf(x, 0, mpmath.sqrt(v)) / mpmath.npdf(x, 0, mpmath.sqrt(v + 1))
        slab, kept = 1 / (1 + odds), 1 / (v + 1)
        mean, variance = slab * kept * x, slab * kept * v + slab * (1 - slab) * (kept * x) ** 2
    for g in (PointNormal(), Ash([0, 1])):
        post = posterior(x, s, g)
        assert post.mean == pytest.approx(float(mean), rel=1e-13, abs=0)
        assert post.sd**2 == pytest.approx(float(variance), rel=1e-13, abs=0)


def test_exact_and_uninformative_rows():
    post = posterior([2.0, 0.0, 7.0, 1.0], [0, 0, np.inf, 1], PointNormal(0.75, 4.0))
    assert post.mean[:3] == pytest.approx([2, 0, 0])
    assert post.sd[:3] == pytest.approx([0, 0, 1])
    assert post.lfdr[:3] == pytest.approx([0, 1, 0.75])
    assert post.lfsr[:3] == pytest.approx([0, 1, 0.875])
    assert post.interval(0.95)[1][:3] == pytest.approx([2, 0, 2 * stats.norm.ppf(0.9)])
    assert post.loglik == pytest.approx(
        np.log(0.75 * stats.norm.pdf(1) + 0.25 * stats.norm.pdf(1, 0, 5**0.5))
    )


def test_shapes_are_kept_and_later_changes_are_not_seen():
    x, g = np.arange(6.0).reshape(2, 3), Ash([1.0])
    post = posterior(x.T, 1, g)
    x[:] = np.nan
    assert post.lfsr == pytest.approx(stats.norm.cdf(-np.arange(6.0).reshape(2, 3).T / 2**0.5))
    assert posterior([], [], g).interval()[0].shape == (0,)


def test_threads_change_nothing():
    (x, s), g = data(100_001), PRIORS[0]
    family, table = g._family(), g._table()
    sums = np.zeros((2, 25, 23))
    for load, into in zip((family.serial, family.parallel), sums, strict=True):
        load("gradient")(x, s, x, table, np.empty((0, len(x))), into)
    assert sums[0, :, 1].sum() == pytest.approx(by_scipy(g, x, s)[0].sum(), rel=1e-13)
    np.testing.assert_array_equal(*sums)


def test_samples_follow_the_prior():
    draws = Ash([0, 2], sparsity=0.25).sample(20_000, scale=9.0, seed=1)
    assert np.mean(draws == 0) == pytest.approx(0.25, abs=0.01)
    assert stats.kstest(draws[draws != 0], stats.norm(0, 6).cdf).pvalue > 1e-3
    assert PointNormal(0.0, 4.0).sample(20_000, scale=9.0, seed=1).std() == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("g", [PRIORS[0], PRIORS[2]])
def test_kernels_run_inside_compiled_code(g):
    kernels, (x, s) = g.kernels, data(301)
    em_step, log_marginal = kernels.em_step, kernels.log_marginal

    @numba.njit
    def user(x, s, w):
        return log_marginal(x, s, w), em_step(x, s, w)

    logs, stepped = user(x, s, g.w)
    expected, shares, means, sds = by_scipy(g, x, s)
    assert logs == pytest.approx(expected)
    if isinstance(g, Ash):
        assert stepped == pytest.approx(shares.mean(0))
        assert np.isnan(user(x, -s, g.w)[1]).all()
    else:
        slab = shares[:, 1]
        assert stepped == pytest.approx([slab.mean(), slab @ (means**2 + sds**2)[:, 1] / slab.sum()])
        assert kernels.shrink(x, s, g.w) == pytest.approx(np.sum(shares * means, 1))
        moved = g.copy()
        moved.update_wmod(g.wmod + 1e-3 * g.wmod_grad(g.gradient(x, s)[1]))
        assert kernels.gradient_step(x, s, g.w, 1e-3) == pytest.approx(moved.w)


def test_a_pickle_is_plain_data_with_a_version():
    g = PRIORS[0]
    post = posterior(*data(5), g)
    saved = pickle.dumps(post)
    assert b"numba" not in saved
    assert list(pickle.loads(saved).lfsr) == list(post.lfsr)
    stored = object.__new__(PointNormal)
    stored.__setstate__({"format": 1, "w": np.array([0.25, 2.0]), "w_init": np.array([0.5, 1.0])})
    assert (stored.sparsity, stored.s2) == (0.75, 2.0)
    with pytest.raises(ValueError, match="later priorjit"):
        stored.__setstate__({"format": 99})


def test_a_warm_cache_needs_no_sympy():
    script = "import sys; from priorjit.shrinkage import PointNormal\n"
    script += "print(PointNormal().shrink(2, 1), 'sympy' in sys.modules)"
    expected = f"{PointNormal().shrink(2, 1)} False"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == expected
