"""Ends code that swallows its interruption, as a retry loop with a bare `except` does.

An interruption lands wherever the code spends its time, which is inside the `try`. So a trace function raises another
at the first line after the `except` block, and so on outwards. Tracing begins only after a timeout. It passes each
event on to the tracer that it found, such as a debugger's or coverage.py's, and puts that back at the end.
"""

import asyncio
import dis
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from types import FrameType
from typing import Any

from callsheet._tracebacks import chain_of, owner

Tracer = Callable[..., Any]

_BEFORE_AN_EXIT = ("PUSH_EXC_INFO", "LOAD_CONST")
"""A `with` statement begins its exit with one of these. An error there would skip `__exit__`, and keep a lock held."""
_TRIES_THAT_SPARE_CLEANUP = 10


class _Unwinder:
    """Belongs to one thread."""

    def __init__(self, error: type[BaseException]) -> None:
        self._error = error
        self._earlier: Tracer | None = sys.gettrace()
        self._frames: dict[FrameType, Tracer | None] = {}
        """Each with the local tracer that it had."""
        self._last: FrameType | None = None
        self._tries = 0
        self._finalizers: list[weakref.finalize[..., Any]] = []
        self._retired: list[object] = []

    def take(self, frames: Iterable[FrameType], *, are_running: bool) -> None:
        self._tries += 1
        for frame in frames:
            if frame in self._frames:
                continue
            self._frames[frame] = frame.f_trace if self._earlier else None
            self._hook(frame)
            if are_running and self._last is None:
                self._last = frame

    def release(self) -> None:
        for finalizer in self._finalizers:
            finalizer.detach()
        frames, self._frames = self._frames, {}
        for frame, earlier in frames.items():
            self._retired.append(frame.f_trace)  # Python may be running it, and holds no reference of its own.
            frame.f_trace = earlier
        sys.settrace(self._earlier)

    def _hook(self, frame: FrameType) -> None:
        # When a trace function raises, Python turns tracing off, and then drops the function. That turns it on again.
        hook = partial(self._on_event)
        self._finalizers.append(weakref.finalize(hook, self._hook, frame))
        frame.f_trace = hook
        sys.settrace(self._on_call)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self._earlier is None:
            return None
        local = self._earlier(frame, event, argument)
        sys.settrace(self._on_call)  # coverage.py puts itself back whenever it is called.
        if frame in self._frames:
            self._frames[frame] = local
            return None
        return local

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        earlier = self._frames.get(frame)
        if earlier is not None:
            earlier(frame, event, argument)
        if event == "return" and frame is self._last:
            stop_unwinding()
        elif event == "line" and self._may_raise_in(frame):
            raise self._error

    def _may_raise_in(self, frame: FrameType) -> bool:
        if dis.opname[frame.f_code.co_code[frame.f_lasti]] in _BEFORE_AN_EXIT:
            return False
        if self._tries > _TRIES_THAT_SPARE_CLEANUP:
            return True  # The `except` block never ends, as when it retries by calling its own function.
        handled = sys.exception()
        if handled is None:
            return True
        return not any(isinstance(link, (self._error, asyncio.CancelledError)) for link in chain_of(handled))


_thread = threading.local()


def unwind(frames: Iterable[FrameType], error: type[BaseException], *, are_running: bool = True) -> None:
    """Raises `error` in these frames of this thread whenever one goes on as if nothing had happened.

    That lasts until `stop_unwinding`, or until the first of the running frames, which is the outermost, has ended.
    """
    frames = [frame for frame in frames if owner(frame) in ("user", "library")]
    if not frames:
        return
    if getattr(_thread, "unwinder", None) is None:
        _thread.unwinder = _Unwinder(error)
    _thread.unwinder.take(frames, are_running=are_running)


def stop_unwinding() -> None:
    unwinder: _Unwinder | None = getattr(_thread, "unwinder", None)
    if unwinder is not None:
        _thread.unwinder = None
        unwinder.release()
