# Written by docs/make_stubs.py.
# ruff: noqa: E501
from math import inf
from typing import Any

def Bernoulli(p: Any, *, size: Any = None) -> Any:
    """A new draw from Bernoulli. In SciPy it is `bernoulli(p)`."""

def Beta(a: Any, b: Any, *, size: Any = None) -> Any:
    """A new draw from Beta. In SciPy it is `beta(a, b)`."""

def BetaPrime(a: Any, b: Any, *, size: Any = None) -> Any:
    """A new draw from BetaPrime. The odds of a Beta(a, b) value. In SciPy it is `betaprime(a, b)`."""

def Binomial(n: Any, p: Any, *, size: Any = None) -> Any:
    """A new draw from Binomial. In SciPy it is `binom(n, p)`."""

def Categorical(p: Any, values: Any = None, *, size: Any = None) -> Any:
    """A new draw from Categorical. The values are 0 to K - 1 unless given. `p` must sum to 1. In SciPy it is `rv_discrete(values=(values, p))`."""

def Cauchy(loc: Any, scale: Any, *, size: Any = None) -> Any:
    """A new draw from Cauchy. In SciPy it is `cauchy(loc, scale)`."""

def ChiSquared(df: Any, *, size: Any = None) -> Any:
    """A new draw from ChiSquared. In SciPy it is `chi2(df)`."""

def Cosine(low: Any = -1.5707963267948966, high: Any = 1.5707963267948966, *, size: Any = None) -> Any:
    """A new draw from Cosine. Density ∝ cos x: an isotropic latitude."""

def Dirichlet(alpha: Any) -> Any:
    """A new draw from Dirichlet. The last column is derived. In SciPy it is `dirichlet(alpha)`."""

def DiscreteUniform(low: Any, high: Any, *, size: Any = None) -> Any:
    """A new draw from DiscreteUniform. Both ends are included. In SciPy it is `randint(low, high + 1)`."""

def Empirical(
    samples: Any,
    weights: Any = None,
    column: Any = None,
    bins: Any = None,
    low: Any = None,
    high: Any = None,
    *,
    log_weights: Any = None,
    burn: Any = None,
    periodic: Any = None,
    size: Any = None,
) -> Any:
    """A new draw from Empirical. From an array or a file, in one dimension or several. `low` and `high` end the support, `bins` gives a plain histogram, `burn` is the share of each chain to drop, and `periodic` names the angles. With a table or a file, `column`, `weights` and `log_weights` name its columns."""

def Exponential(*, scale: Any = None, rate: Any = None, size: Any = None) -> Any:
    """A new draw from Exponential. In SciPy it is `expon(scale=scale)`."""

def FromCdf(cdf: Any, low: Any = -inf, high: Any = inf, points: Any = None, *, size: Any = None) -> Any:
    """A new draw from FromCdf. `cdf` is `v -> formula`, and is rescaled to run from 0 to 1. In Python it is a lambda. `points` marks narrow peaks."""

def FromPdf(pdf: Any, low: Any = -inf, high: Any = inf, points: Any = None, *, size: Any = None) -> Any:
    """A new draw from FromPdf. `pdf` is `v -> formula`, and need not be normalised. In Python it is a lambda. `points` marks narrow peaks."""

def FromQuantiles(levels: Any, values: Any, *, size: Any = None) -> Any:
    """A new draw from FromQuantiles. The CDF is straight between the values. The levels run from 0 to 1."""

def Gamma(shape: Any, *, scale: Any = None, rate: Any = None, size: Any = None) -> Any:
    """A new draw from Gamma. In SciPy it is `gamma(shape, scale=scale)`."""

def GeneralizedPareto(shape: Any, loc: Any = 0.0, scale: Any = 1.0, *, size: Any = None) -> Any:
    """A new draw from GeneralizedPareto. With a negative `shape` it ends at loc - scale / shape; otherwise it has no end. In SciPy it is `genpareto(shape, loc, scale)`."""

def Geometric(p: Any, *, size: Any = None) -> Any:
    """A new draw from Geometric. The trials up to and including the first success. In SciPy it is `geom(p)`."""

def Gumbel(loc: Any, scale: Any, *, size: Any = None) -> Any:
    """A new draw from Gumbel. The distribution of a maximum. In SciPy it is `gumbel_r(loc, scale)`."""

def HalfCauchy(scale: Any, *, size: Any = None) -> Any:
    """A new draw from HalfCauchy. In SciPy it is `halfcauchy(scale=scale)`."""

