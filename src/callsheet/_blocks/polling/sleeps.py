"""Has chosen calls of `time.sleep` and `asyncio.sleep` return at once."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from callsheet._blocks.polling.bindings import rebound
from callsheet._transports.patching.patches import Shared

Skipper = Callable[[float], bool]
"""Says whether to skip a sleep of so many seconds. It is asked in the flow that would sleep."""

_skippers: list[Skipper] = []
_REAL_SLEEPS: tuple[Any, Any] = (time.sleep, asyncio.sleep)


@contextmanager
def skipping(skipper: Skipper) -> Iterator[None]:
    _skippers.append(skipper)
    try:
        with _hooks:
            yield
    finally:
        _skippers.remove(skipper)


def _shortened(seconds: Any) -> Any:
    is_a_wait = isinstance(seconds, int | float) and 0 < seconds < float("inf")
    if is_a_wait and any(skips(seconds) for skips in list(_skippers)):
        return 0
    return seconds


@wraps(time.sleep)
def _sleep(seconds: float, /) -> None:
    _REAL_SLEEPS[0](_shortened(seconds))


@wraps(asyncio.sleep)
async def _async_sleep(delay: float, result: Any = None) -> Any:
    return await _REAL_SLEEPS[1](_shortened(delay), result)


_hooks = Shared(lambda: rebound(dict(zip(_REAL_SLEEPS, (_sleep, _async_sleep), strict=True))))
