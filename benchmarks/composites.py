"""Multivariate and combined distributions, constraints and the HMC density, against the same by hand."""

import math

import numpy as np
from harness import compare, report, transform_goal
from jax_peer import called, jax, jnp
from numba import njit
from scipy import special, stats
from scipy.stats import sampling

import priorjit as pj

RNG = np.random.default_rng(0)
VALUES = 1_000_000  # in the largest batch


def correlated(size):
    factor = np.linalg.cholesky(stats.wishart(2 * size, np.eye(size)).rvs(random_state=0) / size)
    data = {"mean": RNG.normal(size=size), "cov": factor @ factor.T}
    return (
        f"MultivariateNormal of {size}",
        pj.compile("x = MultivariateNormal(mean, cov)", data),
        lambda xp, sp, u: data["mean"] + sp.ndtri(u) @ factor.T,
    )


def dirichlet(xp, sp, u):
    shares = sp.betaincinv(0.7, 0.7 * np.arange(u.shape[-1], 0, -1), u)
    left = np.cumprod(1 - shares, axis=-1)
    return np.concatenate([shares[..., :1], shares[..., 1:] * left[..., :-1], left[..., -1:]], axis=-1)


def lkj(xp, sp, u):
    rows, columns = np.tril_indices(6, -1)
    shapes, partial = 2 + (4 - columns) / 2, np.zeros((*u.shape[:-1], 6, 6))
    partial[..., rows, columns] = 2 * sp.betaincinv(shapes, shapes, u) - 1
    room = np.cumprod(np.sqrt(1 - partial**2), axis=-1) / np.sqrt(1 - partial**2)
    factor = (partial + np.eye(6)) * room
    return (factor @ factor.swapaxes(-1, -2))[..., rows, columns]


def sorted_uniforms(xp, u):
    return -xp.expm1(xp.cumsum(xp.log1p(-u) / np.arange(u.shape[-1], 0, -1), axis=-1))


def half_t(xp, sp, u):
    return 2.5 * sp.stdtrit(3, 0.5 + u / 2)


class TwoModes:
    def pdf(self, x):
        return 0.3 * math.exp(-2 * (x + 2) ** 2) / 0.5 + 0.7 * math.exp(-((x - 1) ** 2) / 2)


class Planck:
    def pdf(self, x):
        return x**3 / math.expm1(x) if 0 < x < 700 else 0.0


def by_table(density, **options):
    ppf = sampling.NumericalInversePolynomial(density, u_resolution=1e-12, **options).ppf
    return lambda xp, sp, u: ppf(np.array(u, float))


def cases():
    """A title, the prior, and its transform by hand in NumPy or JAX."""
    yield from map(correlated, (5, 30, 200))
    grid = np.linspace(0, 10, 500)
    heights = 1.1 + np.sin(grid)
    cumulative = np.r_[0, np.cumsum(heights[1:] + heights[:-1])]
    cumulative /= cumulative[-1]
    data = {"grid": grid, "heights": heights, "alpha": np.full(20, 0.7)}
    for text, by_hand in [
        ("Dirichlet(alpha)", dirichlet),
        ("LKJ(6, 2)", lkj),
        ("Ordered(U(2, 5), 10)", lambda xp, sp, u: 2 + 3 * sorted_uniforms(xp, u)),
        ("Ordered(N(0, 1), 10)", lambda xp, sp, u: sp.ndtri(sorted_uniforms(xp, u))),
        ("Truncated(StudentT(3, 0, 2.5), low=0)", half_t),
        ("Mixture([N(-2, 0.5), N(1, 1)], weights=[0.3, 0.7])", by_table(TwoModes())),
        ("FromPdf(v -> v^3 / (exp(v) - 1), low=0, high=inf)", by_table(Planck(), center=3)),
        ("Tabulated(grid, heights)", lambda xp, sp, u: xp.interp(u, cumulative, grid)),
    ]:
        yield f"`{text}`", pj.compile(f"x = {text}", data), by_hand


