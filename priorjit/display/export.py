"""Samples written a piece at a time, so that memory does not grow with their number."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, TYPE_CHECKING

import numpy as np
import orjson

if TYPE_CHECKING:
    from priorjit.prior import Prior

_VALUES_AT_ONCE = 2**16


def sample_pieces(prior: Prior, n: int, seed: int | None) -> Iterator[np.ndarray]:
    if not prior.ndim:
        raise ValueError("there is nothing to sample: every entry of this prior is fixed.")
    rng, size = np.random.default_rng(seed), max(1, _VALUES_AT_ONCE // len(prior.names))
    for start in range(0, n, size):
        yield prior.sample(min(size, n - start), rng)


def csv_rows(piece: np.ndarray) -> np.ndarray:
    """The shortest digits that read back exactly. orjson finds them far faster than `repr`."""
    text = orjson.dumps(piece.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
    if len(odd := piece[~np.isfinite(piece)]):
        text = text.replace(b"null", b"%a") % tuple(odd.tolist())
    letters = np.frombuffer(text, np.uint8)[1:].copy()  # without the opening bracket
    width = piece.shape[1]
    letters[np.flatnonzero(letters == ord(","))[width - 1 :: width]] = letters[-1] = ord("\n")
    return letters


def write_csv(file: IO[bytes], names: Sequence[str], pieces: Iterable[np.ndarray]) -> None:
    csv.writer(header := io.StringIO(), lineterminator="\n").writerow(names)
    file.write(header.getvalue().encode())
    for piece in pieces:
        file.write(csv_rows(piece).data)


def write_npy(file: IO[bytes], shape: tuple[int, int], pieces: Iterable[np.ndarray]) -> None:
    np.lib.format.write_array_header_1_0(
        file, {"descr": np.dtype(float).str, "fortran_order": False, "shape": shape}
    )
    for piece in pieces:
        file.write(piece.data)
