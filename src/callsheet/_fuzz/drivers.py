"""Runs the engine under the guard, in a sync test or on an async test's own event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic

from callsheet._fuzz.engine import Engine, Plan
from callsheet._fuzz.trials import Example, Found, Record, Trial, effect_bug
from callsheet._guard.effects import Guard
from callsheet._guard.runner import BlockingRunner, Outcome, Overran, Runner, awaiting_new_threads, run_now

_MOST_WARM_UPS = 3
"""Each tool may have a cache of its own to fill. But a cache of results would excuse every slow example."""


def search(plan: Plan[Example, Record]) -> Found[Example, Record] | None:
    """The shrunk example that breaks the code, if there is one. Async code runs on one private event loop."""
    __tracebackhide__ = True
    guard = Guard(plan.effects)
    runner = BlockingRunner(guard)
    trials = _GuardedTrials(plan, guard, runner)

    def run_trial(example: Example, timeout: float | None) -> Trial[Example, Record]:
        __tracebackhide__ = True
        return run_now(trials.run(example, timeout))

    with guard.active(), awaiting_new_threads(), closing(runner), guard.watching_this_thread(False):
        found = Engine(plan, run_trial).run()
    if found is not None:
        return found
    return trials.late_effect()


async def asearch(plan: Plan[Example, Record]) -> Found[Example, Record] | None:
    """`search` on the running loop. Hypothesis can't await, so the engine runs in a thread and sends examples here."""
    __tracebackhide__ = True
    guard = Guard(plan.effects)
    trials = _GuardedTrials(plan, guard, Runner(guard))
    bridge: _Bridge[Example, Record] = _Bridge()
    result: Future[Found[Example, Record] | None] = Future()

    def run_engine() -> None:
        __tracebackhide__ = True
        try:
            with guard.watching_this_thread(False):
                result.set_result(Engine(plan, bridge.run_trial).run())
        except BaseException as error:
            result.set_exception(error)
        bridge.finish()

    with guard.active(), awaiting_new_threads():
        _start_thread(run_engine)
        await bridge.serve(trials)
    found = result.result()
    if found is not None:
        return found
    return trials.late_effect()


def _start_thread(function: Callable[[], None]) -> None:
    """The thread gets the test's context variables, which hold its settings and its guard."""
    threading.Thread(target=partial(copy_context().run, function), name="callsheet-search", daemon=True).start()


class _GuardedTrials(Generic[Example, Record]):
    def __init__(self, plan: Plan[Example, Record], guard: Guard, runner: Runner) -> None:
        self._plan = plan
        self._guard = guard
        self._runner = runner
        self._latest: Trial[Example, Record] | None = None
        self._warm_ups_left = _MOST_WARM_UPS

    async def run(self, example: Example, timeout: float | None) -> Trial[Example, Record]:
        __tracebackhide__ = True
        if timeout is not None:
            timeout *= self._plan.timeouts_for(example)
        may_be_cold = self._warm_ups_left > 0 and timeout == self._plan.timeout
        trial, overrun = await self._run_once(example, timeout, may_be_cold=may_be_cold)
        if overrun is not None and overrun.ended:
            # It may have been slow only because it came first. A second run tells.
            self._warm_ups_left -= 1
            trial, overrun = await self._run_once(example, timeout, may_be_cold=False)
        if overrun is not None:
            self._warm_ups_left = 0
        return trial

    async def _run_once(
        self, example: Example, timeout: float | None, *, may_be_cold: bool
    ) -> tuple[Trial[Example, Record], Overran | None]:
        __tracebackhide__ = True
        overrun = None

        async def run_code(function: Callable[[], Any]) -> Outcome:
            __tracebackhide__ = True
            nonlocal overrun
            outcome = await self._runner.run(function, timeout, may_be_cold=may_be_cold)
            if isinstance(outcome, Overran):
                overrun = outcome
            return outcome

        self._latest = await self._plan.run_trial(example, run_code)
        return self._latest, overrun

    def late_effect(self) -> Found[Example, Record] | None:
        """An effect from a thread or a task that outlived the last trial."""
        if self._guard.refused is None or self._latest is None:
            return None
        return Found(self._latest.example, self._latest.run, effect_bug(self._guard.refused))


class _Abandoned(BaseException):
    """The test was cancelled or skipped, so the engine's thread has no one left to run its trials."""


class _Bridge(Generic[Example, Record]):
    """Carries examples from the engine's thread to the test's event loop, and their trials back."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._examples: asyncio.Queue[tuple[Example, float | None] | None] = asyncio.Queue()
        """Each comes with its timeout. None says that the engine has finished."""
        self._trials: SimpleQueue[Trial[Example, Record] | _Abandoned] = SimpleQueue()

    def run_trial(self, example: Example, timeout: float | None) -> Trial[Example, Record]:
        """For the engine's thread, which it blocks."""
        self._send((example, timeout))
        reply = self._trials.get()
        if isinstance(reply, _Abandoned):
            raise reply
        return reply

    def finish(self) -> None:
        self._send(None)

    async def serve(self, trials: _GuardedTrials[Example, Record]) -> None:
        """For the event loop. Runs trials until the engine has finished."""
        __tracebackhide__ = True
        try:
            while request := await self._examples.get():
                example, timeout = request
                self._trials.put(await trials.run(example, timeout))
        finally:
            self._trials.put(_Abandoned())

    def _send(self, request: tuple[Example, float | None] | None) -> None:
        with suppress(RuntimeError):  # The loop of a cancelled test may be closed by now.
            self._loop.call_soon_threadsafe(self._examples.put_nowait, request)
