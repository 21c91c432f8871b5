"""Shrinkage priors against JAX, Numba, SciPy, ashr, mixsqp, scikit-learn and GradVI, where installed."""

import functools
import importlib.util
import io
import math
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numba
import numpy as np
import sympy as sp
from command_line import measured
from harness import Result, best_times, compare, report
from scipy import special
from scipy.optimize.elementwise import find_root

import priorjit as pj

SK = np.append(0, np.geomspace(0.05, 20, 19))

# Only the solver is timed: not reading the data, nor building its matrix of likelihoods.
MIXSQP = """
values <- readBin(commandArgs(TRUE)[1], "double", 1e8)
sk <- values[1:20]; data <- matrix(values[-(1:20)], ncol = 2)
L <- sapply(sk, function(sd) dnorm(data[, 1], 0, sqrt(data[, 2]^2 + sd^2)))
invisible(loadNamespace("mixsqp"))
seconds <- system.time(fit <- mixsqp::mixsqp(L, control = list(verbose = FALSE)))[["elapsed"]]
cat(sprintf("%.3f %.10f", seconds, sum(log(L %*% (fit$x / sum(fit$x))))))
"""

# The fit alone, as ours is: ashr's default output would add the posterior's summaries.
ASHR = """
data <- matrix(readBin(commandArgs(TRUE)[1], "double", 1e8), ncol = 2)
invisible(loadNamespace("ashr"))
seconds <- system.time(
  fit <- ashr::ash(data[, 1], data[, 2], outputlevel = c("fitted_g", "loglik"))
)[["elapsed"]]
cat(sprintf("%.3f %.10f", seconds, fit$loglik + 9 * log(fit$fitted_g$pi[1])))
"""
# The command's job as a whole process.
ASHR_COMMAND = """
table <- read.csv(commandArgs(TRUE)[1])
write.csv(cbind(table, ashr::ash(table$x, table$s, mixcompdist = "normal")$result), stdout())
"""
SCRIPT = """
import sys, pandas, priorjit
table = pandas.read_csv(sys.argv[1])
pandas.concat([table, priorjit.fit_normal_means(table.x, table.s).table()], axis=1).to_csv(sys.stdout)
"""
DECLARED = """
    null  = Hyper(0.5, low=0, high=1)
    scale = Hyper(1, low=0)
    b     = Mixture([0, {}], weights=[null, 1 - null])
"""


def note(text):
    print(text, file=sys.stderr)


def estimates(size):
    rng = np.random.default_rng(0)
    s = rng.uniform(0.5, 2, size)
    return 3 * rng.normal(size=size) * (rng.random(size) < 0.2) + s * rng.normal(size=size), s


def point_laplace():
    x, v, null, rate = sp.symbols("x v null rate")
    halves = sum(sp.exp(-rate * z) * sp.erfc((rate * v - z) / sp.sqrt(2 * v)) / 2 for z in (x, -x))
    spike, slab = -sp.log(2 * sp.pi * v) / 2 - x**2 / (2 * v), sp.log(rate / 2 * halves) + rate**2 * v / 2
    return pj.ShrinkagePrior([(null, spike), (1 - null, slab)], x, v, {null: (0.5, 0, 1), rate: (1, 0, None)})


