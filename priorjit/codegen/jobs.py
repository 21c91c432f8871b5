"""The jobs that kernels do, and the header that their tables share."""

from __future__ import annotations

from typing import NamedTuple

# The whole numbers that open a table. The log density's constant follows them.
HEADER = ("runs", "first_run", "slots", "inputs", "outputs", "columns", "free")
HEADER_SIZE = 8
# Statuses. Any other but 0 is the position of the step that failed.
WRONG_SHAPE, BAD_INPUT, NO_GRADIENT = -1, 1, 2


class Job(NamedTuple):
    reads: str  # "from_cube", "from_normal", or "columns"
    gives: str  # "outputs", "density", "gradient" or "pullback"
    screened: bool = False  # the last output says if the constraints allow the row; if not, it has no faults

    @property
    def arrays(self) -> list[str]:
        return ["given", "weights", "out"] if self.gives == "pullback" else ["given", "out"]

    @property
    def batch_types(self) -> str:
        return "ROWS, " * (len(self.arrays) - 1) + (
            "float64[::1]" if self.gives == "density" else "float64[:, ::1]"
        )

    @property
    def has_density(self) -> bool:
        return self.gives in ("density", "gradient")

    @property
    def has_reverse(self) -> bool:
        return self.gives in ("gradient", "pullback")
