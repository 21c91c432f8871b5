"""The one-dimensional families. A new one is one more definition here."""

from __future__ import annotations

from math import inf, pi
from typing import Any

from priorjit.families import stable_forms as forms
from priorjit.families.family import (
    BOUND,
    COUNT,
    FINITE_WIDTH,
    NON_NEGATIVE,
    ORDERED,
    POSITIVE,
    PROBABILITY,
    REAL,
    SCALE,
    WHOLE,
    Domain,
    Family,
)

FAMILIES: dict[str, Family] = {}
ALIASES = {"U": "Uniform", "N": "Normal"}


def _define(name: str, arguments: dict[str, Domain], example: tuple[float, ...], **parts: Any) -> None:
    FAMILIES[name] = Family(name, arguments, example, **parts)


def _between(*shapes: Any) -> tuple[Any, Any]:
    return shapes[-2], shapes[-1]


def _positive(*shapes: Any) -> tuple[Any, Any]:
    return 0, inf


def _angle(low: float, high: float, text: str) -> dict[str, Domain]:
    rule = Domain(f"between {text}", lambda v: (v >= low) & (v <= high))
    return {"low": rule, "high": rule}


def _gamma_density(m: Any, x: Any, shape: Any) -> Any:
    return x ** (shape - 1) * m.exp(-x) / m.gamma(shape)


def _von_mises_density(m: Any, x: Any, kappa: Any) -> Any:
    return m.exp(-2 * kappa * m.sin(x / 2) ** 2) / (2 * m.pi * m.i0e(kappa))


_LOC_SCALE: dict[str, Any] = {"location": "loc", "scale": "scale"}
_CHANCE = Domain("above 0 and at most 1", lambda v: (v > 0) & (v <= 1))

