"""Which line asked for a run, and inside which handler, even where a task, a pool or a thread lies between."""

import inspect
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import lru_cache, wraps
from itertools import count
from types import CodeType, FrameType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from callsheet._context_variables import call_with
from callsheet._observed import Line, Site
from callsheet._relay.waiting import is_in_asyncio
from callsheet._tracebacks import module_of, outwards, owner, owner_of
from callsheet._transports.patching.patches import Shared, wrapping_new_work

Method = Callable[..., Any]

_MOST_CALLERS = 3
MAIN_JOB = "main"

next_moment = count(1).__next__
"""Orders the openings of logs and the starts of work, across all threads."""


class Enclosing(NamedTuple):
    """A run of a handler, as the code inside it knows it."""

    log: object
    began: int


class Lineage(NamedTuple):
    site: Site = Site()
    enclosing: Enclosing | None = None
    started: int | None = None
    """The moment at which its task or job was handed out. A thread has none, since it may serve many blocks."""
    job: str = MAIN_JOB
    """Such as `say#2`, for the second job, thread or task that a function named `say` started in this block."""


_NO_LINEAGE = Lineage()
_of_task: ContextVar[Lineage] = ContextVar("callsheet_lineage", default=_NO_LINEAGE)
_of_thread: WeakKeyDictionary[threading.Thread, Lineage] = WeakKeyDictionary()
_started_by: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(1))
"""Numbers the work that each function starts."""
enclosing_run: ContextVar[Enclosing | None] = ContextVar("callsheet_run", default=None)


def inherited() -> Lineage:
    """What the running code has from whoever started its task, its job or its thread."""
    lineage = _of_task.get()
    if _of_thread and not is_in_asyncio():
        lineage = _of_thread.get(threading.current_thread(), lineage)
    enclosing = enclosing_run.get()
    return lineage if enclosing is None else lineage._replace(enclosing=enclosing)


def place_here(handed_down: Site, *, own_frames: int = 0) -> tuple[Site, tuple[int, ...]]:
    """The site, and the line numbers of its callers. The nearest `own_frames` are known to be ours.

    A decorator's line says nothing, since every caller of the function goes through it.
    """
    frame = inspect.currentframe()
    for _ in range(1 + own_frames):
        frame = frame and frame.f_back
    nearest = None
    while frame:
        code, module = frame.f_code, module_of(frame)
        if module == "asyncio.events":
            break  # Beyond this lies whoever runs the event loop.
        whose = owner_of(module, code.co_filename)
        if whose in ("user", "library") and not _is_a_wrapper(code):
            if whose == "user":
                return _users_site(nearest, code.co_filename, frame.f_lineno), _lines_that_called(frame)
            nearest = nearest or Line(code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return Site(nearest or handed_down.nearest, handed_down.users), ()


@lru_cache(maxsize=256)
def _users_site(nearest: Line | None, file: str, number: int) -> Site:
    line = Line(file, number)
    return Site(nearest or line, line)


def _lines_that_called(frame: FrameType) -> tuple[int, ...]:
    numbers: tuple[int, ...] = ()
    for _ in range(_MOST_CALLERS):
        caller = frame.f_back
        if caller is None:
            break
        numbers += (caller.f_lineno,)
        frame = caller
    return numbers


def _is_a_wrapper(code: CodeType) -> bool:
    if code.co_flags & inspect.CO_VARARGS:
        return True
    passes_all_on = code.co_flags & inspect.CO_VARKEYWORDS or "wrap" in code.co_name
    return bool(passes_all_on and (code.co_freevars or code.co_name == "__call__"))


def current_job() -> str:
    return inherited().job


def count_as_main() -> None:
    """For a task in which we run the app. A fuzzer and a pasted test start it from different functions."""
    _of_task.set(_of_task.get()._replace(job=MAIN_JOB))


def _to_hand_down(*, is_a_new_job: bool = True) -> Lineage:
    own = inherited()
    site, _ = place_here(own.site)
    starter = _starter() if is_a_new_job else None
    job = own.job if starter is None else f"{starter}#{next(_started_by[starter])}"
    return Lineage(site, own.enclosing, next_moment(), job)


def _starter() -> str | None:
    """The name of the function that is starting work. A pool adds a worker only if none happens to be idle."""
    for frame in outwards(inspect.currentframe()):
        if module_of(frame) in ("concurrent.futures.thread", "asyncio.events"):
            break
        if owner(frame) in ("user", "library") and frame.f_code.co_name.isidentifier():
            return frame.f_code.co_name
    return None


@lru_cache(maxsize=1)
def _submitting(submit: Method) -> Method:
    @wraps(submit)
    def submit_with_lineage(pool: ThreadPoolExecutor, job: Method, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return submit(pool, _run_job, _to_hand_down(), job, *args, **kwargs)

    return submit_with_lineage


def _run_job(lineage: Lineage, job: Method, /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    _of_thread[threading.current_thread()] = lineage
    try:
        return job(*args, **kwargs)
    finally:
        _of_thread.pop(threading.current_thread(), None)


@lru_cache(maxsize=1)
def _starting(start: Method) -> Method:
    @wraps(start)
    def start_with_lineage(thread: threading.Thread) -> Any:
        __tracebackhide__ = True
        _of_thread[thread] = _to_hand_down()._replace(started=None)
        return start(thread)

    return start_with_lineage


@lru_cache(maxsize=1)
def _creating(create_task: Method) -> Method:
    @wraps(create_task)
    def create_with_lineage(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        # The first task of `asyncio.run` only carries on for its caller.
        lineage = _to_hand_down(is_a_new_job=is_in_asyncio())
        return call_with(_of_task, lineage, create_task, *args, **kwargs)  # The task takes a copy of that context.

    return create_with_lineage


def _handing_down() -> AbstractContextManager[None]:
    _started_by.clear()
    return wrapping_new_work(job=_submitting, thread=_starting, task=_creating)


handing_down = Shared(_handing_down)
