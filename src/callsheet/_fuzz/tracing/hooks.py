"""Trace functions that share their thread with coverage.py or a debugger."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import wraps
from types import FrameType
from typing import Any

from callsheet._transports.patching.patches import Shared, patched

TraceFunction = Callable[..., Any]
OnEvent = Callable[[FrameType, str, Any], None]
OnCall = Callable[[FrameType], OnEvent | None]
"""Hears that a frame begins or resumes. It gives what should hear of that frame's events, if they matter."""

_one_change_at_a_time = threading.RLock()
"""On Python 3.11, `sys.settrace` fails while another thread is inside it, as when an audit hook has let go there."""


class Tracer:
    """Takes over one thread's trace function, and passes every event on to the one that was there."""

    def __init__(self, on_call: OnCall) -> None:
        self._on_call = on_call
        self._own: TraceFunction = self._trace_call  # Each look-up of a method makes a new object.
        self._theirs: TraceFunction | None = None
        self._is_on = False

    def start(self) -> None:
        self._theirs = sys.gettrace()
        self._is_on = True
        with _one_change_at_a_time:
            sys.settrace(self._own)

    @property
    def was_displaced(self) -> bool:
        """Python removes a trace function that raises, as ours does at a timeout, and `breakpoint()` sets another."""
        return self._is_on and sys.gettrace() is not self._own

    def stop(self) -> None:
        """Call it on the tracer's own thread. A trace function that has come since stays."""
        was_removed = self._is_on and sys.gettrace() is None
        self._is_on = False
        if was_removed or sys.gettrace() is self._own:
            with _one_change_at_a_time:
                sys.settrace(self._theirs)

    def expire(self) -> None:
        """`stop` for any thread. The tracer takes itself off at its next event."""
        self._is_on = False

    def _trace_call(self, frame: FrameType, event: str, argument: Any) -> TraceFunction | None:
        if not self._is_on:
            self.stop()
        theirs = None
        if self._theirs is not None:
            theirs = self._pass_on(self._theirs, frame, event, argument)
        ours = self._on_call(frame) if self._is_on else None
        if ours is None:
            return theirs

        def trace_frame(frame: FrameType, event: str, argument: Any) -> TraceFunction | None:
            nonlocal theirs
            if self._is_on:
                ours(frame, event, argument)
            else:
                self.stop()
            if theirs is not None:
                theirs = self._pass_on(theirs, frame, event, argument) or theirs  # As for Python, None is no change.
            return trace_frame if self._is_on else theirs

        return trace_frame

    def _pass_on(self, theirs: TraceFunction, frame: FrameType, event: str, argument: Any) -> TraceFunction | None:
        before = sys.gettrace()  # It is another of ours if that one began later, and is passing the event on to us.
        result: TraceFunction | None = theirs(frame, event, argument)
        # coverage.py installs itself again at each call, and a debugger removes itself at "continue".
        if self._is_on and sys.gettrace() is not before:
            self._theirs = sys.gettrace()
            with _one_change_at_a_time:
                sys.settrace(before)
        return result


class _Everywhere:
    """One tracer for each thread that has asked for it."""

    def __init__(self, on_call: OnCall) -> None:
        self._on_call = on_call
        self._thread = threading.local()
        self._tracers: list[Tracer] = []
        self._is_over = False

    def cover_this_thread(self) -> None:
        if hasattr(self._thread, "tracer"):
            return
        self._thread.tracer = tracer = Tracer(self._on_call)
        self._tracers.append(tracer)
        tracer.start()
        if self._is_over:  # It may have ended on another thread just now.
            tracer.stop()

    def uncover_this_thread(self) -> None:
        if hasattr(self._thread, "tracer"):
            self._thread.tracer.stop()
            del self._thread.tracer

    def expire(self) -> None:
        self._is_over = True
        for tracer in self._tracers:
            tracer.expire()

    def stop(self) -> None:
        self.uncover_this_thread()
        self.expire()


_wanted: list[_Everywhere] = []


@contextmanager
def tracing_every_thread(on_call: OnCall) -> Iterator[Callable[[], None]]:
    """Traces this thread, each new one, and each worker that takes a job from a pool or a queue.

    It gives a function that ends the tracing early.
    """
    everywhere = _Everywhere(on_call)
    _wanted.append(everywhere)
    try:
        with _thread_hooks:
            everywhere.cover_this_thread()
            yield everywhere.expire
    finally:
        _wanted.remove(everywhere)
        everywhere.stop()


def _cover_this_thread() -> None:
    for everywhere in list(_wanted):
        everywhere.cover_this_thread()


@contextmanager
def _hooked_threads() -> Iterator[None]:
    """On Python 3.11 only a thread itself can set its trace function, so each does so on its way to a job."""
    earlier_profiler = threading.getprofile()

    def on_new_thread(frame: FrameType, event: Any, argument: Any) -> None:
        sys.setprofile(earlier_profiler)
        if earlier_profiler is not None:
            earlier_profiler(frame, event, argument)
        # The thread was covered when it notified its starter. Since then, coverage.py may have taken our place.
        for everywhere in reversed(list(_wanted)):
            everywhere.uncover_this_thread()
        _cover_this_thread()

    # A pool's worker calls the first before each job. Taking a job from a `queue.Queue` calls the second.
    on_the_way = [(Future, "set_running_or_notify_cancel"), (threading.Condition, "notify")]
    threading.setprofile(on_new_thread)  # coverage.py has `threading.settrace`.
    try:
        with patched((owner, name, _covering(getattr(owner, name))) for owner, name in on_the_way):
            yield
    finally:
        threading.setprofile(earlier_profiler)


def _covering(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def cover_then_call(*args: Any, **kwargs: Any) -> Any:
        _cover_this_thread()
        return original(*args, **kwargs)

    return cover_then_call


_thread_hooks = Shared(_hooked_threads)
