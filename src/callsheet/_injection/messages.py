"""Sends one of the user's messages, and bears the error that a fault causes in it."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from callsheet._injection.backstage import Backstage
from callsheet._injection.ctrl_c import heeding_ctrl_c
from callsheet._injection.giving_up import Kinds, holds_fault, may_end_with
from callsheet._injection.reordering import until_threads_wait
from callsheet._relay.waiting import GLANCE, Flow, Wait, current_flow, pause, task_switches, wait_out, wait_out_async
from callsheet._tracebacks import errors_within
from callsheet._watching.lineage import count_as_main

Send = Callable[..., Any]

_GLANCES_FOR_A_HANDLER = 1000
_GLANCES_FOR_A_QUIET_TASK = 30
"""A task that sends nothing and runs no handler may be one that serves the chat for good."""


def say(backstage: Backstage, send: Send, text: str | None, raises: Kinds = (), *, may_await: bool = True) -> Any:
    """Gives the app's result, or None where it ended in an error that it may end in.

    For an async `send` it gives a coroutine of that.
    """
    __tracebackhide__ = True
    with heeding_ctrl_c():
        saying = _Saying(backstage, text, raises)
        try:
            result = send() if text is None else send(text)
            if text is not None and inspect.isgenerator(result):
                result = list(result)
        except BaseException as error:
            wait_out(saying.aftermath(in_task=False))
            if not saying.end_in(error):
                raise
            return None
        if text is not None and inspect.isasyncgen(result):
            result = _read_to_its_end(result)
        if inspect.isawaitable(result):
            if not may_await:
                if inspect.iscoroutine(result):
                    result.close()
                raise TypeError("this app is async, so use `await run.asay(...)`")
            return saying.finish(result)
        wait_out(saying.aftermath(in_task=False))
        saying.end_in(None)
        return result


async def _read_to_its_end(pieces: AsyncIterator[Any]) -> list[Any]:
    return [piece async for piece in pieces]


class _Saying:
    def __init__(self, backstage: Backstage, text: str | None, raises: Kinds) -> None:
        self._backstage = backstage
        self._raises = raises
        self._interrupter = backstage.begin_message(text)

    async def finish(self, awaitable: Awaitable[Any]) -> Any:
        """The app runs in a task of its own, so that our cancellation can't be taken for the caller's."""
        __tracebackhide__ = True
        result = None
        error: BaseException | None = None

        async def run() -> None:
            __tracebackhide__ = True
            nonlocal result, error
            count_as_main()
            try:
                result = await awaitable
            except BaseException as raised:  # A `KeyboardInterrupt` that left a task would end the event loop.
                error = raised

        with heeding_ctrl_c():
            task = self._interrupter.task = asyncio.create_task(run())
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as cancellation:
                task.cancel()
                await asyncio.wait([task])
                self.end_in(cancellation)
                raise error or cancellation from None  # The app's own shows where it was.
            await wait_out_async(self.aftermath(in_task=True))
        if not self.end_in(error):
            assert error is not None
            raise error
        return result

    def end_in(self, error: BaseException | None) -> bool:
        """Whether the message may end that way."""
        self._interrupter.is_over = True
        self._backstage.end_message(error)
        return error is None or self._is_excused(error)

    def _is_excused(self, error: BaseException) -> bool:
        steps = self._backstage.steps_by_message()[-1]
        if isinstance(error, BaseExceptionGroup) and not isinstance(error, self._raises):
            return all(map(self._is_excused, error.exceptions))
        if isinstance(error, Exception):
            faults = self._backstage.faults_of_latest_message()
            if holds_fault(error, steps) or any(fault.name == "failed" for fault in faults):
                return True
        elif not isinstance(error, KeyboardInterrupt | asyncio.CancelledError | SystemExit):
            return isinstance(error, self._raises)  # Such as our own timeout, or a skip.
        if leads_to_an_injection(error, self._backstage) or may_end_with(error, self._raises, steps):
            return True
        return self._backstage.lets_off(error)

    def aftermath(self, *, in_task: bool) -> Iterator[Wait]:
        """Waits for the work that a stopped or a failed message leaves behind."""
        self._interrupter.is_over = True
        backstage = self._backstage
        has_failed = any(fault.name == "tool-error" for fault in backstage.faults_of_latest_message())
        if not has_failed and not self._interrupter.has_fired:
            return
        quiet_glances = 0
        for _ in range(_GLANCES_FOR_A_HANDLER):
            activity = backstage.activity
            if in_task:
                yield from task_switches()
            yield from until_threads_wait(self._flows)
            quiet_glances = quiet_glances + 1 if activity == backstage.activity else 0
            if not any(map(_may_go_on, list(backstage.runs.running.values()))):
                tasks = [flow for flow in self._flows() if isinstance(flow, asyncio.Task) and _may_go_on(flow)]
                if quiet_glances > (_GLANCES_FOR_A_QUIET_TASK if tasks else 0):
                    return
            yield pause(GLANCE)

    def _flows(self) -> list[Flow]:
        return [*self._backstage.askers, *self._backstage.runs.flows]


def _may_go_on(flow: Flow) -> bool:
    if isinstance(flow, threading.Thread):
        return flow is not threading.current_thread()
    return flow is not current_flow() and not flow.done() and flow.get_loop().is_running()


def leads_to_an_injection(error: BaseException, backstage: Backstage) -> bool:
    """Whether an error is an interrupt or a handler's error of ours, or came of one through its cause or context."""
    for link in errors_within(error):
        if any(link is injected for injected in backstage.handler_faults.errors):
            return True
        if backstage.interrupter is not None and backstage.interrupter.has_caused(link):
            return True
    return False
