"""When a request is sent, by the clock that the app sees. A test may have frozen or moved that clock."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

_LONGEST_HEAD_START = 600
"""In seconds. More than this means that the process sees another time than the system's."""


class Stamp(NamedTuple):
    at: float
    """In seconds since the epoch."""
    utc_offset: int
    """Of local time, in seconds."""
    into_block: float
    """How long the block had been open."""
    into_process: float


def _real_seconds(read: Callable[[], float] = time.monotonic) -> float:
    """Libraries that freeze time replace a module's names, and leave a default alone."""
    return read()


_IMPORTED = _real_seconds()
_IMPORTED_AT = time.time()


class Stopwatch:
    """Made at a block's start."""

    def __init__(self) -> None:
        self._block_began = _real_seconds()
        self._process_began = _IMPORTED - _head_start()

    def stamp(self) -> Stamp:
        at = time.time()
        local = datetime.now().replace(tzinfo=UTC).timestamp()
        utc_offset = round((local - at) / 60) * 60
        if abs(utc_offset) >= 24 * 3600:  # The test has replaced only one of the two clocks.
            utc_offset = 0
        now = _real_seconds()
        return Stamp(at, utc_offset, now - self._block_began, now - self._process_began)


@cache
def _head_start() -> float:
    """How long the process had run when it imported this module. The system knows that to about a second."""
    import psutil

    return min(max(_IMPORTED_AT - psutil.Process().create_time(), 0), _LONGEST_HEAD_START) + 1
