"""Calls the user's code, sync or async, under the effects guard and a timeout."""

import asyncio
import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar
from unittest import SkipTest

import pytest

from callsheet._guard.effects import Guard
from callsheet._guard.foreign import outlives_its_work
from callsheet._guard.timeouts import Alarm, TimedOut, interrupt_pools
from callsheet._tracebacks import placed_like, steps_of, trimmed

T = TypeVar("T")

_GRACE = 0.5
"""Seconds for cancelled tasks, and for threads that the code left running, to finish."""
_NOT_FAILURES = (KeyboardInterrupt, SkipTest, pytest.skip.Exception, pytest.xfail.Exception, pytest.exit.Exception)


class NeedsAwaiting(TypeError):
    """Async code met a sync fuzzer inside a running event loop."""


@dataclass(frozen=True)
class Outcome:
    value: Any = None
    error: BaseException | None = None
    """With none of our frames."""
    timed_out: bool = False
    awaited: bool = False


class Caller:
    """Runs code on the current thread and its running event loop."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._inside = False
        self._earlier_threads = {thread.ident for thread in threading.enumerate()}

    async def call(self, function: Callable[[], Any], timeout: float | None) -> Outcome:
        """Call `function`, and await its result if that can be awaited."""
        __tracebackhide__ = True
        with self._guard.watching_this_thread(True):
            try:
                with Alarm(timeout, lambda: self._inside) as alarm:
                    outcome = self._call_now(function)
                late = alarm.rang
                if not late and inspect.isawaitable(outcome.value):
                    outcome = await self._settle(outcome.value, timeout)
            except TimedOut:  # A watchdog's interruption can land just after the call has ended.
                outcome, late = Outcome(), True
        if isinstance(outcome.error, _NOT_FAILURES):
            raise outcome.error
        if not (late or outcome.timed_out):
            return replace(outcome, error=None if outcome.error is None else trimmed(outcome.error))
        interrupt_pools(self._earlier_threads)
        error = None
        if outcome.error is not None and steps_of(outcome.error):
            error = placed_like(TimedOut("interrupted here"), outcome.error)
        return Outcome(None, error, timed_out=True, awaited=outcome.awaited)

    def _call_now(self, function: Callable[[], Any]) -> Outcome:
        try:
            try:
                self._inside = True
                return Outcome(function())
            finally:
                self._inside = False
        except BaseException as error:
            return Outcome(error=error)

    async def _settle(self, awaitable: Awaitable[Any], timeout: float | None) -> Outcome:
        async def capture() -> Outcome:
            try:
                return Outcome(await awaitable, awaited=True)
            except BaseException as error:
                return Outcome(error=error, awaited=True)

        loop = asyncio.get_running_loop()
        bystanders = {None, *asyncio.all_tasks()}
        task = loop.create_task(capture())
        # Cancelling ends a task that waits. The alarm ends one that blocks the loop, and leaves the loop itself be.
        with Alarm(timeout, lambda: asyncio.current_task(loop) not in bystanders) as alarm:
            try:
                finished, _ = await asyncio.wait([task], timeout=timeout)
            finally:
                task.cancel()
        if not finished:
            with Alarm(_GRACE, lambda: asyncio.current_task(loop) not in bystanders):
                await asyncio.wait([task], timeout=_GRACE)
        outcome = task.result() if task.done() and not task.cancelled() else Outcome(awaited=True)
        return replace(outcome, timed_out=alarm.rang or not finished)


class BlockingCaller(Caller):
    """For a sync test. Its coroutines never suspend: async code runs on one private event loop."""

    def __init__(self, guard: Guard) -> None:
        super().__init__(guard)
        self._loop: asyncio.AbstractEventLoop | None = None

    async def _settle(self, awaitable: Awaitable[Any], timeout: float | None) -> Outcome:
        if _in_running_loop():
            if inspect.iscoroutine(awaitable):
                awaitable.close()
            raise NeedsAwaiting
        self._loop = self._loop or asyncio.new_event_loop()
        return self._loop.run_until_complete(super()._settle(awaitable, timeout))

    def close(self) -> None:
        # `asyncio.Runner` would wait for ever on a task or a thread that hangs.
        if loop := self._loop:
            for task in (tasks := asyncio.all_tasks(loop)):
                task.cancel()
            loop.run_until_complete(asyncio.wait([*tasks, loop.create_task(loop.shutdown_asyncgens())], timeout=_GRACE))
            loop.close()


def run_now(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that awaits nothing but a `BlockingCaller`."""
    __tracebackhide__ = True
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise RuntimeError("a trial may await only the calls that it is given")


@contextmanager
def awaiting_new_threads() -> Iterator[None]:
    """Gives threads that were started inside it a moment to finish, so that the guard sees what they do."""
    before = set(threading.enumerate())
    yield
    deadline = time.monotonic() + _GRACE
    for thread in set(threading.enumerate()) - before:
        if thread.is_alive() and not outlives_its_work(thread):
            thread.join(max(deadline - time.monotonic(), 0))


def _in_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
