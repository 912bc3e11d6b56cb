"""One call's way through whatever stands between the model and the function.

Theory of operation
-------------------

A framework converts a call's arguments, calls the function, and serialises its result. On the way it may catch the
function's errors, or move the function to a thread where no timeout can stop it. We want the first and the last step
exactly as they are, and the middle one for ourselves. So the framework runs a copy of the tool, in which a *catcher*
has the function's place:

    enter    the framework converts the arguments and calls the catcher, which hands them over and waits
             the fuzzer calls the real function with them, as it calls any handler
    leave    the catcher returns the real result, and the framework serialises it

A typed function has no framework, so Pydantic does both steps.
"""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

from callsheet._json import JsonObject
from callsheet._relay.waiting import running_loop
from callsheet._schema.signatures import disguise, open_signature
from callsheet._schema.typed_functions import TypedFunction

Invoke = Callable[[JsonObject], Coroutine[Any, Any, object]]
"""Runs a tool as its framework does, from the model's arguments to what the model is sent."""


class NotCalled(Exception):
    """The framework had an answer of its own, as from a cache."""


@dataclass(frozen=True)
class Converted:
    """Arguments, as the function gets them."""

    positional: tuple[Any, ...]
    keywords: dict[str, Any]
    variables: Context | None = None
    """The context variables that a framework had set for the function."""


class Delivery(Protocol):
    """Each method that gives something may give an awaitable of it."""

    def enter(self, arguments: JsonObject) -> Converted | Awaitable[Converted]: ...

    def call(self, function: Callable[..., Any], converted: Converted) -> object: ...

    def leave(self, result: object) -> object:
        """What is sent to the model."""

    def close(self) -> object:
        """Ends a delivery that was not left."""

    @property
    def was_async(self) -> bool:
        """Whether the function's result had to be awaited."""


class DirectDelivery:
    def __init__(self, typed: TypedFunction) -> None:
        self._typed = typed
        self.was_async = False

    def enter(self, arguments: JsonObject) -> Converted:
        return Converted(*self._typed.convert(arguments))

    def call(self, function: Callable[..., Any], converted: Converted) -> object:
        result = function(*converted.positional, **converted.keywords)
        self.was_async = inspect.isawaitable(result)
        return result

    def leave(self, result: object) -> object:
        return import_module("pydantic_core").to_jsonable_python(result)

    def close(self) -> None:
        pass


class FrameworkDelivery:
    def __init__(self, invoke: Invoke) -> None:
        self._invoke = invoke
        self._task: asyncio.Task[object] | None = None
        self._arrival: asyncio.Future[Converted]
        self._result: asyncio.Future[object]
        self.was_async = False

    async def enter(self, arguments: JsonObject) -> Converted:
        loop = asyncio.get_running_loop()
        self._arrival = loop.create_future()
        self._result = loop.create_future()
        variables = copy_context()
        variables.run(_delivery.set, self)
        self._task = loop.create_task(self._invoke(arguments), context=variables)
        either: list[asyncio.Future[Any]] = [self._arrival, self._task]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not self._arrival.done():
            self._task.result()
            raise NotCalled("the tool answered without calling its function")
        return self._arrival.result()

    async def hand_over(self, converted: Converted) -> object:
        self._arrival.set_result(converted)
        return await self._result

    def call(self, function: Callable[..., Any], converted: Converted) -> object:
        variables = converted.variables or copy_context()

        def start() -> object:
            return variables.run(function, *converted.positional, **converted.keywords)

        # No framework runs a sync function on its event loop, so such a function may start a loop of its own.
        if running_loop() and not inspect.iscoroutinefunction(function):
            return self._finish(asyncio.to_thread(start), variables, in_thread=True)
        result = start()
        if inspect.isawaitable(result):
            return self._finish(result, variables, in_thread=False)
        return result

    async def _finish(self, pending: Awaitable[object], variables: Context, *, in_thread: bool) -> object:
        if in_thread:
            result = await pending
            if not inspect.isawaitable(result):
                return result
            pending = result
        self.was_async = True
        for variable, value in variables.items():
            variable.set(value)  # This task is the call's own, so nothing needs resetting.
        return await pending

    async def leave(self, result: object) -> object:
        assert self._task is not None
        self._result.set_result(result)
        return await self._task

    def close(self) -> Awaitable[object] | None:
        if self._task is None or self._task.done():
            return None
        self._task.cancel()
        return asyncio.wait([self._task])


_delivery: ContextVar[FrameworkDelivery] = ContextVar("delivery")


def catcher_for(
    function: Callable[..., Any], bound: Mapping[str, Any] | None = None
) -> Callable[..., Awaitable[object]]:
    """An async function that looks like `function`, without the parameters that a partial has bound.

    `bound` has arguments that take the place of those that the framework passes.
    """

    async def catcher(*positional: Any, **keywords: Any) -> object:
        keywords.update(bound or {})
        return await _delivery.get().hand_over(Converted(positional, keywords, copy_context()))

    disguise(catcher, function, open_signature(function))
    return catcher
