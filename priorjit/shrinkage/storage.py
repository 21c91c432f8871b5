"""Pickling as plain data with a format version, so that saved priors and fits outlive releases."""

from __future__ import annotations

from typing import Any

FORMAT = 3


class Stored:
    """Pickles the attributes named in `_stored`; whatever else an object holds is worked out again."""

    _stored: tuple[str, ...]
    _since_format_2: tuple[str, ...] = ()  # None in an object that was saved before
    _since_format_3: tuple[str, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT} | {name.lstrip("_"): getattr(self, name) for name in self._stored}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > FORMAT:
            raise ValueError(f"this {type(self).__name__} was saved by a later priorjit; upgrade to open it")
        for version, names in ((2, self._since_format_2), (3, self._since_format_3)):
            if state["format"] < version:
                state = {name.lstrip("_"): None for name in names} | state
        vars(self).update({name: state[name.lstrip("_")] for name in self._stored})
