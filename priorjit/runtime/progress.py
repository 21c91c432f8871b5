"""A progress bar, for a person who is waiting."""

from __future__ import annotations

import sys
from typing import Any

DELAY = 2.0  # seconds; a quick job shows nothing


def progress_bar(description: str, shown: bool | None, unit: str = "passes") -> Any:
    """With `shown` None, it appears in a terminal or a notebook, and stays out of log files."""
    from tqdm import tqdm

    if shown is None and "ipykernel" in sys.modules:
        shown = True
    hidden = None if shown is None else not shown
    return tqdm(desc=description, unit=f" {unit}", delay=DELAY, leave=False, disable=hidden)
