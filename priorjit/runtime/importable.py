"""A caller's function in a pickle, which holds only where to import it from."""

from __future__ import annotations

import importlib
import pickle
import sys
from typing import Any

Place = tuple[str, str]  # a module, and a name in it


def place_of(function: Any) -> Place:
    plain = getattr(function, "__wrapped__", function)
    module = sys.modules.get(getattr(plain, "__module__", None) or "")
    for name, value in list(vars(module).items()) if module else ():
        if value is function:
            return plain.__module__, name
    raise pickle.PicklingError(
        f"this prior calls `{getattr(plain, '__name__', function)}`, which a pickle holds by its name; "
        "define it at the top level of a module."
    )


def function_at(place: Place) -> Any:
    try:
        return getattr(importlib.import_module(place[0]), place[1])
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"this prior calls `{'.'.join(place)}`, which cannot be imported: {error}"
        ) from None
