"""What a task, a pool's job or a thread inherits from its starter: a site, and the handler that it is inside."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import lru_cache, wraps
from itertools import count
from types import FrameType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from callsheet._context_variables import call_with
from callsheet._observed import Site
from callsheet._relay.waiting import is_in_asyncio
from callsheet._tracebacks import caller
from callsheet._transports.patching.patches import Shared, wrapping_new_work
from callsheet._watching.sites import is_a_pools_doing, site_of, starter_of

Method = Callable[..., Any]

MAIN_JOB = "main"

next_moment = count(1).__next__
"""Orders the openings of logs and the starts of work, across all threads."""


Enclosing = tuple[object, int]
"""A run of a handler, as the code inside it knows it: its log, and when it began."""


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
_of_job: dict[int, Lineage] = {}
"""By the id of the pool's worker that is running it."""
_started_by: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(1))
"""Numbers the work that each function starts."""
enclosing_run: ContextVar[Enclosing | None] = ContextVar("callsheet_run", default=None)


def inherited() -> Lineage:
    """What the running code has from whoever started its task, its job or its thread."""
    lineage = _of_job.get(threading.get_ident())
    if lineage is None and _of_thread:
        lineage = _of_thread.get(threading.current_thread())
    if lineage is None or is_in_asyncio():
        lineage = _of_task.get()
    enclosing = enclosing_run.get()
    return lineage if enclosing is None else lineage._replace(enclosing=enclosing)


def current_job() -> str:
    return inherited().job


def starter_in(job: str) -> str:
    """The name of the function that started it. The main job has none."""
    starter, _, _ = job.rpartition("#")
    return starter


def job_before(job: str, *, by: int) -> str:
    """The one that its starter started so many jobs earlier, or else its first."""
    starter, _, number = job.rpartition("#")
    return f"{starter}#{max(int(number) - by, 1)}" if starter else job


def count_as_main() -> None:
    """For a task in which we run the app. A fuzzer and a pasted test start it from different functions."""
    _of_task.set(_of_task.get()._replace(job=MAIN_JOB))


def _to_hand_down(frame: FrameType | None, *, is_a_new_job: bool = True) -> Lineage:
    """`frame` is the one that starts the work."""
    own = inherited()
    site, _ = site_of(frame, own.site)
    starter = starter_of(frame) if is_a_new_job else None
    job = own.job if starter is None else f"{starter}#{next(_started_by[starter])}"
    return Lineage(site, own.enclosing, next_moment(), job)


@lru_cache(maxsize=1)
def _submitting(submit: Method) -> Method:
    @wraps(submit)
    def submit_with_lineage(pool: ThreadPoolExecutor, job: Method, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return submit(pool, _run_job, _to_hand_down(caller()), job, *args, **kwargs)

    return submit_with_lineage


def _run_job(lineage: Lineage, job: Method, /, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    _of_job[threading.get_ident()] = lineage
    try:
        return job(*args, **kwargs)
    finally:
        _of_job.pop(threading.get_ident(), None)


@lru_cache(maxsize=1)
def _starting(start: Method) -> Method:
    @wraps(start)
    def start_with_lineage(thread: threading.Thread) -> Any:
        __tracebackhide__ = True
        frame = caller()
        # A pool adds a worker only if none happens to be idle, so that has no site and is no job.
        lineage = inherited() if is_a_pools_doing(frame) else _to_hand_down(frame)
        if lineage is not _NO_LINEAGE:
            _of_thread[thread] = lineage._replace(started=None)
        return start(thread)

    return start_with_lineage


@lru_cache(maxsize=1)
def _creating(create_task: Method) -> Method:
    @wraps(create_task)
    def create_with_lineage(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        # The first task of `asyncio.run` only carries on for its caller.
        lineage = _to_hand_down(caller(), is_a_new_job=is_in_asyncio())
        return call_with(_of_task, lineage, create_task, *args, **kwargs)  # The task takes a copy of that context.

    return create_with_lineage


def _handing_down() -> AbstractContextManager[None]:
    _started_by.clear()
    return wrapping_new_work(job=_submitting, thread=_starting, task=_creating)


handing_down = Shared(_handing_down)
