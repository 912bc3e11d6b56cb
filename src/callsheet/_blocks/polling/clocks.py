"""Puts the clocks that an app reads ahead of the real ones, for the length of one block.

Theory of operation
-------------------

The functions of `time` and `datetime.now` get stand-ins, which add the block's lead for the app and for its libraries.
They tell the real time to callsheet, pytest and Hypothesis, and to the tasks that were running before the block.

An event loop also keeps the real time, so that no timer of anyone else's fires early, and none is late afterwards. The
app's `loop.time()` is ahead, so `call_at` takes the lead off again. The timers that the app sets are noted, and one
whose time has been skipped is run by us, in place of the loop. That is how `asyncio.timeout` and its kin end.
"""

import asyncio
import inspect
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context, copy_context
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, partial, wraps
from types import BuiltinFunctionType, FrameType
from typing import Any

from callsheet._blocks.polling.bindings import Function, rebound
from callsheet._relay.relay import Relay
from callsheet._relay.waiting import current_flow
from callsheet._tracebacks import PACKAGE, module_of, package_of
from callsheet._transports.patching import scopes
from callsheet._transports.patching.patches import Shared, patched

CLOCKS = ("time", "monotonic", "perf_counter", "time_ns", "monotonic_ns", "perf_counter_ns")
_RUN_THE_TEST = {PACKAGE, "_pytest", "pytest_timeout", "xdist", "hypothesis", "coverage"}


@dataclass(eq=False)
class _Timer:
    loop: asyncio.AbstractEventLoop
    handle: asyncio.TimerHandle
    callback: Callable[[], object]
    context: Context
    skipped: float = 0.0
    """How much of its wait."""
    has_met_a_jump: bool = False

    @property
    def is_waiting(self) -> bool:
        return not self.handle.cancelled() and not self.loop.is_closed()

    def run(self) -> None:
        if self.is_waiting:
            self.handle.cancel()
            self.callback()


class MovedClocks:
    def __init__(self) -> None:
        self.lead = 0.0
        """The seconds by which they are ahead."""
        self._relay: Relay | None = None
        self._bystanders: set[object] = set()
        self._timers: list[_Timer] = []

    @contextmanager
    def active(self, relay: Relay) -> Iterator[None]:
        """It must begin before the app sets its timers."""
        self._relay = relay
        with suppress(RuntimeError):  # No event loop is running.
            self._bystanders.update(asyncio.all_tasks() - {asyncio.current_task()})
        _active.append(self)
        try:
            with _hooks:
                yield
        finally:
            _active.remove(self)
            self._relay = None

    def are_the_callers(self) -> bool:
        """Whether the running code belongs to their block."""
        return self._relay in scopes.innermost() and current_flow() not in self._bystanders

    def adopt_caller(self) -> None:
        """An app's worker may be older than the block."""
        self._bystanders.discard(current_flow())

    def skip(self, seconds: float) -> None:
        """For a sleep that was skipped."""
        self._move(seconds, list(self._timers))

    def jump(self, seconds: float) -> None:
        """For time that the app did not ask to pass. A timer is spared its first, as it may bound only one request."""
        timers = list(self._timers)
        self._move(seconds, [timer for timer in timers if timer.has_met_a_jump])
        for timer in timers:
            timer.has_met_a_jump = True

    def note_timer(self, timer: _Timer) -> None:
        self._timers.append(timer)

    def _move(self, seconds: float, timers: list[_Timer]) -> None:
        if are_mocked():
            return
        self.lead += seconds
        for timer in timers:
            timer.skipped += seconds
            if timer.is_waiting and timer.handle.when() - timer.skipped > time.monotonic():
                continue
            with suppress(RuntimeError, ValueError):  # Its loop has closed, or another thread has seen to it.
                self._timers.remove(timer)
                timer.loop.call_soon_threadsafe(timer.run, context=timer.context)


_active: list[MovedClocks] = []
_stand_ins: set[Function] = set()


def are_mocked() -> bool:
    """Whether the test has clocks of its own, frozen or not."""
    traveller = sys.modules.get("time_machine")  # It changes the functions from within.
    if traveller is not None and traveller.escape_hatch.is_travelling():
        return True
    clocks = (getattr(time, name) for name in CLOCKS)
    return not all(isinstance(clock, BuiltinFunctionType) or clock in _stand_ins for clock in clocks)


def keeps_real_time(module: str) -> bool:
    """Python's own modules work out the timeouts of real waits."""
    package = module.partition(".")[0]
    return package in _RUN_THE_TEST or (package in sys.stdlib_module_names and package != "time")


def _on_duty() -> MovedClocks | None:
    return next((clocks for clocks in reversed(_active) if clocks.are_the_callers()), None)


def _lead_for_caller() -> float:
    """For a stand-in to call."""
    clocks = _on_duty() if _active else None
    if clocks is None or not clocks.lead:
        return 0
    own = inspect.currentframe()
    reader = own and own.f_back and own.f_back.f_back
    return 0 if reader is None or _needs_real_time(reader) else clocks.lead


def _needs_real_time(reader: FrameType) -> bool:
    if reader.f_code is asyncio.BaseEventLoop.time.__code__ and reader.f_back is not None:
        asker = reader.f_back
        return module_of(asker) == asyncio.BaseEventLoop.__module__ and asker.f_code.co_name != "call_later"
    return package_of(reader) in _RUN_THE_TEST


@cache
def _moved_clock(real: Function) -> Function:
    in_nanoseconds = real.__name__.endswith("_ns")

    @wraps(real)
    def clock() -> Any:
        lead = _lead_for_caller()
        return real() + (int(lead * 1e9) if in_nanoseconds else lead)

    stand_in = staticmethod(clock)  # Like a builtin, it must not become a method of a class that holds it.
    _stand_ins.add(stand_in)
    return stand_in


def _moved_now(real: Any) -> Any:
    def now(kind: type, *args: Any, **kwargs: Any) -> Any:
        return real.__get__(None, kind)(*args, **kwargs) + timedelta(seconds=_lead_for_caller())

    return classmethod(now)


def _noting_timers(real: Function) -> Function:
    def call_at(loop: Any, when: float, callback: Function, *args: Any, context: Context | None = None) -> Any:
        clocks = _on_duty()
        if clocks is None or when is None:
            return real(loop, when, callback, *args, context=context)
        if _is_for_the_guard():
            return real(loop, when - clocks.lead, callback, *args, context=context)

        context = copy_context() if context is None else context
        handle = real(loop, when - clocks.lead, lambda: timer.run(), context=context)
        timer: _Timer = _Timer(loop, handle, partial(callback, *args), context)
        clocks.note_timer(timer)
        return handle

    return call_at


def _is_for_the_guard() -> bool:
    """Whether a timer is being set for a fuzzer's own `asyncio.wait`, which bounds the whole example."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_back is not None:
        if frame.f_code.co_name == "wait" and module_of(frame).startswith("asyncio."):
            return module_of(frame.f_back).startswith(f"{PACKAGE}.")
        frame = frame.f_back
    return False


@contextmanager
def _installed() -> Iterator[None]:
    if are_mocked():
        yield
        return
    reals = [clock for name in CLOCKS if (clock := getattr(time, name)) not in _stand_ins]
    patches = [(datetime, name, _moved_now(vars(datetime)[name])) for name in ("now", "utcnow")]
    loop = asyncio.BaseEventLoop
    with (
        rebound({real: _moved_clock(real) for real in reals}, spares=keeps_real_time),
        patched([*patches, (loop, "call_at", _noting_timers(loop.call_at))]),
    ):
        yield


_hooks = Shared(_installed)
