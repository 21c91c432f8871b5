"""Written-out steps, loops and dot products compute the same model, for any number of rows."""

import numpy as np
import pytest
from scipy import special, stats

import priorjit as pj

rng = np.random.default_rng(0)


def shapes(prior, job):
    return {shape[0] for shape in prior.compiled.program(job).schedule.steps}


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("looped", [False, True])
def test_every_count_of_rows_stays_inside_its_arrays(width, looped):
    lines = (
        [f"x[i] = N(i, 2) for i in range({width})"] if looped else [f"x{i} = N({i}, 2)" for i in range(width)]
    )
    prior = pj.compile("\n".join(lines))
    assert ("while at" in prior.source) == looped
    for rows in range(19):
        u, out = np.full((rows + 9, width), np.nan), np.full((rows + 9, width), 7.0)
        u[:rows] = rng.random((rows, width))
        prior.transform(u[:rows], out[:rows])
        assert np.allclose(out[:rows], stats.norm(np.arange(width), 2).ppf(u[:rows]), rtol=1e-12)
        assert (out[rows:] == 7).all()


def test_only_the_cube_is_accepted():
    prior = pj.compile("x0 = N(0, 2)\nx1 = N(1, 2)")
    assert np.isfinite(prior.transform(np.array([[-0.0, 1], [5e-324, 0]]))).all()
    for bad in [-5e-324, np.nextafter(1, 2), 2, -1e300, np.inf, -np.inf, np.nan, -np.nan]:
        for u in (np.array([0.5, bad]), np.array([[0.5, 0.5], [bad, 0.5]])):
            with pytest.raises(ValueError, match="from 0 to 1"):
                prior.transform(u)


def test_arrays_that_are_strided_unaligned_or_of_three_dimensions():
    prior, u = pj.compile("x0 = N(0, 2)\nx1 = N(1, 2)"), rng.random((5, 2))
    frozen = stats.norm([0, 1], 2)
    unaligned = np.frombuffer(b"\0" + u.tobytes(), offset=1).reshape(5, 2)
    for given in (np.asfortranarray(u), np.repeat(u, 2, 1)[:, ::2], unaligned, u.astype(">f8")):
        for rows in (0, slice(None)):
            assert np.allclose(prior.transform(given[rows]), frozen.ppf(u[rows]))
            assert np.allclose(prior.logpdf(given[rows]), frozen.logpdf(u[rows]).sum(axis=-1))
    for method in (prior.transform, prior.logpdf, prior.allowed):
        for given in (u[None], np.array(0.5)):
            with pytest.raises(ValueError, match="shape"):
                method(given)


@pytest.mark.parametrize("band", [None, 9])
def test_a_large_multivariate_normal(band):
    size = 21
    factor = np.tril(rng.normal(size=(size, size)), -1) / 3 + np.eye(size)
    factor = np.triu(factor, -(band or size))
    frozen = stats.multivariate_normal(rng.normal(size=size), factor @ factor.T)
    prior = pj.compile("x = MultivariateNormal(m, c)", {"m": frozen.mean, "c": frozen.cov})
    assert "dot" in shapes(prior, "transform") & shapes(prior, "logpdf")
    for shape in [(size,), (11, size)]:
        u = rng.random(shape)
        x = prior.transform(u)
        assert np.allclose(x, frozen.mean + special.ndtri(u) @ factor.T, rtol=1e-10)
        assert np.allclose(prior.logpdf(x), frozen.logpdf(x), rtol=1e-10)
        assert np.allclose(
            prior.grad_logpdf(x), np.linalg.solve(frozen.cov, (frozen.mean - x).T).T, rtol=1e-8
        )


def test_sums_in_any_order_and_with_other_terms():
    weights, order = rng.normal(size=12), rng.permutation(12)
    prior = pj.compile(
        """
        x[i] = U(0, 1) for i in range(12)
        plain = sum(x)
        weighted = sum(w[i] * x[i] for i in range(12)) + 3 + x[0]**2
        shuffled = sum(x[order[i]] * w[i] for i in range(12))
        grown = sum(w[i] * exp(x[i]) for i in range(12))
        backward = sum(w[i] * exp(x[11 - i]) for i in range(12))
        twice = sum(w[i] * exp(x[i // 2]) for i in range(12))
        """,
        {"w": weights, "order": order},
    )

    def derived(x):
        columns = [x.sum(-1), x @ weights + 3 + x[..., 0] ** 2, x[..., order] @ weights]
        columns += [
            np.exp(x[..., picks]) @ weights
            for picks in (slice(None), slice(None, None, -1), np.arange(12) // 2)
        ]
        return np.stack(columns, -1)

    assert "dot" in shapes(prior, "transform")
    u = rng.random((9, 12))
    assert np.allclose(prior.transform(u)[:, 12:], derived(u), rtol=1e-12)
    assert np.allclose(prior.transform(u[0])[12:], derived(u[0]), rtol=1e-12)
    assert np.allclose(
        prior.jacobian(u[0])[12:], derived(u[0] + 1e-20j * np.eye(12)).imag.T / 1e-20, rtol=1e-10
    )


def test_an_undefined_sum_is_an_error_that_names_it():
    prior = pj.compile("x[i] = N(0, 1) for i in range(9)\ntotal = sum(2 * log(x[i]) for i in range(9))")
    assert prior.transform(np.full(9, special.ndtr(2)))[-1] == pytest.approx(18 * np.log(2))
    with pytest.raises(ValueError, match="`total`"):
        prior.transform(np.full(9, 0.2))
