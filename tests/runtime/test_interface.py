"""The methods of a prior, and its kernels inside users' own compiled code."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numba import njit, prange
from scipy import special, stats

import priorjit as pj

TEXT = "m = N(1, 2)\nw = 2 * m\ns = U(-0.01, 3)\nx = N(m, s)"
U = np.random.default_rng(0).uniform(0.01, 0.99, (37, 3))


def expected(u):
    m, s = 1 + 2 * special.ndtri(u[..., 0]), -0.01 + 3.01 * u[..., 1]
    return np.stack([m, 2 * m, s, m + s * special.ndtri(u[..., 2])], -1)


def log_density(x):
    return (
        stats.norm(1, 2).logpdf(x[..., 0]) - np.log(3.01) + stats.norm(x[..., 0], x[..., 2]).logpdf(x[..., 3])
    )


@pytest.fixture(scope="module")
def prior():
    return pj.compile(TEXT)


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        np.ndarray.tolist,
        np.asfortranarray,
        np.float32,
        lambda u: u.repeat(2, -1)[..., ::2],
        lambda u: u.astype(">f8"),
    ],
)
@pytest.mark.parametrize("rows", [0, slice(1), slice(8), slice(None)])
def test_any_array_works_and_is_left_alone(prior, form, rows):
    u = form(U[rows])
    before = np.array(u, float)
    assert np.allclose(prior.transform(u), expected(before), rtol=1e-12) and (before == u).all()
    x = form(expected(before))
    assert np.allclose(prior.logpdf(x), log_density(np.array(x, float)))
    assert np.shape(prior.logpdf(x)) == before.shape[:-1]


def test_no_rows_and_a_frame(prior):
    assert prior.transform(U[:0]).shape == (0, 4) and prior.sample(0).shape == (0, 4)
    x = expected(U)
    assert np.allclose(prior.logpdf(pd.DataFrame(x, columns=prior.names)[["x", "s", "m"]]), log_density(x))


def test_pandas_labels_outrank_their_order():
    prior = pj.compile("a = N(0, 1)\nb = N(0, 2)")
    frame = pd.DataFrame({"b": [2.0], "a": [0.0], "note": ["x"]})
    assert prior.logpdf(frame.iloc[0]) == pytest.approx(stats.norm.logpdf([0, 2], 0, [1, 2]).sum())
    with pytest.raises(ValueError, match="but not `a`"):
        prior.logpdf(frame[["b", "a"]].rename(columns={"a": "A"}))


def test_jacobian_reads_pandas_labels():
    prior = pj.compile("a = N(0, 1)\nb = N(0, 2)")
    frame = pd.DataFrame({"b": [0.9], "a": [0.4]})
    slopes = np.diag([1, 2] / stats.norm.pdf(stats.norm.ppf([0.4, 0.9])))
    assert np.allclose(prior.jacobian(frame), [slopes]) and np.allclose(prior.jacobian(frame.iloc[0]), slopes)


def test_out(prior):
    for out in (np.empty((37, 4)), np.empty((4, 37)).T):
        assert prior.transform(U, out=out) is out and np.allclose(out, expected(U))
    shared = np.full(37 * 4, 0.5)
    for out in (np.empty((37, 3)), np.empty((37, 4), np.float32), [], np.broadcast_to(0.0, (37, 4))):
        with pytest.raises(ValueError, match="`out` must be"):
            prior.transform(U, out=out)
    with pytest.raises(ValueError, match="overlaps"):
        prior.transform(shared[: 37 * 3].reshape(37, 3), out=shared.reshape(37, 4))
    assert (shared == 0.5).all()


@pytest.mark.parametrize("bad", [np.nan, -1e-300, 1 + 1e-15, np.inf])
def test_a_point_outside_the_cube(prior, bad):
    u = np.tile(U, (3000, 1))
    u[[50_001, 90_000], 2] = bad
    for _ in range(3):  # the later calls are on threads
        with pytest.raises(ValueError, match="for `x` in row 50001 it is"):
            prior.transform(u)
    with pytest.raises(ValueError, match="from 0 to 1, but for `x` it is"):
        prior.transform(u[50_001])


@pytest.mark.parametrize(
    "u", [0.5, np.zeros(4), np.zeros((2, 2)), np.zeros((2, 2, 3)), [[0.5], [0.5, 0.5]], "abc", [0.5j] * 3]
)
def test_a_wrong_shape_or_type(prior, u):
    with pytest.raises(ValueError, match="`u` must"):
        prior.transform(u)


def test_a_dependent_argument_outside_its_domain(prior):
    with pytest.raises(ValueError, match="`x` in row 1: `sigma` of Normal must be positive"):
        prior.transform([[0.5, 0.5, 0.5], [0.5, 0, 0.5]])
    with pytest.raises(ValueError, match="`y`.*undefined"):
        pj.compile("x = N(0, 1)\ny = log(x)").transform([0.1])


def test_limiting_points():
    prior = pj.compile(
        "s = U(0, 1)\na = N(3, s)\nb = LogUniform(2, 2 + s)\n"
        "c = TruncatedNormal(3, s, 4, 5)\nd = Gamma(2, scale=s)"
    )
    assert prior.transform([0, 0.3, 0.3, 0.3, 0.3]).tolist() == [0, 3, 2, 4, 0]


def test_off_the_support(prior):
    x = np.array([[0, 1, 0], [0, -0.005, 0], [0, 0, 0], [0, 4, 0], [np.nan, 1, 0], [np.inf, 1, np.inf]])
    assert (
        np.isfinite(prior.logpdf(x)).tolist() == [True] + [False] * 5 and not np.isnan(prior.logpdf(x)).any()
    )
    assert [prior.logpdf(row) for row in x[1:]] == [-np.inf] * 5
    assert prior.grad_logpdf(x).tolist() == [[0.25, -1, 0]] + [[0, 0, 0]] * 5
    with pytest.raises(ValueError, match="`s`: it is outside the support"):
        prior.inverse(x[3])


def test_a_changed_variable_has_the_right_support():
    prior = pj.compile("a = 10**U(-2, 2)\nb = sqrt(U(1, 4))\nc = a + U(0, 0.1)")
    corners = prior.transform(np.array(list(np.ndindex(2, 2, 2)), float))
    assert np.isfinite(prior.logpdf(corners)).all()
    outside = np.array([[-1, 1.5, -1], [0, 1.5, 0], [101, 1.5, 101], [1, -1.5, 1], [1, 1.5, 1.2]])
    assert (prior.logpdf(outside) == -np.inf).all()


def test_the_corners_and_the_far_tails():
    prior = pj.compile("a = N(0, 1)\nb = Exponential(scale=1)\nc = U(0, 1)\nd = Gamma(0.001, scale=1e3)")
    assert prior.transform([0, 0, 0, 0.1]).tolist() == pytest.approx(
        [special.ndtri(1e-300), 0, 0, np.finfo(float).tiny], abs=0
    )
    assert prior.transform([1] * 4)[:3] == pytest.approx([-special.ndtri(2**-53), 53 * np.log(2), 1])
    tail = special.ndtr(-30)
    assert prior.from_normal([50, 30, -30, 30]) == pytest.approx(
        [50, -np.log(tail), tail, 1e3 * stats.gamma(0.001).isf(tail)], rel=1e-11, abs=0
    )


def test_sampling(prior):
    plain = pj.compile("m = N(1, 2)\ns = U(0, 3)")
    assert (plain.sample(5, 1) == plain.sample(5, np.random.default_rng(1))).all()
    assert stats.kstest(plain.sample(300_000, 2)[:, 0], stats.norm(1, 2).cdf).pvalue > 1e-3
    assert np.allclose(
        plain.sample(64, stats.qmc.Halton(2, rng=0)), plain.transform(stats.qmc.Halton(2, rng=0).random(64))
    )
    assert np.isfinite(plain.sample(8, stats.qmc.Sobol(2, scramble=False))).all()
    with pytest.raises(ValueError, match="dimensions"):
        prior.sample(8, stats.qmc.Sobol(2))


@pytest.mark.parametrize("dtype", [float, np.float32])
def test_memory_beyond_the_output_does_not_grow(prior, dtype):
    u, out = np.tile(U, (60_000, 1)).astype(dtype), np.empty((37 * 60_000, 4))
    prior.transform(u, out), prior.transform(u, out)
    tracemalloc.start()
    prior.transform(u, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8e6 and np.allclose(out[-37:], expected(u[-37:].astype(float)))


def test_kernels_in_a_parallel_loop(prior):
    kernels = prior.kernels
    transform, inverse, logpdf, gradient = (
        kernels.transform,
        kernels.inverse,
        kernels.logpdf,
        kernels.grad_logpdf,
    )
    jacobian, from_normal, allowed = kernels.jacobian, kernels.from_normal, kernels.allowed

    @njit(parallel=True)
    def run(u, z):
        x, again, back, slopes = (
            np.empty((len(u), 4)),
            np.empty((len(u), 4)),
            np.empty_like(u),
            np.empty_like(u),
        )
        densities, matrices, status = np.empty(len(u)), np.empty((len(u), 4, 3)), np.zeros(len(u))
        for i in prange(len(u)):
            status[i] += transform(u[i], x[i]) + inverse(x[i], back[i]) + gradient(x[i], slopes[i])
            status[i] += jacobian(u[i], matrices[i]) + from_normal(z[i], again[i]) + (not allowed(x[i]))
            densities[i] = logpdf(x[i])
        return status, x, again, back, densities, slopes, matrices

    status, x, again, back, densities, slopes, matrices = run(U, special.ndtri(U))
    assert not status.any() and np.allclose([x, again], expected(U)) and np.allclose(back, U)
    assert np.allclose(densities, log_density(x)) and np.allclose(
        slopes[:, 2], (x[:, 0] - x[:, 3]) / x[:, 2] ** 2
    )
    differences = [(expected(U + step) - expected(U - step)) / 2e-7 for step in 1e-7 * np.eye(3)]
    assert np.allclose(matrices, np.stack(differences, -1), rtol=1e-6)
    assert np.allclose(prior.jacobian(U[0]), np.stack(differences, -1)[0], rtol=1e-6)


def test_a_kernel_reports_and_never_raises(prior):
    out, u = np.zeros((4, 37)).T, U.copy()
    u[9, 0] = 2
    assert prior.kernels.transform_batch(u, out) != 0
    assert np.isnan(out).any(1).tolist() == np.isnan(out).all(1).tolist() == (np.arange(37) == 9).tolist()
    assert np.allclose(out[10:], expected(U[10:]))
    short = np.zeros(3)
    assert prior.kernels.transform(U[0], short) != 0 and not short.any()


def test_a_bound_method_pickles(prior):
    assert np.allclose(pickle.loads(pickle.dumps(prior.transform))(U), expected(U))


def test_later_changes_to_the_data_change_nothing():
    centres = np.array([1.0, 2.0])
    priors = pj.compile("x = N(c, 1)", data={"c": centres}), pj.compile({"x": pj.N(centres, 1)})
    centres += 5
    assert all(prior.transform([0.5, 0.5]).tolist() == [1, 2] for prior in priors)
