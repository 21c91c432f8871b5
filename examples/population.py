"""A population of merging black holes, whose hyper-parameters are recovered from simulated events.

The heavier mass follows a power law and a peak. The lighter follows a power law in the mass ratio, and both
are tapered smoothly at the lower edge.
"""

import numpy as np
from scipy import optimize

import priorjit as pj

POPULATION = """
    alpha = Hyper(3.4)
    beta  = Hyper(1.1)
    least = Hyper(5, low=2, high=10)
    most  = Hyper(87, low=30, high=100)
    width = Hyper(4.8, low=0.1, high=10)
    share = Hyper(0.04, low=0, high=1)
    peak  = Hyper(34, low=20, high=50)
    sigma = Hyper(3.6, low=1, high=10)

    taper(m) = where(m < least + width, expit(-width / (m - least) - width / (m - least - width)), 1)
    shape(m) = (1 - share) * pdf(PowerLaw(-alpha, least, most), m) + share * pdf(N(peak, sigma), m)

    m1 = FromPdf(m -> taper(m) * shape(m), low=least, high=most)
    m2 = FromPdf(m -> taper(m) * m^beta, low=least, high=m1)
    q  = m2 / m1
"""


def fitted(population, events):
    """The hyper-parameters of greatest likelihood, and their standard errors from the scores' covariance."""
    # The hard upper edge belongs at the heaviest event, and the taper must start below the lightest.
    ranges = {"alpha": (0, 8), "beta": (-4, 8), "least": (2, events[:, 1].min() - 0.01), "width": (0.1, 10)}
    ranges |= {"share": (1e-3, 0.5), "peak": (20, 50), "sigma": (1, 10)}
    population = population.at(most=events[:, 0].max() + 1e-6)
    varied = [list(population.hyper).index(name) for name in ranges]

    def at(values):
        return population.at(**dict(zip(ranges, values, strict=True)))

    def loss(values):
        trial = at(values)
        return -trial.logpdf(events).mean(), -trial.grad_hyper(events).mean(axis=0)[varied]

    start = [2, 0, 3, 7, 0.2, 30, 6]
    found = optimize.minimize(loss, start, jac=True, method="SLSQP", bounds=ranges.values(), tol=1e-10).x
    scores = at(found).grad_hyper(events)[:, varied]
    errors = np.sqrt(np.diag(np.linalg.inv(scores.T @ scores)))
    return dict(zip(ranges, zip(found, errors, strict=True), strict=True))


if __name__ == "__main__":
    population = pj.compile(POPULATION)
    for name, (value, error) in fitted(population, population.sample(5000, rng=0)).items():
        print(f"{name:>6} = {value:7.3f} ± {error:.3f}, and truly {population.hyper[name]}")
