"""Interrupts code that runs too long, on the thread where it runs, so that thread-bound objects keep working."""

import ctypes
import signal
import sys
import threading
from collections.abc import Callable, Collection
from time import monotonic
from types import FrameType
from typing import Any, NamedTuple, Self

from callsheet._guard.foreign import is_pool_worker
from callsheet._guard.frames import is_the_fuzzers, outwards
from callsheet._tracebacks import PACKAGE, owner

# Code may swallow the interruption, so it comes again.
_AGAIN = 0.05


class TimedOut(BaseException):
    """Raised in fuzzed code that outlasts its timeout. It is no `Exception`, so that `except` lets it through."""

    __module__ = PACKAGE


class Alarm:
    """Raises `TimedOut` in this thread once `seconds` are up, whenever `may_interrupt` allows.

    On the main thread of a Unix it uses SIGALRM, which also ends a sleep, a wait or a runaway regular expression.
    Elsewhere a call that blocks in C is interrupted only when it returns.
    """

    def __init__(self, seconds: float | None, may_interrupt: Callable[[], bool]) -> None:
        self._seconds = seconds
        self.may_interrupt = may_interrupt
        self._stop: Callable[[], None] = lambda: None
        self.rang = False

    def __enter__(self) -> Self:
        if self._seconds is None:
            return self
        if hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread():
            self._stop = _clock.set(self, self._seconds)
        else:
            self._stop = self._start_watchdog(self._seconds)
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()

    def _start_watchdog(self, seconds: float) -> Callable[[], None]:
        target = threading.get_ident()
        over = threading.Event()

        def watch() -> None:
            while not over.wait(_AGAIN if self.rang else seconds):
                self.rang = True
                if self.may_interrupt():
                    _interrupt(target)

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
        seconds = 0.0  # This turns the timer off, so one that is overdue gets a millisecond.
        if due is not None:
            seconds = max(due - monotonic(), 0.001)
        signal.setitimer(signal.ITIMER_REAL, seconds, interval)

    def _ring(self, number: int, frame: FrameType | None) -> None:
        # The earliest is due whatever the clock says, since a test may have frozen it.
        now = max(monotonic(), min(self._due.values(), default=0))
        ringing = [alarm for alarm, due in self._due.items() if due <= now]
        for alarm in ringing:
            alarm.rang = True
        in_our_code = frame is not None and is_the_fuzzers(frame)
        if not in_our_code and any(alarm.may_interrupt() for alarm in ringing):
            raise TimedOut


_clock = _SignalClock()


def interrupt_pools(spared: Collection[int | None]) -> None:
    """End the user's code in thread pools. Left running, it would take the CPU and keep Python from exiting."""
    for thread, frame in sys._current_frames().items():
        if thread in spared:
            continue
        stack = list(outwards(frame))
        if is_pool_worker(stack) and any(owner(each) == "user" for each in stack):
            _interrupt(thread)


def _interrupt(thread: int) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(TimedOut))
