"""Written-out steps, loops and dot products compute the same model, for any number of rows."""

import numpy as np
import pytest
from scipy import special, stats

import priorjit as pj

rng = np.random.default_rng(0)


def operations(prior, job):
    return {type(form.operation).__name__ for form in prior.compiled.executable(job).schedule.structure.forms}


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("looped", [False, True])
def test_every_count_of_rows_stays_inside_its_arrays(width, looped):
    lines = (
        [f"x[i] = N(i, 2) for i in range({width})"] if looped else [f"x{i} = N({i}, 2)" for i in range(width)]
    )
    prior = pj.compile("\n".join(lines))
    assert ("plate_step" in prior.source) == looped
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
    assert "ConstantProduct" in operations(prior, "transform") & operations(prior, "logpdf")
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

    assert "Sum" in operations(prior, "transform")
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


def test_steps_of_one_shape_wait_for_each_other_in_any_order_of_declaration():
    lines = ["a = N(5, 1)", "b = N(a, 1)", "c = N(N(b, 1), 1)", "d = 2 * c + 1", "e = 2 * d + 1"]
    for order in (lines, lines[::-1], list(np.random.default_rng(0).permutation(lines))):
        prior = pj.compile("\n".join(order))
        assert "while at" not in prior.source
        u = np.full((3, 4), special.ndtr(1))
        wanted = [{"a": 6, "b": 7, "c.1": 8, "c": 9, "d": 19, "e": 39}[name] for name in prior.names]
        assert np.allclose(prior.transform(u), wanted)
    assert np.allclose(prior.pullback(u, 1.0 * np.equal(prior.names, "e")), 4 / stats.norm.pdf(1))


def test_small_multivariate_priors():
    cov, alpha, u = np.eye(5) + 1, np.arange(1.0, 6), rng.random((3, 5))
    prior = pj.compile("x = MultivariateNormal(0 * alpha, cov)", {"alpha": alpha, "cov": cov})
    assert np.allclose(prior.transform(u), special.ndtri(u) @ np.linalg.cholesky(cov).T)
    x = pj.compile("f = Dirichlet(alpha)", {"alpha": alpha}).transform(u[:, :4])
    shares = special.betaincinv(alpha[:4], [14, 12, 9, 5], u[:, :4])
    assert np.allclose(x, -np.diff(np.c_[np.ones(3), np.cumprod(1 - shares, 1), np.zeros(3)]))


def test_a_point_mass_at_a_long_sum_is_found_by_every_kernel():
    prior = pj.compile("""
        z[i] = 2 * N(0, 1) for i in range(19)
        e = exp(z)
        part = sum(z[i] for i in range(9))
        total = sum(e) - 0.3 * sum(z) + sum(0.1 * i * z[18 - i] for i in range(19))
        y = Mixture([total, N(0, 1)], weights=[9, 1])
    """)
    u = rng.random((50, 20))
    u[:, -1] = 0.5
    x = prior.transform(u)
    wanted = stats.norm.logpdf(x[:, :19], 0, 2).sum(axis=1) + np.log(0.9)
    assert np.allclose(prior.logpdf(x), wanted) and np.allclose([*map(prior.logpdf, x)], wanted)
    assert np.allclose(prior.logpdf([*map(prior.transform, u)]), wanted)


def test_ordered_derivatives_in_both_tails():
    """With S(x1) = S(x0) q and S(x0) = √(1 - u0), where S is the upper tail."""
    prior = pj.compile("x = Ordered(N(0, 1), 2)")
    for u in ([0.5, 1 - 2**-53], [1e-30, 1e-30]):
        slope = (1 - u[1]) / (2 * np.sqrt(1 - u[0])) / stats.norm.pdf(prior.transform(u)[1])
        assert prior.jacobian(u)[1, 0] == pytest.approx(slope, rel=1e-10)


def test_a_point_mass_added_to_a_long_sum_comes_back():
    prior = pj.compile("x[i] = N(0, 1) for i in range(15)\ny = sum(x) + Mixture([0, N(0, 1)], [9, 1])")
    x = prior.transform(np.c_[rng.random((200, 15)), np.full(200, 0.5)])
    assert np.allclose(prior.logpdf(x), stats.norm.logpdf(x[:, :15]).sum(axis=1) + np.log(0.9))
