"""What the app does that no request shows: whom its threads work for, when they pause, and when they give up.

These patches change no behaviour. They are in place only while a block records, or replays a run in which requests
overlapped, a deadline fired or an app was served.
"""

import asyncio
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import wraps
from typing import Any, Protocol

import openai

from callsheet._context_variables import call_with
from callsheet._transports.patching.masters import current_master, master_of_context, master_of_thread
from callsheet._transports.patching.patches import Patch, Shared, optional_module, patched
from callsheet._transports.patching.sockets import PlainSocket


class Watcher(Protocol):
    """Each method is called on the thread that it speaks of."""

    def on_deadline(self, *, in_task: bool) -> None:
        """The app waited for another thread, or for another task, and its time ran out."""

    def on_handoff(self, port: int) -> None:
        """The server on this port has queued some work, for we don't know whom."""

    def on_missing_key(self) -> None:
        """The SDK refused to make a client."""

    def on_pause(self) -> None:
        """The thread has finished a job, or begun to wait."""

    def on_submit(self) -> None:
        """The thread is about to give a pool a job, whose result it may go on to wait for."""

    def on_port(self, port: int) -> None:
        """This process has taken a port."""


_watchers: list[Watcher] = []
_hooks = Shared(lambda: patched(_patches()))
_is_submitting: ContextVar[bool] = ContextVar("callsheet_submitting", default=False)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """The code inside it, and all that this starts, works for the test."""
    earlier_master = master_of_context.get()
    with _hooks:
        _watchers.append(watcher)
        master_of_context.set("test")
        try:
            yield
        finally:
            master_of_context.set(earlier_master)  # A token would not do, as a block may end in another context.
            _watchers.remove(watcher)


def _patches() -> Iterator[Patch]:
    yield from _lineage_patches()
    yield from _handoff_patches()
    yield from _server_patches()
    yield from _uvloop_patches()
    yield from _thread_deadline_patches()
    yield from _task_deadline_patches()
    yield from _key_patches()


