"""Keeps tracing the work that a handler hands to a pool, a thread or a task, as a part of the same visit."""

import inspect
import threading
from asyncio import BaseEventLoop
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import Any

from callsheet._fuzz.tracing.recording import Recorder, stretches_here
from callsheet._guard.steps import Stepped
from callsheet._tracebacks import outwards, owner
from callsheet._transports.patching.patches import Shared, wrapping_new_work

Method = Callable[..., Any]


def _recorder_here() -> Recorder | None:
    stretches = stretches_here()
    return stretches[-1].recorder if stretches else None


def _submitting(submit: Method) -> Method:
    """`asyncio.to_thread` and `run_in_executor` come here too."""

    @wraps(submit)
    def submit_traced(pool: ThreadPoolExecutor, job: Method, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if recorder := _recorder_here():
            job = partial(recorder.trace, job)
        return submit(pool, job, *args, **kwargs)

    return submit_traced


def _starting(start: Method) -> Method:
    """A thread that a library starts is left alone, since it may be a worker that goes on to serve other calls."""

    @wraps(start)
    def start_traced(thread: threading.Thread) -> Any:
        __tracebackhide__ = True
        recorder = _recorder_here()
        if recorder and _is_asked_by_own_code(recorder) and "run" not in vars(thread):
            vars(thread)["run"] = partial(_run_traced, thread, recorder)
        return start(thread)

    return start_traced


def _is_asked_by_own_code(recorder: Recorder) -> bool:
    for caller in outwards(inspect.currentframe()):
        if owner(caller) != "ours":
            return recorder.own_code_of(caller) is not None
    return False


def _run_traced(thread: threading.Thread, recorder: Recorder) -> None:
    __tracebackhide__ = True
    del vars(thread)["run"]
    recorder.trace(thread.run)


def _creating(create_task: Method) -> Method:
    """`gather`, `wait_for` and `TaskGroup` come here too."""

    @wraps(create_task)
    def create_traced(loop: BaseEventLoop, coro: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        recorder = _recorder_here()
        if recorder and inspect.iscoroutine(coro) and coro.cr_frame and recorder.own_code_of(coro.cr_frame):
            coro = Stepped(coro, recorder.trace)
        return create_task(loop, coro, **options)

    return create_traced


following = Shared(lambda: wrapping_new_work(job=_submitting, thread=_starting, task=_creating))
