"""Interrupts code that runs too long, on the thread where it runs, so that thread-bound objects keep working."""

import ctypes
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Self

from callsheet._fuzz.frames import module_of

# Code may swallow the interruption, so it comes again.
_AGAIN = 0.05


class TimedOut(BaseException):
    """Not an `Exception`, so that the code's own `except` lets it through."""

    __module__ = "callsheet"


def interrupt(thread: int, error: type[BaseException] | None) -> None:
    """Raise `error` in a thread when it next runs Python. None takes back one that has not been raised yet."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(error) if error else None)


class Alarm:
    """Raises `TimedOut` in this thread once `seconds` are up, whenever `may_interrupt` allows.

    On the main thread of a Unix it uses SIGALRM, which also ends a sleep, a wait or a runaway regular expression.
    Elsewhere a call that blocks in C is interrupted only when it returns.
    """

    def __init__(self, seconds: float | None, may_interrupt: Callable[[], bool]) -> None:
        self._seconds, self._may_interrupt = seconds, may_interrupt
        self._stop: Callable[[], None] = lambda: None
        self.rang = False

    def __enter__(self) -> Self:
        if self._seconds is not None:
            has_signals = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
            self._stop = self._by_signal(self._seconds) if has_signals else self._by_watchdog(self._seconds)
        return self

    def __exit__(self, *error: object) -> None:
        self._stop()

    def _by_signal(self, seconds: float) -> Callable[[], None]:
        def ring(number: int, frame: FrameType | None) -> None:
            self.rang = True
            if self._may_interrupt() and not (frame and module_of(frame).startswith("callsheet._fuzz.")):
                raise TimedOut(f"still running after {seconds:g} s")

        handler = signal.signal(signal.SIGALRM, ring)
        left, interval = signal.setitimer(signal.ITIMER_REAL, seconds, _AGAIN)
        started = time.monotonic()

        def stop() -> None:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, signal.SIG_DFL if handler is None else handler)
            if left:  # Someone else's timer, such as pytest-timeout's, goes on where it would have been.
                signal.setitimer(signal.ITIMER_REAL, max(left - (time.monotonic() - started), 1e-3), interval)

        return stop

    def _by_watchdog(self, seconds: float) -> Callable[[], None]:
        target, over = threading.get_ident(), threading.Event()

        def watch() -> None:
            while not over.wait(_AGAIN if self.rang else seconds):
                self.rang = True
                if self._may_interrupt():
                    interrupt(target, TimedOut)

        watchdog = threading.Thread(target=watch, name="callsheet-timeout", daemon=True)
        watchdog.start()

        def stop() -> None:
            over.set()
            watchdog.join()

        return stop
