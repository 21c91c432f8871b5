"""The parts of an Ash, which its class, its kernels and the language share."""

from __future__ import annotations

from typing import Any

PARTS = ("normal", "uniform", "half-uniform", "positive")
Size = Any  # a number, an array, a node of the model or a SymPy expression


def ash_part(parts: str, mode: Size, below: Size, above: Size) -> tuple[str, tuple[Size, Size]]:
    """The family and arguments for one size of a grid, which is `above` if positive and `below` if not."""
    if parts == "normal":
        return "Normal", (mode, above)
    return "Uniform", (mode - above if parts == "uniform" else mode + below, mode + above)
