"""Import a module of ours once a library has been imported, so that only its users wait for it."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Watcher:
    def __init__(self, library: str, follower: str) -> None:
        self._library, self._follower = library, follower

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._library:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_both(module: ModuleType) -> None:
                execute(module)
                importlib.import_module(self._follower)

            spec.loader.exec_module = execute_both  # type: ignore[method-assign]
        return spec


def import_after(library: str, follower: str) -> None:
    if library in sys.modules:
        importlib.import_module(follower)
    else:
        sys.meta_path.insert(0, _Watcher(library, follower))
