"""An array that is an operand as a whole."""

from __future__ import annotations

import functools
import hashlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Table:
    """Floats or indices. A kernel gets their position."""

    numbers: np.ndarray

    # By content, so that equal laws share what is tabulated for them, and equal picks are one node.
    @functools.cached_property
    def _digest(self) -> bytes:
        return hashlib.sha256(np.ascontiguousarray(self.numbers).data).digest()

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Table) and self._digest == other._digest
