"""A kernel's source, with the user's names in its comments."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from priorjit.codegen.parallel import parallel_source
from priorjit.codegen.schedule import Step
from priorjit.runtime.program import Program


def _some(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) <= 4 else [*names[:2], "...", names[-1]])


def _law_title(key: Any) -> str:
    name, _, _, inner = key
    return f"{name}({', '.join(map(_law_title, inner))})" if inner else name


def _title(shape: Any, steps: Sequence[Step]) -> str:
    kind, detail, _ = shape
    what = _law_title(detail) if kind == "from_cube" else "a check" if kind == "check" else "arithmetic"
    names = list(dict.fromkeys(repr(step.cell.name)[1:-1] for step in steps if step.cell.name))
    return f"# {what} for {_some(names)}" if names else f"# {what}"


def named_source(program: Program) -> str:
    """All priors of one structure share the compiled source, so names go only into this copy."""
    groups = list(program.schedule.steps.items())

    def comment(match: re.Match[str]) -> str:
        if match[1] == "shape":
            return _title(*groups[int(match[2])])
        shape, step = program.step_at(int(match[2]))
        return _title(shape, [step])

    serial = re.sub(r"# (shape|step) (\d+)", comment, program.module.source)
    return f"{serial}\n\n# A module of its own runs `batch` on threads.\n{parallel_source(program.job)}"
