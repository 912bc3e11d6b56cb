"""The runs of the watched handlers in one block."""

import asyncio
import dis
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from types import AsyncGeneratorType, CodeType, CoroutineType, FunctionType, GeneratorType
from typing import Any, Protocol

from callsheet._json import Json, parse_or, starts_as_json
from callsheet._observed import Handler, HandlerRun
from callsheet._relay.waiting import Flow, current_flow
from callsheet._tracebacks import caller
from callsheet._watching.arguments import ArgumentReader
from callsheet._watching.copies import plain_copy
from callsheet._watching.handlers import KnownHandlers
from callsheet._watching.lineage import Lineage, enclosing_run, inherited, next_moment
from callsheet._watching.peeking import is_a
from callsheet._watching.sites import lines_that_called, site_of

Function = Callable[..., Any]

_MOST_RUNS = 3000
"""In one block. Past this none is judged, since the rules reason from the runs that are missing too."""
_OWN_FRAMES = 3
"""Those of `_begin`, of `_run` and of the stand-in."""
_WORK_TO_COME = (CoroutineType, GeneratorType, AsyncGeneratorType, asyncio.Future, Future)


class Mishap(Protocol):
    """What a fault does to one run."""

    def at_entry(self) -> None: ...

    def at_return(self) -> None: ...

    async def at_async_return(self) -> None: ...


class RunLog:
    def __init__(self, handlers: KnownHandlers, count_exchanges: Callable[[], int], reader: ArgumentReader) -> None:
        self.handlers = handlers
        self.mishap_for: Callable[[HandlerRun], Mishap | None] = lambda run: None
        self.message = 0
        """How many of the user's messages have begun."""
        self.running: dict[HandlerRun, Flow] = {}
        self.flows: set[Flow] = set()
        """Each that has run a handler."""
        self._count_exchanges = count_exchanges
        self._runs: list[HandlerRun] = []
        self._unsent: dict[HandlerRun, Any] = {}
        """The results since the last request, as the handlers gave them."""
        self._reader = reader
        self._opened = next_moment()
        self._lock = threading.RLock()

    @property
    def count(self) -> int:
        return len(self._runs)

    def runs(self) -> tuple[HandlerRun, ...]:
        if self.count >= _MOST_RUNS:
            return ()
        with self._lock:
            may_change = self.running.keys() | self._unsent.keys()
            if not may_change:
                return tuple(self._runs)
            return tuple(replace(run) if run in may_change else run for run in self._runs)

    def tools_that_ran(self) -> set[str]:
        return {tool for handler in {run.handler for run in list(self._runs)} for tool in handler.tools}

    def around(self, function: FunctionType, traced: Function | None = None) -> Function:
        """What a stand-in should call for `function`."""
        call = traced or function
        code = function.__code__
        handler = self.handlers.of(code)
        if handler is None or len(self._runs) >= _MOST_RUNS:
            return call
        lineage = inherited()
        if lineage.started is not None and lineage.started < self._opened:
            return call  # It is left over from an earlier block.
        if lineage.enclosing:
            log, began = lineage.enclosing
            if log is not self:
                lineage = lineage._replace(enclosing=None)
            elif began >= self._count_exchanges():
                return call  # The model has made no call since the outer handler began.
        run = self._run_async if code.co_flags & inspect.CO_COROUTINE else self._run
        return partial(run, call, handler, code, lineage)

    def before_request(self) -> None:
        """Two runs may have given one object, which shows only its last state by the time that the app sends it."""
        with self._lock:
            unsent, self._unsent = self._unsent, {}
            for run, result in unsent.items() if len(unsent) > 1 else ():
                if _copy_of(result) != run.result:
                    run.result = None

    def _run(
        self, call: Function, handler: Handler, code: CodeType, lineage: Lineage, /, *args: Any, **kwargs: Any
    ) -> Any:
        __tracebackhide__ = True
        run = self._begin(handler, code, lineage, args, kwargs)
        outer = enclosing_run.set((self, run.began))
        try:
            mishap = self.mishap_for(run)
            if mishap is not None:
                mishap.at_entry()
            result = call(*args, **kwargs)
            copy = _copy_of(result)
            if mishap is not None:
                mishap.at_return()
        except BaseException as error:
            self._end_in(run, error)
            raise
        finally:
            enclosing_run.reset(outer)
        self._end(run, code, result, copy)
        return result

    async def _run_async(
        self, call: Function, handler: Handler, code: CodeType, lineage: Lineage, /, *args: Any, **kwargs: Any
    ) -> Any:
        __tracebackhide__ = True
        run = self._begin(handler, code, lineage, args, kwargs)
        outer, own = enclosing_run.get(), (self, run.began)
        enclosing_run.set(own)
        try:
            mishap = self.mishap_for(run)
            if mishap is not None:
                mishap.at_entry()
            result = await call(*args, **kwargs)
            copy = _copy_of(result)
            if mishap is not None:
                await mishap.at_async_return()
        except BaseException as error:
            self._end_in(run, error)
            raise
        finally:
            if enclosing_run.get() is own:  # The garbage collector closes a coroutine in whichever context it is in.
                enclosing_run.set(outer)
        self._end(run, code, result, copy)
        return result

    def _begin(
        self, handler: Handler, code: CodeType, lineage: Lineage, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> HandlerRun:
        site, users_frame = site_of(caller(_OWN_FRAMES), lineage.site)
        run = HandlerRun(handler, site, lines_that_called(users_frame), self._count_exchanges(), self.message, {})
        if lineage.enclosing:
            _, run.within = lineage.enclosing
        self._reader.read_into(run, code, args, kwargs)
        flow = current_flow()
        with self._lock:
            self._runs.append(run)
            self.running[run] = flow
            self.flows.add(flow)
        return run

    def _end(self, run: HandlerRun, code: CodeType, result: Any, copy: Json) -> None:
        with self._lock:
            del self.running[run]
            if is_a(result, _WORK_TO_COME):
                run.ending = "deferred"
                return
            run.ending, run.result = "returned", copy
            if type(copy) is dict or type(copy) is list:
                self._unsent[run] = result
            elif result is None:
                run.found_nothing = _can_return_a_value(code)

    def _end_in(self, run: HandlerRun, error: BaseException) -> None:
        with self._lock:
            del self.running[run]
            run.ending, run.error = "raised", type(error).__name__


def _copy_of(result: Any) -> Json:
    """A handler may have made JSON of its result already, or even the item that answers its call."""
    copy = plain_copy(result)
    if type(copy) is dict and "call_id" in copy and "output" in copy:
        copy = copy["output"]
    if type(copy) is str and starts_as_json(copy):
        return plain_copy(parse_or(copy, default=copy))
    return copy


@lru_cache(maxsize=256)
def _can_return_a_value(code: CodeType) -> bool:
    """A lambda has to return what it calls, so that says nothing of it."""
    if code.co_name == "<lambda>":
        return False
    for before, instruction in pairwise(dis.get_instructions(code)):
        if instruction.opname == "RETURN_CONST" and instruction.argval is not None:
            return True
        loads_none = before.opname == "LOAD_CONST" and before.argval is None
        if instruction.opname == "RETURN_VALUE" and (instruction.is_jump_target or not loads_none):
            return True
    return False