def HalfNormal(sigma: Any, *, size: Any = None) -> Any:
    """A new draw from HalfNormal. In SciPy it is `halfnorm(scale=sigma)`."""

def HalfStudentT(df: Any, sigma: Any = 1.0, *, size: Any = None) -> Any:
    """A new draw from HalfStudentT. The size of a StudentT(df, 0, sigma) value."""

def Hyper(value: Any, low: Any = -inf, high: Any = inf, *, total: Any = None) -> Any:
    """A number or a list that the caller sets with `Prior.at`. Give it a name in the dict."""

def InverseGamma(shape: Any, scale: Any, *, size: Any = None) -> Any:
    """A new draw from InverseGamma. In SciPy it is `invgamma(shape, scale=scale)`."""

def Kumaraswamy(a: Any, b: Any, *, size: Any = None) -> Any:
    """A new draw from Kumaraswamy. Like Beta, with the CDF 1 - (1 - x^a)^b."""

def LKJ(k: Any, eta: Any) -> Any:
    """A new draw from LKJ. The correlations below the diagonal, row by row."""

def Laplace(loc: Any, scale: Any, *, size: Any = None) -> Any:
    """A new draw from Laplace. In SciPy it is `laplace(loc, scale)`."""

def LogNormal(mu: Any, sigma: Any, *, size: Any = None) -> Any:
    """A new draw from LogNormal. `mu` and `sigma` are those of log x. In SciPy it is `lognorm(sigma, scale=exp(mu))`."""

def LogUniform(low: Any, high: Any, *, size: Any = None) -> Any:
    """A new draw from LogUniform. Flat in log x. In SciPy it is `loguniform(low, high)`."""

def Logistic(loc: Any, scale: Any, *, size: Any = None) -> Any:
    """A new draw from Logistic. In SciPy it is `logistic(loc, scale)`."""

def Maxwell(sigma: Any, *, size: Any = None) -> Any:
    """A new draw from Maxwell. A speed whose three components are normal. In SciPy it is `maxwell(scale=sigma)`."""

def Mixture(dists: Any, weights: Any = None, *, size: Any = None) -> Any:
    """A new draw from Mixture. A number among `dists` is a point mass. Weights are normalised, and equal by default."""

def MultivariateNormal(mean: Any, cov: Any = None, *, sd: Any = None, corr: Any = None) -> Any:
    """A new draw from MultivariateNormal. `corr` is a matrix, or the correlations below its diagonal as LKJ gives them. In SciPy it is `multivariate_normal(mean, cov)`."""

def MultivariateStudentT(df: Any, mean: Any, scale: Any) -> Any:
    """A new draw from MultivariateStudentT. `scale` is a matrix, like a covariance. In SciPy it is `multivariate_t(mean, scale, df)`."""

def N(mu: Any, sigma: Any, *, size: Any = None) -> Any:
    """A new draw from N. `sigma` is a standard deviation. In SciPy it is `norm(mu, sigma)`."""

def NegativeBinomial(n: Any, p: Any, *, size: Any = None) -> Any:
    """A new draw from NegativeBinomial. The failures before the nth success. For a mean mu, `p` is n / (n + mu). In SciPy it is `nbinom(n, p)`."""

def Normal(mu: Any, sigma: Any, *, size: Any = None) -> Any:
    """A new draw from Normal. `sigma` is a standard deviation. In SciPy it is `norm(mu, sigma)`."""

def Ordered(dist: Any, k: Any) -> Any:
    """A new draw from Ordered. k independent draws, sorted."""

def Pareto(alpha: Any, low: Any, *, size: Any = None) -> Any:
    """A new draw from Pareto. Density ∝ x^(-alpha - 1). In SciPy it is `pareto(alpha, scale=low)`."""

def Poisson(mu: Any, *, size: Any = None) -> Any:
    """A new draw from Poisson. In SciPy it is `poisson(mu)`."""

def PowerLaw(alpha: Any, low: Any, high: Any, *, size: Any = None) -> Any:
    """A new draw from PowerLaw. Density ∝ x^alpha."""

def Rayleigh(sigma: Any, *, size: Any = None) -> Any:
    """A new draw from Rayleigh. In SciPy it is `rayleigh(scale=sigma)`."""

def Sine(low: Any = 0.0, high: Any = 3.141592653589793, *, size: Any = None) -> Any:
    """A new draw from Sine. Density ∝ sin x: an isotropic polar angle."""

def SkewNormal(loc: Any, scale: Any, alpha: Any, *, size: Any = None) -> Any:
    """A new draw from SkewNormal. In SciPy it is `skewnorm(alpha, loc, scale)`."""

