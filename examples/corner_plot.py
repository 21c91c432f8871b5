"""Draws the README's picture: `python examples/corner_plot.py docs/pictures/prior.png`."""

import sys

import priorjit as pj

prior = pj.compile(r"""
    mass   = LogNormal(1.5, 0.9)                    {label="mass", unit="$M_\oplus$"}
    radius = mass**0.55 * LogNormal(0, 0.18)        {label="radius", unit="$R_\oplus$"}
    e      = Beta(1.5, 4)                           {label="eccentricity"}
    impact = Uniform(0, 1 - e**2)                   {label="impact parameter"}
""")
figure = prior.plot(log=["mass", "radius"], n=4_000_000)
figure.savefig(sys.argv[1] if sys.argv[1:] else "prior.png", dpi=100, bbox_inches="tight")
