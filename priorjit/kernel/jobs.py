"""The jobs that kernels do, and the header that their tables share."""

from __future__ import annotations

from typing import Literal, NamedTuple

# A kernel's `numbers` are its table. With hyper-parameters they are a binding, which has the table's address.
# A posterior's have the address of its likelihood.
TABLE_ADDRESS, LOG_CONSTANT, LIKELIHOOD_ADDRESS, FIRST_BOUND = range(4)
# The whole numbers that follow those in a table.
HEADER = ("runs", "first_run", "slots", "inputs", "outputs", "columns", "free", "by_row", "bound_slots")
HEADER_SIZE = FIRST_BOUND + len(HEADER)
# Statuses. Any other but 0 is the position of the step that failed, times `plates.ELEMENTS`, plus
# its element.
WRONG_SHAPE, BAD_INPUT, NO_GRADIENT = -1, 1, 2


class Job(NamedTuple):
    reads: Literal["from_cube", "from_normal", "columns"]
    gives: Literal["outputs", "density", "gradient", "hyper_gradient", "pullback", "posterior"]
    screened: bool = False  # the last output says if the constraints allow the row; if not, it has no faults
    by_row: bool = False  # some hyper-parameters have a value for each row

    @property
    def arrays(self) -> list[str]:
        weights, hypers = ["weights"] if self.gives == "pullback" else [], ["hypers"] if self.by_row else []
        return ["given", *weights, *hypers, "out"]

    @property
    def has_density(self) -> bool:
        return self.gives in ("density", "gradient", "hyper_gradient", "posterior")

    @property
    def has_reverse(self) -> bool:
        return self.gives not in ("outputs", "density")

    @property
    def is_by_inputs(self) -> bool:
        """Whether its result is a gradient by its inputs."""
        return self.has_reverse and self.gives != "hyper_gradient"

    @property
    def calls_likelihood(self) -> bool:
        """Between its two passes, on the columns. That gives the seeds of the reverse pass."""
        return self.gives == "posterior"