def once(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def fastest(function):
    return best_times({"ours": function}, rounds=2)["ours"]


def kernels():
    import jax
    import jax.numpy as jnp
    from jax.scipy.special import log_ndtr, logsumexp

    jax.config.update("jax_enable_x64", True)

    def normal(x, variance):
        return -0.5 * jnp.log(2 * np.pi * variance) - x**2 / (2 * variance)

    def ash(w, x, s):
        return logsumexp(jnp.log(w) + normal(x[:, None], s[:, None] ** 2 + SK**2), axis=1).sum()

    def spike_and_slab(w, x, s):
        return jnp.logaddexp(jnp.log1p(-w[0]) + normal(x, s**2), jnp.log(w[0]) + normal(x, s**2 + w[1])).sum()

    def laplace(w, x, s):
        halves = jnp.logaddexp(*(log_ndtr(z / s - w[1] * s) - w[1] * z for z in (x, -x)))
        slab = jnp.log((1 - w[0]) * w[1] / 2) + (w[1] * s) ** 2 / 2 + halves
        return jnp.logaddexp(jnp.log(w[0]) + normal(x, s**2), slab).sum()

    x, s = estimates(10**6)

    def against(name, g, loglik):
        arguments = [jnp.asarray(values) for values in (g.w, x, s)]
        mean = jax.jit(lambda w, x, s: x + s**2 * jax.grad(loglik, 1)(w, x, s))
        gradient = jax.jit(jax.value_and_grad(loglik))
        np.testing.assert_allclose(g.shrink(x, s), mean(*arguments), atol=1e-7)
        np.testing.assert_allclose(g.gradient(x, s)[1], gradient(*arguments)[1], rtol=1e-7)
        for job, ours, theirs in [
            ("posterior mean", lambda: pj.posterior(x, s, g).mean, mean),
            ("gradient", lambda: g.gradient(x, s), gradient),
        ]:
            peer = {"JAX": lambda theirs=theirs: jax.block_until_ready(theirs(*arguments))}
            yield compare(f"{name}: {job}, 10⁶ rows", ours, peer, goal=5)

    yield from against("Ash, K = 20", pj.Ash(SK), ash)
    yield from against("PointNormal", pj.PointNormal(), spike_and_slab)
    yield from against("point-Laplace", point_laplace(), laplace)


@numba.njit(fastmath=True)
def plain_means(x, s, w):
    """An Ash's posterior means, as a user would write them in Numba."""
    means = np.empty(len(x))
    for i in range(len(x)):
        total = shrunk = 0.0
        for k in range(len(w)):
            precision = 1 / (s[i] ** 2 + SK[k] ** 2)
            share = w[k] * math.exp(-0.5 * x[i] ** 2 * precision) * math.sqrt(precision)
            total += share
            shrunk += share * SK[k] ** 2 * precision
        means[i] = x[i] * shrunk / total
    return means


@numba.njit(fastmath=True)
def plain_gradient(x, s, w):
    gradient, density = np.zeros(len(w)), np.empty(len(w))
    for i in range(len(x)):
        total = 0.0
        for k in range(len(w)):
            precision = 1 / (s[i] ** 2 + SK[k] ** 2)
            density[k] = math.exp(-0.5 * x[i] ** 2 * precision) * math.sqrt(precision)
            total += w[k] * density[k]
        for k in range(len(w)):
            gradient[k] += density[k] / total
    return gradient


def jitted_kernels():
    """`g.kernels`, called from a user's `@njit` code."""
    g = pj.Ash(SK)
    shrink, gradient, em_step = g.kernels.shrink, g.kernels.gradient, g.kernels.em_step
    jobs = {
        "shrink": (lambda x, s, w: shrink(x, s, w), lambda x, s, w: plain_means(x, s, w)),
        "gradient": (lambda x, s, w: gradient(x, s, w)[1], lambda x, s, w: plain_gradient(x, s, w)),
        "em_step": (lambda x, s, w: em_step(x, s, w), lambda x, s, w: w * plain_gradient(x, s, w) / len(x)),
    }
    for job, functions in jobs.items():
        jitted = [numba.njit(function) for function in functions]
        for rows in (100, 10**5):
            ours, theirs = (functools.partial(each, *estimates(rows), g.w.copy()) for each in jitted)
            np.testing.assert_allclose(ours(), theirs(), rtol=1e-9)
            yield compare(f"Ash in `@njit`: {job}, {rows:,} rows", ours, {"a loop in Numba": theirs})


def scipy_intervals(x, s, w):
    """The same 95% intervals, by SciPy's vectorised root finder on the posterior's CDF."""
    variance = s[:, None] ** 2 + SK**2
    shares = special.softmax(np.log(w) - (np.log(variance) + x[:, None] ** 2 / variance) / 2, axis=1)
    means, sds = (x[:, None] * SK**2 / variance)[:, 1:], (s[:, None] * SK / np.sqrt(variance))[:, 1:]

    def slab_cdf(b, rows, target=0.0):
        return (shares[rows, 1:] * special.ndtr((b[:, None] - means[rows]) / sds[rows])).sum(axis=1) - target

    ends, negative = np.zeros((2, len(x))), slab_cdf(np.zeros(len(x)), slice(None))
    for end, level in zip(ends, (0.025, 0.975), strict=True):
        is_positive = negative + shares[:, 0] < level
        rows = np.flatnonzero(is_positive | (negative > level))  # the others end at the point mass
        reach, target = np.abs(x[rows]) + 3 * s[rows], (level - is_positive * shares[:, 0])[rows]
        end[rows] = find_root(slab_cdf, (-reach, reach), args=(rows, target)).x
    return ends


def intervals():
    g = pj.Ash(SK, sparsity=0.8)
    for rows in (100, 10**5):
        x, s = estimates(rows)

        def ours(x=x, s=s):
            return pj.posterior(x, s, g).interval(0.95)

        theirs = functools.partial(scipy_intervals, x, s, g.w)
        np.testing.assert_allclose(ours(), theirs(), atol=1e-7)
        yield compare(f"credible intervals, {rows:,} rows", ours, {"SciPy's find_root": theirs}, rounds=2)


def plots():
    """Each picture saved as a PNG, against matplotlib alone on numbers that are ready."""
    from matplotlib import pyplot

    def saved(draw, *arguments):
        figure = draw(*arguments)
        figure.savefig(io.BytesIO(), format="png")
        pyplot.close(figure)

    def effects(x, y, mean, ends):
        figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
        left.plot(x, y, ".", markersize=3, label="effects")
        left.legend(loc="upper left")
        top = np.argsort(-np.abs(mean))[:15]
        right.hlines(top.astype(str), ends[0][top], ends[1][top])
        right.plot(mean[top], top.astype(str), "o")
        return figure

    def band(y, fitted, ends):
        figure, axis = pyplot.subplots(figsize=(9, 3.6), layout="constrained")
        axis.plot(y, ".", markersize=3)
        axis.fill_between(np.arange(len(y)), *ends, alpha=0.3, label="95% band")
        axis.plot(fitted, label="fitted")
        figure.legend(loc="outside lower center", ncols=2)
        return figure

    (x, s), y = estimates(10**5), series(4096, 1)
    means, model, curve = (
        pj.fit_normal_means(x, s),
        pj.fit_regression(*study(200, 1000, 10)),
        pj.fit_trend(y, 1),
    )
    for job, fit, *plain in [
        ("10⁵ normal means", means, effects, x, means.mean, means.mean, means.interval()),
        ("a regression", model, effects, range(1000), model.pip, model.coef, model.posterior.interval()),
        ("a trend", curve, band, y, curve.fitted, curve.interval()),
    ]:
        ours, theirs = functools.partial(saved, fit.plot), functools.partial(saved, *plain)
        yield compare(f"plot of {job}", ours, {"matplotlib alone": theirs}, goal=1 / 1.2, rounds=2)


def command():
    """`priorjit shrink` as a whole process, with its kernels cached."""
    with tempfile.TemporaryDirectory() as folder:
        table, script = Path(folder) / "table.csv", Path(folder) / "shrink.R"
        script.write_text(ASHR_COMMAND)
        for rows in (1000, 10**5):
            np.savetxt(table, np.transpose(estimates(rows)), "%.6g", ",", header="x,s", comments="")
            job = f"`priorjit shrink`, {rows:,} rows"
            ours, _ = measured("-m", "priorjit", "shrink", table, "--x", "x", "--s", "s")
            yield Result(job, ours, measured("-c", SCRIPT, table)[0], "our own fit, with pandas", goal=1)
            if shutil.which("Rscript"):
                call = functools.partial(subprocess.run, ["Rscript", script, table], capture_output=True)
                seconds, peer = once(call)
                if not peer.returncode:
                    yield Result(job, ours, seconds, "ashr, by Rscript")


def in_r(script, *arrays):
    """The seconds and the objective that the script prints, or None if it fails."""
    with tempfile.TemporaryDirectory() as folder:
        np.concatenate(arrays).tofile(Path(folder) / "data")
        (Path(folder) / "fit.R").write_text(script)
        peer = subprocess.run(["Rscript", "fit.R", "data"], cwd=folder, capture_output=True, text=True)
    if peer.returncode:
        return note(f"skipped a peer in R: {peer.stderr.strip()}")
    return tuple(map(float, peer.stdout.split()))


def normal_means():
    x, s = estimates(10**6)
    for job, peer, goal, g, null_weight, result in [
        ("K = 20", "mixsqp", 10, pj.Ash(SK), 1, in_r(MIXSQP, SK, x, s)),
        ("uniform parts", "ashr", 30, pj.Ash(parts="uniform"), 10, in_r(ASHR, x, s)),
    ]:
        if result:
            ours = functools.partial(pj.fit_normal_means, x, s, g, null_weight)
            fit, (seconds, objective) = ours(), result
            margin = fit.loglik + special.xlogy(null_weight - 1, fit.prior.w[0]) - objective
            assert margin > -1e-6  # the fit's tolerance at this size
            note(f"our objective is {margin:.2g} above {peer}'s")
            yield Result(f"fit_normal_means, {job}, 10⁶ rows", fastest(ours), seconds, peer, goal)


def declared():
    """A declared prior against the built-in one, or against the same prior with its marginal given."""
    for name, slab, other in [
        ("point-normal", "N(0, scale)", pj.PointNormal()),
        ("point-Laplace", "Laplace(0, scale)", point_laplace()),
    ]:
        g, peer = pj.compile(DECLARED.format(slab)), type(other).__name__
        for job, function, rows in [
            ("posterior mean", pj.posterior, 10**6),
            ("fit_normal_means", pj.fit_normal_means, 10**6),
            ("fit_normal_means", pj.fit_normal_means, 500),
        ]:
            ours, theirs = (functools.partial(function, *estimates(rows), each) for each in (g, other))
            yield compare(f"declared {name}: {job}, {rows:,} rows", ours, {peer: theirs}, goal=1 / 1.2)


def study(rows, columns, effects):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    signal = X[:, rng.choice(columns, effects, replace=False)] @ rng.normal(size=effects)
    return X, signal + 0.8 * signal.std() * rng.normal(size=rows)


def regression():
    from sklearn.linear_model import LassoCV

    for rows, columns, effects in (100, 20, 5), (200, 1000, 10):
        data = study(rows, columns, effects)
        ours, theirs = (functools.partial(fit, *data) for fit in (pj.fit_regression, LassoCV(cv=5).fit))
        yield compare(f"fit_regression, sampled, {rows} × {columns:,}", ours, {"LassoCV": theirs})
    X, y = study(500, 10_000, 20)
    peer, _ = once(lambda: LassoCV(cv=5).fit(X, y))
    for method, goal in {"auto": 5, "variational": 8, "coordinate": 8, "gradient": 2}.items():
        ours = fastest(lambda method=method: pj.fit_regression(X, y, method=method))
        title = "sampled" if method == "auto" else method
        yield Result(f"fit_regression, {title}, 500 × 10,000", ours, peer, "LassoCV", goal=goal)


def series(size, degree):
    rng, t = np.random.default_rng(degree), np.linspace(0, 1, size)
    truth = sum(rng.normal() * (t > knot) * (t - knot) ** degree for knot in rng.random(8))
    truth -= np.polyval(np.polyfit(t, truth, degree), t)
    return 2 * truth / truth.std() + 0.5 * rng.normal(size=size)


def trend(degree):
    y, long = series(4096, degree), series(40_960, degree)
    ours = fastest(lambda: pj.fit_trend(y, degree))
    longer, _ = once(lambda: pj.fit_trend(long, degree))
    yield Result(
        f"fit_trend, degree {degree}, 40,960 points", longer, 15 * ours, "15 × ours at 4,096", goal=1
    )
    if degree < 2 and importlib.util.find_spec("gradvi"):  # it fails at degree 2
        from gradvi.inference import Trendfiltering
        from gradvi.priors import Ash

        prior = Ash(np.append(0, np.geomspace(0.01 ** (degree + 1), 2, 19)), sparsity=0.9, scaled=False)
        peer, _ = once(lambda: Trendfiltering().fit(y, degree, prior))
        yield Result(f"fit_trend, degree {degree}, 4,096 points", ours, peer, "GradVI", goal=10)


def peak_memory():
    """Megabytes that a fresh process holds at most, to fit ten million rows."""
    script = (
        "import resource, shrinkage as b; fit = b.pj.fit_normal_means(*b.estimates(10**7)); fit.sd;"
        "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    )
    usage = int(subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent))
    return usage / (1e6 if sys.platform == "darwin" else 1e3)


def run():
    # First, since a child's peak starts from its parent's.
    note(f"peak memory for 10⁷ rows, data included: {peak_memory():.0f} MB")
    if importlib.util.find_spec("jax"):
        yield from kernels()
    if shutil.which("Rscript"):
        yield from normal_means()
    yield from jitted_kernels()
    yield from intervals()
    yield from plots()
    yield from command()
    yield from declared()
    yield from regression()
    for degree in range(3):
        yield from trend(degree)


if __name__ == "__main__":
    report(run())
