"""Threads for the sequential sampler. They change how long it takes, and never its result."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from time import perf_counter
from typing import Any

import numba

from priorjit.runtime.threads import threads_allowed

_WORTH_SHARING = 0.002  # seconds
_LONGEST_PIECE = 0.2  # seconds, so that Ctrl-C is heard
_FIRST_PIECE = 8  # rows


class Workers:
    def __init__(self) -> None:
        self._count = numba.get_num_threads() if threads_allowed() else 1
        self._for_halves, self._for_rows = ThreadPoolExecutor(2), ThreadPoolExecutor(self._count)
        self._last_map, self._row_time, self._closed = 0.0, _LONGEST_PIECE / _FIRST_PIECE, False

    def close(self) -> None:
        self._closed = True
        self._for_rows.shutdown(cancel_futures=True)
        self._for_halves.shutdown()

    def map(self, function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        """Short NumPy calls lose more to the interpreter's lock than a second thread gains."""
        is_shared, start = self._count > 1 and self._last_map > 10 * _WORTH_SHARING, perf_counter()
        results = list((self._for_halves.map if is_shared else map)(function, *arguments))
        self._last_map = (perf_counter() - start) * (1 + is_shared)
        return results

    def share(self, function: Callable[[slice], None], rows: int, most: int) -> None:
        """Calls the function on all rows, in pieces of up to `most`."""

        def timed(start: int) -> None:
            if self._closed:
                raise CancelledError
            began, stop = perf_counter(), min(start + size, rows)
            function(slice(start, stop))
            self._row_time = (perf_counter() - began) / (stop - start) + 1e-9

        threads = self._count if rows * self._row_time > _WORTH_SHARING else 1
        size = max(1, min(most, -(-rows // threads), int(_LONGEST_PIECE / self._row_time)))
        list((self._for_rows.map if threads > 1 else map)(timed, range(0, rows, size)))
