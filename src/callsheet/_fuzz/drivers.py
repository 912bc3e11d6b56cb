"""Runs a plan, in a sync test or on an async test's own event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from hypothesis.errors import UnsatisfiedAssumption

from callsheet._fuzz.hunt import EFFECT, TIMEOUT, Hunt
from callsheet._fuzz.plan import Fault, Found, Plan
from callsheet._fuzz.profile import settings_for
from callsheet._guard.effects import Guard
from callsheet._guard.runner import BlockingCaller, Caller, Outcome, awaiting_new_threads, run_now

T = TypeVar("T")


def search(plan: Plan[T]) -> Found[T] | None:
    """The shrunk example that breaks the code, if there is one. Async code runs on one private event loop."""
    __tracebackhide__ = True
    guard = Guard(plan.effects)
    caller = BlockingCaller(guard)
    trials = _Trials(plan, guard, caller)

    def attempt(example: T, timeout: float | None) -> Fault | None:
        __tracebackhide__ = True
        return run_now(trials.attempt(example, timeout))

    hunt = Hunt(plan, settings_for(plan.key, plan.max_examples), attempt)
    with guard.active(), awaiting_new_threads(), closing(caller), guard.watching_this_thread(False):
        found = hunt.run()
    return found or trials.late_effect()


async def asearch(plan: Plan[T]) -> Found[T] | None:
    """The same, on the running loop. Hypothesis can't await, so it runs in a thread and sends each example here."""
    __tracebackhide__ = True
    loop = asyncio.get_running_loop()
    guard = Guard(plan.effects)
    trials = _Trials(plan, guard, Caller(guard))
    requests: asyncio.Queue[tuple[T, float | None] | None] = asyncio.Queue()
    replies: SimpleQueue[Fault | _Abandoned | None] = SimpleQueue()
    result: Future[Found[T] | None] = Future()

    def send(request: tuple[T, float | None] | None) -> None:
        with suppress(RuntimeError):  # The loop of a cancelled test may be closed by now.
            loop.call_soon_threadsafe(requests.put_nowait, request)

    def attempt(example: T, timeout: float | None) -> Fault | None:
        send((example, timeout))
        if isinstance(reply := replies.get(), _Abandoned):
            raise reply
        return reply

    hunt = Hunt(plan, settings_for(plan.key, plan.max_examples), attempt)

    def work() -> None:
        __tracebackhide__ = True
        try:
            with guard.watching_this_thread(False):
                result.set_result(hunt.run())
        except BaseException as error:
            result.set_exception(error)
        send(None)

    with guard.active(), awaiting_new_threads():
        threading.Thread(target=partial(copy_context().run, work), name="callsheet-search", daemon=True).start()
        try:
            while request := await requests.get():
                replies.put(await trials.attempt(*request))
        finally:
            replies.put(_Abandoned())
    return result.result() or trials.late_effect()


class _Abandoned(BaseException):
    """The test was cancelled or skipped, so the search's thread has no one left to ask."""


class _Cut(BaseException):
    """Ends a trial from inside one of its calls."""

    def __init__(self, fault: Fault | None) -> None:
        self.fault = fault


class _Trials(Generic[T]):
    def __init__(self, plan: Plan[T], guard: Guard, caller: Caller) -> None:
        self._plan, self._guard, self._caller = plan, guard, caller
        self._latest: list[T] = []

    async def attempt(self, example: T, timeout: float | None) -> Fault | None:
        __tracebackhide__ = True

        async def call(function: Callable[[], Any]) -> Outcome:
            __tracebackhide__ = True
            outcome = await self._caller.call(function, timeout)
            if effect := self._effect(outcome):
                raise _Cut(effect)
            if outcome.timed_out:
                advice = "bound the work that these arguments ask for, or raise timeout=."
                raise _Cut(Fault(TIMEOUT, f"outlasted the timeout of {timeout:g} s", advice, outcome.error, outcome))
            if isinstance(outcome.error, UnsatisfiedAssumption):
                raise _Cut(None)
            return outcome

        self._latest = [example]
        try:
            return await self._plan.trial(example, call)
        except _Cut as cut:
            return cut.fault

    def late_effect(self) -> Found[T] | None:
        """An effect from a thread or a task that outlived the last example."""
        fault = self._effect(Outcome())
        return Found(self._latest[0], fault) if fault and self._latest else None

    def _effect(self, outcome: Outcome) -> Fault | None:
        effect = self._guard.refused
        if effect is None:
            return None
        return Fault(EFFECT, f"tried to {effect.action}, which was refused", effect.advice, effect.error, outcome)
