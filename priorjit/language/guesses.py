"""Words from other libraries, and ours for the same thing. Case and underscores do not count."""

from __future__ import annotations

# Each of ours, and what is guessed for it. A guess may stand for several, of which a call knows one.
_GUESSED_FOR = {
    "Normal": "gaussian gauss norm",
    "TruncatedNormal": "truncatedgaussian truncnorm truncnormal",
    "HalfNormal": "halfgaussian",
    "LogNormal": "loggaussian",
    "MultivariateNormal": "mvn mvnormal multinormal multivariategaussian",
    "MultivariateStudentT": "mvstudentt multivariatet",
    "Uniform": "flat tophat unif",
    "LogUniform": "jeffreys reciprocal logflat",
    "StudentT": "t student",
    "HalfStudentT": "halft",
    "Cauchy": "lorentzian lorentz",
    "Laplace": "doubleexponential",
    "Exponential": "expon",
    "InverseGamma": "invgamma",
    "ChiSquared": "chi2",
    "NegativeBinomial": "nbinom negbin",
    "DiscreteUniform": "randint",
    "Categorical": "choice discrete",
    "Tabulated": "interped interpolated",
    "Empirical": "kde histogram",
    "Ordered": "sort sorted",
    "LKJ": "lkjcorr lkjcholesky",
    "log": "ln",
    "log10": "lg",
    "lgamma": "gammaln loggamma",
    "expit": "sigmoid invlogit",
    "softplus": "log1pexp",
    "ndtr": "phi normcdf pnorm",
    "ndtri": "probit invphi qnorm",
    "quantile": "ppf icdf invcdf",
    "logpdf": "logp logprob lpdf lnpdf logpmf",
    "pdf": "pmf",
    "interp": "interp1d interpolate",
    "where": "ifelse switch select",
    "clip": "clamp",
    "min": "minimum",
    "max": "maximum",
    "abs": "absolute fabs",
    "pow": "power",
    "prod": "product",
    "mean": "average mu loc",
    "len": "length",
    "eye": "identity",
    "cholesky": "chol",
    "mu": "mean loc",
    "loc": "mu mean location",
    "sigma": "sd std scale",
    "scale": "sigma sd",
    "low": "lower min minimum lo",
    "high": "upper max maximum hi",
    "df": "nu dof",
    "rate": "lam lambda",
    "weights": "w probs",
    "size": "shape",
}
GUESSES: dict[str, list[str]] = {}
for _ours, _guesses in _GUESSED_FOR.items():
    for _guess in _guesses.split():
        GUESSES.setdefault(_guess, []).append(_ours)

# For syntax that other languages have.
WAYS_OUT = {
    "&": "write `and`.",
    "|": "write `or`.",
    "!": "write `not`, or `!=`.",
    ";": "write one statement to a line.",
    "if": "write where(condition, a, b).",
}
