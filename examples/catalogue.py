"""Distances to 10,000 stars, each under its own parallax prior, from one compiled declaration."""

import numpy as np

import priorjit as pj

prior = pj.compile("""
    measured = Hyper(1)                     # the parallax in the catalogue, in mas
    error    = Hyper(0.1, low=0)
    parallax = TruncatedNormal(measured, error, low=0.01)
    distance = 1000 / parallax              # in pc
""")

rng = np.random.default_rng(0)
true_distance = rng.uniform(100, 3000, 10_000)
error = rng.uniform(0.02, 0.1, len(true_distance))
catalogue = {"measured": 1000 / true_distance + error * rng.normal(size=len(error)), "error": error}

# One star at a time, as a fit of each would take it. `at` compiles nothing.
star = prior.at(measured=catalogue["measured"][0], error=catalogue["error"][0])
print(star.summary())

# All stars at once: each row has its own values. A large parallax is a small distance.
near, median, far = (
    prior.transform(np.full((len(error), 1), u), hyper=catalogue)[:, 1] for u in (0.95, 0.5, 0.05)
)
covered = np.mean((near < true_distance) & (true_distance < far))
print(f"The 90% ranges hold {covered:.1%} of the true distances.")
