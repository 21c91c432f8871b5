"""A tour of priors for nested sampling. It covers the ground of UltraNest's tutorial "Specifying priors".

Run `python examples/tutorial.py` to see the pictures, or add a folder to save them there.

A nested sampler explores the unit cube. A prior transform turns each point of the cube into parameters, such
that uniform points become draws from the prior. We only declare each prior, and priorjit derives the rest.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import priorjit as pj

rng = np.random.default_rng(1)
figures = {}


def picture(name, **options):
    figures[name] = plt.figure(figsize=(6, 4), layout="constrained")
    return figures[name].add_subplot(**options)


# 1. One parameter. `logpdf` gives the density, and `transform` reads the CDF backwards: from height to x.
singles = {"normal": pj.compile("x = N(2, 0.3)"), "uniform": pj.compile("x = Uniform(3.5, 4.7)")}
x, u = np.linspace(0.5, 5, 600)[:, None], np.linspace(1e-5, 1 - 1e-5, 2000)[:, None]
axes = picture("density", xlabel="x", ylabel="density or probability")
for (name, prior), colour in zip(singles.items(), ["C0", "C1"], strict=True):
    axes.plot(x, np.exp(prior.logpdf(x)), "--", color=colour, label=f"{name}: density")
    axes.plot(prior.transform(u), u, color=colour, label=f"{name}: CDF")
axes.set_ylim(0, 1.7)
axes.legend(loc="upper right", ncols=2)

# 2. So uniform numbers, transformed, follow the prior.
axes = picture("histograms", xlabel="x", ylabel="density")
for name, prior in singles.items():
    values = prior.transform(rng.random((100_000, 1)))
    axes.hist(values, bins=60, density=True, histtype="step", label=name)
axes.legend()

# 3. Several parameters take a line each. A sampler needs only `prior.names` and `prior.transform`,
# and `pj.samplers.ultranest(prior, loglike)` hands them over.
independent = pj.compile("""
    depth = Uniform(3.5, 4.7)
    scale = LogUniform(0.01, 100)
    level = N(2, 0.3)
""")
print(dict(zip(independent.names, independent.transform([0.5, 0.5, 0.5]).tolist(), strict=True)))
figures["independent"] = independent.plot()

# 4. Correlated parameters. There is no matrix to factorise by hand.
correlated = pj.compile("x, y = MultivariateNormal([2, 3], [[1, 0.6], [0.6, 0.4]])")
grid = np.stack(np.meshgrid(np.linspace(-1, 5, 300), np.linspace(1, 5, 300)), axis=-1)
density = np.exp(correlated.logpdf(grid.reshape(-1, 2))).reshape(300, 300)
axes = picture("correlated", xlabel="x", ylabel="y")
axes.contourf(grid[..., 0], grid[..., 1], density, cmap="Blues")
axes.plot(*correlated.sample(100, rng).T, "o", color="white", markeredgecolor="black", markersize=4)

# 5. A chain: the second parameter stays near the first. Each call of N has its own coordinate of the cube.
chain = pj.compile("""
    p0 = N(2, 1)
    p1 = p0 + N(0, 0.1)
""")
print(chain.explain())
figures["chain"] = chain.plot()

# 6. An earlier posterior as the prior, whatever its shape.
posterior = np.concatenate([rng.uniform(0, 3, 2000), rng.normal(3, 0.2, 2000)])
empirical = pj.compile("mass = Empirical(samples)", data={"samples": posterior})
axes = picture("empirical", xlabel="mass", ylabel="density")
axes.hist(posterior, bins=80, density=True, color="0.8", label="the earlier posterior")
axes.hist(
    empirical.sample(100_000, rng), bins=80, density=True, histtype="step", label="draws from the prior"
)
axes.legend()

# 7. Fractions that sum to 1. Three columns take two coordinates, since the last is what the others leave.
fractions = pj.compile("frac = Dirichlet([1, 1, 1])")
axes = picture("dirichlet", projection="3d", xlabel="frac[0]", ylabel="frac[1]", zlabel="frac[2]")
axes.scatter(*fractions.sample(500, rng).T, s=6)
axes.plot([1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 0], color="0.5")
axes.view_init(elev=20, azim=25)
axes.set_box_aspect(None, zoom=0.9)
print(fractions.summary())

if __name__ == "__main__":
    if len(sys.argv) < 2:
        plt.show()
    else:
        (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
        for name, figure in figures.items():
            figure.savefig(folder / f"{name}.png")