def transforms():
    for title, prior, by_hand in cases():
        for rows in (None, 100, VALUES // prior.ndim):
            u = RNG.random((rows, prior.ndim) if rows else prior.ndim)
            assert np.allclose(prior.transform(u), by_hand(np, special, u), atol=2e-3)
            peers = {"NumPy and SciPy": lambda f=by_hand, u=u: f(np, special, u)}
            try:
                jitted = called(jax.jit(lambda u, f=by_hand: f(jnp, jax.scipy.special, u)), u)
                jitted()
                peers["JAX"] = jitted
            except (AttributeError, TypeError):  # JAX lacks the function
                pass
            job = f"{title}, transform, {rows or 1:,} rows"
            yield compare(job, lambda p=prior, u=u: p.transform(u), peers, transform_goal(rows), rounds=3)
        if title.startswith("MultivariateNormal"):
            yield from correlated_density(title, prior)


def correlated_density(title, prior):
    mean, cov = prior.declaration.data["mean"], prior.declaration.data["cov"]
    whiten = np.linalg.inv(np.linalg.cholesky(cov)).T
    constant = stats.multivariate_normal(mean, cov).logpdf(mean)

    def by_hand(x):
        z = (x - mean) @ whiten
        return constant - 0.5 * (z * z).sum(axis=-1)

    for rows in (None, VALUES // prior.ndim):
        x = prior.sample(rows or 1, 0)[slice(None) if rows else 0]
        assert np.allclose(prior.logpdf(x), by_hand(x))
        peers = {"NumPy": lambda x=x: by_hand(x), "JAX": called(jax.jit(by_hand), x)}
        yield compare(f"{title}, logpdf, {rows or 1:,} rows", lambda x=x: prior.logpdf(x), peers, rounds=3)


def constrained_samples():
    prior = pj.compile("a = U(5, 100)\nb = LogUniform(5, 100)\nc = N(0, 1)\nrequire b < a and b > a / 3")

    def by_hand(n):
        found, count = [], 0
        while count < n:
            size = min(4 * n, 2**16)
            a, b = RNG.uniform(5, 100, size), 5 * np.exp(RNG.uniform(0, math.log(20), size))
            kept = (b < a) & (b > a / 3)
            found.append(np.c_[a[kept], b[kept], RNG.normal(size=kept.sum())])
            count += len(found[-1])
        return np.concatenate(found)[:n]

    for n in (10, 1_000_000):
        peers = {"NumPy by hand": lambda n=n: by_hand(n)}
        yield compare(f"sample under a constraint, {n:,} rows", lambda n=n: prior.sample(n, RNG), peers)


def hamiltonian():
    """Eight schools, non-centred, with 8 and with 1,000 groups."""
    for groups in (8, 1000):
        y = RNG.normal(size=groups)
        prior = pj.compile(f"mu = N(0, 5)\ntau = HalfCauchy(5)\nt[i] = N(mu, tau) for i in range({groups})")

        @njit
        def loglike(x, gradient, y=y):
            total = 0.0
            for i in range(len(y)):
                gradient[i + 2] = y[i] - x[i + 2]
                total -= 0.5 * gradient[i + 2] ** 2
            return total

        def by_hand(z, y=y):
            t = 5 * z[0] + 5 * jnp.tan(np.pi / 2 * jax.scipy.special.ndtr(z[1])) * z[2:]
            return -0.5 * ((y - t) ** 2).sum() + jax.scipy.stats.norm.logpdf(z).sum()

        density, z = pj.samplers.log_density(prior, loglike), RNG.normal(size=prior.ndim)
        gradient, peer, on_device = np.empty_like(z), jax.jit(jax.value_and_grad(by_hand)), jnp.asarray(z)
        assert np.isclose(density(z, gradient), peer(z)[0]) and np.allclose(gradient, peer(z)[1])
        yield compare(
            f"log_density for HMC, {groups:,} groups",
            lambda f=density, z=z, g=gradient: f(z, g),
            {"JAX": lambda f=peer, z=on_device: jax.block_until_ready(f(z))},
        )


def run():
    yield from transforms()
    yield from constrained_samples()
    yield from hamiltonian()


if __name__ == "__main__":
    report(run())