_define(
    "Uniform",
    {"low": REAL, "high": REAL},
    (0, 3),
    support=_between,
    rules=(ORDERED, FINITE_WIDTH),
    cdf=lambda m, x, low, high: (x - low) / (high - low),
    scipy="uniform(low, high - low)",
    bilby="Uniform(minimum=low, maximum=high)",
)
_define(
    "LogUniform",
    {"low": POSITIVE, "high": POSITIVE},
    (0.01, 100),
    support=_between,
    rules=(ORDERED,),
    cdf=lambda m, x, low, high: m.log_ratio(x, low) / m.log_ratio(high, low),
    survival=lambda m, x, low, high: m.log_ratio(high, x) / m.log_ratio(high, low),
    summary="Flat in log x.",
    scipy="loguniform(low, high)",
    bilby="LogUniform(minimum=low, maximum=high)",
)
_define(
    "Sine",
    _angle(0, pi, "0 and pi"),
    (0, 3),
    defaults={"low": 0, "high": pi},
    support=_between,
    rules=(ORDERED,),
    cdf=lambda m, x, low, high: forms.sine_mass(m, low, x) / forms.sine_mass(m, low, high),
    survival=lambda m, x, low, high: forms.sine_mass(m, x, high) / forms.sine_mass(m, low, high),
    density=lambda m, x, low, high: m.sin(x) / forms.sine_mass(m, low, high),
    quantile=forms.sine_quantile,
    summary="Density ∝ sin x: an isotropic polar angle.",
    bilby="Sine(minimum=low, maximum=high)",
)
_define(
    "Cosine",
    _angle(-pi / 2, pi / 2, "-pi/2 and pi/2"),
    (0, 1.5),
    defaults={"low": -pi / 2, "high": pi / 2},
    support=_between,
    rules=(ORDERED,),
    cdf=lambda m, x, low, high: forms.cosine_mass(m, low, x) / forms.cosine_mass(m, low, high),
    survival=lambda m, x, low, high: forms.cosine_mass(m, x, high) / forms.cosine_mass(m, low, high),
    density=lambda m, x, low, high: m.cos(x) / forms.cosine_mass(m, low, high),
    quantile=forms.cosine_quantile,
    summary="Density ∝ cos x: an isotropic latitude.",
    bilby="Cosine(minimum=low, maximum=high)",
)
_define(
    "Normal",
    {"mu": REAL, "sigma": SCALE},
    (2, 0.3),
    location="mu",
    scale="sigma",
    cdf=lambda m, x: m.ndtr(x),
    summary="`sigma` is a standard deviation.",
    scipy="norm(mu, sigma)",
    bilby="Gaussian(mu=mu, sigma=sigma)",
)
_define(
    "LogNormal",
    {"mu": REAL, "sigma": SCALE},
    (0.5, 2),
    support=_positive,
    cdf=lambda m, x, mu, sigma: m.ndtr((m.log(x) - mu) / sigma),
    bulk=lambda m, mu, sigma: (m.exp(mu), sigma * m.exp(mu)),
    summary="`mu` and `sigma` are those of log x.",
    scipy="lognorm(sigma, scale=exp(mu))",
    bilby="LogNormal(mu=mu, sigma=sigma)",
)
_define(
    "HalfNormal",
    {"sigma": SCALE},
    (2,),
    scale="sigma",
    support=_positive,
    cdf=lambda m, x: m.erf(x / m.sqrt(2)),
    scipy="halfnorm(scale=sigma)",
    bilby="HalfGaussian(sigma=sigma)",
)
_define(
    "Rayleigh",
    {"sigma": SCALE},
    (0.2,),
    scale="sigma",
    support=_positive,
    cdf=lambda m, x: 1 - m.exp(-(x**2) / 2),
    scipy="rayleigh(scale=sigma)",
)
_define(
    "Maxwell",
    {"sigma": SCALE},
    (2,),
    scale="sigma",
    support=_positive,
    cdf=lambda m, x: m.exp(m.log_gamma_tail(m.Rational(3, 2), x**2 / 2, -1)),  # with erf it would cancel
    density=lambda m, x: m.sqrt(2 / m.pi) * x**2 * m.exp(-(x**2) / 2),
    bulk=lambda m: (1.5, 0.7),
    summary="A speed whose three components are normal.",
    scipy="maxwell(scale=sigma)",
)
_define(
    "SplitNormal",
    {"mode": REAL, "minus": SCALE, "plus": SCALE},
    (1.2, 0.1, 0.4),
    location="mode",
    cdf=lambda m, x, minus, plus: m.where(
        x < 0,
        2 * minus / (minus + plus) * m.ndtr(x / minus),
        1 - 2 * plus / (minus + plus) * m.ndtr(-x / plus),
    ),
    bulk=lambda m, minus, plus: (0, (minus + plus) / 2),
    summary="Two half normals that meet at the mode with no jump in density.",
)
_define(
    "SkewNormal",
    {"loc": REAL, "scale": SCALE, "alpha": REAL},
    (1, 2, 4),
    **_LOC_SCALE,
    cdf=lambda m, x, alpha: m.exp(m.log_skew_tail(alpha, x, -1)),
    density=lambda m, x, alpha: m.sqrt(2 / m.pi) * m.exp(-(x**2) / 2) * m.ndtr(alpha * x),
    bulk=lambda m, alpha: (0.75 * alpha / m.hypot(1, alpha), 0.6 + 0.4 / m.hypot(1, alpha)),
    scipy="skewnorm(alpha, loc, scale)",
)
_define(
    "PowerLaw",
    {"alpha": REAL, "low": NON_NEGATIVE, "high": BOUND},
    (-2.35, 0.5, 100),
    support=_between,
    rules=(
        ORDERED,
        Domain("`low` must be positive unless `alpha` is above -1", lambda a: (a.low > 0) | (a.alpha > -1)),
        Domain("`high` must be finite unless `alpha` is below -1", lambda a: (a.high < inf) | (a.alpha < -1)),
    ),
    cdf=forms.power_law_cdf,
    survival=forms.power_law_survival,
    density=forms.power_law_density,
    quantile=forms.power_law_quantile,
    summary="Density ∝ x^alpha.",
    bilby="PowerLaw(alpha=alpha, minimum=low, maximum=high)",
)
_define(
    "Pareto",
    {"alpha": POSITIVE, "low": POSITIVE},
    (1.5, 2),
    support=lambda alpha, low: (low, inf),
    cdf=lambda m, x, alpha, low: 1 - m.exp(-alpha * m.log_ratio(x, low)),
    summary="Density ∝ x^(-alpha - 1).",
    scipy="pareto(alpha, scale=low)",
)
_define(
    "GeneralizedPareto",
    {"shape": REAL, "loc": REAL, "scale": SCALE},
    (-0.3, 1, 2),
    defaults={"loc": 0, "scale": 1},
    **_LOC_SCALE,
    support=lambda shape: (0, 2 / (abs(shape) - shape)),
    cdf=lambda m, x, shape: 1 - m.exp(-forms.pareto_hazard(m, x, shape)),
    density=lambda m, x, shape: m.exp(-m.times(1 + shape, forms.pareto_hazard(m, x, shape))),
    quantile=forms.generalized_pareto_quantile,
    summary="With a negative `shape` it ends at loc - scale / shape; otherwise it has no end.",
    scipy="genpareto(shape, loc, scale)",
)
_define(
    "Triangular",
    {"low": REAL, "mode": REAL, "high": REAL},
    (0, 1, 4),
    support=lambda low, mode, high: (low, high),
    rules=(
        ORDERED,
        FINITE_WIDTH,
        Domain("`mode` must be from `low` to `high`", lambda a: (a.low <= a.mode) & (a.mode <= a.high)),
    ),
    cdf=forms.triangular_cdf,
    survival=lambda m, x, low, mode, high: forms.triangular_cdf(m, -x, -high, -mode, -low),
    density=forms.triangular_density,
    quantile=forms.triangular_quantile,
    scipy="triang((mode - low) / (high - low), low, high - low)",
    bilby="Triangular(mode=mode, minimum=low, maximum=high)",
)
_define(
    "Cauchy",
    {"loc": REAL, "scale": SCALE},
    (1, 2),
    **_LOC_SCALE,
    symmetric=True,
    cdf=lambda m, x: m.arccot(-x) / m.pi,
    density=lambda m, x: m.hypot(1, x) ** -2 / m.pi,
    scipy="cauchy(loc, scale)",
    bilby="Cauchy(alpha=loc, beta=scale)",
)
_define(
    "Laplace",
    {"loc": REAL, "scale": SCALE},
    (1, 2),
    **_LOC_SCALE,
    symmetric=True,
    cdf=lambda m, x: m.where(x < 0, m.exp(x) / 2, 1 - m.exp(-x) / 2),
    scipy="laplace(loc, scale)",
)
_define(
    "Logistic",
    {"loc": REAL, "scale": SCALE},
    (1, 2),
    **_LOC_SCALE,
    symmetric=True,
    cdf=lambda m, x: 1 / (1 + m.exp(-x)),
    scipy="logistic(loc, scale)",
    bilby="Logistic(mu=loc, scale=scale)",
)
_define(
    "Gumbel",
    {"loc": REAL, "scale": SCALE},
    (0.5, 2),
    **_LOC_SCALE,
    cdf=lambda m, x: m.exp(-m.exp(-x)),
    summary="The distribution of a maximum.",
    scipy="gumbel_r(loc, scale)",
)
_define(
    "HalfCauchy",
    {"scale": SCALE},
    (5,),
    scale="scale",
    support=_positive,
    cdf=lambda m, x: 2 * m.atan(x) / m.pi,
    survival=lambda m, x: 2 * m.arccot(x) / m.pi,
    density=lambda m, x: 2 * m.hypot(1, x) ** -2 / m.pi,
    scipy="halfcauchy(scale=scale)",
)
_define(
    "Exponential",
    {"scale": SCALE},
    (3,),
    scale="scale",
    takes_rate=True,
    support=_positive,
    cdf=lambda m, x: 1 - m.exp(-x),
    scipy="expon(scale=scale)",
    bilby="Exponential(mu=scale)",
)
_define(
    "Gamma",
    {"shape": POSITIVE, "scale": SCALE},
    (2.5, 2),
    scale="scale",
    takes_rate=True,
    support=_positive,
    cdf=lambda m, x, shape: m.exp(m.log_gamma_tail(shape, x, -1)),
    density=_gamma_density,
    bulk=lambda m, shape: (shape, m.sqrt(shape)),
    heavy_tailed=True,
    scipy="gamma(shape, scale=scale)",
    bilby="Gamma(k=shape, theta=scale)",
)
_define(
    "InverseGamma",
    {"shape": POSITIVE, "scale": SCALE},
    (3, 2),
    scale="scale",
    support=_positive,
    cdf=lambda m, x, shape: m.exp(m.log_gamma_tail(shape, 1 / x, 1)),
    density=lambda m, x, shape: x ** (-shape - 1) * m.exp(-1 / x) / m.gamma(shape),
    bulk=lambda m, shape: (1 / shape, 1 / (shape * m.sqrt(shape))),
    heavy_tailed=True,
    scipy="invgamma(shape, scale=scale)",
)
_define(
    "Weibull",
    {"shape": POSITIVE, "scale": SCALE},
    (0.7, 2),
    scale="scale",
    support=_positive,
    cdf=lambda m, x, shape: 1 - m.exp(-(x**shape)),
    heavy_tailed=True,
    scipy="weibull_min(shape, scale=scale)",
)
_define(
    "ChiSquared",
    {"df": POSITIVE},
    (3,),
    support=_positive,
    cdf=lambda m, x, df: m.exp(m.log_gamma_tail(df / 2, x / 2, -1)),
    density=lambda m, x, df: _gamma_density(m, x / 2, df / 2) / 2,
    bulk=lambda m, df: (df, m.sqrt(2 * df)),
    scipy="chi2(df)",
    bilby="ChiSquared(nu=df)",
)
_define(
    "Beta",
    {"a": POSITIVE, "b": POSITIVE},
    (0.867, 3.03),
    support=lambda a, b: (0, 1),
    cdf=lambda m, x, a, b: m.exp(m.log_beta_tail(a, b, x, 1 - x, -1)),
    density=lambda m, x, a, b: x ** (a - 1) * (1 - x) ** (b - 1) * m.exp(-m.log_beta(a, b)),
    bulk=lambda m, a, b: (a / (a + b), m.sqrt(a * b / (a + b)) / (a + b)),
    scipy="beta(a, b)",
    bilby="Beta(alpha=a, beta=b)",
)
_define(
    "BetaPrime",
    {"a": POSITIVE, "b": POSITIVE},
    (2, 3.5),
    support=_positive,
    cdf=lambda m, x, a, b: m.exp(m.log_beta_tail(a, b, x / (1 + x), 1 / (1 + x), -1)),
    density=lambda m, x, a, b: x ** (a - 1) * (1 + x) ** (-a - b) * m.exp(-m.log_beta(a, b)),
    bulk=lambda m, a, b: (a / b, m.sqrt(1 / a + 1 / b) * a / b),
    summary="The odds of a Beta(a, b) value.",
    scipy="betaprime(a, b)",
)
_define(
    "Kumaraswamy",
    {"a": POSITIVE, "b": POSITIVE},
    (2, 5),
    support=lambda a, b: (0, 1),
    cdf=lambda m, x, a, b: 1 - (1 - x**a) ** b,
    density=lambda m, x, a, b: a * b * x ** (a - 1) * (1 - x**a) ** (b - 1),
    summary="Like Beta, with the CDF 1 - (1 - x^a)^b.",
)
_define(
    "StudentT",
    {"df": POSITIVE, "mu": REAL, "sigma": SCALE},
    (3, 1, 2),
    defaults={"mu": 0, "sigma": 1},
    location="mu",
    scale="sigma",
    symmetric=True,
    cdf=forms.student_cdf,
    density=forms.student_density,
    bulk=lambda m, df: (0, 1 + 1 / (2 * df)),
    heavy_tailed=True,
    scipy="t(df, mu, sigma)",
    bilby="StudentT(df=df, mu=mu, scale=sigma)",
)
_define(
    "HalfStudentT",
    {"df": POSITIVE, "sigma": SCALE},
    (3, 2),
    defaults={"sigma": 1},
    scale="sigma",
    support=_positive,
    cdf=forms.half_student_cdf,
    density=lambda m, x, df: 2 * forms.student_density(m, x, df),
    bulk=lambda m, df: (0.8 + 1 / (2 * df), 0.6 + 1 / (2 * df)),
    heavy_tailed=True,
    summary="The size of a StudentT(df, 0, sigma) value.",
)
_define(
    "VonMises",
    {"mu": REAL, "kappa": NON_NEGATIVE},
    (1, 4),
    location="mu",
    support=lambda kappa: (-pi, pi),
    density=_von_mises_density,
    bulk=lambda m, kappa: (0, 1 / m.sqrt(kappa + 0.5)),
    summary="On mu ± pi, or from `low` to low + 2 pi whatever mu is.",
    scipy="vonmises(kappa, mu)",
)
_define(
    "Bernoulli",
    {"p": PROBABILITY},
    (0.3,),
    whole=True,
    support=lambda p: (0, 1),
    cdf=lambda m, k, p: 1 - p,
    density=lambda m, k, p: m.where(k > 0, p, 1 - p),
    quantile=lambda m, u, rest, p: m.where(m.Or(u > 1 - p, p >= 1, m.And(rest <= 0, p > 0)), 1, 0),
    scipy="bernoulli(p)",
)
_define(
    "DiscreteUniform",
    {"low": WHOLE, "high": WHOLE},
    (10, 49),
    whole=True,
    support=_between,
    rules=(Domain("`low` must not be above `high`", lambda a: a.low <= a.high),),
    cdf=lambda m, k, low, high: (k - low + 1) / (high - low + 1),
    density=lambda m, k, low, high: 1 / (high - low + 1),
    summary="Both ends are included.",
    scipy="randint(low, high + 1)",
)
_define(
    "Poisson",
    {"mu": NON_NEGATIVE},
    (4.5,),
    whole=True,
    support=_positive,
    cdf=lambda m, k, mu: m.exp(m.log_gamma_tail(k + 1, mu, 1)),
    density=lambda m, k, mu: mu**k * m.exp(-mu) / m.gamma(k + 1),
    bulk=lambda m, mu: (mu, m.sqrt(mu)),
    scipy="poisson(mu)",
)
_define(
    "Binomial",
    {"n": COUNT, "p": PROBABILITY},
    (12, 0.3),
    whole=True,
    support=lambda n, p: (0, n),
    cdf=lambda m, k, n, p: m.exp(m.log_beta_tail(k + 1, n - k, p, 1 - p, 1)),
    density=lambda m, k, n, p: p**k * (1 - p) ** (n - k) * m.exp(-m.log_beta(k + 1, n - k + 1)) / (n + 1),
    bulk=lambda m, n, p: (n * p, m.sqrt(n * p * (1 - p))),
    scipy="binom(n, p)",
)
_define(
    "NegativeBinomial",
    {"n": POSITIVE, "p": _CHANCE},
    (3.5, 0.3),
    whole=True,
    support=_positive,
    cdf=lambda m, k, n, p: m.exp(m.log_beta_tail(n, k + 1, p, 1 - p, -1)),
    density=lambda m, k, n, p: p**n * (1 - p) ** k * m.exp(-m.log_beta(n, k + 1)) / (n + k),
    bulk=lambda m, n, p: (n * (1 - p) / p, m.sqrt(n * (1 - p)) / p),
    summary="The failures before the nth success. For a mean mu, `p` is n / (n + mu).",
    scipy="nbinom(n, p)",
)
_define(
    "Geometric",
    {"p": _CHANCE},
    (0.3,),
    whole=True,
    support=lambda p: (1, inf),
    cdf=lambda m, k, p: 1 - m.exp(k * m.log1p(-p)),
    density=lambda m, k, p: p * (1 - p) ** (k - 1),
    bulk=lambda m, p: (1 / p, m.sqrt(1 - p) / p),
    summary="The trials up to and including the first success.",
    scipy="geom(p)",
)

# VonMises with `low`. No declaration names it; `peak` is the angle from `low` to mu.
VON_MISES_FROM = Family(
    "VonMisesFrom",
    {"low": REAL, "peak": REAL, "kappa": NON_NEGATIVE},
    (0, 1, 4),
    location="low",
    support=lambda peak, kappa: (0, 2 * pi),
    density=lambda m, x, peak, kappa: _von_mises_density(m, m.grouped(x - peak), kappa),
    bulk=lambda m, peak, kappa: (peak, 1 / m.sqrt(kappa + 0.5)),
)
ALL_FAMILIES = FAMILIES | {VON_MISES_FROM.name: VON_MISES_FROM}
