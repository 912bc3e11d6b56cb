"""Runs the user's code, sync or async, under the guard and a timeout, and says how it ended."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Any, TypeVar
from unittest import SkipTest

import pytest

from callsheet._guard.effects import Effect, Guard
from callsheet._guard.foreign import outlives_its_work
from callsheet._guard.frames import waiting_frames
from callsheet._guard.patience import Patience
from callsheet._guard.timeouts import Alarm, TimedOut, busy_workers, interrupt_pools
from callsheet._guard.unwinding import stop_unwinding, unwind
from callsheet._relay.waiting import running_loop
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
    ended: bool = False
    """Whether it came to its end without being interrupted."""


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
        self._busy_before = busy_workers()

    async def run(self, function: Callable[[], Any], timeout: float | None, *, may_be_cold: bool = False) -> Outcome:
        """Call `function`, and await its result if that can be awaited.

        Code that `may_be_cold` overruns as any other does, but is given longer to come to its end.
        """
        __tracebackhide__ = True
        patience = partial(Patience, timeout, may_be_cold=may_be_cold)
        outcome: Returned | Raised | Overran
        with self._guard.watching_this_thread(True):
            try:
                started = monotonic()
                outcome = self._call(function, patience)
                seconds = monotonic() - started
                if isinstance(outcome, Returned) and inspect.isawaitable(outcome.value):
                    started = monotonic()
                    outcome = await self._await(outcome.value, patience)
                    seconds = max(seconds, monotonic() - started)
            except TimedOut:  # A watchdog's interruption can land just after the code has ended.
                outcome = Overran(timeout)

        if not isinstance(outcome, Returned) and isinstance(outcome.error, _ENDS_THE_TEST):
            raise outcome.error
        if isinstance(outcome, Overran):
            interrupt_pools(self._busy_before | {threading.get_ident()})

        if self._guard.refused is not None:
            return Refused(self._guard.refused, awaited=outcome.awaited)
        if isinstance(outcome, Overran):
            return Overran(timeout, _interruption(outcome.error), awaited=outcome.awaited)
        if may_be_cold and timeout is not None and seconds > timeout:
            return Overran(timeout, ended=True, awaited=outcome.awaited)
        if isinstance(outcome, Raised):
            return Raised(trimmed(outcome.error), awaited=outcome.awaited)
        return outcome

    def _call(self, function: Callable[[], Any], patience: Callable[[], Patience]) -> Returned | Raised | Overran:
        outcome: Returned | Raised
        own_tasks: set[asyncio.Task[Any]] = set()

        def may_interrupt() -> bool:
            if running_loop():  # The code may run an event loop of its own, which an interruption will end.
                own_tasks.update(asyncio.all_tasks())
            return self._is_in_users_code

        with Alarm(patience(), may_interrupt) as alarm:
            try:
                try:
                    self._is_in_users_code = True
                    outcome = Returned(function())
                finally:
                    self._is_in_users_code = False
            except BaseException as error:
                outcome = Raised(error)
        if alarm.rang:
            _close_stranded(own_tasks)
            return _too_late(outcome)
        return outcome

    async def _await(self, awaitable: Awaitable[Any], patience: Callable[[], Patience]) -> Returned | Raised | Overran:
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
        with Alarm(patience(), is_in_users_task) as alarm:
            try:
                finished = await _wait_for(task, patience())
            finally:
                task.cancel()
        if not finished:
            with Alarm(Patience(_GRACE), is_in_users_task):
                await asyncio.wait([task], timeout=_GRACE)
            with Alarm(Patience(_GRACE), is_in_users_task):
                await _end_stubborn(asyncio.all_tasks() - bystanders)

        outcome: Returned | Raised = Returned(None, awaited=True)
        if task.done() and not task.cancelled():
            outcome = task.result()
        if alarm.rang or not finished:
            return _too_late(outcome)
        return outcome


class BlockingRunner(Runner):
    """For a sync test. Its coroutines never suspend, since async code runs on one private event loop."""

    def __init__(self, guard: Guard) -> None:
        super().__init__(guard)
        self._loop: asyncio.AbstractEventLoop | None = None

    async def _await(self, awaitable: Awaitable[Any], patience: Callable[[], Patience]) -> Returned | Raised | Overran:
        if running_loop():
            if inspect.iscoroutine(awaitable):
                awaitable.close()
            raise NeedsAwaiting
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
        return self._loop.run_until_complete(super()._await(awaitable, patience))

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
        loop.run_until_complete(_end_stubborn(tasks))
        loop.close()


async def _wait_for(task: asyncio.Task[Any], patience: Patience) -> bool:
    """Whether it finished."""
    await asyncio.wait([task], timeout=patience.seconds)
    while not task.done() and (more := patience.more()):
        await asyncio.wait([task], timeout=more)
    return task.done()


async def _end_stubborn(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Ends those that were cancelled and go on. Such a task would swallow `GeneratorExit` too, and then spin."""
    stubborn = [task for task in tasks if task.cancelling() and not task.done()]
    if not stubborn:
        return
    try:
        for task in stubborn:
            unwind(waiting_frames(task.get_coro()), asyncio.CancelledError, are_running=False)
            task.cancel()
        await asyncio.wait(stubborn, timeout=_GRACE)
    finally:
        stop_unwinding()


def _close_stranded(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Ends those whose loop was closed over them. The garbage collector would try, with nothing to stop a spin."""
    for task in tasks:
        coroutine = task.get_coro()
        if task.get_loop().is_closed() and inspect.iscoroutine(coroutine):
            with suppress(Exception, TimedOut), Alarm(Patience(_GRACE), lambda: True):
                unwind(waiting_frames(coroutine), GeneratorExit, are_running=False)
                coroutine.close()


def _too_late(outcome: Returned | Raised) -> Overran:
    error = outcome.error if isinstance(outcome, Raised) else None
    return Overran(None, error, awaited=outcome.awaited)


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
    deadline = monotonic() + _GRACE
    for thread in set(threading.enumerate()) - before:
        if thread.is_alive() and not outlives_its_work(thread):
            thread.join(max(deadline - monotonic(), 0))
