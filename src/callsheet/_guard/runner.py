"""Runs the user's code, sync or async, under the guard and a timeout, and says how it ended."""

import asyncio
import inspect
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar
from unittest import SkipTest

import pytest

from callsheet._guard.effects import Effect, Guard
from callsheet._guard.foreign import outlives_its_work
from callsheet._guard.timeouts import Alarm, TimedOut, interrupt_pools
from callsheet._tracebacks import hops_of, placed_like, trimmed

T = TypeVar("T")

_GRACE = 0.5
"""Seconds for cancelled tasks, and for threads that the code left running, to finish."""
_ENDS_THE_TEST = (KeyboardInterrupt, SkipTest, pytest.skip.Exception, pytest.xfail.Exception, pytest.exit.Exception)


class NeedsAwaiting(TypeError):
    """Async code met a sync fuzzer inside a running event loop."""


@dataclass(frozen=True, kw_only=True)
class _Ending:
    awaited: bool = False
    """Whether the code was async. A regression test must then await it too."""


@dataclass(frozen=True)
class Returned(_Ending):
    value: Any


@dataclass(frozen=True)
class Raised(_Ending):
    error: BaseException
    """With none of our frames."""


@dataclass(frozen=True)
class Overran(_Ending):
    """The code outlasted its timeout."""

    seconds: float | None
    error: BaseException | None = None
    """Its traceback shows where the code was interrupted, if that is known."""


@dataclass(frozen=True)
class Refused(_Ending):
    """The guard refused an effect, whatever the code did afterwards."""

    effect: Effect


Outcome = Returned | Raised | Overran | Refused


class Runner:
    """Runs code on the current thread and its running event loop."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._is_in_users_code = False
        self._earlier_threads = {thread.ident for thread in threading.enumerate()}

    async def run(self, function: Callable[[], Any], timeout: float | None) -> Outcome:
        """Call `function`, and await its result if that can be awaited."""
        __tracebackhide__ = True
        outcome: Returned | Raised | Overran
        with self._guard.watching_this_thread(True):
            try:
                outcome = self._call(function, timeout)
                if isinstance(outcome, Returned) and inspect.isawaitable(outcome.value):
                    outcome = await self._await(outcome.value, timeout)
            except TimedOut:  # A watchdog's interruption can land just after the code has ended.
                outcome = Overran(timeout)

        if not isinstance(outcome, Returned) and isinstance(outcome.error, _ENDS_THE_TEST):
            raise outcome.error
        if isinstance(outcome, Overran):
            interrupt_pools(self._earlier_threads)

        if self._guard.refused is not None:
            return Refused(self._guard.refused, awaited=outcome.awaited)
        if isinstance(outcome, Overran):
            return Overran(timeout, _interruption(outcome.error), awaited=outcome.awaited)
        if isinstance(outcome, Raised):
            return Raised(trimmed(outcome.error), awaited=outcome.awaited)
        return outcome

    def _call(self, function: Callable[[], Any], timeout: float | None) -> Returned | Raised | Overran:
        outcome: Returned | Raised
        with Alarm(timeout, lambda: self._is_in_users_code) as alarm:
            try:
                try:
                    self._is_in_users_code = True
                    outcome = Returned(function())
                finally:
                    self._is_in_users_code = False
            except BaseException as error:
                outcome = Raised(error)
        if alarm.rang:
            return _too_late(outcome, timeout)
        return outcome

    async def _await(self, awaitable: Awaitable[Any], timeout: float | None) -> Returned | Raised | Overran:
        async def capture() -> Returned | Raised:
            try:
                return Returned(await awaitable, awaited=True)
            except BaseException as error:
                return Raised(error, awaited=True)

        loop = asyncio.get_running_loop()
        bystanders = {None, *asyncio.all_tasks()}  # None stands for the loop's own code, which is in no task.

        def is_in_users_task() -> bool:
            return asyncio.current_task(loop) not in bystanders

        # Cancelling ends a task that waits. The alarm ends one that blocks the loop.
        task = loop.create_task(capture())
        with Alarm(timeout, is_in_users_task) as alarm:
            try:
                finished, _ = await asyncio.wait([task], timeout=timeout)
            finally:
                task.cancel()
        if not finished:
            with Alarm(_GRACE, is_in_users_task):
                await asyncio.wait([task], timeout=_GRACE)

        outcome: Returned | Raised = Returned(None, awaited=True)
        if task.done() and not task.cancelled():
            outcome = task.result()
        if alarm.rang or not finished:
            return _too_late(outcome, timeout)
        return outcome


class BlockingRunner(Runner):
    """For a sync test. Its coroutines never suspend, since async code runs on one private event loop."""

    def __init__(self, guard: Guard) -> None:
        super().__init__(guard)
        self._loop: asyncio.AbstractEventLoop | None = None

    async def _await(self, awaitable: Awaitable[Any], timeout: float | None) -> Returned | Raised | Overran:
        if _in_running_loop():
            if inspect.iscoroutine(awaitable):
                awaitable.close()
            raise NeedsAwaiting
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
        return self._loop.run_until_complete(super()._await(awaitable, timeout))

    def close(self) -> None:
        # `asyncio.Runner` would wait for ever on a task or a thread that hangs.
        loop = self._loop
        if loop is None:
            return
        tasks = asyncio.all_tasks(loop)
        for task in tasks:
            task.cancel()
        shutdown = loop.create_task(loop.shutdown_asyncgens())
        loop.run_until_complete(asyncio.wait([*tasks, shutdown], timeout=_GRACE))
        loop.close()


def _too_late(outcome: Returned | Raised, timeout: float | None) -> Overran:
    error = outcome.error if isinstance(outcome, Raised) else None
    return Overran(timeout, error, awaited=outcome.awaited)


def _interruption(error: BaseException | None) -> TimedOut | None:
    """A `TimedOut` in the place of whatever the interrupted code raised, which may be a `CancelledError`."""
    if error is None or not hops_of(error):
        return None
    return placed_like(TimedOut("interrupted here"), error)


def run_now(coroutine: Coroutine[Any, Any, T]) -> T:
    """The result of a coroutine that awaits nothing but a `BlockingRunner`."""
    __tracebackhide__ = True
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise RuntimeError("a trial may await only the runner that it is given")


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
