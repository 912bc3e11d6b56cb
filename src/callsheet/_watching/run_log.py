"""The runs of the watched handlers in one block."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import AsyncGeneratorType, CodeType, CoroutineType, FunctionType, GeneratorType
from typing import Any, Protocol

from callsheet._json import Json, parse_or
from callsheet._observed import Handler, HandlerRun
from callsheet._relay.waiting import Flow, current_flow
from callsheet._watching.arguments import ArgumentReader
from callsheet._watching.copies import plain_copy
from callsheet._watching.handlers import KnownHandlers
from callsheet._watching.lineage import Enclosing, Lineage, enclosing_run, inherited, next_moment, site_here
from callsheet._watching.peeking import is_a

_MOST_RUNS = 3000
"""In one block. Past this none is judged, since the rules reason from the runs that are missing too."""
_WORK_TO_COME = (CoroutineType, GeneratorType, AsyncGeneratorType, asyncio.Future, Future)


class Mishap(Protocol):
    """What a fault does to one run."""

    def at_entry(self) -> None: ...

    def at_return(self) -> None: ...

    async def at_async_return(self) -> None: ...


class RunLog:
    def __init__(self, handlers: KnownHandlers, count_exchanges: Callable[[], int]) -> None:
        self.handlers = handlers
        self.mishap_for: Callable[[HandlerRun], Mishap | None] = lambda run: None
        self.message = 0
        """How many of the user's messages have begun."""
        self.running: dict[int, Flow] = {}
        """By the run's place in the log."""
        self.flows: set[Flow] = set()
        """Each that has run a handler."""
        self._count_exchanges = count_exchanges
        self._runs: list[HandlerRun] = []
        self._unsent: dict[int, Any] = {}
        """The results since the last request, as the handlers gave them."""
        self._reader = ArgumentReader()
        self._opened = next_moment()
        self._lock = threading.RLock()

    @property
    def count(self) -> int:
        return len(self._runs)

    def runs(self) -> tuple[HandlerRun, ...]:
        return tuple(self._runs) if self.count < _MOST_RUNS else ()

    def around(self, function: FunctionType, call: Callable[..., Any]) -> Callable[..., Any]:
        """What a stand-in should call for `function`. `call` is that function, or what traces it."""
        code = function.__code__
        handler = self.handlers.of(code)
        if handler is None or self.count >= _MOST_RUNS:
            return call
        lineage = inherited()
        if lineage.enclosing is not None and lineage.enclosing.log is not self:
            lineage = lineage._replace(enclosing=None)
        is_left_over = lineage.started is not None and lineage.started < self._opened
        can_have_a_call = lineage.enclosing is None or lineage.enclosing.began < self._count_exchanges()
        if is_left_over or not can_have_a_call:
            return call
        run = self._run_async if code.co_flags & inspect.CO_COROUTINE else self._run
        return partial(run, call, partial(self._begin, handler, code, lineage))

    def before_request(self) -> None:
        """Two runs may have given one object, which shows only its last state by the time that the app sends it."""
        with self._lock:
            unsent, self._unsent = self._unsent, {}
            for place, result in unsent.items() if len(unsent) > 1 else ():
                if _copy_of(result) != self._runs[place].result:
                    self._runs[place] = replace(self._runs[place], result=None)

    def _run(self, call: Callable[..., Any], begin: Callable[..., int], /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        place = begin(args, kwargs)
        with self._running(place) as mishap:
            result = call(*args, **kwargs)
            ended = _ended_with(self._runs[place], result)
            if mishap is not None:
                mishap.at_return()
            self._note_return(place, ended, result)
        return result

    async def _run_async(
        self, call: Callable[..., Any], begin: Callable[..., int], /, *args: Any, **kwargs: Any
    ) -> Any:
        __tracebackhide__ = True
        place = begin(args, kwargs)
        with self._running(place) as mishap:
            result = await call(*args, **kwargs)
            ended = _ended_with(self._runs[place], result)
            if mishap is not None:
                await mishap.at_async_return()
            self._note_return(place, ended, result)
        return result

    def _begin(
        self, handler: Handler, code: CodeType, lineage: Lineage, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> int:
        given = self._reader.read(code, args, kwargs)
        site = site_here(lineage.site)
        with self._lock:
            run = HandlerRun(
                handler=handler,
                site=site,
                began=self._count_exchanges(),
                within=lineage.enclosing.began if lineage.enclosing else None,
                message=self.message,
                **given._asdict(),
            )
            self._runs.append(run)
            place = self.count - 1
            self.running[place] = current_flow()
            self.flows.add(self.running[place])
        return place

    @contextmanager
    def _running(self, place: int) -> Iterator[Mishap | None]:
        __tracebackhide__ = True
        run = self._runs[place]
        outer = enclosing_run.get()
        enclosing_run.set(Enclosing(self, run.began))
        try:
            mishap = self.mishap_for(run)
            if mishap is not None:
                mishap.at_entry()
            yield mishap
        except BaseException as error:
            self._runs[place] = replace(run, ending="raised", error=type(error).__name__)
            raise
        finally:
            enclosing_run.set(outer)  # A token would not do, as a coroutine may be closed from another context.
            del self.running[place]

    def _note_return(self, place: int, ended: HandlerRun, result: Any) -> None:
        with self._lock:
            self._runs[place] = ended
            if isinstance(ended.result, dict | list):
                self._unsent[place] = result


def _ended_with(run: HandlerRun, result: Any) -> HandlerRun:
    if is_a(result, _WORK_TO_COME):
        return replace(run, ending="deferred")
    return replace(run, ending="returned", result=_copy_of(result))


def _copy_of(result: Any) -> Json:
    """A handler may have made JSON of its result already."""
    copy = plain_copy(result)
    if isinstance(copy, str) and copy.startswith(("{", "[")):
        return plain_copy(parse_or(copy, default=copy))
    return copy
