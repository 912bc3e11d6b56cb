"""Interrupts code that runs too long, on the thread where it runs, so that thread-bound objects keep working."""

import asyncio
import ctypes
import inspect
import signal
import sys
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from time import monotonic
from types import FrameType
from typing import Any, NamedTuple, Self

from callsheet._guard.foreign import is_pool_worker
from callsheet._guard.frames import is_the_fuzzers
from callsheet._guard.patience import Patience
from callsheet._guard.steps import is_between_steps
from callsheet._guard.unwinding import stop_unwinding, unwind
from callsheet._tracebacks import PACKAGE, frames_by_thread, outwards, owner

# Code may swallow the interruption, so it comes again.
_AGAIN = 0.05
_IN_A_MOMENT = 0.001


class TimedOut(BaseException):
    """Raised in fuzzed code that outlasts its timeout. It is no `Exception`, so that `except` lets it through."""

    __module__ = PACKAGE


class _Insistent(TimedOut):
    """Makes a `TimedOut` that can't be swallowed.

    Only a thread itself can turn its tracing on, and Python calls this on the thread that it interrupts.
    """

    def __new__(cls, made: TimedOut | None = None) -> Any:
        if made is not None:
            return made  # What we made is no instance of this class, so Python calls again to convert it.
        own_frame = inspect.currentframe()
        unwind(_interrupted_stack(own_frame and own_frame.f_back), TimedOut)
        return TimedOut()


def _interrupted_stack(frame: FrameType | None) -> list[FrameType]:
    """The fuzzed code's frames, outermost first. Beyond them lies the runner, an event loop or a pool."""
    stack = list(outwards(frame))
    outside = [index for index, each in enumerate(stack) if is_the_fuzzers(each)]
    if not outside:
        outside = [index + 1 for index, each in enumerate(stack) if each is _first_frame_of_task()]
    if not outside:
        outside = [index for index, each in enumerate(stack) if is_pool_worker([each])]
    return stack[: min(outside, default=0)][::-1]


def _first_frame_of_task() -> object:
    with suppress(RuntimeError):  # No event loop is running.
        task = asyncio.current_task()
        if task is not None:
            return getattr(task.get_coro(), "cr_frame", None)
    return None


class Alarm:
    """Raises `TimedOut` in this thread once its patience is at an end, whenever `may_interrupt` allows.

    On the main thread of a Unix it uses SIGALRM, which also ends a sleep, a wait or a runaway regular expression.
    Elsewhere a call that blocks in C is interrupted only when it returns.
    """

    def __init__(self, patience: Patience, may_interrupt: Callable[[], bool]) -> None:
        self.patience = patience
        self.may_interrupt = may_interrupt
        self._stop: Callable[[], None] = lambda: None
        self._tracer = sys.gettrace()
        self._has_interrupted = False
        self.rang = False

    def __enter__(self) -> Self:
        seconds = self.patience.seconds
        if seconds is None:
            return self
        if hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread():
            self._stop = _clock.set(self, seconds)
        else:
            self._stop = self._start_watchdog(seconds)
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()
        stop_unwinding()
        if self._has_interrupted and sys.gettrace() is None:
            sys.settrace(self._tracer)  # The interruption landed in a tracer, which Python then turned off.

    def next_interruption(self) -> type[TimedOut]:
        if self._has_interrupted:
            return _Insistent
        self._has_interrupted = True
        return TimedOut

    def _start_watchdog(self, seconds: float) -> Callable[[], None]:
        target = threading.get_ident()
        over = threading.Event()

        def watch() -> None:
            wait = seconds
            while not over.wait(wait):
                wait = self.patience.more()
                if wait:
                    continue
                wait = _AGAIN
                self.rang = True
                if is_between_steps(frames_by_thread().get(target)):
                    wait = _IN_A_MOMENT
                elif self.may_interrupt():
                    _interrupt(target, self.next_interruption())

        watchdog = threading.Thread(target=watch, name="callsheet-timeout", daemon=True)
        watchdog.start()

        def stop() -> None:
            over.set()
            watchdog.join()

        return stop


class _Displaced(NamedTuple):
    """Someone else's use of the timer, such as pytest-timeout's, which is put back after the last alarm."""

    handler: Any = None
    due: float | None = None
    interval: float = 0


class _SignalClock:
    """Shares the process's one timer among alarms, which overlap where two fuzzers run on one event loop."""

    def __init__(self) -> None:
        self._due: dict[Alarm, float] = {}
        self._displaced = _Displaced()

    def set(self, alarm: Alarm, seconds: float) -> Callable[[], None]:
        """Gives the function that stops the alarm."""
        if not self._due:
            left, interval = signal.setitimer(signal.ITIMER_REAL, 0)
            handler = signal.signal(signal.SIGALRM, self._ring)
            due = monotonic() + left if left else None
            self._displaced = _Displaced(handler, due, interval)
        self._due[alarm] = monotonic() + seconds
        self._wind(min(self._due.values()), _AGAIN)
        return lambda: self._clear(alarm)

    def _clear(self, alarm: Alarm) -> None:
        del self._due[alarm]
        self._wind(min(self._due.values(), default=None), _AGAIN)
        if not self._due:
            handler, due, interval = self._displaced
            signal.signal(signal.SIGALRM, signal.SIG_DFL if handler is None else handler)
            self._wind(due, interval)

    def _wind(self, due: float | None, interval: float) -> None:
        seconds = 0.0  # This turns the timer off, so one that is overdue gets a moment.
        if due is not None:
            seconds = max(due - monotonic(), _IN_A_MOMENT)
        signal.setitimer(signal.ITIMER_REAL, seconds, interval)

    def _ring(self, number: int, frame: FrameType | None) -> None:
        # The earliest is due whatever the clock says, since a test may have frozen it.
        now = max(monotonic(), min(self._due.values(), default=0))
        due_alarms = [alarm for alarm, due in self._due.items() if due <= now]
        for alarm in due_alarms:
            more = alarm.patience.more()
            if more:
                self._due[alarm] = now + more
                self._wind(min(self._due.values()), _AGAIN)
            else:
                alarm.rang = True
        if frame is not None and is_the_fuzzers(frame):
            return
        if is_between_steps(frame):
            self._wind(min(self._due.values(), default=None), _AGAIN)
            return
        for alarm in due_alarms:
            if alarm.rang and alarm.may_interrupt():
                raise alarm.next_interruption()


_clock = _SignalClock()


def interrupt_pools(spared: Collection[int]) -> None:
    """End the user's code in thread pools. Left running, it would take the CPU and keep Python from exiting."""
    for thread in busy_workers():
        if thread not in spared:
            _interrupt(thread, _Insistent)


def busy_workers() -> set[int]:
    """The threads of pools that are running the user's code. An idle one may be older than the work that it gets."""
    busy = set()
    for thread, frame in frames_by_thread().items():
        stack = list(outwards(frame))
        if is_pool_worker(stack) and any(owner(each) == "user" for each in stack):
            busy.add(thread)
    return busy


def _interrupt(thread: int, error: type[TimedOut]) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(error))
