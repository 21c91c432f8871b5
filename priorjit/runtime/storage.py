"""A declaration with all that it draws on, and the stored form that pickles hold."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from priorjit.language.folder import Folder
from priorjit.language.mentions import names_in
from priorjit.language.parser import parse
from priorjit.language.syntax import Tree, from_plain, to_plain
from priorjit.model.external import as_pair
from priorjit.runtime.importable import function_at, place_of

FORMAT = 3


@dataclass(frozen=True)
class Declaration:
    statements: str | list[Tree]
    data: Mapping[str, Any]
    folder: Folder = field(default_factory=Folder)
    stored: dict[str, Any] = field(default_factory=dict)  # files read and fits made
    constrained: bool = True
    strict: bool = True  # format 1 accepted some likely mistakes, and what was stored in it keeps its map
    with_factors: bool = True
    hyper: np.ndarray | None = None  # all hyper-parameters' values, end to end; by default the declared ones
    functions: Mapping[str, Any] = field(default_factory=dict)  # each alone, or in a pair with its gradient

    def trees(self) -> list[Tree]:
        return parse(self.statements) if isinstance(self.statements, str) else self.statements

    def to_bytes(self) -> bytes:
        """Built-in types and arrays alone, so that no change to our classes can make it unreadable."""
        text = self.statements if isinstance(self.statements, str) else [*map(to_plain, self.statements)]
        parts = {
            "statements": text,
            "data": dict(self.data),
            "stored": self.stored,
            "constrained": self.constrained,
            "strict": self.strict,
            "with_factors": self.with_factors,
            "hyper": self.hyper,
        }
        if self.functions:
            called = set(names_in(self.trees(), "call"))  # of the others, it holds tables
            parts["functions"] = {
                name: [place_of(f) for f in as_pair(given) if f and name in called]
                for name, given in self.functions.items()
            }
        return pickle.dumps(parts, protocol=4)


def from_bytes(version: int, payload: bytes) -> Declaration:
    if version > FORMAT:
        raise ValueError(
            f"this prior was stored in format {version} by a newer priorjit; upgrade to open it."
        )
    parts = pickle.loads(payload)
    if version == 1:
        parts["strict"] = False
    if not isinstance(parts["statements"], str):
        parts["statements"] = [*map(from_plain, parts["statements"])]
    parts["functions"] = {name: [*map(function_at, at)] for name, at in parts.get("functions", {}).items()}
    return Declaration(**parts)
