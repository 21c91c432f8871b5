"""A posterior by numerical integration over the effect, from SciPy's densities."""

import numpy as np
from scipy import special, stats


def _nodes(cuts):
    """The tanh-sinh rule between each pair of cuts, measured from the nearer end for the sake of poles."""
    t = np.arange(-5, 5, 1 / 64)
    near = special.expit(-np.pi * np.abs(np.sinh(t)))
    low, high = np.array(cuts[:-1])[:, None], np.array(cuts[1:])[:, None]
    nodes = np.where(t < 0, low + (high - low) * near, high - (high - low) * near)
    weights = (high - low) * np.pi * np.cosh(t) * near * (1 - near) / 64
    is_inside = (nodes > low) & (nodes < high)
    return nodes[is_inside], weights[is_inside]


def by_integration(parts, x, s, threshold=0.0, kinks=()):
    """The log marginal, mean, standard deviation and P(effect <= threshold).

    `parts` pairs each weight with a frozen distribution, or with the place of a point mass.
    """
    values, logs = [], []
    for weight, part in parts:
        if isinstance(part, int | float):
            nodes, terms = np.array([part]), np.zeros(1)
        else:
            (low, high), middle = part.support(), part.median()
            ends = max(low, min(middle, x) - 50 * s), min(high, max(middle, x) + 50 * s)
            marks = [
                *ends,
                x,
                middle,
                threshold,
                *kinks,
                *(middle + np.array([-100, -10, 10, 100])),
                *np.linspace(middle, x, 9),
            ]
            nodes, widths = _nodes(np.unique(np.clip(marks, *ends)))
            with np.errstate(all="ignore"):
                terms = part.logpdf(nodes) + np.log(widths)
        values.append(nodes)
        logs.append(np.log(weight) + terms + stats.norm.logpdf(x, nodes, s))
    values, logs = np.concatenate(values), np.concatenate(logs)
    shares = special.softmax(logs)
    mean = shares @ values
    return (
        special.logsumexp(logs),
        mean,
        np.sqrt(shares @ (values - mean) ** 2),
        shares @ (values <= threshold),
    )
