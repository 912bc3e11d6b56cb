"""Stops one message as its user would."""

import asyncio
import signal
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any

from callsheet._injection.ctrl_c import can_knock, knocking
from callsheet._injection.threads import place_of_wait, where_it_waits
from callsheet._relay.waiting import GLANCE, Signal, Wait, pause, running_loop, task_switches
from callsheet._schema.unwrapping import function_beneath
from callsheet._tracebacks import owner_of

_MOST_GLANCES = 500
_SECONDS_TO_LAND = 0.05
"""A framework may pass a cancellation on to the task that made the request only after some cleaning up."""


class Interrupter:
    """Make it on the thread of the message, as that begins."""

    def __init__(self) -> None:
        self.task: asyncio.Task[Any] | None = None
        """That of an async message."""
        self.has_fired = False
        self.is_over = False
        self.thread = threading.current_thread()
        self._outer_loop = running_loop()
        self._outer_handler = signal.getsignal(signal.SIGINT)
        self._error = KeyboardInterrupt()
        self._has_called_a_handler = False

    def fire(self) -> None:
        """For any thread. It may raise `KeyboardInterrupt`."""
        __tracebackhide__ = True
        if self.has_fired or self.is_over:
            return
        if self.task is not None:
            self.has_fired = True
            if running_loop() is self.task.get_loop():
                self._cancel()
            else:
                self.task.get_loop().call_soon_threadsafe(self._cancel)
        elif threading.current_thread() is self.thread:
            self._press_ctrl_c()
        elif can_knock(self.thread):
            self._press_from_a_worker()

    def has_caused(self, error: BaseException) -> bool:
        if not self.has_fired:
            return False
        if isinstance(error, asyncio.CancelledError):
            return True
        return error is self._error or (self._has_called_a_handler and isinstance(error, KeyboardInterrupt))

    def _cancel(self) -> None:
        if self.task is not None and not self.is_over:
            self.task.cancel()

    def _press_ctrl_c(self) -> None:
        """For the thread of the message."""
        __tracebackhide__ = True
        self.has_fired = True
        handler = signal.getsignal(signal.SIGINT)
        loop = running_loop()
        if callable(handler) and self.thread is threading.main_thread() and self._is_the_apps(handler):
            self._has_called_a_handler = True
            handler(signal.SIGINT, None)
        elif loop is not None and loop is not self._outer_loop:
            loop.call_soon_threadsafe(self._raise)  # A real one finds an event loop waiting, and not in a task.
        else:
            self._raise()

    def _is_the_apps(self, handler: object) -> bool:
        """Such as that of `asyncio.run`. One that was there before is the test runner's, unless the user wrote it."""
        if handler is not self._outer_handler:
            return True
        function = function_beneath(handler)
        return function is not None and owner_of(function.__module__, function.__code__.co_filename) == "user"

    def _raise(self) -> None:
        __tracebackhide__ = True
        if not self.is_over:
            raise self._error

    def _press_from_a_worker(self) -> None:
        """Holds this worker until the thread of the message waits. Anywhere else, no app could clean up after it."""
        has_landed = Signal()
        place = None

        def on_knock(frame: FrameType | None) -> None:
            __tracebackhide__ = True
            if place is not None and place == place_of_wait(frame) and not self.has_fired:
                try:
                    self._press_ctrl_c()
                finally:
                    has_landed.set()

        with knocking(on_knock) as knock:
            for _ in range(_MOST_GLANCES):
                earlier, place = place, where_it_waits(self.thread)
                if place is not None and place == earlier:
                    knock()
                has_landed.wait(GLANCE)
                if has_landed.is_set or self.is_over:
                    return


def time_to_land() -> Iterator[Wait]:
    """For a task that would now wait for the server, which is where a cancellation finds it."""
    yield from task_switches()
    yield pause(_SECONDS_TO_LAND)
