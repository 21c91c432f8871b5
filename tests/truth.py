"""Each family's CDF in mpmath, from the textbooks and with no use of the package."""

import mpmath as mp
import numpy as np


def normal(z):
    return mp.ncdf(z) if abs(z) < 1e6 else mp.mpf(z > 0)


def power_law(x, alpha, low, high):
    k = alpha + 1
    return (x**k - low**k) / (high**k - low**k) if k else mp.log(x / low) / mp.log(high / low)


def triangular(x, low, mode, high):
    if x < mode:
        return (x - low) ** 2 / ((high - low) * (mode - low))
    return 1 - (high - x) ** 2 / ((high - low) * (high - mode))


def split_normal(x, mode, minus, plus):
    if x < mode:
        return 2 * minus / (minus + plus) * normal((x - mode) / minus)
    return 1 - 2 * plus / (minus + plus) * normal((mode - x) / plus)


def beta(x, a, b):
    return mp.betainc(a, b, 0, x, regularized=True)


def student(x, df, mu, sigma):
    tail = beta(df / (df + ((x - mu) / sigma) ** 2), df / 2, mp.mpf(0.5)) / 2
    return tail if x < mu else 1 - tail


def half_student(square, df):
    half = mp.mpf(0.5)
    return (
        beta(square / (df + square), half, df / 2)
        if square < df
        else 1 - beta(df / (df + square), df / 2, half)
    )


def gamma(x, shape):
    return mp.gammainc(shape, 0, x, regularized=True) if x < 1e4 * (shape + 1) else mp.mpf(1)


def decay(x):
    return mp.exp(-x) if x < 1e6 else mp.mpf(0)


def truncated_normal(x, mu, sigma, low, high):
    flip = -1 if low > mu else 1
    start, end, here = (normal(flip * (v - mu) / sigma) for v in (low, high, x))
    return (here - start) / (end - start)


def skew_normal(x, loc, scale, alpha):
    z = (x - loc) / scale
    owen = mp.quad(lambda t: mp.exp(-z * z * (1 + t * t) / 2) / (1 + t * t), [0, alpha]) / (2 * mp.pi)
    return normal(z) - 2 * owen


def von_mises(x, mu, kappa):
    area = mp.quad(lambda t: mp.exp(kappa * mp.cos(t)), [0, x - mu])
    return 0.5 + area / (2 * mp.pi * mp.besseli(0, kappa))


def between(*arguments):
    return arguments[-2:]


def positive(*arguments):
    return 0, mp.inf


def anywhere(*arguments):
    return -mp.inf, mp.inf


# name: (the CDF inside the support, the support)
CONTINUOUS = {
    "Uniform": (lambda x, a, b: (x - a) / (b - a), between),
    "LogUniform": (lambda x, a, b: mp.log(x / a) / mp.log(b / a), between),
    "Sine": (lambda x, a, b: (mp.cos(a) - mp.cos(x)) / (mp.cos(a) - mp.cos(b)), between),
    "Cosine": (lambda x, a, b: (mp.sin(x) - mp.sin(a)) / (mp.sin(b) - mp.sin(a)), between),
    "Normal": (lambda x, mu, s: normal((x - mu) / s), anywhere),
    "LogNormal": (lambda x, mu, s: normal((mp.log(x) - mu) / s), positive),
    "HalfNormal": (lambda x, s: mp.erf(x / s / mp.sqrt(2)), positive),
    "Rayleigh": (lambda x, s: 1 - decay((x / s) ** 2 / 2), positive),
    "Maxwell": (lambda x, s: gamma((x / s) ** 2 / 2, mp.mpf(1.5)), positive),
    "GeneralizedPareto": (
        lambda x, xi, m, s: -mp.expm1(-mp.log1p(xi * (x - m) / s) / xi if xi else (m - x) / s),
        lambda xi, m, s: (m, m - mp.mpf(s) / xi if xi < 0 else mp.inf),
    ),
    "SplitNormal": (split_normal, anywhere),
    "SkewNormal": (skew_normal, anywhere),
    "PowerLaw": (power_law, between),
    "Pareto": (lambda x, alpha, low: 1 - (low / x) ** alpha, lambda alpha, low: (low, mp.inf)),
    "Triangular": (triangular, lambda low, mode, high: (low, high)),
    "Cauchy": (lambda x, m, s: 0.5 + mp.atan((x - m) / s) / mp.pi, anywhere),
    "Laplace": (lambda x, m, s: decay((m - x) / s) / 2 if x < m else 1 - decay((x - m) / s) / 2, anywhere),
    "Logistic": (lambda x, m, s: 1 / (1 + mp.exp((m - x) / s)), anywhere),
    "Gumbel": (lambda x, m, s: decay(mp.exp((m - x) / s)), anywhere),
    "HalfCauchy": (lambda x, s: 2 * mp.atan(x / s) / mp.pi, positive),
    "Exponential": (lambda x, s: 1 - decay(x / s), positive),
    "Gamma": (lambda x, a, s: gamma(x / s, a), positive),
    "InverseGamma": (lambda x, a, s: 1 - gamma(s / x, a), positive),
    "Weibull": (lambda x, k, s: 1 - decay((x / s) ** k), positive),
    "ChiSquared": (lambda x, df: gamma(x / 2, df / 2), positive),
    "Beta": (beta, lambda a, b: (0, 1)),
    "BetaPrime": (
        lambda x, a, b: beta(x / (1 + x), a, b) if x < 1 else 1 - beta(1 / (1 + x), b, a),
        positive,
    ),
    "Kumaraswamy": (lambda x, a, b: 1 - (1 - x**a) ** b, lambda a, b: (0, 1)),
    "StudentT": (student, anywhere),
    "HalfStudentT": (lambda x, df, s: half_student((x / s) ** 2, df), positive),
    "VonMises": (von_mises, lambda mu, kappa: (mu - mp.pi, mu + mp.pi)),
    "TruncatedNormal": (truncated_normal, between),
}


def cdf(name, x, arguments):
    function, support = CONTINUOUS[name]
    x, *arguments = map(mp.mpf, (x, *arguments))
    low, high = support(*arguments)
    return mp.mpf(0) if x <= low else mp.mpf(1) if x >= high else function(x, *arguments)


def is_quantile(function, u, x, slack):
    """Whether the true quantile at u is within `slack` of x, or beyond the range of floats on x's side."""
    x, slack = mp.mpf(x), mp.mpf(slack)
    reached = function(x + slack) >= u or x > 7e307
    return reached and (function(x - slack) <= u or x < -7e307 or 0 <= x < 5 * np.finfo(float).tiny)
