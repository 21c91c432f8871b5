"""bilby's own precessing binary-black-hole prior, in bilby and read from the same file by priorjit."""

from pathlib import Path

import numpy as np
from harness import compare, report, transform_goal

import priorjit as pj

ROWS = 100_000


def run():
    import bilby

    bilby.core.utils.logger.setLevel("ERROR")
    path = Path(bilby.gw.prior.DEFAULT_PRIOR_DIR) / "precessing_spins_bbh.prior"
    prior = pj.load(path)
    unconstrained, keys = prior.without_constraints(), list(prior.free)  # bilby's rescale ignores constraints
    # bilby's plain dictionary may be the faster. It needs to be given the conversion for the constraints.
    binary = bilby.gw.prior.BBHPriorDict(filename=str(path))
    plain = bilby.core.prior.PriorDict(str(path), conversion_function=binary.default_conversion_function)
    peers = {"bilby BBHPriorDict": binary, "bilby PriorDict": plain}

    u, x = np.random.default_rng(0).random((ROWS, prior.ndim)), prior.sample(ROWS, 0)[:, : prior.ndim].copy()
    for size, cube, values in [("one point", u[0], x[0]), (f"{ROWS:,} points", u, x)]:
        columns, sample = cube.T.copy(), dict(zip(keys, values.T.copy(), strict=True))
        ours = unconstrained.transform(cube).T[: prior.ndim]
        np.testing.assert_allclose(ours, plain.rescale(keys, columns), rtol=2e-3, atol=1e-9)
        np.testing.assert_allclose(prior.logpdf(values), plain.ln_prob(sample, axis=0), atol=0.05)
        yield compare(
            f"bilby's black-hole prior, transform, {size}",
            lambda cube=cube: unconstrained.transform(cube),
            {name: lambda p=p, c=columns: p.rescale(keys, c) for name, p in peers.items()},
            transform_goal(cube.ndim > 1),
        )
        yield compare(
            f"bilby's black-hole prior, log density, {size}",
            lambda values=values: prior.logpdf(values),
            {name: lambda p=p, s=sample: p.ln_prob(s, axis=0) for name, p in peers.items()},
        )


if __name__ == "__main__":
    report(run())
