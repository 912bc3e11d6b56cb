"""What the app's threads do that no request shows: whom they work for, when they pause, and when they give up.

These patches change no behaviour. They are in place only while a block records, or replays a run in which requests
overlapped, a deadline fired or an app was served.
"""

import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Protocol

from callsheet._transports.patching.masters import current_master, master_of_context, master_of_thread
from callsheet._transports.patching.patches import Patch, optional_module, patched
from callsheet._transports.patching.sockets import PlainSocket


class Watcher(Protocol):
    """Each method is called on the thread that it speaks of."""

    def on_deadline(self) -> None:
        """The app waited for another thread, and its time ran out."""

    def on_pause(self) -> None:
        """The thread has finished a job, or begun to wait."""

    def on_port(self, port: int) -> None:
        """This process has taken a port."""


_watchers: list[Watcher] = []
_lock = threading.RLock()
_installed = ExitStack()


def listening_ports() -> set[int]:
    """The ports that this process had taken before we began to watch."""
    import psutil  # Most replays never need it.

    with suppress(psutil.Error, OSError):
        connections = psutil.Process().net_connections("tcp")
        return {connection.laddr.port for connection in connections if connection.status == psutil.CONN_LISTEN}
    return set()


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """The code inside it, and all that this starts, works for the test."""
    with _lock:
        if not _watchers:
            patches = [*_lineage_patches(), *_server_patches(), *_uvloop_patches(), *_deadline_patches()]
            _installed.enter_context(patched(patches))
        _watchers.append(watcher)
    earlier_master = master_of_context.get()
    master_of_context.set("test")
    try:
        yield
    finally:
        master_of_context.set(earlier_master)  # A token would not do, as a block may end in another context.
        with _lock:
            _watchers.remove(watcher)
            if not _watchers:
                _installed.close()


def _lineage_patches() -> Iterator[Patch]:
    real_start, real_submit, real_get = threading.Thread.start, ThreadPoolExecutor.submit, queue.Queue.get

    def start(thread: threading.Thread) -> None:
        master_of_thread[thread] = current_master()
        real_start(thread)

    def submit(pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        master = current_master()

        def run_for_master() -> Any:
            __tracebackhide__ = True
            master_of_thread[threading.current_thread()] = master
            try:
                return job(*args, **kwargs)
            finally:
                _report_pause()

        return real_submit(pool, run_for_master)

    def get(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        master_of_thread.pop(threading.current_thread(), None)  # Anyone may have queued its next job.
        return real_get(*args, **kwargs)

    yield threading.Thread, "start", start
    yield ThreadPoolExecutor, "submit", submit
    yield queue.Queue, "get", get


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


def _deadline_patches() -> Iterator[Patch]:
    real_wait, real_join, real_cancel = threading.Condition.wait, threading.Thread.join, Future.cancel

    def wait(condition: threading.Condition, timeout: float | None = None) -> bool:
        """Futures, events and queues all wait here."""
        __tracebackhide__ = True
        _report_pause()
        was_woken = real_wait(condition, timeout)
        if timeout and not was_woken:
            _report_deadline()
        return was_woken

    def join(thread: threading.Thread, timeout: float | None = None) -> None:
        __tracebackhide__ = True
        _report_pause()
        real_join(thread, timeout)
        if timeout and thread.is_alive():
            _report_deadline()

    def cancel(future: Future[Any]) -> bool:
        """asyncio calls it when a deadline fires on `to_thread` or `run_in_executor`."""
        was_cancelled = real_cancel(future)
        if future.running():
            _report_deadline()
        return was_cancelled

    yield threading.Condition, "wait", wait
    yield threading.Thread, "join", join
    yield Future, "cancel", cancel


def _report_pause() -> None:
    for watcher in list(_watchers):
        watcher.on_pause()


def _report_deadline() -> None:
    # Daemons such as exporters and progress bars time out all day, and wait for no request.
    thread = threading.current_thread()
    if thread is threading.main_thread() or (not thread.daemon and current_master() == "test"):
        for watcher in list(_watchers):
            watcher.on_deadline()
