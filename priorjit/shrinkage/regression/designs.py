"""Design matrices with their columns centred, however they are stored."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from priorjit.shrinkage import checks
from priorjit.shrinkage.base import Prior
from priorjit.shrinkage.regression import columns

_CHUNK = 2**17  # values of X that are held as float64 at a time


class Design:
    """Products with the columns that vary, which `columns` lists and `norms` measures. They are centred,
    and cleared of the covariates."""

    rows: int
    means: np.ndarray  # of every column
    columns: np.ndarray
    norms: np.ndarray
    basis: np.ndarray  # of the covariates: orthonormal, centred columns
    loadings: np.ndarray  # every column's coordinates in that basis
    covariates = 0  # the basis's size
    cost: float  # of a sweep or a product, roughly in multiplications

    def times(self, coef: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def transposed_times(self, residual: np.ndarray) -> np.ndarray:
        """`residual` must be centred, and clear of the covariates."""
        raise NotImplementedError

    def projected(self, vector: np.ndarray) -> np.ndarray:
        """What the intercept and the covariates leave of `vector`."""
        vector = vector - vector.sum() / len(vector)
        if self.covariates:
            vector -= np.einsum("ik,k", self.basis, np.einsum("ik,i", self.basis, vector))
        return vector

    def _keep_varying(self, squares: np.ndarray, basis: np.ndarray) -> None:
        """Until this call, `columns` lists every column and there are no covariates."""
        if not np.isfinite(squares).all():
            raise ValueError(
                f"column {np.argmin(np.isfinite(squares))} of `X` is not finite, or its square overflows"
            )
        loadings = np.empty((len(squares), basis.shape[1]))
        for k, direction in enumerate(basis.T):
            loadings[:, k] = self.transposed_times(direction)
        left = squares - np.einsum("jk,jk->j", loadings, loadings)
        varies = np.sqrt(squares) > 1e-13 * math.sqrt(self.rows) * np.abs(self.means)
        self.basis, self.loadings, self.covariates = basis, loadings, basis.shape[1]
        self.columns = np.flatnonzero(varies & (left > 1e-10 * squares))
        self.norms = np.sqrt(left[self.columns])


class Columns(Design):
    """A matrix that can be read column by column, which coordinate ascent and sampling need."""

    def __init__(
        self,
        storage: str,
        arrays: tuple[np.ndarray, ...],
        shape: tuple[int, int],
        basis: np.ndarray,
        offsets: Any = 0.0,
    ) -> None:
        """`offsets` have been taken from the columns already."""
        self.storage, self.rows, self.means = storage, shape[0], np.zeros(shape[1])
        self._kernel = functools.partial(columns.kernel, storage)
        self.arrays = (*arrays, self.means, np.zeros((shape[1], 0)))
        self.cost = arrays[0].size * (3 if len(arrays) > 1 else 1) + 200.0 * shape[1]
        self.columns = np.arange(shape[1])
        for _ in range(2):  # the second round removes the first's rounding, so a constant column is exactly 0
            self.means += self.transposed_times(np.ones(self.rows)) / self.rows
        squares = np.empty(shape[1])
        self._kernel("squares")(self.arrays, self.rows, squares)
        self.means = self.means + offsets  # a new array, since the kernels keep the old
        self._keep_varying(squares, basis)
        self.arrays = (*self.arrays[:-1], self.loadings)

    def padded(self, residual: np.ndarray) -> np.ndarray:
        """The form in which kernels hold a residual."""
        padded = np.zeros(self.rows + 1 + self.covariates)
        padded[: self.rows], padded[self.rows] = residual, residual.sum()
        return padded

    def times(self, coef: np.ndarray) -> np.ndarray:
        out = np.zeros(self.rows + 1 + self.covariates)
        self._kernel("times")(self.arrays, self.columns, coef, out)
        return self.projected(out[: self.rows])

    def transposed_times(self, residual: np.ndarray) -> np.ndarray:
        out = np.empty(len(self.columns))
        self._kernel("transposed_times")(self.arrays, self.columns, self.padded(residual), out)
        return out

    def subset(self, chosen: Any) -> Columns:
        """A view of some of the varying columns."""
        part = copy.copy(self)
        part.columns, part.norms = self.columns[chosen], self.norms[chosen]
        return part

    def products_with(self, j: int) -> np.ndarray:
        return self.transposed_times(self.subset([j]).times(np.ones(1)))

    def gram(self) -> np.ndarray:
        out, column = np.empty((len(self.columns),) * 2), np.empty(self.rows + 1 + self.covariates)
        self._kernel("gram")(self.arrays, self.columns, column, out)
        return out

    def sweep(
        self, prior: Prior | None, sigma: float, order: np.ndarray, coef: np.ndarray, residual: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pseudo-observations, coefficients and residual after updating each coefficient in turn.

        With no prior it is the lasso's update, which shrinks by `sigma` over each column's norm.
        """
        if prior is None:
            kernel, table, work = self._kernel("lasso"), np.empty(0), np.empty(0)
        else:
            family, table = prior._family(), prior._table()
            kernel = family.kernel("sweep", self.storage, columns.sweep_signature)
            work = family.work_space(table)
        theta, coef, residual = np.empty(len(coef)), coef.copy(), self.padded(residual)
        kernel(self.arrays, self.columns, order, self.norms, sigma, table, work, theta, coef, residual)
        return theta, coef, self.projected(residual[: self.rows])