def SplitNormal(mode: Any, minus: Any, plus: Any, *, size: Any = None) -> Any:
    """A new draw from SplitNormal. Two half normals that meet at the mode with no jump in density."""

def StudentT(df: Any, mu: Any = 0.0, sigma: Any = 1.0, *, size: Any = None) -> Any:
    """A new draw from StudentT. In SciPy it is `t(df, mu, sigma)`."""

def Tabulated(
    x: Any,
    density: Any = None,
    column: Any = None,
    *,
    low: Any = None,
    high: Any = None,
    points: Any = None,
    size: Any = None,
) -> Any:
    """A new draw from Tabulated. A density that is straight between the points. `x` may be a file, or a Python function. A file takes `column`; a function takes `low`, `high`, and `points` to mark narrow peaks."""

def Triangular(low: Any, mode: Any, high: Any, *, size: Any = None) -> Any:
    """A new draw from Triangular. In SciPy it is `triang((mode - low) / (high - low), low, high - low)`."""

def Truncated(dist: Any, low: Any = -inf, high: Any = inf, *, size: Any = None) -> Any:
    """A new draw from Truncated. Both ends are included."""

def TruncatedNormal(mu: Any, sigma: Any, low: Any = -inf, high: Any = inf, *, size: Any = None) -> Any:
    """A new draw from TruncatedNormal. `mu` and `sigma` are those before the cut. In SciPy it is `truncnorm((low - mu) / sigma, (high - mu) / sigma, mu, sigma)`."""

def U(low: Any, high: Any, *, size: Any = None) -> Any:
    """A new draw from U. In SciPy it is `uniform(low, high - low)`."""

def Uniform(low: Any, high: Any, *, size: Any = None) -> Any:
    """A new draw from Uniform. In SciPy it is `uniform(low, high - low)`."""

def VonMises(mu: Any, kappa: Any, low: Any = None, *, size: Any = None) -> Any:
    """A new draw from VonMises. On mu ± pi, or from `low` to low + 2 pi whatever mu is. In SciPy it is `vonmises(kappa, mu)`."""

def Weibull(shape: Any, scale: Any, *, size: Any = None) -> Any:
    """A new draw from Weibull. In SciPy it is `weibull_min(shape, scale=scale)`."""

def ZeroSumNormal(sigma: Any, k: Any) -> Any:
    """A new draw from ZeroSumNormal. k draws from N(0, sigma), less their mean. The last column is derived."""

def abs(x: Any, /) -> Any:
    """`abs` of numbers, draws or arrays of them."""

def acos(x: Any, /) -> Any:
    """`acos` of numbers, draws or arrays of them."""

def acosh(x: Any, /) -> Any:
    """`acosh` of numbers, draws or arrays of them."""

def arccos(x: Any, /) -> Any:
    """`acos` of numbers, draws or arrays of them."""

def arccosh(x: Any, /) -> Any:
    """`acosh` of numbers, draws or arrays of them."""

def arcsin(x: Any, /) -> Any:
    """`asin` of numbers, draws or arrays of them."""

def arcsinh(x: Any, /) -> Any:
    """`asinh` of numbers, draws or arrays of them."""

def arctan(x: Any, /) -> Any:
    """`atan` of numbers, draws or arrays of them."""

def arctan2(y: Any, x: Any, /) -> Any:
    """`atan2` of numbers, draws or arrays of them."""

def arctanh(x: Any, /) -> Any:
    """`atanh` of numbers, draws or arrays of them."""

def asin(x: Any, /) -> Any:
    """`asin` of numbers, draws or arrays of them."""

def asinh(x: Any, /) -> Any:
    """`asinh` of numbers, draws or arrays of them."""

def atan(x: Any, /) -> Any:
    """`atan` of numbers, draws or arrays of them."""

def atan2(y: Any, x: Any, /) -> Any:
    """`atan2` of numbers, draws or arrays of them."""

def atanh(x: Any, /) -> Any:
    """`atanh` of numbers, draws or arrays of them."""

def cdf(dist: Any, x: Any, /) -> Any:
    """The cdf of a call of a distribution, at a number, a draw or an array."""

def ceil(x: Any, /) -> Any:
    """`ceil` of numbers, draws or arrays of them."""

def cholesky(matrix: Any, /) -> Any:
    """The lower triangle L for which L @ L.T is this positive definite matrix."""

def clip(x: Any, low: Any, high: Any, /) -> Any:
    """`clip` of numbers, draws or arrays of them."""

def corr_matrix(correlations: Any, /) -> Any:
    """The matrix with these below its diagonal, as LKJ gives them."""

