"""The two ways in which a kernel gets through its steps.

A small model's steps are written out, so that its values stay in registers. A large one has a loop
for each shape, which reads the slots from the table, so that its time to compile does not grow.
"""

from __future__ import annotations

from collections.abc import Sequence

from priorjit.codegen.blocks import Block
from priorjit.codegen.jobs import HEADER, Job
from priorjit.codegen.printer import indented
from priorjit.codegen.schedule import Wiring, runs

Lines = list[str]
Size = int | str  # a number, or the name of one that the table holds


def each(count: Size, line: str) -> Lines:
    """The line for each `{k}` below the count."""
    if isinstance(count, int):
        return [line.format(k=k) for k in range(count)]
    return [f"for k in range({count}):", "    " + line.format(k="k")]


def moved(direction: str, slots: str, array: str, width: Size) -> str:
    return f"{direction}_rows({slots}, advanced(pointer({array}), row * {width}), {width}, rows - row)"


class Looped:
    inputs, outputs, columns, slots = "inputs", "outputs", "columns", "slots"

    def __init__(self, job: Job, blocks: Sequence[Block]) -> None:
        self.job, self.blocks = job, blocks
        self.opening = ["index = as_integers(table)"]
        self.opening += [f"{name} = index[{position}]" for position, name in enumerate(HEADER)]
        self.room: Size = f"max({'2 * ' * job.has_reverse}slots, width)"

    def loading(self) -> Lines:
        picks = ["if width != inputs:", *indented(each("inputs", "values[{k}] = values[index[free + {k}]]"))]
        return [moved("load", "values", "given", "width"), *picks * (self.job.reads == "columns")]

    def steps(self, backward: bool) -> Lines:
        """The table lists runs of steps, each as its shape and the bounds of its records."""
        lines = [f"for turn in {'range(runs - 1, -1, -1)' if backward else 'range(runs)'}:"]
        lines += ["    listed = advanced(index, first_run + 3 * turn)"]
        lines += ["    shape, first, last = listed[0], listed[1], listed[2]"]
        keyword = "if"
        for number, one in enumerate(self.blocks):
            record = ["at", *(f"at + {k}" for k in range(1, one.stride))]
            if not (body := one.lines(backward, [f"index[{at}]" for at in record], record)):
                continue
            if backward:
                loop = ["at = last", "while at > first:", *indented([f"at -= {one.stride}", *body])]
            else:
                loop = ["at = first", "while at < last:", *indented([*body, f"at += {one.stride}"])]
            lines += indented([f"{keyword} shape == {number}:", *indented([f"# shape {number}", *loop])])
            keyword = "elif"
        return lines


class Unrolled:
    def __init__(self, job: Job, blocks: Sequence[Block], wiring: Wiring) -> None:
        self.blocks, self.wiring = blocks, wiring
        self.inputs, self.outputs, self.slots = wiring.inputs, wiring.outputs, wiring.slots
        self.columns = wiring.columns
        self.opening: Lines = []
        self.room: Size = max(wiring.slots * (1 + job.has_reverse), wiring.columns)

    def loading(self) -> Lines:
        lines = [moved("load", "values", "given", self.inputs)]
        if self.columns == self.inputs:
            return lines
        picks = [
            f"values[{k}] = values[{column}]" for k, column in enumerate(self.wiring.free) if k != column
        ]
        whole_rows = [moved("load", "values", "given", self.columns), *picks]
        return [f"if width == {self.inputs}:", *indented(lines), "else:", *indented(whole_rows)]

    def steps(self, backward: bool) -> Lines:
        found = runs(self.wiring.steps, [one.stride for one in self.blocks])
        placed = [pair for run in found for pair in zip(run.steps, run.records, strict=True)]
        lines = []
        for (_, shape, *slots), at in reversed(placed) if backward else placed:
            one = self.blocks[shape]
            if body := one.lines(backward, slots, range(at, at + one.stride)):
                lines += [f"# step {at}", *body]
        return lines
