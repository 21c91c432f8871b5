"""`Ash` and `PointNormal` as the mixtures that they are."""

from __future__ import annotations

from priorjit.model.graph import Value

PARTS = ("normal", "uniform", "half-uniform", "positive")


def ash_part(parts: str, mode: Value, below: Value, above: Value) -> tuple[str, tuple[Value, Value]]:
    """The family and arguments for one size of a grid, which is `above` if positive and `below` if not."""
    if parts == "normal":
        return "Normal", (mode, above)
    return "Uniform", (mode - above if parts == "uniform" else mode + below, mode + above)