def cos(x: Any, /) -> Any:
    """`cos` of numbers, draws or arrays of them."""

def cosh(x: Any, /) -> Any:
    """`cosh` of numbers, draws or arrays of them."""

def cumprod(x: Any, /) -> Any:
    """The running products of a list."""

def cumsum(x: Any, /) -> Any:
    """The running sums of a list."""

def diff(x: Any, /) -> Any:
    """The differences of neighbours along the last axis."""

def erf(x: Any, /) -> Any:
    """`erf` of numbers, draws or arrays of them."""

def erfc(x: Any, /) -> Any:
    """`erfc` of numbers, draws or arrays of them."""

def exp(x: Any, /) -> Any:
    """`exp` of numbers, draws or arrays of them."""

def expit(x: Any, /) -> Any:
    """`expit` of numbers, draws or arrays of them."""

def expm1(x: Any, /) -> Any:
    """`expm1` of numbers, draws or arrays of them."""

def eye(size: Any, /) -> Any:
    """The identity matrix with `size` rows."""

def floor(x: Any, /) -> Any:
    """`floor` of numbers, draws or arrays of them."""

def hypot(x: Any, y: Any, /) -> Any:
    """`hypot` of numbers, draws or arrays of them."""

def interp(x: Any, xp: Any, fp: Any, /) -> Any:
    """As numpy.interp; or on a grid, with a list of coordinates and a list of axes."""

def lgamma(x: Any, /) -> Any:
    """`lgamma` of numbers, draws or arrays of them."""

def linspace(start: Any, stop: Any, count: Any, /) -> Any:
    """Evenly spaced numbers, with both ends."""

def log(x: Any, /) -> Any:
    """`log` of numbers, draws or arrays of them."""

def log10(x: Any, /) -> Any:
    """`log10` of numbers, draws or arrays of them."""

def log1p(x: Any, /) -> Any:
    """`log1p` of numbers, draws or arrays of them."""

def log2(x: Any, /) -> Any:
    """`log2` of numbers, draws or arrays of them."""

def logit(x: Any, /) -> Any:
    """`logit` of numbers, draws or arrays of them."""

def logpdf(dist: Any, x: Any, /) -> Any:
    """The logpdf of a call of a distribution, at a number, a draw or an array."""

def logsumexp(*values: Any) -> Any:
    """log(sum(exp(x))), with no overflow."""

def max(*values: Any) -> Any:
    """The greatest of one list, or of several arguments element by element."""

def mean(*values: Any) -> Any:
    """The mean of one list, or of several arguments element by element."""

def min(*values: Any) -> Any:
    """The least of one list, or of several arguments element by element."""

def ndtr(x: Any, /) -> Any:
    """`ndtr` of numbers, draws or arrays of them."""

def ndtri(x: Any, /) -> Any:
    """`ndtri` of numbers, draws or arrays of them."""

def ones(shape: Any, /) -> Any:
    """An array of ones. `shape` is a length, or a list of lengths."""

def outer(a: Any, b: Any, /) -> Any:
    """The matrix of the products a[i] * b[j]."""

def pdf(dist: Any, x: Any, /) -> Any:
    """The pdf of a call of a distribution, at a number, a draw or an array."""

def prod(*values: Any) -> Any:
    """The product of one list, or of several arguments element by element."""

def quantile(dist: Any, p: Any, /) -> Any:
    """The quantile of a call of a distribution, at a number, a draw or an array."""

def sign(x: Any, /) -> Any:
    """`sign` of numbers, draws or arrays of them."""

def sin(x: Any, /) -> Any:
    """`sin` of numbers, draws or arrays of them."""

def sinh(x: Any, /) -> Any:
    """`sinh` of numbers, draws or arrays of them."""

def softmax(x: Any, /) -> Any:
    """exp(x) / sum(exp(x)), with no overflow."""

def softplus(x: Any, /) -> Any:
    """`softplus` of numbers, draws or arrays of them."""

def sqrt(x: Any, /) -> Any:
    """`sqrt` of numbers, draws or arrays of them."""

def sum(*values: Any) -> Any:
    """The sum of one list, or of several arguments element by element."""

def tan(x: Any, /) -> Any:
    """`tan` of numbers, draws or arrays of them."""

def tanh(x: Any, /) -> Any:
    """`tanh` of numbers, draws or arrays of them."""

def where(condition: Any, x: Any, y: Any, /) -> Any:
    """`where` of numbers, draws or arrays of them."""

def zeros(shape: Any, /) -> Any:
    """An array of zeros. `shape` is a length, or a list of lengths."""
