"""Pickling as plain data with a format version, so that saved priors and fits outlive releases."""

from __future__ import annotations

from typing import Any

FORMAT = 3


class Stored:
    """Pickles the attributes named in `_stored`; whatever else an object holds is worked out again."""

    _stored: tuple[str, ...]
    _defaults: dict[str, Any] = {}  # for the attributes that an earlier format lacks

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT} | {name.lstrip("_"): getattr(self, name) for name in self._stored}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError(f"this {type(self).__name__} was saved by a later priorjit; upgrade to open it")
        if state["format"] < FORMAT:
            state = {name.lstrip("_"): value for name, value in self._defaults.items()} | state
        vars(self).update({name: state[name.lstrip("_")] for name in self._stored})