def _lineage_patches() -> Iterator[Patch]:
    real_start, real_submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start(thread: threading.Thread) -> None:
        master_of_thread[thread] = current_master()
        real_start(thread)

    def submit(pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        master = current_master()

        def run_for_master() -> Any:
            __tracebackhide__ = True
            master_of_thread[threading.current_thread()] = master
            return job(*args, **kwargs)

        for watcher in list(_watchers):
            watcher.on_submit()
        return call_with(_is_submitting, True, real_submit, pool, run_for_master)

    def ending_a_job(original: Callable[..., None]) -> Callable[..., None]:
        def end_job(*args: Any, **kwargs: Any) -> None:
            original(*args, **kwargs)
            _report_pause()  # Only now does whoever waits for the job know that it has finished.

        return end_job

    yield threading.Thread, "start", start
    yield ThreadPoolExecutor, "submit", submit
    yield Future, "set_result", ending_a_job(Future.set_result)
    yield Future, "set_exception", ending_a_job(Future.set_exception)


def _handoff_patches() -> Iterator[Patch]:
    def reporting(original: Callable[..., Any]) -> Callable[..., Any]:
        def hand_off(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            master = current_master()
            if isinstance(master, int):
                for watcher in list(_watchers):
                    watcher.on_handoff(master)
            return original(*args, **kwargs)

        return hand_off

    ways = [(queue.Queue, "put"), (asyncio.Queue, "put_nowait"), (asyncio.BaseEventLoop, "call_soon_threadsafe")]
    for owner, name in ways:
        yield owner, name, reporting(getattr(owner, name))


def _key_patches() -> Iterator[Patch]:
    def reporting(original: Callable[..., None]) -> Callable[..., None]:
        @wraps(original)
        def make_client(*args: Any, **kwargs: Any) -> None:
            __tracebackhide__ = True
            try:
                original(*args, **kwargs)
            except openai.OpenAIError:
                for watcher in list(_watchers):
                    watcher.on_missing_key()
                raise

        return make_client

    for client in (openai.OpenAI, openai.AsyncOpenAI, openai.AzureOpenAI, openai.AsyncAzureOpenAI):
        yield client, "__init__", reporting(client.__init__)


def _server_patches() -> Iterator[Patch]:
    real_bind, real_accept = PlainSocket.bind, PlainSocket.accept

    def bind(listener: Any, address: Any) -> None:
        __tracebackhide__ = True
        real_bind(listener, address)
        if port := _port_of(listener):
            for watcher in list(_watchers):
                watcher.on_port(port)

    def accept(listener: Any) -> Any:
        __tracebackhide__ = True
        if port := _port_of(listener):
            master_of_context.set(port)
            master_of_thread[threading.current_thread()] = port  # So are the other tasks of its event loop.
        return real_accept(listener)

    yield PlainSocket, "bind", bind
    yield PlainSocket, "accept", accept


def _uvloop_patches() -> Iterator[Patch]:
    """uvloop accepts connections where we can't see it, in the context in which its server was made."""
    uvloop = optional_module("uvloop")
    if uvloop is None:
        return
    real_create_server = uvloop.Loop.create_server

    async def create_server(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        master_of_thread.pop(threading.current_thread(), None)
        token = master_of_context.set(None)
        try:
            return await real_create_server(*args, **kwargs)
        finally:
            master_of_context.reset(token)

    yield uvloop.Loop, "create_server", create_server


def _port_of(listener: Any) -> int | None:
    with suppress(OSError):
        address = listener.getsockname()
        if isinstance(address, tuple) and isinstance(address[1], int):
            return address[1]
    return None


def _thread_deadline_patches() -> Iterator[Patch]:
    real_wait, real_join = threading.Condition.wait, threading.Thread.join
    real_result, real_cancel = Future.result, Future.cancel

    def wait(condition: threading.Condition, timeout: float | None = None) -> bool:
        """Events and queues wait here."""
        __tracebackhide__ = True
        _report_pause()
        was_woken = real_wait(condition, timeout)
        # Other threads, such as exporters and spinners, time out here all day and wait for no request.
        if timeout and not was_woken and _is_tests_own_thread():
            _report_deadline(in_task=False)
        return was_woken

    def join(thread: threading.Thread, timeout: float | None = None) -> None:
        __tracebackhide__ = True
        _report_pause()
        real_join(thread, timeout)
        if timeout and thread.is_alive():
            _report_deadline(in_task=False)

    def result(future: Future[Any], timeout: float | None = None) -> Any:
        __tracebackhide__ = True
        try:
            return real_result(future, timeout)
        except TimeoutError:
            if timeout and not future.done():
                _report_deadline(in_task=False)
            raise

    def cancel(future: Future[Any]) -> bool:
        """asyncio calls it when a deadline fires on `to_thread` or `run_in_executor`."""
        was_cancelled = real_cancel(future)
        if future.running():
            _report_deadline(in_task=False)
        return was_cancelled

    yield threading.Condition, "wait", wait
    yield threading.Thread, "join", join
    yield Future, "result", result
    yield Future, "cancel", cancel


def _task_deadline_patches() -> Iterator[Patch]:
    """These two stop waiting for a task and don't cancel it, so its request can't tell."""
    real_wait, real_shield = asyncio.wait, asyncio.shield

    async def wait(fs: Any, *, timeout: float | None = None, return_when: str = asyncio.ALL_COMPLETED) -> Any:
        __tracebackhide__ = True
        done, pending = await real_wait(fs, timeout=timeout, return_when=return_when)
        if timeout and pending and (not done or return_when == asyncio.ALL_COMPLETED):
            _report_deadline(in_task=True)
        return done, pending

    def shield(arg: Any) -> Any:
        shielded = real_shield(arg)
        shielded.add_done_callback(report_if_cancelled)
        return shielded

    def report_if_cancelled(shielded: "asyncio.Future[Any]") -> None:
        if shielded.cancelled():
            _report_deadline(in_task=True)

    yield asyncio, "wait", wait
    yield asyncio, "shield", shield


def _is_tests_own_thread() -> bool:
    return threading.current_thread() is threading.main_thread() or master_of_context.get() == "test"


def _report_pause() -> None:
    if _is_submitting.get():
        return  # It only waits for a new worker to start.
    for watcher in list(_watchers):
        watcher.on_pause()


def _report_deadline(*, in_task: bool) -> None:
    for watcher in list(_watchers):
        watcher.on_deadline(in_task=in_task)
