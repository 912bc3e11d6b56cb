"""When a request is sent, by the clock that the app sees. A test may have frozen or moved that clock."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

_LONGEST_HEAD_START = 600
"""In seconds. More than this means that the process sees another time than the system's."""
_DRIFT = 2
_ROUND_TIME = 15 * 60
"""A clock is mostly set to a round time, such as midnight. Every zone's hour begins on a quarter of UTC's."""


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


class _Moment(NamedTuple):
    real: float
    apparent: float

    @classmethod
    def now(cls) -> "_Moment":
        return cls(_real_seconds(), time.time())

    def seconds_until(self, real: float, apparent: float) -> float:
        """By the app's clock. If a test has set that in between, the time before the jump doesn't count."""
        if 0 <= apparent - self.apparent <= real - self.real + _DRIFT:
            return apparent - self.apparent
        return min(real - self.real, apparent % _ROUND_TIME)


_IMPORTED = _Moment.now()


class Stopwatch:
    """Made at a block's start."""

    def __init__(self) -> None:
        self._block_began = _Moment.now()
        self._minute: float | None = None
        self._utc_offset = 0
        """As it was read in that minute."""
        head_start = _head_start()
        self._process_began = _Moment(_IMPORTED.real - head_start, _IMPORTED.apparent - head_start)

    def stamp(self) -> Stamp:
        real, apparent = _real_seconds(), time.time()
        minute = apparent // 60
        if minute != self._minute:
            self._minute, self._utc_offset = minute, _utc_offset_at(apparent)
        into_block = self._block_began.seconds_until(real, apparent)
        into_process = self._process_began.seconds_until(real, apparent)
        return Stamp(apparent, self._utc_offset, into_block, into_process)


def _utc_offset_at(now: float) -> int:
    local = datetime.now().replace(tzinfo=UTC).timestamp()
    offset = round((local - now) / 60) * 60
    return offset if abs(offset) < 24 * 3600 else 0  # The test may have replaced only one of the two clocks.


@cache
def _head_start() -> float:
    """How long the process had run when it imported this module. The system knows that to about a second."""
    import psutil

    return min(max(_IMPORTED.apparent - psutil.Process().create_time(), 0), _LONGEST_HEAD_START) + 1
