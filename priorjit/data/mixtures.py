"""A mixture of normal distributions fitted to samples of several quantities."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from priorjit.data.smoothing import checked_samples

MAX_COMPONENTS = 12
_MOST_FITTED = 4000  # samples that choose the components; all of them then set their moments
_PATIENCE = 3  # larger mixtures tried in vain before the search ends
_RIDGE = 1e-10  # on covariances, in units of the overall covariance


def fit_normal_mixture(
    samples: ArrayLike, weights: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Weights (K,), means (K, d) and covariances (K, d, d), with the samples' overall mean and covariance."""
    values, shares = checked_samples(samples, weights)
    values = values.reshape(len(values), -1)
    if len(values) <= values.shape[1]:
        raise ValueError(f"`samples` needs more rows than columns, but its shape is {values.shape}")
    mean, factor, white = _whitened(values, shares)

    # Repeats are merged, so that a chain that sticks does not count as evidence of a narrow mode.
    rows = np.ascontiguousarray(values).view(f"V{values[0].nbytes}").ravel()
    _, first, position = np.unique(rows, return_index=True, return_inverse=True)
    order = np.argsort(first)  # the order of bytes depends on the units
    white, shares = white[first[order]], np.bincount(position, shares)[order]

    membership = _best_mixture(_equally_weighted(white, shares)).predict_proba(white)
    fractions, means, covariances = _components(white, membership.T * shares)
    overall = np.einsum("k,kij->ij", fractions, covariances + means[:, :, None] * means[:, None, :])
    factor = factor @ np.linalg.inv(np.linalg.cholesky(overall))  # takes back what widening added
    covariances = factor @ covariances @ factor.T
    return fractions, mean + means @ factor.T, (covariances + covariances.transpose(0, 2, 1)) / 2


def _whitened(values: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, a triangular factor of the covariance, and the samples with both taken out."""
    origin = values[np.argmax(shares)]
    mean = origin + shares @ (values - origin)
    centred = values - mean
    # QR and not Cholesky of the covariance, which squares the condition number.
    upper = np.asarray(np.linalg.qr(centred * np.sqrt(shares)[:, None], mode="r"))
    unexplained = np.abs(np.diag(upper))
    for column in np.flatnonzero(unexplained <= 1e-6 * np.linalg.norm(upper, axis=0))[:1]:
        raise ValueError(
            f"column {column} of `samples` is collinear with the columns before it (or `weights` leave too "
            "few samples): leave it out, and declare it as a derived value"
        )
    factor = upper.T * np.sign(np.diag(upper))
    return mean, factor, centred @ np.linalg.inv(factor).T


def _equally_weighted(white: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """As many points as the weights are worth, by systematic resampling: scikit-learn takes no weights."""
    count = int(np.clip(round(1 / np.sum(shares**2)), 2, _MOST_FITTED))
    # Shuffled, or a regular stride could meet only some of an ensemble's interleaved walkers.
    order = np.random.RandomState(0).permutation(len(white))  # the generator whose stream NumPy freezes
    return white[order[np.searchsorted(np.cumsum(shares[order]), (np.arange(count) + 0.5) / count)]]


def _fewest_samples(dimensions: int) -> int:
    """Below this, a component's covariance is nearly singular by chance."""
    return 3 * (dimensions + 1)


def _best_mixture(points: np.ndarray) -> Any:
    """The scikit-learn mixture with the lowest BIC."""
    try:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture
        from threadpoolctl import threadpool_limits
    except ImportError:
        raise ValueError("`samples` of several columns need scikit-learn: pip install scikit-learn") from None

    count, dimensions = points.shape
    fewest = _fewest_samples(dimensions)
    cost_of_component = np.log(count) * (dimensions + 1) * (dimensions + 2) / 2
    one_normal = -(np.sum(points**2, axis=1) + dimensions * np.log(2 * np.pi)) / 2
    best, lowest = None, np.inf
    # One thread: the sums then come in one order, and a later fork is safe from OpenMP.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # an unfinished fit is judged like any other
        for size in range(1, int(np.clip(count // fewest, 1, MAX_COMPONENTS)) + 1):
            if best is not None and size > best.n_components + _PATIENCE:
                break
            mixture = GaussianMixture(size, reg_covar=_RIDGE, max_iter=40, random_state=0)
            labels = mixture.fit_predict(points)
            # A component that collapses on a few points earns nothing by it.
            distinct = np.unique(points[:, 0] + points[:, -1], return_index=True)[1]
            collapsed = np.bincount(labels[distinct], minlength=size)[labels] < fewest
            scores = mixture.score_samples(points)
            scores[collapsed] = np.minimum(scores, np.maximum(one_normal, np.median(one_normal)))[collapsed]
            bic = size * cost_of_component - 2 * scores.sum()
            if bic < lowest:
                best, lowest = mixture, bic
    return best


def _components(white: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each component's weight and moments from its row of `shares`, the largest first."""
    fractions = shares.sum(axis=1)
    order = np.argsort(-fractions, kind="stable")[: np.count_nonzero(fractions > 1e-12)]
    shares, fractions = shares[order] / fractions[order, None], fractions[order] / fractions[order].sum()
    means = shares @ white
    covariances = np.array(
        [((white - mean).T * share) @ (white - mean) for mean, share in zip(means, shares, strict=True)]
    )
    dimensions = white.shape[1]
    thin = np.sum(shares**2, axis=1) * _fewest_samples(dimensions) > 1
    covariances[thin] += np.einsum("k,kij->ij", fractions, covariances)
    return fractions, means, covariances + _RIDGE * np.eye(dimensions)
