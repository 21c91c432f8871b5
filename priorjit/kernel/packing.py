"""The order in which a kernel's table holds a constant matrix."""

from __future__ import annotations

import numpy as np

from priorjit.numerics.products import PANEL


def in_panels(matrix: np.ndarray) -> np.ndarray:
    """Panel after panel, each by columns, so that a product reads straight through it."""
    padded = np.pad(matrix, [(0, -len(matrix) % PANEL), (0, 0)])
    return padded.reshape(-1, PANEL, matrix.shape[1]).transpose(0, 2, 1).ravel()
