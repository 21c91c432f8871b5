"""Densities, gradients and the other maps, against jitted JAX."""

import numpy as np
from harness import compare, report
from jax_peer import called, jax, jnp
from scipy import special

import priorjit as pj

ndtr, ndtri, normal = jax.scipy.special.ndtr, jax.scipy.special.ndtri, jax.scipy.stats.norm.logpdf
LOG_RANGE = np.log(1e4)


class Small:
    text = "a = U(3.5, 4.7)\nb = LogUniform(0.01, 100)\nmu = N(2, 1)\ntau = HalfNormal(2)\nx = N(mu, tau)"

    def transform(u):
        mu, tau = 2 + ndtri(u[2]), 2 * ndtri(0.5 + u[3] / 2)
        return jnp.array(
            [3.5 + 1.2 * u[0], 0.01 * jnp.exp(LOG_RANGE * u[1]), mu, tau, mu + tau * ndtri(u[4])]
        )

    def logpdf(x):
        a, b, mu, tau, value = x
        inside = (a >= 3.5) & (a <= 4.7) & (b >= 0.01) & (b <= 100) & (tau > 0)
        total = normal(mu, 2, 1) + normal(tau, 0, 2) + normal(value, mu, tau) - jnp.log(b * (0.6 * LOG_RANGE))
        return jnp.where(inside, total, -jnp.inf)

    def inverse(x):
        a, b, mu, tau, value = x
        return jnp.array(
            [
                (a - 3.5) / 1.2,
                jnp.log(100 * b) / LOG_RANGE,
                ndtr(mu - 2),
                2 * ndtr(tau / 2) - 1,
                ndtr((value - mu) / tau),
            ]
        )


class Chain:
    text = "w[0] = N(0, 1)\nw[i] = w[i-1] + N(0, 0.1) for i in range(1, 50)"
    scales = np.r_[1, [0.1] * 49]

    def transform(u):
        return jnp.cumsum(Chain.scales * ndtri(u))

    def logpdf(x):
        return normal(x[0]) + normal(x[1:] - x[:-1], 0, 0.1).sum()

    def inverse(x):
        return ndtr(jnp.diff(x, prepend=0) / Chain.scales)


def run():
    rng = np.random.default_rng(0)
    for model, title in [(Small, "small model"), (Chain, "chain of 50")]:
        prior = pj.compile(model.text)

        def pullback(u, g, model=model):
            return jax.vjp(model.transform, u)[1](g)[0]

        for rows in (None, 100, 1_000_000):
            u = rng.random((rows, prior.ndim) if rows else prior.ndim)
            x, g = prior.transform(u), rng.normal(size=u.shape)
            jobs = {
                "logpdf": (model.logpdf, x),
                "grad_logpdf": (jax.grad(model.logpdf), x),
                "pullback": (pullback, u, g),
            }
            if rows != 1_000_000:
                jobs["inverse"], jobs["jacobian"] = (model.inverse, x), (jax.jacfwd(model.transform), u)
                jobs["from_normal"] = lambda z, model=model: model.transform(ndtr(z)), special.ndtri(u)
            for name, (function, *arrays) in jobs.items():
                ours, peer = (
                    getattr(prior, name),
                    called(jax.jit(jax.vmap(function) if rows else function), *arrays),
                )
                assert np.allclose(ours(*arrays), peer(), rtol=1e-6)
                yield compare(
                    f"{title}, {name}, {rows or 1:,} rows", lambda f=ours, a=arrays: f(*a), {"JAX": peer}
                )


if __name__ == "__main__":
    report(run())
