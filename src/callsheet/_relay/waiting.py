"""One way to wait for a thread, an asyncio task and a trio task."""

import asyncio
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import anyio

Flow = asyncio.Task[Any] | threading.Thread
"""Something that runs code in order."""


class Signal:
    """Is set once, from any thread. It uses no `threading.Event`, whose timeouts would count as the app's."""

    def __init__(self) -> None:
        self.is_set = False
        self._wakers: list[Callable[[], object]] = []
        self._lock = threading.RLock()

    def set(self) -> None:
        with self._lock:
            self.is_set = True
            wakers, self._wakers = self._wakers, []
        for wake in wakers:
            with suppress(RuntimeError):  # The waiter's event loop has closed.
                wake()

    def wait(self, seconds: float) -> None:
        gate = threading.Lock()
        gate.acquire()
        if self._will_call(gate.release):
            gate.acquire(timeout=seconds)

    async def wait_async(self, seconds: float) -> None:
        await (self._wait_in_asyncio(seconds) if is_in_asyncio() else self._wait_in_trio(seconds))

    async def _wait_in_asyncio(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        event = asyncio.Event()
        if self._will_call(partial(loop.call_soon_threadsafe, event.set)):
            timer = loop.call_later(seconds, event.set)
            try:
                await event.wait()
            finally:
                timer.cancel()

    async def _wait_in_trio(self, seconds: float) -> None:
        trio = sys.modules["trio"]
        event = trio.Event()
        if self._will_call(partial(trio.lowlevel.current_trio_token().run_sync_soon, event.set)):
            with trio.move_on_after(seconds):
                await event.wait()

    def _will_call(self, wake: Callable[[], object]) -> bool:
        """False if it is set already, and so there is nothing to wait for."""
        with self._lock:
            if not self.is_set:
                self._wakers.append(wake)
            return not self.is_set


class Wait(NamedTuple):
    signal: Signal
    seconds: float
    """At most."""


GLANCE = 0.001
"""The seconds between two looks at something that gives no signal."""
_TASK_SWITCHES = 25
_NEVER = Signal()


def pause(seconds: float) -> Wait:
    """It is no `sleep`, which a fuzzer may skip and a test may have mocked."""
    return Wait(Signal(), seconds)


def task_switches(count: int = _TASK_SWITCHES) -> list[Wait]:
    """Enough for the other tasks to act on what has happened, through some layers of `gather` and `wait_for`."""
    return [Wait(_NEVER, 0)] * count


def wait_out(waits: Iterable[Wait]) -> None:
    __tracebackhide__ = True
    for signal, seconds in waits:
        signal.wait(seconds)


async def wait_out_async(waits: Iterable[Wait]) -> None:
    __tracebackhide__ = True
    for signal, seconds in waits:
        if seconds:
            await signal.wait_async(seconds)
        else:
            await anyio.sleep(0)


def running_loop() -> asyncio.AbstractEventLoop | None:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None


def current_flow() -> Flow:
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return threading.current_thread()
    return asyncio.current_task(loop) or threading.current_thread()


def is_in_asyncio() -> bool:
    return isinstance(current_flow(), asyncio.Task)