def _blocks(operator: Any) -> Iterator[tuple[tuple[slice, slice], np.ndarray]]:
    """An operator's entries and their places, a few rows or columns at a time."""
    count, step = min(operator.shape), max(_CHUNK // max(operator.shape), 1)
    for first in range(0, count, step):
        picks, part = np.eye(count, min(step, count - first), -first), slice(first, first + step)
        if count == operator.shape[1]:
            yield (slice(None), part), operator.matmat(picks)
        else:
            yield (part, slice(None)), operator.rmatmat(picks).T


def written_out(operator: Any) -> np.ndarray:
    entries = np.empty(operator.shape, order="F")
    for place, block in _blocks(operator):
        entries[place] = checks.numbers("X", block)
    return entries


class OperatorDesign(Design):
    """A matrix known only by its products. Measuring its columns takes min(n, p) of them."""

    def __init__(self, operator: Any, basis: np.ndarray) -> None:
        self._operator, (self.rows, width) = operator, operator.shape
        self.cost = float(self.rows * width)
        self.means = checks.numbers("X", operator.rmatvec(np.ones(self.rows))).ravel() / self.rows
        squares, self.columns = np.zeros(width), np.arange(width)
        for (_, part), block in _blocks(operator):
            squares[part] += np.sum((block - self.means[part]) ** 2, axis=0)
        self._keep_varying(squares, basis)

    def times(self, coef: np.ndarray) -> np.ndarray:
        spread = np.zeros(len(self.means))
        spread[self.columns] = coef
        product = np.asarray(self._operator.matvec(spread), dtype=np.float64)
        return self.projected(product)

    def transposed_times(self, residual: np.ndarray) -> np.ndarray:
        return np.asarray(self._operator.rmatvec(residual), dtype=np.float64)[self.columns]


def matrix(X: Any, order: Literal["F", "K"] = "K") -> Any:
    """`X` as a LinearOperator, a CSC array of our own, or an array; finite and 2-d."""
    from scipy import sparse
    from scipy.sparse.linalg import LinearOperator

    if hasattr(X, "columns") and hasattr(X, "sparse"):  # a DataFrame of sparse columns
        X = X.sparse.to_coo() if all(kind.fill_value == 0 for kind in X.dtypes) else X
    if not isinstance(X, LinearOperator) and not sparse.issparse(X):
        X = checks.numbers("X", X, columns.TYPES, order)
    if len(X.shape) != 2 or not X.shape[1]:
        raise ValueError(
            f"`X` must have a row for each sample and a column for each predictor, not shape {X.shape}"
        )
    if sparse.issparse(X):
        X = X.tocsc(copy=True)
        X.data = checks.numbers("X", X.data, columns.TYPES)
        X.sum_duplicates()
        if not np.isfinite(X.data).all():
            at = np.argmin(np.isfinite(X.data))
            place = f"row {X.indices[at]}, column {np.searchsorted(X.indptr, at, 'right') - 1}"
            raise ValueError(f"`X` must be finite, but is {X.data[at]:g} in {place}")
    elif isinstance(X, np.ndarray) and X.size and not np.isfinite([X.min(), X.max()]).all():
        checks.require("X", X, np.isfinite(X), "finite")
    return X


def _take_offsets(X: Any) -> np.ndarray:
    """Moves each column that has no zero to its first value. Only such a column can have a mean so far
    beyond its spread that centring it as it is read would cancel, and only in float64."""
    offsets = np.zeros(X.shape[1])
    for j in np.flatnonzero(np.diff(X.indptr) == X.shape[0]) if X.dtype == np.float64 else ():
        offsets[j] = X.data[X.indptr[j]]
        X.data[X.indptr[j] : X.indptr[j + 1]] -= offsets[j]
    return offsets


def product(X: Any, coef: np.ndarray) -> np.ndarray:
    """X @ coef, for what `matrix` returned. NumPy and SciPy would first convert all of X to float64."""
    if isinstance(X, np.ndarray) and X.dtype != np.float64:
        return np.einsum("ij,j", X, coef)
    if not hasattr(X, "indptr") or X.dtype == np.float64:
        return X @ coef
    step = max(_CHUNK * 8 * X.shape[1] // max(X.nnz, 1), 1)
    return np.sum([X[:, j : j + step] @ coef[j : j + step] for j in range(0, len(coef), step)], axis=0)


def design_of(X: Any, basis: np.ndarray) -> Design:
    """`X` is what `matrix` returned, in Fortran order; `basis` is that of the covariates."""
    if isinstance(X, np.ndarray):
        return Columns(X.dtype.name, (X.T,), X.shape, basis)  # type: ignore[arg-type]
    if hasattr(X, "indptr"):
        arrays = X.data, X.indices.astype(np.int32, copy=False), X.indptr.astype(np.int64)
        return Columns(f"sparse_{X.dtype.name}", arrays, X.shape, basis, _take_offsets(X))
    return OperatorDesign(X, basis)
