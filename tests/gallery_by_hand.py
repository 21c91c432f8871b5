"""The gallery's transforms written by hand, for NumPy with SciPy or for JAX. They give the same columns."""

import functools
import runpy
from pathlib import Path

import numpy as np
from scipy import integrate, interpolate

GALLERY = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "gallery" / "priors.py"))
DATA = GALLERY["DATA"]


def row(xp, u, *parts):
    return xp.concatenate([part if part.ndim == u.ndim else part[..., None] for part in parts], axis=-1)


def softmax(xp, x):
    terms = xp.exp(x - x.max(axis=-1, keepdims=True))
    return terms / terms.sum(axis=-1, keepdims=True)


def star_formation(xp, sp, u):
    data, log_mass, p = DATA["star_formation"], 9 + 3 * u[..., 0], u[..., 2:]
    mean, sd = (xp.interp(log_mass, data["masses"], data[name]) for name in ("medians", "scatters"))
    low, high = sp.ndtr((-2 - mean) / sd), sp.ndtr((0.4 - mean) / sd)
    metal = mean + sd * sp.ndtri(low + u[..., 1] * (high - low))
    ratios = 0.3 * (2 * p - 1) / xp.sqrt(2 * p * (1 - p))
    shares = softmax(xp, np.log(data["widths"]) - np.log(10) * ratios @ data["steps"].T)
    return row(xp, u, log_mass, metal, ratios, 10 ** log_mass[..., None] * shares)


def transit(xp, sp, u):
    period, ratio = 3.52 + 0.01 * sp.ndtri(u[..., 0]), 0.01 * 20 ** u[..., 1]
    b, rho, q1, q2 = (1 + ratio) * u[..., 2], xp.exp(0.3 + 0.2 * sp.ndtri(u[..., 3])), u[..., 4], u[..., 5]
    axis = (6.674e-8 * rho * (86400 * period) ** 2 / (3 * np.pi)) ** (1 / 3)
    hours = 24 * period / np.pi * xp.arcsin(xp.sqrt((1 + ratio) ** 2 - b**2) / axis)
    return row(
        xp, u, period, ratio, b, rho, q1, q2, 2 * xp.sqrt(q1) * q2, xp.sqrt(q1) * (1 - 2 * q2), axis, hours
    )


ZERO_SUM = np.linalg.cholesky(16 * (np.eye(7) - 1 / 8))
ZERO_SUM = np.vstack([ZERO_SUM, -ZERO_SUM.sum(axis=0)])
WEIGHTS = np.array([2.02, 4.0, 18.02, 16.04, 28.01, 44.01, 17.03, 28.01])


def abundances(xp, sp, u):
    clr = sp.ndtri(u) @ ZERO_SUM.T
    shares = softmax(xp, clr)
    return row(xp, u, clr, shares, shares @ WEIGHTS)


def horseshoe(xp, sp, u):
    tau, slab = 0.05 * xp.tan(np.pi / 2 * u[..., :1]), 2 * sp.ndtri(0.5 + u[..., 1:2] / 2)
    local = xp.tan(np.pi / 2 * u[..., 2:52])
    scale = tau * local
    return row(xp, u, tau, slab, local, sp.ndtri(u[..., 52:]) * slab * scale / xp.sqrt(slab**2 + scale**2))


def varying_slopes(xp, sp, u):
    data, z = DATA["varying_slopes"], sp.ndtri(u[..., 5:])
    mean, sd = np.array([5, 1]) * sp.ndtri(u[..., :2]), np.array([1, 0.5]) * sp.ndtri(0.5 + u[..., 2:4] / 2)
    rho = 2 * xp.sin(xp.arcsin(2 * u[..., 4:5] - 1) / 3)
    a = mean[..., :1] + sd[..., :1] * z[..., ::2]
    b = mean[..., 1:] + sd[..., 1:] * (rho * z[..., ::2] + xp.sqrt(1 - rho**2) * z[..., 1::2])
    pairs = xp.stack([a, b], axis=-1).reshape(z.shape)
    return row(xp, u, mean, sd, rho, pairs, a[..., data["group"]] + b[..., data["group"]] * data["x"])


EXPONENTS = -0.5 * np.subtract.outer(*[DATA["gaussian_process"]["t"]] * 2) ** 2
JITTER = 1e-4 * np.eye(len(EXPONENTS))


def gaussian_process(xp, sp, u):
    amplitude, length = sp.ndtri(0.5 + u[..., 0] / 2), 0.5 * 10 ** u[..., 1]
    cov = amplitude[..., None, None] ** 2 * xp.exp(EXPONENTS / length[..., None, None] ** 2) + JITTER
    return row(xp, u, amplitude, length, (xp.linalg.cholesky(cov) @ sp.ndtri(u[..., 2:, None]))[..., 0])


def copula(xp, sp, u):
    z = sp.ndtri(u)
    first, second = z[..., 0], 0.6 * z[..., 0] + 0.8 * z[..., 1]
    rain, duration = 10 * sp.gammaincinv(2, u[..., 0]), 6 * (-sp.log_ndtr(-second)) ** (1 / 1.5)
    return row(xp, u, first, second, rain, duration)


@functools.cache
def redshift_table():
    """The cube root of the CDF is smooth at 0, so that straight lines through it are accurate."""
    z = np.linspace(0, 2, 2001)
    mass = interpolate.CubicSpline(z, GALLERY["merger_rate"](z)).antiderivative()(z)
    assert np.isclose(mass[-1], integrate.quad(GALLERY["merger_rate"], 0, 2)[0], rtol=1e-9)
    return np.cbrt(mass / mass[-1]), z


def redshift(xp, sp, u):
    z = xp.interp(xp.cbrt(u[..., 0]), *redshift_table())
    mass = (5**-1.3 + u[..., 1] * (80**-1.3 - 5**-1.3)) ** (-1 / 1.3)
    return row(xp, u, z, mass, mass * (1 + z))
