"""Notices a poller whose deadline we could not bring nearer. It may be sound, so its run is stopped and not judged."""

import asyncio
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from callsheet._blocks.polling import sleeps
from callsheet._blocks.polling.clocks import CLOCKS, are_mocked, keeps_real_time
from callsheet._relay.waiting import current_flow
from callsheet._tracebacks import frames_by_thread, module_of, outwards, owner

_LISTENED_POLLS = 12
_POLLS_TO_GIVE_UP = 300
"""By then, the clocks that we can move are two days ahead."""
_MOCKED = "runs on clocks that the test has frozen or mocked"
_SECONDS_OF_GRACE = 2.0
_SECONDS_PER_POLL = 0.05
"""A poll takes a few milliseconds. At this pace, an app that never stops would meet the timeout first."""
_REAL_CLOCKS = {*(f"time.{name}" for name in CLOCKS), "time.clock_gettime", "datetime.now", "datetime.utcnow"}


class HiddenDeadlines:
    # freezegun replaces the clocks that modules hold.
    _now = staticmethod(time.monotonic)

    def __init__(self) -> None:
        self.reason: str | None = None
        """Why the run can't be judged, as the rest of a sentence about the app."""
        self._polls = 0
        self._began = 0.0
        self._is_listening = False
        self._real_clock: str | None = None
        self._earlier_threads: set[threading.Thread] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._earlier_threads = other_threads()
        self._is_listening = True
        self._listen()
        try:
            yield
        finally:
            self._is_listening = False

    def note_polls(self, polls: int) -> None:
        """For the thread that sent a request. `polls` is how many have found a response stuck."""
        if polls == self._polls:
            return
        self._polls = polls
        if polls == 1:
            self._began = self._now()
        if polls == _LISTENED_POLLS:
            self._is_listening = False
        self._listen()

        if self._now() - self._began > _SECONDS_OF_GRACE + polls * _SECONDS_PER_POLL:
            self.reason = "waits between polls in a way that can't be skipped"
        elif polls == _POLLS_TO_GIVE_UP:
            self.reason = self._what_we_cannot_move()

    def _what_we_cannot_move(self) -> str | None:
        if are_mocked():
            return _MOCKED
        if self._real_clock:
            return f"reads {self._real_clock} under a name that can't be replaced, such as a default argument"
        if _is_on_a_foreign_loop():
            return "runs on an event loop whose timers can't be moved"
        return _what_threads_wait_for(self._earlier_threads)

    def _listen(self) -> None:
        if self._is_listening and sys.getprofile() is None:
            sys.setprofile(self._hear)

    def _hear(self, frame: FrameType, event: str, called: Any) -> None:
        """Only our stand-ins should call a real clock for the app."""
        if not self._is_listening:
            sys.setprofile(None)  # Only a thread itself can.
        elif event == "c_call" and self._polls and not keeps_real_time(module_of(frame)):
            name = f"time.{called.__name__}" if getattr(called, "__self__", None) is time else called.__qualname__
            if name in _REAL_CLOCKS:
                self._real_clock = name


def other_threads() -> set[threading.Thread]:
    return set(threading.enumerate()) - {threading.current_thread()}


def what_keeps_real_time(earlier_threads: set[threading.Thread]) -> str | None:
    """Why moving the clocks may not have reached the app, as the rest of a sentence about it."""
    return _MOCKED if are_mocked() else _what_threads_wait_for(earlier_threads)


def _what_threads_wait_for(earlier_threads: set[threading.Thread]) -> str | None:
    frames = frames_by_thread()
    for thread in other_threads() - earlier_threads:
        frame = frames.get(thread.ident or 0)
        if _is_a_running_timer(thread) or (frame and _is_in_a_timed_wait(frame)):
            return "has another thread that waits with a timeout, which can't be moved"
    return None


def _is_a_running_timer(thread: threading.Thread) -> bool:
    """One that has just been started may not be waiting yet."""
    return isinstance(thread, threading.Timer) and not thread.finished.is_set()


def _is_on_a_foreign_loop() -> bool:
    flow = current_flow()
    return isinstance(flow, asyncio.Task) and not isinstance(flow.get_loop(), asyncio.BaseEventLoop)


def _is_in_a_timed_wait(innermost: FrameType) -> bool:
    if module_of(innermost) == sleeps.__name__:
        return True
    has_a_timeout = False
    for frame in outwards(innermost):
        if module_of(frame) != threading.__name__:
            return has_a_timeout and owner(frame) != "ours"
        timeout = frame.f_locals.get("timeout")
        has_a_timeout |= isinstance(timeout, int | float) and timeout > 0
    return has_a_timeout
